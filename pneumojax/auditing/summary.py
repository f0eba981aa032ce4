"""An audit's findings in sentences, the gravest first."""

from collections.abc import Iterator, Mapping
from typing import Any

from pneumojax.auditing.overlap import CROSSED
from pneumojax.auditing.probes import FOLDS, title


def findings(facts: Mapping[str, Any]) -> list[dict[str, Any]]:
    found = [*_files(facts), *_copies(facts), *_patients(facts), *_balance(facts), *_probes(facts)]
    return [{"problem": bad, "text": text} for bad, text in sorted(found, key=lambda f: not f[0])]


Findings = Iterator[tuple[bool, str]]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _files(facts: Mapping[str, Any]) -> Findings:
    if count := len(facts["unreadable"]):
        yield True, f"{_count(count, 'file')} cannot be read."
    else:
        yield False, "Every row can be read."
    if facts["unlabelled"]:
        yield True, f"{_count(facts['unlabelled'], 'row')} with no label."


def _copies(facts: Mapping[str, Any]) -> Findings:
    for kind, words in (("exact", "identical images"), ("near", "near copies")):
        found = facts["duplicates"][kind]
        across = [f"{n:,} across {name}" for name in CROSSED if (n := found[f"across_{name}"])]
        if found["groups"]:
            tail = f": {', '.join(across)}" if across else ", none across splits, sites or labels"
            files = facts["duplicates"]["files"]["groups"] * (kind == "exact")
            also = f" In {files:,}, the files are identical too." * bool(files)
            yield True, f"{_count(found['groups'], 'group')} of {words}{tail}.{also}"
        elif kind == "exact" or facts["near_copies_sought"]:
            yield False, f"No {words}."


def _patients(facts: Mapping[str, Any]) -> Findings:
    found = facts["patients"]
    if found["rows_without"]:
        rows = _count(found["rows_without"], "row")
        yield (
            True,
            f"{rows} with no patient, so one person could be on both sides of a split.",
        )
    if found["across_splits"]:
        yield (
            True,
            f"Patient overlap: {_count(found['across_splits'], 'patient')} in several splits.",
        )
    elif found["count"] and facts["balance"]["by_split"]:
        yield (
            False,
            f"No patient overlap among {_count(found['count'], 'patient')}.",
        )
    if found["across_labels"]:
        yield (
            False,
            f"{_count(found['across_labels'], 'patient')} with several labels, as in follow-up.",
        )


def _balance(facts: Mapping[str, Any]) -> Findings:
    for kind in ("split", "site"):
        lacking = [
            f"{name} has no {' or '.join(absent)}"
            for name, counts in facts["balance"][f"by_{kind}"].items()
            if (absent := [label for label in facts["classes"] if not counts[label]])
        ]
        if lacking:
            more = f"; and {len(lacking) - 5} more" * (len(lacking) > 5)
            yield True, f"Not every {kind} has every class: {'; '.join(lacking[:5])}{more}."


def _probes(facts: Mapping[str, Any]) -> Findings:
    if not facts["shortcuts"]:
        needs = f"two classes of {FOLDS} patients each, and images or sites"
        yield False, f"No shortcut was probed. That takes {needs}."
    for name, probe in facts["shortcuts"].items():
        low, high = probe["intervals"]["auc"]
        verdict = "predicts" if probe["predicts_label"] else "does not clearly predict"
        auc = f"AUC {probe['auc']:.2f} ({low:.2f} to {high:.2f})"
        yield probe["predicts_label"], f"The {title(name)} {verdict} the label: {auc}."
