"""Each library's best form of the kernels.

A side is a module with a function `(case, *inputs)` for each kernel that it has. One that computes
on a device adds `place` and `fetch` to move arrays, `wait` for a result, and `device` to name it.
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
