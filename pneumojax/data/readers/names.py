"""Patients in file names: by a word for a person, or by a part that groups names as people do."""

import collections
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Literal

import numpy as np

from pneumojax.core.errors import InputError
from pneumojax.data.annotations import KERMANY_PATIENT, split_name
from pneumojax.data.dataset import Dataset
from pneumojax.data.readers import grouping
from pneumojax.data.readers.columns import DATE, PERSON
from pneumojax.data.readers.grouping import FEWEST, MANY

NAMED = re.compile(
    rf"(?<![a-z])({PERSON}|sub|pid|mrn)[ _.-]?(?:(?:id|no|nr)[ _.-]?)?"
    r"((?:(?<!pat)(?<!sub)[a-z]{1,3})?\d+"  # `patch3` and `subset0` are nobody.
    r"|(?<=patient)[a-z]|(?<=[ _-])[a-z](?![a-z]))(?:(?<=\d)[a-z])?(?![a-z\d])"
)
MARKED = re.compile(rf"(?<![a-z\d])((p|id|sub|pid|mrn|{PERSON})[ _.-]?\d+|({PERSON})[ _-][a-z]+)$")
# Parts of a name that say when or where in the body, and never who.
WHEN = re.compile(
    rf"({DATE})(\D{{0,4}}[0-2]\d[-_.:][0-5]\d[-_.:][0-5]\d)?(?!\d)"
    r"|(slice|frame|visit|ses|session|view|day)[ _-]?\d+|z\d+\b"
)
PART = re.compile(rf"{WHEN.pattern}|\d+(\.\d+){{2,}}|(p|id)[ _-]\d+(?![^\W_])|[^\W_]+")
HASH = re.compile(r"(?!\d+[a-f]$)[\da-f]{6,}")
# The end of `p001v2` or `012a`, and also of `smith1`.
TAIL = re.compile(r"(?<=\d)[a-z]{1,8}\d{0,3}$")
WORD_TAIL = re.compile(rf"{TAIL.pattern}|(?<=[a-z]{{3}})\d{{1,3}}$")
NUMBERED_VISIT = re.compile(r"(\d{5,}|p\d{3,})[_-]\d{1,3}")
MOST_PARTS = 5
HANDFUL = 6

Cut = tuple[str, str]
"""A start of a name, and the rest of it."""


def from_words(paths: Sequence[PurePosixPath]) -> np.ndarray:
    """Kermany's names, and any part of a path such as `patient12` or `sub-012`."""
    # An export calls the first image of every study IM-0001-0001, and then names say nothing.
    reused = collections.Counter(path.name for path in paths)
    exported = {
        m[0] for n, count in reused.items() if count > 2 and (m := KERMANY_PATIENT.match(n))
    }

    # Nor does `normal-2020-7`, which only has the form of Kermany's names.
    kermany = [m[0] for path in paths if (m := KERMANY_PATIENT.match(path.name))]
    lone = len(set(kermany)) == 1 and len(kermany) > 2 * MANY

    def patient(path: PurePosixPath) -> str:
        found = KERMANY_PATIENT.match(path.name)
        if found and not lone and not (found[0].startswith("im-") and found[0] in exported):
            return found[0]
        signs = NAMED.finditer(str(path.with_suffix("")) if path.name else "")
        found = min(signs, key=lambda sign: sign[1] == "case", default=None)  # One may have many.
        return found[1] + found[2] if found else ""

    return np.array([patient(path) for path in paths], str)


def from_parts(rows: Dataset, doubt: bool | None) -> np.ndarray:
    """The part that names share, as `00000013` of `00000013_005` or `p001` of `img7_p001`.

    Args:
        doubt: Whether a few large groups are patients. With none, they are an error.
    """
    stems, labels = stems_of(rows), rows.labels.tolist()
    words = {word for label in set(labels) for word in re.findall(r"[^\W\d_]{3,}", label)}
    classes = re.compile("|".join([*sorted(words, key=len)[::-1], r"train|test|val(id)?"]))
    found, doubtful = _by_start(stems, labels, rows.splits.tolist(), classes)
    mixed = grouping.is_mixed(*_known(found if any(found) else doubtful, labels))
    inner = _by_inner_part(stems, labels, classes)
    coarser = len(set(zip(found, inner, strict=True))) == len(set(found))
    alike = coarser and len(set(found)) == len(set(inner))
    if any(inner) and not alike and (mixed or coarser or not any(found)):
        return np.array([a or b for a, b in zip(inner, found, strict=True)], str)
    if doubt is None and (few := sorted(set(doubtful) - {""})):
        raise InputError(
            f"Many file names start with one of {', '.join(few[:4])}{', …' * (len(few) > 4)}. If "
            "each is one patient, add --set data.name_patients=true. If they are sources or the "
            "like, add --set data.name_patients=false."
        )
    return np.array([a or b * bool(doubt) for a, b in zip(found, doubtful, strict=True)], str)


