"""A paragraph for a paper's methods section, from what a run knows of itself."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pneumojax.data import Dataset
from pneumojax.data.splits import BY_SITE
from pneumojax.metrics.intervals import RESAMPLES
from pneumojax.report.about import About
from pneumojax.report.names import NAMES, data_name, plain

SOURCES = {"Inputs": "The inputs were {}.", "Network": "The network was {}."}
FEATURE_STEPS = {
    "Transforms": "Its features were transformed by {}.",
    "Graph": "The graph step used {}.",
    "The graph's features": "That graph was built on the features of {}.",
}
SCORE_STEPS = {
    "Calibration": "Probabilities were calibrated {}.",
    "Adaptation": "After adapting, {}.",
    "Prediction": "The prediction was {}.",
}


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def scoring(summary: Mapping[str, Any]) -> str:
    which = f"The positive class is {summary['positive']}."
    if len(summary["classes"]) > 2:
        which = "Metrics of one class are the mean of each class against the rest."
    return f"{which} Intervals are 95% intervals from {RESAMPLES:,} bootstrap samples of patients."


def paragraph(
    about: About,
    summary: Mapping[str, Any],
    settings: Mapping[str, Any],
    counts: Mapping[str, np.ndarray],
    scored: Dataset,
) -> str:
    versions, unit = about.record["versions"], ("rows", "images")[scored.inputs.are_images]
    rows = _Rows(data_name(about.record["dataset"]), unit, summary["classes"], counts)
    if about.adaptation:
        data = _adapted(about, rows, about.adaptation["images"])
    elif about.division:
        near = settings["data.near_copies"] and scored.inputs.are_images
        data = _divided(about, summary, rows, "copy of an image" if near else f"identical {unit}")
    else:
        data = _evaluated(about, rows)
    sentences = [
        *data,
        _patients(scored, unit),
        *_model(about, settings),
        _controls(summary["controls"]),
        scoring(summary),
        f"The analysis used pneumojax {versions['pneumojax']} and JAX {versions['jax']}.",
    ]
    return " ".join(filter(None, sentences))


class _Rows(NamedTuple):
    """A data set's name, what its rows are called, and each split's count of each class."""

    name: str
    unit: str
    classes: Sequence[str]
    counts: Mapping[str, np.ndarray]

    def of(self, split: str, *kind: str) -> str:
        own = self.counts[split]
        each = ", ".join(f"{n:,} {name}" for n, name in zip(own, self.classes, strict=True))
        return " ".join([f"{own.sum():,}", *kind, self.unit, f"({each})"])


def _divided(about: About, summary: Mapping[str, Any], rows: _Rows, repeats: str) -> list[str]:
    folds = len(summary.get("folds", ()))
    how = {"official": "by its own split", BY_SITE: "by leaving out each site in turn"}.get(
        about.division, f"into {folds} folds" if folds else "at random"
    )
    sides = listed([rows.of(s, "training" if s == "train" else s) for s in rows.counts])
    return [
        f"The data set {rows.name} was divided {how}"
        + (f", with {sides} in the first fold." if folds else f" into {sides}."),
        f"{listed(about.drawn).capitalize()} rows were drawn from its training rows."
        * bool(about.drawn and about.division == "official"),
        f"The splits shared no patient known to the source, and no {repeats}.",
        "Predictions were pooled over the folds." * bool(folds),
        "The test split was not scored: results are on the validation rows."
        * (not summary["test"]),
    ]


def _stored(about: About) -> str:
    origin = about.record["trained_on"]
    return f"A model that had been trained on {data_name(origin) if origin else 'other data'}"


def _evaluated(about: About, rows: _Rows) -> list[str]:
    part = f"the {about.source_split} split of " * bool(about.source_split)
    return [
        f"{_stored(about)} was evaluated on {rows.of('test')} of {part}{rows.name}.",
        "Rows that it was known to have been fitted on, or their patients', were left out.",
    ]


def _adapted(about: About, rows: _Rows, images: int) -> list[str]:
    labels, how = "no label", "by cross-validation over the labelled patients"
    if rows.counts["labelled"].any():
        labels = f"{rows.of('labelled', 'labelled')} among them"
    if "test" in rows.counts:
        how = f"on {rows.of('test', 'other')}"
    local = f"{images:,} distinct {rows.unit} of {rows.name}, with {labels}"
    return [f"{_stored(about)} was adapted to {local}.", f"It was scored {how}."]


def _patients(scored: Dataset, unit: str) -> str:
    unnamed = (scored.patients == "").sum()
    which = f"{unnamed:,} of the scored" if unnamed < len(scored) else "The scored"
    return f"{which} {unit} named no patient, so each counted as its own." * bool(unnamed)


def _model(about: About, settings: Mapping[str, Any]) -> list[str]:
    def sentences(forms: Mapping[str, str]) -> list[str]:
        words = {step: about.method.get(step, "none") for step in forms}
        return [forms[step].format(text) for step, text in words.items() if text != "none"]

    classifier, seeds = plain(settings["classifier"]), settings["seeds"]
    return [
        *sentences(SOURCES),
        about.training,
        *sentences(FEATURE_STEPS),
        f"The classifier was {'a softmax layer' if classifier == 'Softmax' else classifier}.",
        f"Results are of the ensemble of {seeds} models with different seeds." * (seeds > 1),
        *sentences(SCORE_STEPS),
    ]


def _controls(controls: Mapping[str, Any]) -> str:
    names = [NAMES[name].lower() if name in NAMES else name for name in controls]
    return f"The controls, on the same rows, were: {'; '.join(names)}." * bool(names)
