"""Which of a source's columns hold its paths, labels, splits, sites and patients.

A column that goes unused could hide a leak, so its values are looked at too, whatever its name.
"""

import collections
import itertools
import re
from collections.abc import Sequence

import numpy as np

from pneumojax.core.errors import InputError, unknown
from pneumojax.data.annotations import Annotations, split_name, tidy
from pneumojax.data.config import DataConfig, Use

Column = tuple[str, list[str]]

# The names that a column or array may have, best first, without case or punctuation.
_ID = "(s|ids?|no|nr|num|number|code)"
NAMES = {
    "ids": ("paths?", "(file|image)path", "filename", "file", "image"),
    "labels": ("labels?", "class(es)?"),
    "splits": ("splits?", "partition"),
    "sites": ("sites?",),
    "patients": (f"patient{_ID}?", f"(subject|person){_ID}?|pid|mrn", "patientname", f"case{_ID}"),
    "subtypes": ("subtypes?",),
}
OURS = {"path": "ids", **{column.removesuffix("s"): column for column in list(NAMES)[1:]}}

PERSON = "patient|participant|subject|subj|person|individual|pat|pt|case"
IDENTIFIER = "(u?u|gu)?ids?|no|nr|num|number|code|key|hash|name|identifier|ref|pseudonym"
SPLIT_NAME = r"(is|in|for|use)?(train|test|val|valid|validation|holdout)(ing)?(set|flag)?"
SPLIT_NAME += r"|(sub)?set|\w*(split|partition)\w*|(k|cv|test|val)?fold(id|no|number|index)?"
SPLIT_VALUE = r"(train|test|val|dev|eval|tun|hold ?-?out|held ?-?out)\w*|tr|te|va"
# These say that a column describes its rows. The list only spares a question: a column whose name
# is not here is judged by its values.
DESCRIPTIVE = re.compile(
    r"age|sex|gender|race|ethnicity|bmi|weight|height|width|size|rows|columns|spacing|thickness"
    r"|date|time|day|week|month|year|offset|duration|view|position|projection|modality|protocol"
    r"|site|hospital|cent(er|re)|institution|clinic|ward|department|location|country|city|source"
    r"|dataset|scanner|device|machine|manufacturer|vendor|model|label|class|target|category|finding"
    r"|diagnosis|icd|grade|stage|score|severity|count|slice|frame|instance|box|[xy][12]?|w|h|note"
    r"|comment|description|report|url|doi|licen[cs]e|reader|annotator|radiologist|rater|fold|batch"
)
DATE = r"(19|20)\d\d[-/._]?[01]\d[-/._]?[0-3]\d|\d\d?[-/.]\d\d?[-/.]\d{2,4}"
BLANKS = {"", "na", "n/a", "nan", "none", "null", "unknown", "-", "?"}


def holds(column: str, name: str) -> bool:
    """Whether a column or array called `name` could hold `column`."""
    return re.fullmatch("|".join(NAMES[column]), _bare(name)) is not None


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def chosen_names(config: DataConfig) -> dict[str, str]:
    """The user's name for each of our columns."""
    chosen = {}
    for entry in config.columns:
        ours, equals, theirs = map(tidy, entry.partition("="))
        if not (equals and theirs):
            raise InputError(
                f"Write data.columns as OURS=YOURS, like label=Diagnosis; got {entry!r}."
            )
        if ours not in OURS:
            raise unknown("column in data.columns:", ours, OURS)
        chosen[OURS[ours]] = theirs
    return chosen


def positions(
    names: Sequence[str], config: DataConfig, source: str, strict: bool
) -> dict[str, int]:
    """Where each of our columns is, by the user's word or else by its name.

    Args:
        strict: Whether each column that `config.columns` names must be there.
    """
    tidied, found = [tidy(name) for name in names], {}
    for column, name in chosen_names(config).items():
        if tidied.count(name) > 1:
            raise InputError(f"{source} has two columns called {name!r}. Keep one.")
        if name in tidied:
            found[column] = tidied.index(name)
        elif strict:
            raise unknown(f"column of {source}:", name, tidied)
    taken = {*found.values(), *(at for at, name in enumerate(names) if is_ignored(name, config))}
    free = {at: _bare(name) for at, name in enumerate(names) if at not in taken}
    for column, pattern in ((c, pattern) for c in NAMES for pattern in NAMES[c]):
        fitting = [at for at, name in free.items() if re.fullmatch(pattern, name)]
        if fitting and column not in found:
            if len(fitting) > 1:
                a, b = (names[at] for at in fitting[:2])
                raise InputError(f"{source} has both {a!r} and {b!r}. Keep one.")
            found[column] = fitting[0]
    return found


def is_ignored(name: str, config: DataConfig) -> bool:
    return _bare(name) in map(_bare, config.ignore)