def stems_of(dataset: Dataset) -> list[str]:
    """File names without their suffix. What follows a dot may be a number, as in `112.3`."""
    names = (path.lower().rpartition("/")[2] for path in dataset.ids.tolist())
    return [re.sub(r"\.[a-z][a-z\d]{1,4}$", "", name) for name in names]


def possible(stem: str) -> set[str]:
    """Whatever `from_parts` might take from this name, were it among others of its patient's."""
    return {start for start, _ in _cuts(stem) if start} | set(filter(MARKED.match, _parts(stem)))


def _parts(stem: str) -> list[str]:
    return [part[0] for part in PART.finditer(stem)]


def _known(groups: Sequence[str], labels: Sequence[str]) -> tuple[list[str], list[str]]:
    rows = [row for row, group in enumerate(groups) if group]
    return [groups[row] for row in rows], [labels[row] for row in rows]


def _cuts(stem: str) -> list[Cut]:
    """Two for each part: before its tail, and after it. A cut that leaves no rest is blank."""
    cuts, start, end = [], "", 0
    for part in list(PART.finditer(stem))[:MOST_PARTS]:
        text, end = stem[end : part.end()] if start else part[0], part.end()
        if WHEN.fullmatch(part[0]):
            continue
        # After a number, as in `h1_img5`, a word is no one's name.
        tail = (TAIL if re.search(r"\d", start) else WORD_TAIL).search(part[0])
        tail = None if HASH.fullmatch(part[0]) else tail
        start += text
        rest = stem[end:].strip(" _-()")
        cuts.append((start[: -len(tail[0])], tail[0]) if tail else ("", ""))
        cuts.append((start, rest) if rest else ("", ""))
    return cuts


def _by_start(
    stems: Sequence[str], labels: Sequence[str], splits: Sequence[str], classes: re.Pattern[str]
) -> tuple[list[str], list[str]]:
    """Each name's shortest start that is a patient's, and else one that may be."""
    cuts = [_cuts(stem) for stem in stems]
    found, doubtful, settled = [""] * len(stems), [""] * len(stems), set[int]()
    for level in range(2 * MOST_PARTS):
        starts = {
            row: own[level][0]
            for row, own in enumerate(cuts)
            if row not in settled
            and level < len(own)
            and classes.sub("", own[level][0]).strip("_- ")
        }
        sizes = collections.Counter(starts.values())
        # A start that dwarfs the others is a source's, and its names are cut further on.
        usual = max(20, 10 * np.median([*sizes.values()] or 0), 0.05 * len(starts))
        most = min(usual, max(HANDFUL, 0.4 * len(starts)))
        rows = [row for row, start in starts.items() if sizes[start] <= most]
        keys, own = [starts[row] for row in rows], [labels[row] for row in rows]
        rests = [classes.sub("", cuts[row][level][1]) for row in rows]
        # Chance makes groups within a part, and across folders that each count from 1.
        beside = level % 2 == 1 and grouping.pairs(keys, own, [splits[row] for row in rows]) > 0
        verdict = _judged(keys, rests, own, beside)
        # A start that only halves or thirds a doubtful one is a series, not a hospital's patient.
        if len(set(keys)) < FEWEST * len({doubtful[row] for row in rows} - {""}):
            continue
        if verdict == "yes" or (verdict == "perhaps" and not grouping.is_mixed(keys, own)):
            settled.update(rows)
        for row, key in zip(rows, keys, strict=True):
            if verdict == "yes":
                found[row], doubtful[row] = key, ""
            elif verdict == "perhaps":
                doubtful[row] = doubtful[row] or key
    for row, stem in enumerate(stems):  # This form says whose it is, even of a lone image.
        if not (found[row] or doubtful[row]) and (visit := NUMBERED_VISIT.fullmatch(stem)):
            found[row] = "" if WHEN.fullmatch(visit[1]) else visit[1]
    return found, doubtful


