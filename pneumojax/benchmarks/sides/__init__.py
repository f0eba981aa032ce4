"""Each library's best form of the workloads. A case names its sides' functions."""

from typing import Any, NamedTuple

from pneumojax.benchmarks.cases.base import OURS


class Side(NamedTuple):
    """
    Attributes:
        library: What must be installed.
        runtime: What moves arrays to the device and waits for it, in `runtimes`.
    """

    library: str
    runtime: str


class Timed(NamedTuple):
    """What a side returns if it times itself. `note` says how, if it has estimated from a part."""

    result: Any
    seconds: float
    note: str | None = None


SIDES = {
    OURS: Side("jax", "Jax"),
    "numpy": Side("numpy", "Host"),
    "scikit-learn": Side("sklearn", "Host"),
    "faiss": Side("faiss", "Host"),
    "pytorch": Side("torch", "Torch"),
    "pyg": Side("torch_geometric", "Torch"),
    "timm": Side("timm", "Torch"),
    "torchvision": Side("torchvision", "Torch"),
}
