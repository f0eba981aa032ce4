"""Which classes a run tells apart, and which of them is the disease."""

import dataclasses
import re
from collections.abc import Iterable

import numpy as np

from pneumojax.core.errors import InputError, listing, unknown
from pneumojax.data.annotations import bare, tidy
from pneumojax.data.config import DataConfig
from pneumojax.data.dataset import Dataset

NEGATIVE = re.compile(
    r"\b(normal(e?s|e)?|healthy|controls?|neg|no|not|non|clear|rest|others?|false|benign|without"
    r"|absent|none|nil|well|ok|fine|unremarkable|gesund|sano|sain)\b|negativ|free\b|正常|阴性"
    r"|\b(no|non|not|un)(covid|pneumon|finding|infect|affect|disease|tb)|non(covid|pneumon)"
    r"|-ve\b|\(-\)|^(0|-1|n)$|-$"
)
POSITIVE = re.compile(
    r"covid|sars|pneumon|neumon|opacit|effusion|consolidat|infiltrat|tubercul|infect|disease|sick"
    r"|abnormal|patholog|lesion|nodule|cancer|malignan|bacteri|vir(al|us)|positiv|krank|肺炎|阳性"
    r"|\b(pos|yes|true|present|ill|tb|cases?|unhealthy|unwell|affected)\b|\+"
)
NEGATION = (
    r"(no|non|not|un|an?|without|sin|sans|kein|neg|negative){0}|{0}(neg|negative|free|absent|no)"
)
UNLABELLED = (
    r"(un|no[tn]?)[ _-]?(label+(ed|s)?|annotated|sorted|classified)([ _-]\w+)?|to.?label"
    r"|#?n/?a|<na>|nan|null"  # A missing value, as R, Excel, pandas and SQL write it.
)
MAX_CLASSES = 100
DISEASES = ("covid", "pneumonia")


def select(
    dataset: Dataset, config: DataConfig, *, strict: bool = True, unlabelled: bool = False
) -> Dataset:
    """Apply `subtypes`, `merge`, `classes` and `sites`.

    `classes` may name a class as it is called before or after the other steps. A label such as
    `unlabelled` becomes no label.

    Args:
        strict: False for an external test set, which may lack a class and has its own sites.
        unlabelled: Keep the rows with no label, whichever classes are named.
    """
    fine = _subtyped(dataset, strict) if config.subtypes else dataset.labels
    new_names = merges(config.merge)
    merged = np.array([new_names.get(label, label) for label in fine.tolist()], str)
    spellings = np.stack([dataset.labels, fine, merged])
    blanks = [name for name in np.unique(merged).tolist() if re.fullmatch(UNLABELLED, name)]
    merged = np.where(np.isin(merged, blanks), "", merged)
    wanted, sites = ([tidy(name) for name in names] for names in (config.classes, config.sites))
    if strict:
        _require_known("class", new_names, fine, dataset.name)
        _require_known("class", wanted, spellings, dataset.name)
        _require_known("site", sites, dataset.sites, dataset.name)
    keep = np.ones(len(dataset), bool)
    if wanted:
        keep &= np.isin(spellings, wanted).any(0) | (unlabelled & (merged == ""))
    if sites and strict:
        keep &= np.isin(dataset.sites, sites)
    chosen = dataclasses.replace(dataset, labels=merged)
    if strict:
        _refuse_non_classes(chosen.labels[keep], dataset.name)
    if keep.all():
        return chosen
    which = f"of the {'classes and sites' if sites and strict else 'classes'} chosen"
    if not keep.any():
        raise InputError(f"No row of {dataset.name} is {which}: {', '.join(wanted + sites)}.")
    return chosen.take(np.flatnonzero(keep)).noting(
        f"Left out {(~keep).sum()} rows that are not {which}."
    )


def _refuse_non_classes(labels: np.ndarray, source: str) -> None:
    names = set(labels.tolist())
    for name in sorted(names):
        if _names_several(name, names):
            raise InputError(
                f"The label {name!r} in {source} names several findings, and an image can have "
                "only one class. Choose one with --finding, or keep the single labels with "
                "--classes."
            )


def _names_several(name: str, names: set[str]) -> bool:
    parts = [part.strip(" '\"[]()") for part in re.split(r"[;,+&/]| and ", name)]
    alone = [part in names for part in parts]
    joined = re.search(r",|\w{3} ?[+&] ?\w{3}", name) and (
        any(alone) or all(map(is_telling, parts))
    )
    listed = re.search(r";|^[\[(].*,", name) or joined
    if "|" in name or (len(parts) > 1 and (listed or all(alone))):
        return True
    others = "|".join(re.escape(n) for n in names if n in name and n != name and n[:3].isalpha())
    return bool(others and re.fullmatch(rf"({others})([ _-]({others}))+", name))