def _judged(
    keys: list[str], rests: list[str], labels: list[str], beside: bool
) -> Literal["yes", "perhaps", "no"]:
    """Whether these starts are patients, by how they group the names and what follows them.

    Args:
        beside: Whether names in one class and split share whole parts.
    """
    count, distinct = len(set(keys)), len(set(zip(keys, rests, strict=True)))
    if count < FEWEST or distinct == count:
        return "no"
    if all(map(MARKED.search, set(keys))):
        return "yes"
    numbered = all(re.search(r"\d", key) for key in set(keys))
    small, plenty = len(keys) <= HANDFUL * count, count >= 2 * MANY
    if 2 * len(set(rests)) <= distinct:  # They count anew for each, as visits and slices do.
        sliced = WHEN.search(rests[0]) is not None
        return "yes" if small or plenty or sliced or (numbered and count >= MANY) else "perhaps"
    mixed = grouping.is_mixed(keys, labels)
    if not beside or (mixed and (count < MANY or not numbered)):
        return "no"
    if numbered and (plenty or (not mixed and count >= MANY)):
        return "yes"
    return "yes" if small and (numbered or count >= MANY) else "perhaps"


def _by_inner_part(
    stems: Sequence[str], labels: Sequence[str], classes: re.Pattern[str]
) -> list[str]:
    """A later part that is marked as an id, or makes many groups: of one label, or long numbers."""
    bare = [classes.sub("", stem) for stem in stems]
    parts = [_parts(stem) for stem in bare]
    for at in range(1, MOST_PARTS):
        found = [p[at] if at < len(p) and not WHEN.fullmatch(p[at]) else "" for p in parts]
        keys, own = _known(found, labels)
        marked = len(set(keys)) >= FEWEST and all(map(MARKED.match, set(keys)))
        # Slices that are counted anew for each patient follow a start that is as pure.
        first = _known(found, ["".join(p[:at]) for p in parts])[1]
        pure = grouping.is_pure(keys, own) and not grouping.is_pure(first, own)
        long = not grouping.pairs(first) and all(re.search(r"\d{5}", key) for key in set(keys))
        many = len(set(keys)) >= MANY and 2 * grouping.pairs(keys) >= len(keys)
        varied = len(set(_known(found, bare)[1])) > len(set(keys))
        if varied and (marked or (many and (pure or long))):
            return found
    return [""] * len(stems)


def within_splits(sign: np.ndarray, dataset: Dataset, doubt: bool | None) -> np.ndarray:
    """Keep apart names that each split's folder numbers from the start, as `case0.png`."""
    rows = np.flatnonzero((sign != "") & (dataset.splits != ""))
    numbers, files = collections.defaultdict(set), collections.defaultdict(set)
    for row in rows.tolist():
        number = re.search(r"(\d+)\D*$", sign[row])
        numbers[dataset.splits[row], dataset.labels[row]].add(int(number[1]) if number else -1)
        path = [part for part in dataset.ids[row].split("/") if not split_name(part)]
        files[dataset.splits[row]].add(tuple(path))
    counted = all(min(n) in (0, 1) and max(n) - min(n) + 1 == len(n) for n in numbers.values())
    if doubt or len(files) < 2 or not counted or not set.intersection(*files.values()):
        return sign
    if re.match(PERSON, sign[rows[0]]) and not sign[rows[0]].startswith("case"):
        raise InputError(
            f"Each split of {dataset.name} has a {str(sign[rows[0]])!r}, and so on. If these are "
            "the same people, add --set data.name_patients=true. If each split numbers its own, "
            "add --set data.name_patients=false."
        )
    scoped = sign.astype(object)
    scoped[rows] = [f"{dataset.splits[row]}/{dataset.labels[row]}/{sign[row]}" for row in rows]
    return scoped.astype(str)
