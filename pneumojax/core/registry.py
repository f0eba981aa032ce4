"""Every part that can be chosen by name. Built-in parts and a user's own are added alike."""

import dataclasses
import keyword
from typing import Any, Literal, get_type_hints

from pneumojax.core import code
from pneumojax.core.errors import InputError, unknown

Kind = Literal["backbone", "transform", "graph", "classifier", "loss", "recipe"]

# The kinds that are frozen dataclasses whose fields are settings, and the methods that tell them.
METHODS: dict[Kind, tuple[str, ...]] = {
    "transform": ("fit", "apply"),
    "graph": ("graph",),
    "classifier": ("fit", "predict"),
    "loss": ("loss",),
}
PARTS: dict[Kind, dict[str, Any]] = {kind: {} for kind in (*METHODS, "backbone", "recipe")}
_BUILT_IN: set[tuple[Kind, str]] = set()


def add(kind: Kind, name: str, part: Any, *, built_in: bool = False) -> None:
    """A user's part replaces an earlier one of its name, but never a built-in one."""
    rivals = list(METHODS) if kind in METHODS else [kind]
    if any((other, name) in _BUILT_IN for other in rivals):
        raise InputError(
            f"{name!r} is taken by a built-in part. Register yours under another name."
        )
    if kind in METHODS:
        if not name.isidentifier() or keyword.iskeyword(name) or name != name.lower():
            raise InputError(f"{name!r} is not a lower-case Python name. Choose another.")
        part = part() if isinstance(part, type) else part
        hints = get_type_hints(type(part))
        for field in dataclasses.fields(part):
            field.type = hints[field.name]  # It may be text, and settings are parsed by it.
    for other in rivals:
        PARTS[other].pop(name, None)
    PARTS[kind][name] = part
    if built_in:
        _BUILT_IN.add((kind, name))
    elif kind != "recipe":
        code.of_class(class_of(part))  # Later edits of its files then show.


def forget() -> None:
    """Remove every part that is not built in."""
    for kind, name in users_parts():
        del PARTS[kind][name]


def users_parts() -> dict[tuple[Kind, str], Any]:
    found = {(kind, name): part for kind, parts in PARTS.items() for name, part in parts.items()}
    return {key: part for key, part in found.items() if key not in _BUILT_IN}


def class_of(part: Any) -> type:
    return part if isinstance(part, type) else type(part)


def get(kind: Kind, name: str) -> Any:
    if name not in PARTS[kind]:
        raise InputError(
            f"{unknown(kind, name, PARTS[kind])} If it is your own, first import the module that "
            "registers it, or name that with --plugin."
        )
    return PARTS[kind][name]


def kind_of(part: Any) -> Kind | None:
    """Which kind a frozen dataclass is, if it has the methods of exactly one."""
    kinds = [
        kind
        for kind, methods in METHODS.items()
        if all(callable(getattr(class_of(part), method, None)) for method in methods)
    ]
    frozen = dataclasses.is_dataclass(part) and class_of(part).__hash__ is not None
    return kinds[0] if frozen and len(kinds) == 1 else None
