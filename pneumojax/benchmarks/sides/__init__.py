"""Each library's best form of the kernels.

A side is a module with `place`, which puts an array where the side computes, `wait`, which blocks
until a result is ready, and a function `(case, *inputs)` for each kernel that it has.
"""

from typing import NamedTuple


class Side(NamedTuple):
    module: str
    library: str
    kernels: tuple[str, ...] = ("knn", "reconstruction", "chebyshev")


OURS = "pneumojax"
SIDES = {
    OURS: Side("with_jax", "jax"),
    "numpy": Side("with_numpy", "numpy"),
    "scikit-learn": Side("with_sklearn", "sklearn", ("knn", "reconstruction")),
    "pytorch": Side("with_torch", "torch"),
    "faiss": Side("with_faiss", "faiss", ("knn", "reconstruction")),
}
