"""Which of a source's columns hold its paths, labels, splits, sites and patients.

A column that goes unused could hide a leak, so its values are looked at too, whatever its name.
"""

import collections
import itertools
import re
from collections.abc import Sequence

from pneumojax.core.errors import InputError, unknown
from pneumojax.data import attributes
from pneumojax.data.annotations import BLANKS, Annotations, bare, split_name, tidy
from pneumojax.data.config import DataConfig, Use
from pneumojax.data.readers import grouping
from pneumojax.data.readers.grouping import FEWEST, MANY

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
SIDE = (
    r"train(ing)?|tra?i?n|test(ing)?|tst|val(id(ation)?)?|dev(el(opment)?)?|eval(uation)?"
    r"|tun(e|ing)|h[oe]ld[ _-]?out|unseen"
)
SPLIT_FLAG = rf"(is|in|for|used?(for|in)?)?({SIDE})(set|flag|data|split)?"
SPLIT_NAME = r"(sub)?set|\w*(split|partition)\w*|(k|cv|test|val)?fold(id|no|number|index)?"
SPLIT_VALUE = rf"(\w*[ _-]|public|private)?({SIDE}|tr|te|ts|va|fit|learn(ing)?|derivation|external"
SPLIT_VALUE += r"|discovery|replication|entrenamiento|prueba|treino|teste|训练|验证|测试)"
SPLIT_VALUE += r"([ _-]?(set|data|cohort|集|\d+))?"
YES_OR_NO = {"0", "1", "true", "false", "yes", "no", "y", "n", "t", "f", "x"}
# These say that a column describes its rows. The lists only spare a question: a column whose name
# is not here is judged by its values, and so is a place, since a hospital number is a patient's.
MEASURE = (
    r"age|sex|gender|race|ethnicity|bmi|weight|height|width|size|rows|columns|spacing|thickness"
    r"|date|time|day|week|month|year|offset|duration|view|position|projection|modality|protocol"
    r"|label|class|target|category|finding|symptom|diagnosis|icd|grade|stage|score|severity|count"
    r"|slice|frame|instance|box|[xy][12]?|w|h|note|comment|description|report|url|doi|licen[cs]e"
)
PLACE = (
    r"site|hospital|cent(er|re)|institution|clinic|ward|department|location|country|state|region"
    r"|city|source|dataset|scanner|device|machine|manufacturer|vendor|model|reader|annotator"
    r"|radiologist|rater|fold|batch"
)
DATE = r"(19|20)\d\d[-/._]?[01]\d[-/._]?[0-3]\d|\d\d?[-/.]\d\d?[-/.](19|20)\d\d"
# Decimals, dates, sentences and files; then sizes, ranges and numbers with a unit.
NO_NAME = (
    rf"-?\d*[.,]\d+(e-?\d+)?|({DATE}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d(?!\d)).{{0,16}}"
    r"|(\S+\s+){4,}.*|[^@]+\.[a-z]{3,4}"
)
QUANTITY = (
    r"[(\[]?[\d.]+(\s*[x×*,\\]\s*[\d.]+)+[)\]]?|[1-9]?\d ?(-|–|to) ?[1-9]\d?|[<>≤≥]=? ?\d+"
    r"|\d{1,3}(\.\d+)? ?[a-z%°+/]{1,6}"
)


def holds(column: str, name: str) -> bool:
    """Whether a column or array called `name` could hold `column`."""
    return re.fullmatch("|".join(NAMES[column]), bare(name)) is not None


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
    free = {at: bare(name) for at, name in enumerate(names) if at not in taken}
    for column, pattern in ((c, pattern) for c in NAMES for pattern in NAMES[c]):
        fitting = [at for at, name in free.items() if re.fullmatch(pattern, name)]
        if fitting and column not in found:
            if len(fitting) > 1:
                a, b = (names[at] for at in fitting[:2])
                raise InputError(f"{source} has both {a!r} and {b!r}. Keep one.")
            found[column] = fitting[0]
    return found


