"""The form of a recipe."""

import dataclasses
from collections.abc import Mapping
from typing import Any


@dataclasses.dataclass(frozen=True)
class Preset:
    """Changes to the defaults of `Experiment`, under dotted keys.

    Attributes:
        from_scratch: Further changes for a network that starts from random weights.
    """

    summary: str
    settings: Mapping[str, Any]
    from_scratch: Mapping[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Recipe:
    summary: str
    presets: Mapping[str, Preset]