def _subtyped(dataset: Dataset, strict: bool) -> np.ndarray:
    known = dataset.subtypes != ""
    if strict and not known.any():
        raise InputError(
            f"{dataset.name} has no subtypes. They come from a `subtype` column, or from file "
            "names such as person1_virus_6.jpeg. Add them, or set data.subtypes=false."
        )
    if missing := dataset.ids[~known & np.isin(dataset.labels, dataset.labels[known])].tolist():
        raise InputError(
            f"{len(missing)} rows have no subtype, and others of their class do. Give them one "
            f"in a `subtype` column, or remove them:{listing(missing, 10)}"
        )
    return np.where(known, dataset.subtypes, dataset.labels)


def merges(entries: Iterable[str]) -> dict[str, str]:
    """The new name of each merged class."""
    found: dict[str, str] = {}
    for entry in entries:
        new, _, parts = map(tidy, entry.partition("="))
        # A class's own name may end in a plus, as `covid+` does.
        olds = [tidy(old) for old in re.split(r"\+(?! ?\+|$)", parts)]
        if not new or not all(olds):
            raise InputError(
                f"Write a merge as NEW=OLD+OLD, like rest=normal+viral; got {entry!r}."
            )
        for old in olds:
            if found.setdefault(old, new) != new:
                raise InputError(f"{old!r} is merged into {found[old]!r} and {new!r}. Keep one.")
    return found


def _require_known(kind: str, names: Iterable[str], column: np.ndarray, source: str) -> None:
    known = sorted(set(column.ravel().tolist()) - {""})
    for name in names:
        if not known:
            raise InputError(f"{source} does not give the {kind} of any row, so none is {name!r}.")
        if name not in known:
            raise unknown(kind, name, known)


def require_labels(dataset: Dataset, mend: str = "Label or remove them") -> None:
    missing = dataset.ids[dataset.labels == ""].tolist()
    if len(missing) == len(dataset):
        raise InputError(
            f"{dataset.name} has no labels. Add a `label` column, or a `labels` array."
        )
    if missing:
        raise InputError(f"{len(missing)} rows have no label. {mend}:{listing(missing)}")


def find_classes(dataset: Dataset) -> tuple[str, ...]:
    if not (classes := tuple(np.setdiff1d(dataset.labels, [""]).tolist())):
        require_labels(dataset)
    if len(classes) < 2:
        raise InputError(
            f"{dataset.name} has only the class {classes[0]!r}. Two or more are needed."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{dataset.name} has {len(classes)} different labels; the limit is {MAX_CLASSES}."
        )
    spellings: dict[str, str] = {}
    for name in classes:
        other = spellings.setdefault(re.sub(r"(?<=[a-z])[ ._-]+(?=\w)|\.$", "", name), name)
        if other != name:
            raise InputError(
                f"The labels {other!r} and {name!r} look like one class. Spell them alike."
            )
    return classes


def _says(pattern: re.Pattern[str], name: str) -> bool:
    return pattern.search(re.sub("[‐-―−]", "-", name).replace("_", " ")) is not None


def is_telling(name: str) -> bool:
    """Whether a name says that its class is ill, or that it is not."""
    return not name.isdecimal() and (_says(NEGATIVE, name) or _says(POSITIVE, name))


def is_negative(name: str, classes: tuple[str, ...]) -> bool:
    """By its words, or as the negation of a disease or of another class, like `noeffusion`."""
    plain = bare(name)
    for other in classes:
        stem = re.sub(r"[\W_]|pos(itive)?$", "", other)
        if len(stem) > 1 and other != name and re.fullmatch(NEGATION.format(stem), plain):
            return not _says(NEGATIVE, other)
    negated = re.match(rf"(no|non|not)({POSITIVE.pattern})", plain) or plain.endswith("neg")
    return bool(negated) or _says(NEGATIVE, name)


def find_positive(classes: tuple[str, ...], named: str | None) -> tuple[str, bool]:
    """The positive class, and whether the user or the names settled it."""
    if named is not None:
        if tidy(named) not in classes:
            raise unknown("class", named, classes)
        return tidy(named), True
    ill = [name for name in classes if not is_negative(name, classes)] or list(classes)
    for disease in DISEASES:
        ill = [name for name in ill if disease in name] or ill
    ill = (diseases := [name for name in ill if _says(POSITIVE, name)]) or ill
    # Between two diseases, or two names that mean nothing, neither choice is wrong.
    words = all(re.fullmatch(r"[^\W\d_]{2,}([ _-][^\W\d_]{2,})*", name) for name in ill)
    if len(ill) == len(classes) == 2 and words and not diseases:
        raise InputError(
            f"The names {ill[0]!r} and {ill[1]!r} do not say which class is the disease. Name it "
            "with --positive."
        )
    return ill[-1], len(ill) == 1


def encode(labels: np.ndarray, classes: tuple[str, ...]) -> np.ndarray:
    """Each label's position in `classes`, or -1 for a row with none."""
    numbers = {name: number for number, name in enumerate(("", *classes), -1)}
    for label in set(labels.tolist()) - set(numbers):
        raise unknown("class", label, classes)
    return np.array([numbers[label] for label in labels.tolist()], np.int32)
