"""Training, validation and test rows, with no patient and no copy of an image on two sides."""

import dataclasses
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from pneumojax.core.errors import InputError, listing
from pneumojax.core.settings import setting
from pneumojax.data.dataset import SPLITS, Dataset, seeded_hashes
from pneumojax.data.linking import components, sharing

SMALLEST_VALIDATION = 50
SMALLEST_VALIDATION_CLASS = 5
BY_SITE = "leave-site-out"
NO_ROWS = np.zeros(0, int)


@dataclasses.dataclass(frozen=True)
class SplitConfig:
    kind: str = setting(
        "auto", "official, holdout, kfold:N or leave-site-out; auto is official if there is one"
    )
    test: float = setting(0.2, "Share of the rows that holdout keeps for the test", 0.01, 0.9)
    validation: float = setting(0.1, "Share of the training rows drawn for validation", 0.01, 0.5)
    seed: int = setting(0, "Seed of drawn splits, apart from the run's seed", 0, 2**31 - 1)

    def check(self) -> None:
        if not re.fullmatch(rf"auto|official|holdout|{BY_SITE}|kfold:([2-9]|[1-9]\d)", self.kind):
            raise InputError(
                f"Unknown split {self.kind!r}. Choose official, holdout, {BY_SITE} or kfold:N, "
                "N from 2 to 99."
            )


