"""The workloads of the kernel suite, with their inputs, float64 checks and operation counts."""

import dataclasses
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from pneumojax.benchmarks.cases.base import (
    OURS,
    PAPER_ROWS,
    Case,
    normal,
    relative_error,
    site_sizes,
)
from pneumojax.benchmarks.reference import scaled_laplacian
from pneumojax.core.errors import InputError

CHECKED_ROWS = 200


def _sides(function: str, searches: bool = True) -> dict[str, str]:
    modules = {OURS: "jax", "numpy": "numpy", "pytorch": "torch"}
    modules |= {"scikit-learn": "sklearn", "faiss": "faiss"} if searches else {}
    return {side: f"with_{module}.{function}" for side, module in modules.items()}


@dataclasses.dataclass(frozen=True)
class Knn(Case):
    rows: int
    k: int
    width: int = 256
    sides = _sides("knn")

    def check(self) -> None:
        if self.k >= self.rows:
            raise InputError(f"k must be below the {self.rows} rows; got {self.k}.")

    @property
    def name(self) -> str:
        return f"k-NN {self.rows}x{self.width}, k={self.k}"

    def inputs(self) -> tuple[Any, ...]:
        return (normal(self.rows, self.width),)

    def work(self) -> tuple[int, int]:
        """Each pair counts once."""
        return self.rows**2 * self.width, 4 * self.rows * (self.width + 2 * self.k)

    def error(self, result: Any) -> float:
        (x,) = self.inputs()
        rows = np.linspace(0, self.rows - 1, CHECKED_ROWS).astype(int)
        exact = cdist(x[rows], x)
        exact[np.arange(len(rows)), rows] = np.inf
        indices, distances = (np.asarray(part)[rows] for part in result)
        nearest = np.sort(exact, 1)[:, : self.k]
        return float(np.abs([np.take_along_axis(exact, indices, 1), distances] / nearest - 1).max())


@dataclasses.dataclass(frozen=True)
class Reconstruction(Case):
    batches: int
    batch_size: int = 128
    k: int = 96
    width: int = 256
    sides = _sides("reconstruction")

    def check(self) -> None:
        if self.k > self.batch_size - 2:
            raise InputError(f"k must be at most batch_size - 2; got {self.k}.")

    @property
    def name(self) -> str:
        return f"reconstruction {self.batches}x{self.batch_size}x{self.width}, k={self.k}"

    def inputs(self) -> tuple[Any, ...]:
        return (normal(self.batches * self.batch_size, self.width),)

    def work(self) -> tuple[int, int]:
        rows = self.batches * self.batch_size
        return 4 * rows * self.batch_size * self.width, 8 * rows * self.width

    def error(self, result: Any) -> float:
        shape, worst = (self.batches, self.batch_size, self.width), 0.0
        for x, ours in zip(
            self.inputs()[0].reshape(shape), np.asarray(result).reshape(shape), strict=True
        ):
            distances = cdist(x, x)
            near, far = np.sort(distances, 1)[:, self.k : self.k + 2].T
            exact = (distances <= near[:, None]) @ x.astype(float) / self.k
            decided = far - near > 1e-5 * far  # Float32 may settle a closer call either way.
            worst = np.maximum(worst, np.abs(ours - exact)[decided].max() / np.abs(exact).max())
        return float(worst)


@dataclasses.dataclass(frozen=True)
class Chebyshev(Case):
    rows: int
    order: int = 3
    width: int = 30
    sides = _sides("chebyshev", searches=False)

    @property
    def sites(self) -> tuple[int, ...]:
        return site_sizes(self.rows)

    @property
    def name(self) -> str:
        shape = f"{sum(self.sites)}x{self.width}"
        return f"Chebyshev {shape}, {len(self.sites)} sites, order {self.order}"

    def inputs(self) -> tuple[Any, ...]:
        laplacians = [scaled_laplacian(size) for size in self.sites]
        return laplacians, [normal(size, self.width) for size in self.sites]

    def work(self) -> tuple[int, int]:
        entries = self.order * sum(size**2 for size in self.sites)
        return 2 * entries * self.width, 4 * entries

    def error(self, result: Any) -> float:
        errors = []
        for laplacian, x, basis in zip(*self.inputs(), result, strict=True):
            powers = [x.astype(float)]
            for _ in range(self.order):
                powers.append(laplacian.astype(float) @ powers[-1])
            for degree in range(self.order + 1):
                coefficients = np.polynomial.chebyshev.cheb2poly([0] * degree + [1])
                exact = np.tensordot(coefficients, powers[: degree + 1], 1)
                errors.append(relative_error(basis[degree], exact))
        return float(np.max(errors))


def cases(scale: float) -> list[Case]:
    rows = max(128, round(PAPER_ROWS * scale))
    return [
        Knn(rows, 10),
        Knn(rows, 96),
        Reconstruction(max(1, round(41 * scale))),
        Chebyshev(rows),
    ]
