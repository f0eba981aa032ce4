"""What is known of a row beside its label: an age band, the sex, the view, and named columns.

A row's attributes are one text, `name=value` apart by tabs, so that they go wherever its row does.
"""

import bisect
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from pneumojax.core.errors import InputError
from pneumojax.data.annotations import BLANKS, bare, printable, tidy

PREFIX = "attribute_"  # A column with this before its name is an attribute unasked.
MOST_VALUES = 50
# A spreadsheet would take `5-17` for a date.
BANDS = ("0 to 4", "5 to 17", "18 to 39", "40 to 59", "60 to 79", "80 and over")
STARTS = [int(band.split()[0]) for band in BANDS]
OLDEST = 120  # NIH's table has ages above 400.
YEARS = {"m": 1 / 12, "w": 7 / 365.25, "d": 1 / 365.25}
SPELLINGS = {
    "sex": {"male": "m|male|man|boy", "female": "f|female|woman|girl", "other": "o|other"},
    "view": {
        "ap": r"a\W?ps?([\W_].*)?|antero\W?posterior.*",
        "pa": r"p\W?a([\W_].*)?|postero\W?anterior.*",
        "lateral": r"l|ll|rl|lat|.*lateral.*",
    },
}
USUAL = {  # With the names that their columns may have.
    "age": "(patient)?age((in)?years|yrs|group|band)?",
    "sex": "(patient)?(sex|gender)",
    "view": "view(position)?|projection|appa",
}


def spelt(name: str, values: Sequence[str]) -> list[str]:
    """One spelling for each value of an attribute. An age becomes its band."""

    def one(value: str) -> str:
        if (value := tidy(printable(value))) in BLANKS:
            return ""
        if name == "age":
            return band(value)
        forms = SPELLINGS.get(name, {}).items()
        return next((word for word, form in forms if re.fullmatch(form, value)), value)

    known = {value: one(value) for value in set(values)}
    return [known[value] for value in values]


def band(age: str) -> str:
    """Of `58`, `058y`, `6 months` or `50s`. A range that spans bands stays a band of its own."""
    if found := re.fullmatch(r"(\d+(?:[.,]\d+)?) ?(?:y[\w./]*|([mwd])[a-z]*)?(?: old)?", age):
        low = high = float(found[1].replace(",", ".")) * YEARS.get(found[2], 1)
    elif found := re.fullmatch(r"[(\[]?(\d+) ?(?:-|–|to|,) ?(\d+)(?:[)\]]| ?y\w*)?", age):
        low, high = map(int, found.groups())
    elif found := re.fullmatch(r"(\d0)'?s", age):
        low, high = int(found[1]), int(found[1]) + 9
    elif found := re.fullmatch(r"(?:>=?|≥|over) ?(\d+)|(\d+) ?(?:\+|and over)", age):
        low, high = int(found[1] or found[2]), OLDEST
    elif found := re.fullmatch(r"(?:<|under) ?([1-9]\d*)", age):
        low, high = 0, int(found[1]) - 1
    else:
        return ""
    if not low <= high <= OLDEST:
        return ""
    first, last = (bisect.bisect(STARTS, end) - 1 for end in (low, high))
    own = f"{low:g} and over" if high == OLDEST else f"{low:g} to {high:g}"
    return BANDS[first] if first == last else own


def packed(columns: Mapping[str, Sequence[str]], count: int) -> list[str]:
    """The text of each of `count` rows, from each attribute's values."""
    cells = [[value and f"{name}={value}" for value in values] for name, values in columns.items()]
    return ["\t".join(filter(None, row)) for row in zip([""] * count, *cells, strict=True)]


def unpacked(texts: np.ndarray) -> dict[str, np.ndarray]:
    """Each attribute that any row has, with a value or a blank for every row."""
    distinct, back = np.unique(texts, return_inverse=True)
    rows = [dict(c.split("=", 1) for c in text.split("\t") if c) for text in distinct.tolist()]
    names = _usual_first({name for row in rows for name in row})
    return {name: np.array([row.get(name, "") for row in rows])[back] for name in names}


def _usual_first(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (name not in USUAL, name))


def chosen(texts: np.ndarray, names: Iterable[str]) -> dict[str, np.ndarray]:
    """These attributes, also those that no row has."""
    known = unpacked(texts)
    return {name: known.get(name_of(name), np.full(len(texts), "")) for name in names}


def as_columns(texts: np.ndarray) -> dict[str, np.ndarray]:
    """Under the names by which a table's reader takes them back."""
    return {PREFIX * (name not in USUAL) + name: own for name, own in unpacked(texts).items()}


def name_of(text: str) -> str:
    """What the attribute in a column is called."""
    name = re.sub(r"\W+", "_", tidy(printable(text))).strip("_").removeprefix(PREFIX)
    return next((usual for usual, form in USUAL.items() if re.fullmatch(form, bare(name))), name)


def in_order(values: Iterable[str]) -> list[str]:
    """The distinct values, with numbers by their size and a blank last."""

    def place(value: str) -> tuple[bool, float, str]:
        number = re.match(r"\d+(\.\d+)?", value)
        return not value, float(number[0]) if number else np.inf, value

    return sorted(set(values), key=place)


def completed(
    given: np.ndarray,
    headers: np.ndarray,
    named: Iterable[str],
    ignored: Iterable[str],
    required: bool,
) -> tuple[np.ndarray, list[str]]:
    """A table's attributes, with a header's where the table has none, and notes.

    Args:
        named: The attributes that the user asked for beside the usual ones.
        required: Whether each of those must be there.
    """
    asked, columns, notes = [name_of(name) for name in named], unpacked(given), []
    wanted = {*USUAL} - {name_of(name) for name in ignored} | {*asked}
    for name, values in unpacked(headers).items():
        if name in wanted:
            own = columns.get(name, values)
            columns[name] = np.where(own == "", values, own)
    if required and (missing := [name for name in asked if name not in columns]):
        raise InputError(
            f"data.attributes names {missing[0]!r}, and no row has a value for it in a column or "
            "in a DICOM field that is read."
        )
    for name, values in list(columns.items()):
        if (count := len(set(values.tolist()) - {""})) > MOST_VALUES:
            why = f"The attribute {name!r} has {count} values, and the limit is {MOST_VALUES}"
            if name in asked:
                raise InputError(f"{why}. Group its values, as ages are put in bands.")
            notes.append(f"{why}, so it is not kept.")
            del columns[name]
    ordered = {name: columns[name].tolist() for name in _usual_first(columns)}
    return np.array(packed(ordered, len(given)), str), notes
