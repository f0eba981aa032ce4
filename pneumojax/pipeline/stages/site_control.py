"""The site-only control at sites that have no training rows.

The training rows' shares say nothing of a new site: their commonest class may be its rarest, and
any model then seems to gain. So the control is told the new site's own shares. It reads held-out
labels, and its output goes to a report's controls and nowhere else.
"""

import numpy as np

FEWEST = 10  # Smaller new sites count as one, since a site of one row would be guessed perfectly.


def at_new_sites(
    new: np.ndarray, probabilities: np.ndarray, sites: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """The control's output, with each site's own shares in the rows that are `new`."""
    _, site, sizes = np.unique(sites[new], return_inverse=True, return_counts=True)
    site = np.where(sizes[site] < FEWEST, -1, site)
    counts = np.zeros((len(sizes) + 1, probabilities.shape[1]))
    np.add.at(counts, (site, labels[new]), 1)
    found = probabilities.copy()
    found[new] = counts[site] / counts[site].sum(1, keepdims=True)
    return found