class Fold(NamedTuple):
    """Row numbers, in an order that depends on content alone."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


class Split(NamedTuple):
    """
    Attributes:
        names: Each fold's number or, under leave-site-out, the site that it leaves out.
        unlabelled: Each fold's further training rows, which have no label.
    """

    kind: str
    folds: list[Fold]
    notes: list[str]
    names: list[str]
    unlabelled: list[np.ndarray]


def link_groups(dataset: Dataset) -> np.ndarray:
    """Number the sets of rows that are joined by a patient or by copies of an image.

    The numbers follow the rows' content, not their order or names.
    """
    _, image = np.unique(dataset.copies, return_inverse=True)
    known = dataset.patients != ""
    count = int(image.max(initial=-1)) + 1
    return components(count, sharing(dataset.patients[known], image[known]))[image]


def make_split(dataset: Dataset, config: SplitConfig) -> Split:
    """Only labelled rows are dealt. The others are training rows, unless that would leak."""
    config.check()
    groups, blank = link_groups(dataset), dataset.labels == ""
    known = np.flatnonzero(~blank)
    split = _of_labelled(dataset.take(known), config, groups[known])
    if not blank.any():
        return split
    held_out = blank & np.isin(dataset.splits, SPLITS[1:])
    if split.kind == "official" and (missing := dataset.ids[held_out].tolist()):
        raise InputError(
            f"{len(missing)} validation or test rows have no label. Label or remove them:"
            + listing(missing)
        )
    folds, unlabelled = [Fold(*(known[rows] for rows in fold)) for fold in split.folds], []
    order = np.argsort(dataset.digests, kind="stable")
    for fold, name in zip(folds, split.names, strict=True):
        apart = np.r_[fold.validation, fold.test]
        if split.kind == BY_SITE:
            apart = np.r_[apart, np.flatnonzero(dataset.sites == name)]
        unlabelled.append(order[(blank & ~np.isin(groups, groups[apart]))[order]])
    names = ", ".join(sorted(dataset.ids[blank].tolist())[:10]) + ", …" * bool(blank.sum() > 10)
    note = f"{blank.sum()} rows have no label, and only join the training rows' graph: {names}."
    if dropped := blank.sum() - len(unlabelled[0]):
        note += f" Dropped {dropped} of them{' in fold 0' * (len(folds) > 1)}, which share a "
        note += f"patient{', a site' * (split.kind == BY_SITE)} or an image with held-out rows."
    return split._replace(folds=folds, unlabelled=unlabelled, notes=[*split.notes, note])


def _of_labelled(dataset: Dataset, config: SplitConfig, groups: np.ndarray) -> Split:
    notes: list[str] = []
    given = {name: dataset.splits == name for name in SPLITS}
    kind = config.kind
    if kind == "auto":
        kind = "official" if (dataset.splits != "").any() else "holdout"
    everything = np.ones(len(dataset), bool)
    if kind != "official" and given["test"].any():
        notes.append(f"The source's own split is set aside: {kind} draws from all its rows.")
    sites = _site_names(dataset) if kind == BY_SITE else []
    if kind == "official":
        parts = [_official(dataset, given, groups, config, notes)]
    elif kind == BY_SITE:
        parts = [_without_site(dataset, site, groups, notes) for site in sites]
    else:
        count = int(kind.partition(":")[2] or 0)
        if count:
            side = deal(dataset, everything, groups, [1 / count] * count, config.seed)
            tests = [side == fold for fold in range(count)]
        else:
            tests = [_drawn(dataset, everything, groups, config.test, config.seed)]
        parts = [(~test, ~everything, test) for test in tests]
    if kind not in ("official", BY_SITE) and not (dataset.patients != "").any():
        notes.append(
            "No patients are given, so each image counts as its own. If anyone has several, "
            "list them in a manifest's `patient` column, or they can fall on both sides."
        )
    if len(parts) > 1:
        notes.append(
            "One fold's validation rows are another's test rows. Choose settings on a holdout "
            "or official split, not on these validation figures."
        )
    folds: list[Fold] = []
    left_out = ~everything
    for train, validation, test in parts:
        torn = under_two_labels(dataset, train | validation)
        train, validation, left_out = train & ~torn, validation & ~torn, left_out | torn
        if _too_few(dataset, train, validation, config.validation):
            drawn = _drawn(dataset, train, groups, config.validation, config.seed + 1)
            if not folds:
                why = f"Found only {validation.sum()}" if validation.any() else "Found no"
                amount = drawn.sum() if len(parts) == 1 else f"{config.validation:.0%} in each fold"
                notes.append(f"{why} validation rows, so drew {amount} from the training rows.")
            train, validation = train & ~drawn, validation | drawn
        folds.append(_checked_fold(dataset, train, validation, test))
    if left_out.any():
        names = ", ".join(sorted(dataset.ids[left_out].tolist())[:10])
        notes.append(
            f"Did not train on {left_out.sum()} rows that hold an image under two labels: {names}."
        )
    numbers = [str(number) for number in range(len(folds))]
    return Split(kind, folds, notes, sites or numbers, [NO_ROWS] * len(folds))


def without_test(dataset: Dataset, config: SplitConfig, validated: bool) -> Split:
    """One fold of all the rows, for a caller that holds out its own test."""
    train = ~under_two_labels(dataset, np.ones(len(dataset), bool))
    drawn = np.zeros_like(train)
    if validated:
        drawn = _drawn(dataset, train, link_groups(dataset), config.validation, config.seed + 1)
    fold = _checked_fold(
        dataset, train & ~drawn, drawn, np.zeros_like(train), ("validation",) * validated
    )
    return Split("none", [fold], [], ["0"], [NO_ROWS])


def _site_names(dataset: Dataset) -> list[str]:
    sites = sorted(set(dataset.sites.tolist()) - {""})
    if len(sites) < 2:
        raise InputError(
            f"{BY_SITE} needs two or more sites, and {dataset.name} has {len(sites)}. Add a "
            "`site` column, or join several sources."
        )
    if missing := dataset.ids[dataset.sites == ""].tolist():
        raise InputError(
            f"{len(missing)} rows have no site, which {BY_SITE} needs. Give them one, or choose "
            f"sites with --sites:{listing(missing, 10)}"
        )
    return sites


def _without_site(
    dataset: Dataset, site: str, groups: np.ndarray, notes: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    test = dataset.sites == site
    train = ~np.isin(groups, groups[test])
    if lost := sorted(set(dataset.labels.tolist()) - set(dataset.labels[train].tolist())):
        raise InputError(
            f"With the site {site!r} left out, the class {lost[0]!r} has no training rows. Merge "
            "or remove that class (--merge, --classes), or choose other sites (--sites)."
        )
    if shared := (~train & ~test).sum():
        notes.append(
            f"With {site} left out, dropped {shared} training rows that share a patient or a copy "
            "of an image with it."
        )
    return train, np.zeros_like(test), test


def _official(
    dataset: Dataset,
    given: dict[str, np.ndarray],
    groups: np.ndarray,
    config: SplitConfig,
    notes: list[str],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    missing = dataset.ids[dataset.splits == ""].tolist()
    if len(missing) == len(dataset):
        raise InputError(f"{dataset.name} has no split of its own. Use --split holdout or kfold:5.")
    if missing:
        raise InputError(
            f"{len(missing)} rows have no split, and the others do. Give them one, or use "
            f"--split holdout:{listing(missing, 10)}"
        )
    train, validation, test = given.values()
    if not test.any():
        if config.kind == "official":
            raise InputError(f"The test split of {dataset.name} is empty. Use --split holdout.")
        free = train & ~np.isin(groups, groups[validation])
        test = _drawn(dataset, free, groups, config.test, config.seed)
        train = train & ~test
        notes.append(
            f"The source has no test split, so {test.sum()} training rows were drawn as one."
        )

    def drop(rows: np.ndarray, name: str, other: np.ndarray, other_name: str) -> np.ndarray:
        shared = rows & np.isin(groups, groups[other])
        if shared.any():
            notes.append(
                f"Dropped {shared.sum()} {name} rows that share a patient or a copy of an image "
                f"with the {other_name} split."
            )
        return rows & ~shared

    train = drop(train, "training", test, "test")
    validation = drop(validation, "validation", test, "test")
    return drop(train, "training", validation, "validation"), validation, test


def under_two_labels(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Which of `rows`, a mask, have a copy among them with another label.

    Near copies within one patient do not count: they can be neighbouring slices of a scan.
    """

    def varies(column: np.ndarray, within: np.ndarray) -> np.ndarray:
        return pd.Series(column[rows]).groupby(within[rows]).transform("nunique").to_numpy() > 1

    people = np.where(dataset.patients == "", dataset.digests, dataset.patients)
    torn = np.zeros(len(dataset), bool)
    torn[rows] = varies(dataset.labels, dataset.digests) | (
        varies(dataset.labels, dataset.copies) & varies(people, dataset.copies)
    )
    return torn


