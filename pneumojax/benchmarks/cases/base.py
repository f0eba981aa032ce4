"""What a case of any suite declares."""

import abc
import dataclasses
from typing import Any, ClassVar, Literal

import numpy as np

OURS = "pneumojax"
# The ten sites of the multi-site GCN paper (its Table 2).
PAPER_SITES = (1400, 3000, 180, 1800, 3000, 400, 112, 260, 60, 1100)
PAPER_ROWS = sum(PAPER_SITES)


@dataclasses.dataclass(frozen=True)
class Case(abc.ABC):
    """A workload. Its whole-number fields are sizes that a user can change.

    Attributes:
        timing: `call` repeats the side's function. `step` repeats the function that it returns.
            `job` is long: it is timed once, after a first call if the side compiles.
        tolerance: The greatest `error` that passes.
    """

    timing: ClassVar[Literal["call", "step", "job"]] = "call"
    tolerance: ClassVar[float] = 1e-4

    @property
    @abc.abstractmethod
    def name(self) -> str: ...

    @property
    @abc.abstractmethod
    def sides(self) -> dict[str, str]:
        """For each side, `module.function` under `sides`, which takes `(case, *inputs)`."""

    @abc.abstractmethod
    def inputs(self) -> tuple[Any, ...]: ...

    @abc.abstractmethod
    def work(self) -> tuple[int, int]:
        """The floating-point operations of its products, and the bytes that it must move."""

    @abc.abstractmethod
    def error(self, result: Any) -> float:
        """How far a side's result is off."""

    @property
    def factors(self) -> str:
        """The type that its products multiply, whose rate sets the limit."""
        return getattr(self, "precision", "float32")

    @property
    def sizes(self) -> dict[str, int]:
        return {name: value for name, value in vars(self).items() if type(value) is int}

    @property
    def family(self) -> str:
        """What cases share that differ in their sizes alone."""
        others = [value for name, value in vars(self).items() if name not in self.sizes]
        return repr([type(self).__name__, *others])

    def check(self) -> None:  # noqa: B027
        """Refuse sizes that do not fit together."""


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def site_sizes(rows: int) -> tuple[int, ...]:
    """The paper's sites, scaled to about this many rows in all."""
    return tuple(max(3, round(size * rows / PAPER_ROWS)) for size in PAPER_SITES)


def relative_error(found: Any, exact: np.ndarray) -> float:
    return float(np.abs(np.asarray(found) - exact).max() / np.abs(exact).max())
