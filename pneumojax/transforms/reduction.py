"""Transforms that keep a part of the features: chosen columns, or principal components."""

import dataclasses

import numpy as np
from jax import Array

from pneumojax.core.errors import InputError
from pneumojax.core.scaling import standardiser
from pneumojax.core.settings import setting
from pneumojax.data import Features

WIDEST = 4096


def _centred(train: Features, name: str) -> np.ndarray:
    if (width := train.vectors.shape[1]) > WIDEST:
        raise InputError(f"{name} takes up to {WIDEST} features, and was given {width}.")
    return train.vectors - train.vectors.mean(0, np.float64)


@dataclasses.dataclass(frozen=True)
class RFE:
    """Recursive feature elimination: drop the feature that a ridge classifier weights least, refit,
    and repeat. The features are standardised for the choice, and passed on as they were."""

    features: int = setting(30, "Features that elimination keeps, if there are that many", 1)

    def fit(
        self, train: Features, labels: np.ndarray, key: Array
    ) -> tuple[dict[str, np.ndarray], Features]:
        x = _centred(train, "rfe")
        x /= standardiser(train.vectors)["scale"]
        inverse = np.linalg.inv(x.T @ x + np.eye(x.shape[1]))
        weights = inverse @ (x.T @ np.eye(labels.max() + 1)[labels])
        # Refitting is cubic in the width. Dropping a feature changes the inverse by rank one, and
        # only the dropped column is ever needed, so the changes are kept as factors.
        factors = np.zeros((max(0, x.shape[1] - self.features), x.shape[1]))
        kept = np.ones(x.shape[1], bool)
        for done, factor in enumerate(factors):
            least = np.where(kept, (weights**2).sum(1), np.inf).argmin()
            column = inverse[least] - factors[:done, least] @ factors[:done]
            weights -= np.outer(column / column[least], weights[least])
            factor[:], kept[least] = column / np.sqrt(column[least]), False
        state = {"kept": np.flatnonzero(kept)}
        return state, self.apply(state, train)

    def apply(self, state: dict[str, np.ndarray], held_out: Features) -> Features:
        return held_out.with_vectors(held_out.vectors[:, state["kept"]])


@dataclasses.dataclass(frozen=True)
class PCA:
    """Features rebuilt from the training rows' leading principal components."""

    variance: float = setting(0.98, "Share of the variance that the components keep", 0.01, 1)

    def fit(
        self, train: Features, labels: np.ndarray, key: Array
    ) -> tuple[dict[str, np.ndarray], Features]:
        x = _centred(train, "pca")
        values, vectors = np.linalg.eigh(x.T @ x)
        count = np.searchsorted(np.cumsum(values[::-1]), self.variance * values.sum(), "right") + 1
        state = {"mean": train.vectors.mean(0, np.float64), "components": vectors[:, -count:]}
        return state, self.apply(state, train)

    def apply(self, state: dict[str, np.ndarray], held_out: Features) -> Features:
        mean, components = state["mean"], state["components"]
        rebuilt = (held_out.vectors - mean) @ components @ components.T + mean
        return held_out.with_vectors(rebuilt.astype(np.float32))