def is_ignored(name: str, config: DataConfig) -> bool:
    return bare(name) in map(bare, config.ignore)


def annotate(
    table: Sequence[Column], at: dict[str, int], config: DataConfig, source: str, use: Use
) -> tuple[Annotations, list[str]]:
    """The columns at `positions`, with what the others say of patients and splits, and notes."""
    found = {column: table[number][1] for column, number in at.items()}
    described, notes = _attributes(table, at, config)
    if described:
        found["attributes"] = attributes.packed(described, len(next(iter(described.values()))))
    if use is Use.PREDICT:
        return found, notes
    others = [c for number, c in enumerate(table) if number not in at.values()]
    others = [(name, values) for name, values in others if not is_ignored(name, config)]
    if use is Use.TRAIN and not any(found.get("splits", ())):
        splits = [(name, values) for name, values in others if is_split(name, values)]
        for name, values in splits:
            if len(splits) > 1 or not all(split_name(value) for value in set(values) - {""}):
                raise InputError(
                    f"The column {name!r} of {source} looks like a split: it holds "
                    f"{', '.join(sorted(set(values))[:4])}. To keep it, write train, validation "
                    f"or test in a column `split`. To draw another, add --set {ignoring(name)}."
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
                marked = [f"{bare(name)}:{v}" if tidy(v) not in BLANKS else "" for v in values]
                earlier = found.get("aliases", [""] * len(values))
                found["aliases"] = list(map("\t".join, zip(earlier, marked, strict=True)))
            else:
                found["patients"], stated = values, True
    for name, values in () if stated else others:
        free = attributes.name_of(name) not in described and not names_people(name, values)
        if free and groups_people(name, values, found):
            count = len(set(values) - {""})
            raise InputError(
                f"The column {name!r} of {source} looks like patients: {len(values)} rows share "
                f"{count} values. If rows that share one are one person's, add --set "
                f"{_quoted(f'data.columns=patient={name}')}. If not, add --set {ignoring(name)}."
            )
    return found, notes


def _attributes(
    table: Sequence[Column], at: dict[str, int], config: DataConfig
) -> tuple[dict[str, list[str]], list[str]]:
    """The usual attributes and those that are asked for, each from its first column; and notes."""
    asked = {bare(name): name for name in map(attributes.name_of, config.attributes)}
    found, notes = dict[str, list[str]](), []
    for number, (column, values) in enumerate(table):
        name = attributes.name_of(column)
        usual = name in attributes.USUAL or column.lower().startswith(attributes.PREFIX)
        usual &= not (
            number in at.values() or is_ignored(column, config) or is_ignored(name, config)
        )
        if bare(name) in asked and number == at.get("labels"):
            raise InputError(f"{column!r} is the label, and cannot be an attribute too.")
        if (name := asked.get(bare(name), name * usual)) and name not in found and any(values):
            found[name] = attributes.spelt(name, values)
            pairs = zip(values, found[name], strict=True)
            if odd := [value for value, own in pairs if not own and tidy(value) not in BLANKS]:
                notes.append(f"{len(odd)} cells under {column!r} are no age, and count as unknown.")
    return found, notes


def _quoted(setting: str) -> str:
    return f'"{setting}"' if re.search(r"[^\w.=-]", setting) else setting


def ignoring(name: str) -> str:
    return _quoted(f"data.ignore={name.replace(',', ' ')}")


def is_split(name: str, values: Sequence[str]) -> bool:
    """Whether the values name sides of a split, or the name does and the values fit it."""
    distinct, plain_name = {tidy(value) for value in set(values)} - BLANKS, bare(name)
    sides = sum(bool(re.fullmatch(SPLIT_VALUE, value)) for value in distinct)
    # Alone, `valid` is as likely the opposite of invalid.
    plain = any(map(split_name, distinct - {"valid"}))
    if (plain or sides > 1) and 2 * sides >= len(distinct) - 1:
        return True
    varies = len(distinct) + ("" in values) > 1
    if re.fullmatch(SPLIT_FLAG, plain_name):
        return varies and plain_name != "valid" and distinct <= YES_OR_NO
    return varies and len(distinct) <= 20 and re.fullmatch(SPLIT_NAME, plain_name) is not None


def names_people(name: str, values: Sequence[str]) -> bool:
    """Whether the name says that the column identifies a person."""
    plain_name, distinct = bare(name), len(set(values) - {""})
    ends = ("".join(_words(name)[start:]) for start in range(1 if _says(MEASURE, name) else 4))
    if any(re.fullmatch(f"({PERSON})({IDENTIFIER})", end) for end in ends):
        return distinct > 0
    if any(re.fullmatch(r"\d+[.,]\d*[1-9]\d*", value) for value in set(values)):
        return False  # A measure, such as PT, the prothrombin time.
    return (
        holds("patients", name) or bool(re.fullmatch(f"({PERSON})s?", plain_name))
    ) and distinct > 2


def _says(kinds: str, name: str) -> bool:
    """Whether a word of the name is one of these, also run together as in `patientage`."""
    form = rf"({PERSON})?({kinds})s?(group|range|type|{IDENTIFIER})?"
    return any(re.fullmatch(form, word) for word in _words(name))


def groups_people(name: str, values: Sequence[str], known: Annotations) -> bool:
    """Whether a column's values repeat as patients' do: in many small groups, each of a kind."""
    words = _words(name)
    ending = rf"({IDENTIFIER}|\w*(id|accession))s?"
    identifier = bool(words and re.fullmatch(ending, words[-1])) and words[-1] != "covid"
    if _says(MEASURE, name) and not (identifier and "study" in words):
        return False
    rows = [row for row, value in enumerate(values) if value.lower() not in BLANKS]
    own = [values[row] for row in rows]
    sizes = collections.Counter(own)
    count, repeats = len(sizes), len(own) - len(sizes)
    if count < FEWEST or not repeats or max(sizes.values()) > 0.4 * len(own):
        return False
    odd = NO_NAME if identifier else f"{NO_NAME}|{QUANTITY}"
    if 2 * sum(bool(re.fullmatch(odd, value.lower())) for value in sizes) > count:
        return False
    labels, sites = ([known.get(c, values)[row] for row in rows] for c in ("labels", "sites"))
    for column, theirs in (("labels", labels), ("sites", sites)):
        if column in known and len(set(zip(own, theirs, strict=True))) == len(set(theirs)):
            return False  # It is that column, spelt another way.
    coded = all("@" in v or (re.search(r"\d", v) and re.search(r"\D|^0.|\d{5}", v)) for v in sizes)
    pure = "labels" in known and grouping.is_pure(own, labels)
    small = count >= 1.5 * MANY and len(own) <= 6 * count
    if _says(PLACE, name):
        return (identifier or coded) and (small or (pure and count >= MANY))
    together = 1 + sum(a != b for a, b in itertools.pairwise(own)) <= 1.1 * count
    if identifier or coded:
        often = identifier or repeats >= 0.02 * len(own)
        return often and (count >= MANY or pure or together or len(own) <= 3 * count)
    if count < 5 or repeats < 5:
        return False
    even = count >= 8 and len(set(sizes.values())) == 1
    numbers = [int(value) for value in own if value.isdecimal()]
    return together or even or pure or (small and (not numbers or _are_serial(numbers)))


def _are_serial(numbers: list[int]) -> bool:
    """Whether numbers count up from a round start. A measure starts anywhere, or thins out."""
    low, span = min(numbers), max(numbers) - min(numbers) + 1
    middle = (sum(numbers) / len(numbers) - low) / span
    return low % 100 <= 3 and len(set(numbers)) >= 0.6 * span and 0.35 < middle < 0.65