def _too_few(dataset: Dataset, train: np.ndarray, validation: np.ndarray, share: float) -> bool:
    """Whether `validation` is too small to choose by, and smaller than a drawn split would be."""

    def short(of: np.ndarray | bool, enough: int) -> bool:
        return (validation & of).sum() < min(enough, share * ((train | validation) & of).sum())

    classes = (dataset.labels == name for name in np.unique(dataset.labels))
    return short(True, SMALLEST_VALIDATION) or any(
        short(c, SMALLEST_VALIDATION_CLASS) for c in classes
    )


def _checked_fold(
    dataset: Dataset,
    train: np.ndarray,
    validation: np.ndarray,
    test: np.ndarray,
    needed: tuple[str, ...] = SPLITS[1:],
) -> Fold:
    for name in np.unique(dataset.labels).tolist():
        if name not in dataset.labels[train]:
            raise InputError(
                f"The class {name!r} has no training rows once the held-out patients and copies "
                "are set aside. Add rows of it, or remove the class." + _how_linked(dataset)
            )
    for name, rows in (("validation", validation), ("test", test)):
        if name in needed and not rows.any():
            raise InputError(
                f"The {name} split is empty: {dataset.name} has too few separate "
                "patients or images. Add more, or use fewer folds." + _how_linked(dataset)
            )
    order = np.argsort(dataset.digests, kind="stable")
    return Fold(*(order[rows[order]] for rows in (train, validation, test)))


def _how_linked(dataset: Dataset) -> str:
    """The notes on where patients came from, as a wrong guess there can join too many rows."""
    return "".join(f" {note}" for note in dataset.notes if "_patients=false" in note)


def _drawn(
    dataset: Dataset, rows: np.ndarray, groups: np.ndarray, share: float, seed: int
) -> np.ndarray:
    """A share of `rows`. Of a few large patients that may be none, and then it is a larger one."""
    drawn = deal(dataset, rows, groups, [share, 1 - share], seed) == 0
    for larger in () if drawn.any() else (0.2, 0.3, 0.4):
        if larger > share and set(dataset.labels[drawn]) != set(dataset.labels[rows]):
            drawn = deal(dataset, rows, groups, [larger, 1 - larger], seed) == 0
    return drawn


def deal(
    dataset: Dataset, rows: np.ndarray, groups: np.ndarray, shares: list[float], seed: int
) -> np.ndarray:
    """Deal whole groups of `rows` to sides, keeping each class near `shares`. Other rows get -1.

    Sides take turns, so dealing one site after another keeps each site near the shares too.
    scikit-learn's grouped splitters cannot both stratify and take uneven shares, and depend on
    the order of the rows.
    """
    _, group = np.unique(groups[rows], return_inverse=True)
    classes, label = np.unique(dataset.labels[rows], return_inverse=True)
    counts = np.zeros((group.max(initial=-1) + 1, len(classes)))
    np.add.at(counts, (group, label), 1)
    luck = np.zeros(len(counts), np.uint64)
    # A file of `features` names its images in `copies`, so every backbone's gets the same split.
    content = dataset.digests if dataset.inputs.are_images else dataset.copies
    names = np.where(dataset.patients == "", content, dataset.patients)[rows]
    np.maximum.at(luck, group, seeded_hashes(names, seed))
    # A group that spans sites goes with the smallest, where it weighs most.
    _, number, sizes = np.unique(dataset.sites[rows], return_inverse=True, return_counts=True)
    site = np.full(len(counts), len(sizes))
    np.minimum.at(site, group, sizes.argsort(kind="stable").argsort()[number])
    wanted = np.outer(shares, counts.sum(0))
    held, sides = np.zeros_like(wanted), np.zeros(len(counts), int)
    # A group that could swamp a side is placed first, while the others can still make up for it.
    large = (counts > np.maximum(wanted.min(0) / 4, 1)).any(1)
    for at in np.lexsort((luck, site, -counts.sum(1) * large)):
        fullness = (held + counts[at] / 2) / wanted @ counts[at]
        sides[at] = fullness.argmin()
        held[sides[at]] += counts[at]
    side = np.full(len(dataset), -1)
    side[rows] = sides[group]
    return side
