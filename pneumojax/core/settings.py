"""Frozen dataclasses as settings with dotted names, such as `graph.k`."""

import dataclasses
import functools
import math
import re
import types
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

from pneumojax.core.errors import InputError, unknown


def setting(
    default: Any,
    doc: str,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    key: str | None = None,
    part: str | None = None,
) -> Any:
    """A field with its help text and, for numbers, its inclusive range.

    Args:
        key: For a part's field, its dotted name if that is not `part.field`.
        part: The kind of registered part that the setting names.
    """
    described = {"doc": doc, "low": low, "high": high, "key": key, "part": part}
    return dataclasses.field(default=default, metadata=described)


class Setting(NamedTuple):
    key: str
    value: Any
    field: dataclasses.Field[Any]


def walk(config: Any, prefix: str = "") -> Iterator[Setting]:
    for field in dataclasses.fields(config):
        value = getattr(config, field.name)
        if dataclasses.is_dataclass(value):
            yield from walk(value, f"{prefix}{field.name}.")
        else:
            yield Setting(prefix + field.name, value, field)


def value_of(config: Any, key: str) -> Any:
    return functools.reduce(getattr, key.split("."), config)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one mapping with dotted keys."""
    flat = {}
    for key, value in tree.items():
        nested = isinstance(value, Mapping)
        flat.update(flatten(value, f"{prefix}{key}.") if nested else {prefix + key: value})
    return flat


def override[Config](config: Config, changes: Mapping[str, Any]) -> Config:
    """A copy with each dotted key set. Values may be text, as typed on the command line."""
    fields = {entry.key: entry.field for entry in walk(config)}
    for key, value in changes.items():
        if key not in fields:
            raise unknown("setting", key, fields)
        config = _replace(config, key.split("."), _parse(key, value, fields[key].type, fields[key]))
    return config


def _replace(config: Any, path: list[str], value: Any) -> Any:
    name, *rest = path
    value = _replace(getattr(config, name), rest, value) if rest else value
    return dataclasses.replace(config, **{name: value})


def _parse(key: str, value: Any, kind: Any, field: dataclasses.Field[Any]) -> Any:
    origin, options, text = get_origin(kind), get_args(kind), str(value).strip()
    if origin in (types.UnionType, Union):
        return None if text.lower() in ("none", "null") else _parse(key, value, options[0], field)
    if origin is tuple:
        typed = (
            [] if text.lower() == "none" else re.sub(r"^[\[(](.*)[\])]$", r"\1", text).split(",")
        )
        items = value if isinstance(value, list | tuple) else typed
        return tuple(_parse(key, item, options[0], field) for item in items if str(item).strip())
    if origin is Literal or kind is bool:
        choices = {str(option).lower(): option for option in options or (True, False)}
        if text.lower() not in choices:
            raise unknown(f"value for {key}:", text, choices)
        return choices[text.lower()]
    if kind is str:
        return text
    low, high = field.metadata.get("low", -math.inf), field.metadata.get("high", math.inf)
    try:
        # Spreadsheets and pandas write a whole number as 2.0 in a column that has blanks.
        if low <= (number := kind(text.removesuffix(".0") or text)) <= high and math.isfinite(
            number
        ):
            return number
    except ValueError:
        pass
    limits = (
        f" from {low} to {high}" if high < math.inf else f" of at least {low}" * (low > -math.inf)
    )
    raise InputError(f"{key} must be a {'whole ' * (kind is int)}number{limits}; got {text!r}.")


def as_text(value: object) -> str:
    """A value as it is typed on the command line."""
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or "none"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
