"""The workloads of the kernel suite, with their inputs, float64 checks and operation counts."""

import dataclasses
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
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
from pneumojax.benchmarks.sides import SIDES
from pneumojax.core.errors import InputError

CHECKED_ROWS, MOST_DENSE_ROWS = 200, 30_000
# Rows and widths: a test set, a small and a large training set, and a transformer's features.
SHAPES = ((624, 256), (2000, 256), (5216, 512), (20_000, 768))


def _sides(function: str, *more: str) -> dict[str, str]:
    names = (OURS, "numpy", "pytorch", *more)
    return {side: f"with_{SIDES[side].library}.{function}" for side in names}


class Kernel(Case):
    """A user's function is called with `arrays`, as `inputs` gives them, and with `options`."""

    arrays: ClassVar[tuple[str, ...]] = ("x",)

    @property
    def options(self) -> dict[str, Any]:
        return {
            name: self.sizes[name] for name in ("k", "batch_size", "order") if name in self.sizes
        }


def _checked_distances(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some rows' numbers, and their distances to all others."""
    rows = np.linspace(0, len(x) - 1, CHECKED_ROWS).astype(int)
    exact = cdist(x[rows], x)
    exact[np.arange(len(rows)), rows] = np.inf
    return rows, exact


def _check_dense(rows: int) -> None:
    if rows > MOST_DENSE_ROWS:
        raise InputError(f"A full matrix takes {MOST_DENSE_ROWS:,} rows at most; got {rows:,}.")


@dataclasses.dataclass(frozen=True)
class Distances(Kernel):
    rows: int
    width: int = 256
    sides = _sides("distances", "scikit-learn", "faiss")

    def check(self) -> None:
        _check_dense(self.rows)

    @property
    def name(self) -> str:
        return f"distances {self.rows}x{self.width}"

    def inputs(self) -> tuple[Any, ...]:
        return (normal(self.rows, self.width),)

    def work(self) -> tuple[int, int]:
        """Each pair counts once."""
        return self.rows**2 * self.width, 4 * self.rows * (self.width + self.rows)

    def error(self, result: Any) -> float:
        """Off the diagonal, where the peers' products cancel."""
        rows, exact = _checked_distances(*self.inputs())
        return float(
            np.abs(np.asarray(result)[rows] / exact - 1)[np.isfinite(exact)].max(initial=0)
        )


@dataclasses.dataclass(frozen=True)
class Knn(Kernel):
    rows: int
    k: int
    width: int = 256
    sides = _sides("knn", "scikit-learn", "faiss")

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
        rows, exact = _checked_distances(*self.inputs())
        indices, distances = (np.asarray(part)[rows] for part in result)
        nearest = np.sort(exact, 1)[:, : self.k]
        return float(np.abs([np.take_along_axis(exact, indices, 1), distances] / nearest - 1).max())


@dataclasses.dataclass(frozen=True)
class Adjacency(Knn):
    sides = _sides("adjacency")

    def check(self) -> None:
        super().check()
        _check_dense(self.rows)

    @property
    def name(self) -> str:
        return f"adjacency {self.rows}x{self.width}, k={self.k}"

    def work(self) -> tuple[int, int]:
        return Distances(self.rows, self.width).work()

    def error(self, result: Any) -> float:
        """Of the sum of the chosen distances, as float32 may settle a close call either way."""
        rows, exact = _checked_distances(*self.inputs())
        chosen = np.sum(np.asarray(result)[rows] * np.nan_to_num(exact, posinf=1e6), 1)
        return float(np.abs(chosen - np.sort(exact, 1)[:, : self.k].sum(1)).max() / exact.min())


@dataclasses.dataclass(frozen=True)
class Reconstruction(Kernel):
    batches: int
    batch_size: int = 128
    k: int = 96
    width: int = 256
    sides = _sides("reconstruction", "scikit-learn", "faiss")

    def check(self) -> None:
        if self.k > self.batch_size - 2:
            raise InputError(f"k must be at most batch_size - 2; got {self.k}.")

    @property
    def name(self) -> str:
        return f"reconstruction {self.batches}x{self.batch_size}x{self.width}, k={self.k}"

    def inputs(self) -> tuple[Any, ...]:
        return (normal(self.batches * self.batch_size, self.width),)

    @property
    def ks(self) -> list[int]:
        return [self.k]

    def work(self) -> tuple[int, int]:
        values = (1 + len(self.ks)) * self.batches * self.batch_size * self.width
        return 2 * values * self.batch_size, 4 * values

    def error(self, result: Any) -> float:
        shape, worst = (self.batches, self.batch_size, self.width), 0.0
        found = np.reshape(result, (len(self.ks), *shape)).swapaxes(0, 1)
        for x, by_k in zip(self.inputs()[0].reshape(shape), found, strict=True):
            distances = cdist(x, x)
            for k, ours in zip(self.ks, by_k, strict=True):
                near, far = np.sort(distances, 1)[:, k : k + 2].T
                exact = (distances <= near[:, None]) @ x.astype(float) / k
                decided = far - near > 1e-5 * far  # Float32 may settle a closer call either way.
                worst = np.maximum(worst, np.abs(ours - exact)[decided].max() / np.abs(exact).max())
        return float(worst)


@dataclasses.dataclass(frozen=True)
class ManyK(Reconstruction):
    """Reconstruction at up to seven values of `k`, evenly spaced, as in the paper's grid."""

    k: int = 112
    sides = _sides("reconstruction")

    @property
    def ks(self) -> list[int]:
        return sorted({-(-self.k * step // 7) for step in range(1, 8)})

    @property
    def name(self) -> str:
        return f"grid of k {self.batches}x{self.batch_size}x{self.width}, up to {self.k}"

    @property
    def options(self) -> dict[str, Any]:
        return super().options | {"k": np.array(self.ks)}


@dataclasses.dataclass(frozen=True)
class Chebyshev(Kernel):
    rows: int
    order: int = 3
    width: int = 30
    sides = _sides("chebyshev")
    arrays = ("laplacians", "xs")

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
        sites = zip(*self.inputs(), result, strict=True)
        return float(np.max([_basis_error(a, x, basis, self.order) for a, x, basis in sites]))


@dataclasses.dataclass(frozen=True)
class SparseBasis(Kernel):
    """The Chebyshev basis of an operator whose row `i` has `weights[i]` at columns `indices[i]`."""

    rows: int
    edges: int = 20
    order: int = 3
    width: int = 32
    sides = _sides("sparse_basis")
    arrays = ("indices", "weights", "x")

    @property
    def name(self) -> str:
        return f"sparse basis {self.rows}x{self.width}, {self.edges} edges, order {self.order}"

    def inputs(self) -> tuple[Any, ...]:
        shape = (self.rows, self.edges)
        indices = np.sort(np.random.default_rng(0).integers(self.rows, size=shape, dtype=np.int32))
        return indices, normal(*shape) / np.float32(self.edges), normal(self.rows, self.width)

    def work(self) -> tuple[int, int]:
        edges = self.order * self.rows * self.edges
        return 2 * edges * self.width, 8 * (edges + self.order * self.rows * self.width)

    def error(self, result: Any) -> float:
        indices, weights, x = self.inputs()
        receivers = np.arange(self.rows).repeat(self.edges)
        matrix = sparse.coo_array((weights.ravel(), (receivers, indices.ravel())), (self.rows,) * 2)
        return _basis_error(matrix, x, result, self.order)


def _basis_error(laplacian: Any, x: np.ndarray, basis: Any, order: int) -> float:
    """Against sums of powers, with no recurrence."""
    powers, errors = [x.astype(float)], []
    for _ in range(order):
        powers.append(laplacian.astype(float) @ powers[-1])
    for degree in range(order + 1):
        coefficients = np.polynomial.chebyshev.cheb2poly([0] * degree + [1])
        exact = np.tensordot(coefficients, powers[: degree + 1], 1)
        errors.append(relative_error(basis[degree], exact))
    return float(np.max(errors))


def cases(scale: float) -> list[Case]:
    def scaled(rows: int) -> int:
        return max(128, round(rows * scale))

    rows, shapes = scaled(PAPER_ROWS), [(scaled(rows), width) for rows, width in SHAPES]
    return [
        *(Knn(rows, 10, width) for rows, width in shapes),
        Knn(rows, 10),
        Knn(rows, 96),
        *(Distances(*shape) for shape in shapes[:3]),
        *(Adjacency(rows, 10, width) for rows, width in shapes[:3]),
        *(kind(max(1, round(41 * scale))) for kind in (Reconstruction, ManyK)),
        Chebyshev(rows),
        SparseBasis(scaled(60_000)),
    ]
