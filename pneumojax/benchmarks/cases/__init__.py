"""The workloads: a module for each suite, whose `cases(scale)` lists them."""

import dataclasses
import importlib
import itertools
from collections.abc import Mapping, Sequence

from pneumojax.benchmarks.cases.base import Case
from pneumojax.core.errors import InputError, listing, unknown

SUITES = ("kernels", "graph", "ablation", "convolutions", "backbones", "pipeline")


def choose(
    suite: str, scale: float, words: Sequence[str], sizes: Mapping[str, Sequence[int]]
) -> list[Case]:
    """The cases whose names hold any of `words`, at every combination of the given sizes."""
    if suite not in SUITES:
        raise unknown("suite", suite, SUITES)
    if not 0 < scale <= 4:
        raise InputError("--scale must be above 0 and at most 4.")
    cases: list[Case] = importlib.import_module(f"{__name__}.{suite}").cases(scale)
    for word in words:
        if not any(word in case.name for case in cases):
            names = listing([case.name for case in cases], 50)
            raise InputError(f"No case has {word!r} in its name. The cases are:{names}")
    cases = [case for case in cases if not words or any(word in case.name for word in words)]
    known = sorted({name for case in cases for name in case.sizes})
    for name, values in sizes.items():
        if name not in known:
            raise unknown("size", name, known)
        if min(values, default=0) < 1:
            raise InputError(f"The size {name} must be 1 or more.")
    resized = []
    for case in cases:
        own = [[(name, value) for value in sizes[name]] for name in case.sizes if name in sizes]
        resized += [dataclasses.replace(case, **dict(one)) for one in itertools.product(*own)]
    for case in resized:
        case.check()
    return list(dict.fromkeys(resized))