def annotate(
    table: Sequence[Column], at: dict[str, int], config: DataConfig, source: str, use: Use
) -> tuple[Annotations, list[str]]:
    """The columns at `positions`, with what the others say of patients and splits, and notes."""
    found = {column: table[number][1] for column, number in at.items()}
    if use is Use.PREDICT:
        return found, []
    others = [c for number, c in enumerate(table) if number not in at.values()]
    others = [(name, values) for name, values in others if not is_ignored(name, config)]
    notes = []
    if use is Use.TRAIN and not any(found.get("splits", ())):
        splits = [(name, values) for name, values in others if is_split(name, values)]
        for name, values in splits:
            if len(splits) > 1 or not all(split_name(value) for value in set(values) - {""}):
                raise InputError(
                    f"The column {name!r} of {source} looks like a split: it holds "
                    f"{', '.join(sorted(set(values))[:4])}. To keep it, write train, validation "
                    f"or test in a column `split`. To draw another, add --set {_ignore(name)}."
                )
            found["splits"] = values
            notes.append(f"The column {name!r} is taken as the split.")
    stated = "patients" in at and any(found["patients"])
    stated = stated and "case" not in table[at["patients"]][0].lower()
    for name, values in others:
        if names_people(name, values):
            notes.append(f"The column {name!r} is taken to name patients.")
            if any(found.get("patients", ())):
                # Two columns may number the same people differently.
                marked = [f"{_bare(name)}:{v}" if tidy(v) not in BLANKS else "" for v in values]
                earlier = found.get("aliases", [""] * len(values))
                found["aliases"] = list(map("\t".join, zip(earlier, marked, strict=True)))
            else:
                found["patients"], stated = values, True
    for name, values in () if stated else others:
        if not names_people(name, values) and groups_people(name, values, found):
            count = len(set(values) - {""})
            raise InputError(
                f"The column {name!r} of {source} looks like patients: {len(values)} rows share "
                f"{count} values. If rows that share one are one person's, add --set "
                f"{_quoted(f'data.columns=patient={name}')}. If not, add --set {_ignore(name)}."
            )
    return found, notes


def _quoted(setting: str) -> str:
    return f'"{setting}"' if re.search(r"[^\w.=-]", setting) else setting


def _ignore(name: str) -> str:
    return _quoted(f"data.ignore={name.replace(',', ' ')}")


def is_split(name: str, values: Sequence[str]) -> bool:
    distinct = {tidy(value) for value in set(values)} - BLANKS
    if any(map(split_name, distinct)) or distinct >= {"tr", "te"}:
        return 2 * sum(bool(re.fullmatch(SPLIT_VALUE, v)) for v in distinct) >= len(distinct) - 1
    flag = distinct and "" in values
    return bool(re.fullmatch(SPLIT_NAME, _bare(name)) and (flag or 2 <= len(distinct) <= 20))


def names_people(name: str, values: Sequence[str]) -> bool:
    """Whether the name says that the column identifies a person."""
    bare, distinct = _bare(name), len(set(values) - {""})
    ends = ("".join(_words(name)[start:]) for start in range(4))
    if any(re.fullmatch(f"({PERSON})({IDENTIFIER})", end) for end in ends):
        return distinct > 0
    return (holds("patients", name) or bool(re.fullmatch(f"({PERSON})s?", bare))) and distinct > 2


def groups_people(name: str, values: Sequence[str], known: Annotations) -> bool:
    """Whether a column's values repeat as patients' do: in many small groups, each of a kind."""
    words = [word.removesuffix("s") if word != "rows" else word for word in _words(name)]
    ending = rf"{IDENTIFIER}|\w*(id|accession)"
    identifier = bool(words and re.fullmatch(ending, words[-1])) and words[-1] != "covid"
    if any(map(DESCRIPTIVE.fullmatch, words)) and not (identifier and "study" in words):
        return False
    rows = [row for row, value in enumerate(values) if value.lower() not in BLANKS]
    own = [values[row] for row in rows]
    sizes = collections.Counter(own)
    repeats = len(own) - len(sizes)
    if len(sizes) < 4 or not repeats or max(sizes.values()) > 0.4 * len(own):
        return False
    odd = rf"-?\d*[.,]\d+(e-?\d+)?|({DATE}).{{0,16}}|(\S+\s+){{4,}}.*|.+\.[a-z]{{3,4}}"
    if 2 * sum(bool(re.fullmatch(odd, value.lower())) for value in sizes) > len(sizes):
        return False  # Measures, dates, sentences and files.
    labels, sites = ([known.get(c, values)[row] for row in rows] for c in ("labels", "sites"))
    for column, theirs in (("labels", labels), ("sites", sites)):
        if column in known and len(set(zip(own, theirs, strict=True))) == len(set(theirs)):
            return False  # It is that column, spelt another way.
    if identifier or all(re.search(r"\d", v) and re.search(r"\D|^0.|\d{5}", v) for v in sizes):
        return identifier or repeats >= 0.02 * len(own)
    if len(sizes) < 5 or repeats < 5:
        return False
    runs = 1 + sum(a != b for a, b in itertools.pairwise(own))
    even = len(sizes) >= 8 and len(set(sizes.values())) == 1
    names = len(sizes) >= 10 and not any(value.isdecimal() for value in sizes)
    pure = "labels" in known and _agreement(own, labels) > 0.8
    return runs <= 1.1 * len(sizes) or even or names or pure


def _agreement(groups: list[str], labels: list[str]) -> float:
    """How far rows of one group share their label, from 0 by chance to 1."""

    def pairs(keys: Sequence[object]) -> int:
        counts = np.array(list(collections.Counter(keys).values()))
        return int(counts @ (counts - 1))

    chance = pairs(labels) / (len(labels) * (len(labels) - 1))
    within = pairs(list(zip(groups, labels, strict=True))) / pairs(groups)
    return (within - chance) / (1 - chance) if chance < 1 else 0
