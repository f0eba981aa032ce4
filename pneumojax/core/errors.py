"""Errors that the user can mend."""

import difflib
from collections.abc import Iterable, Sequence

MOST_CHOICES, LISTED = 25, ("setting", "parameter", "backbone")


class InputError(ValueError):
    """A mistake in the data, the settings or a path. The message names the cause and the mend."""


class Diverged(InputError):
    """Training gave NaN."""


def unknown(kind: str, name: object, allowed: Iterable[object]) -> InputError:
    """An error for a name that is not one of `allowed`, with the nearest one that is."""
    names = [str(option) for option in allowed]
    nearest = difflib.get_close_matches(str(name), names, 1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    choices, more = f"Choose from {', '.join(names[:MOST_CHOICES])}", len(names) - MOST_CHOICES
    if more > 0:
        choices = (
            "`pneumojax list` shows them all" if kind in LISTED else f"{choices} and {more} more"
        )
    return InputError(f"Unknown {kind} {name!r}.{hint} {choices}.")


def listing(items: Sequence[object], most: int = 50) -> str:
    """One indented line for each item."""
    more = f"\n  ... and {len(items) - most} more" if len(items) > most else ""
    return "".join(f"\n  {item}" for item in items[:most]) + more
