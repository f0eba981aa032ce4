"""The workloads of the kernel suite, with their inputs, float64 checks and operation counts."""

import dataclasses
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from pneumojax.benchmarks.reference import scaled_laplacian

# The ten sites of the multi-site GCN paper (its Table 2): 11,312 images.
SITE_SIZES = (1400, 3000, 180, 1800, 3000, 400, 112, 260, 60, 1100)
WIDTH = 256
CHECKED_ROWS = 200


def _normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@dataclasses.dataclass(frozen=True)
class Knn:
    rows: int
    k: int
    kernel = "knn"

    @property
    def name(self) -> str:
        return f"k-NN {self.rows}x{WIDTH}, k={self.k}"

    def inputs(self) -> tuple[Any, ...]:
        return (_normal(self.rows, WIDTH),)

    def work(self) -> tuple[int, int]:
        """Floating-point operations of the products, each pair counted once, and bytes moved."""
        return self.rows**2 * WIDTH, 4 * self.rows * (WIDTH + 2 * self.k)

    def error(self, result: Any) -> float:
        (x,) = self.inputs()
        rows = np.linspace(0, self.rows - 1, CHECKED_ROWS).astype(int)
        exact = cdist(x[rows], x)
        exact[np.arange(len(rows)), rows] = np.inf
        indices, distances = (np.asarray(part)[rows] for part in result)
        nearest = np.sort(exact, 1)[:, : self.k]
        return float(np.abs([np.take_along_axis(exact, indices, 1), distances] / nearest - 1).max())


@dataclasses.dataclass(frozen=True)
class Reconstruction:
    batches: int
    batch_size: int = 128
    k: int = 96
    kernel = "reconstruction"

    @property
    def name(self) -> str:
        return f"reconstruction {self.batches}x{self.batch_size}x{WIDTH}, k={self.k}"

    def inputs(self) -> tuple[Any, ...]:
        return (_normal(self.batches * self.batch_size, WIDTH),)

    def work(self) -> tuple[int, int]:
        rows = self.batches * self.batch_size
        return 4 * rows * self.batch_size * WIDTH, 8 * rows * WIDTH

    def error(self, result: Any) -> float:
        shape, worst = (self.batches, self.batch_size, WIDTH), 0.0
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
class Chebyshev:
    sites: tuple[int, ...]
    order: int = 3
    features: int = 30
    kernel = "chebyshev"

    @property
    def name(self) -> str:
        shape = f"{sum(self.sites)}x{self.features}"
        return f"Chebyshev {shape}, {len(self.sites)} sites, order {self.order}"

    def inputs(self) -> tuple[Any, ...]:
        laplacians = [scaled_laplacian(size) for size in self.sites]
        return laplacians, [_normal(size, self.features) for size in self.sites]

    def work(self) -> tuple[int, int]:
        entries = self.order * sum(size**2 for size in self.sites)
        return 2 * entries * self.features, 4 * entries

    def error(self, result: Any) -> float:
        errors = []
        for laplacian, x, basis in zip(*self.inputs(), result, strict=True):
            powers = [x.astype(float)]
            for _ in range(self.order):
                powers.append(laplacian.astype(float) @ powers[-1])
            for degree in range(self.order + 1):
                coefficients = np.polynomial.chebyshev.cheb2poly([0] * degree + [1])
                exact = np.tensordot(coefficients, powers[: degree + 1], 1)
                errors.append(np.abs(np.asarray(basis[degree]) - exact).max() / np.abs(exact).max())
        return float(np.max(errors))


Case = Knn | Reconstruction | Chebyshev


def kernel_cases(scale: float) -> list[Case]:
    rows = max(128, round(sum(SITE_SIZES) * scale))
    return [
        Knn(rows, 10),
        Knn(rows, 96),
        Reconstruction(max(1, round(41 * scale))),
        Chebyshev(tuple(max(3, round(size * scale)) for size in SITE_SIZES)),
    ]
