"""How a classifier remembers its training sites."""

import numpy as np

from pneumojax.data.dataset import seeded_hashes


def site_hashes(sites: np.ndarray) -> np.ndarray:
    """A model knows its sites by these, and holds no names."""
    names, back = np.unique(sites, return_inverse=True)
    return seeded_hashes(names, 0)[back]


def site_numbers(known: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Each site's position among the sorted hashes `known`, or -1."""
    hashes = site_hashes(sites)
    return np.where(np.isin(hashes, known), np.searchsorted(known, hashes), -1).astype(np.int32)
