"""From a row for each image to a row for each patient."""

import numpy as np
import pandas as pd


def numbered(patients: np.ndarray, within: np.ndarray | int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Each row's patient as a number, and each patient's first row. A blank is its own patient."""
    own = np.where(patients == "", np.arange(len(patients)), -1)
    keys = pd.DataFrame({"patient": patients, "own": own, "within": within})
    number = keys.groupby(list(keys), sort=False).ngroup().to_numpy()
    return number, np.unique(number, return_index=True)[1]


def means(values: np.ndarray, number: np.ndarray) -> np.ndarray:
    """The mean of `values [n, columns]` over each patient's rows."""
    return pd.DataFrame(values).groupby(number).mean().to_numpy(float)
