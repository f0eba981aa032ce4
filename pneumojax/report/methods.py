"""A paragraph for a paper's methods section, from what a run knows of itself."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pneumojax.data import Dataset
from pneumojax.data.splits import BY_SITE
from pneumojax.metrics.intervals import RESAMPLES
from pneumojax.report.about import About
from pneumojax.report.names import NAMES, data_name, plain

STEPS = {
    "Network": "The network was {}.",
    "Transforms": "Its features were transformed by {}.",
    "Graph": "The graph step used {}.",
    "The graph's features": "That graph was built on the features of {}.",
    "Adaptation": "After adapting, {}.",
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
    reported: str,
    settings: Mapping[str, Any],
    counts: Mapping[str, np.ndarray],
    scored: Dataset,
) -> str:
    versions = about.record["versions"]
    sentences = [
        *_data(about, summary, reported, settings, counts, scored),
        *_model(about, settings),
        _controls(summary["controls"]),
        scoring(summary),
        f"The analysis used pneumojax {versions['pneumojax']} and JAX {versions['jax']}.",
    ]
    return " ".join(filter(None, sentences))


def _data(
    about: About,
    summary: Mapping[str, Any],
    reported: str,
    settings: Mapping[str, Any],
    counts: Mapping[str, np.ndarray],
    scored: Dataset,
) -> list[str]:
    data, unit = data_name(about.record["dataset"]), ("rows", "images")[scored.inputs.are_images]

    def rows(split: str, kind: str = "") -> str:
        each = (f"{n:,} {name}" for n, name in zip(counts[split], summary["classes"], strict=True))
        return f"{counts[split].sum():,} {kind} {unit} ({', '.join(each)})".replace("  ", " ")

    named = (scored.patients != "").sum()
    unnamed = f"{len(scored) - named:,} of the scored {unit} named no patient"
    if not named:
        unnamed = f"The scored {unit} named no patients"
    patients = f"{unnamed}, so each counted as its own." * bool(named < len(scored))
    if "train" in counts:
        kind, folds = about.method["Split"], len(summary.get("folds", ()))
        how = {"official": "by its own split", BY_SITE: "by leaving out each site in turn"}.get(
            kind, f"into {folds} folds" if folds else "at random"
        )
        drawn = f"{listed(about.drawn).capitalize()} rows were drawn from its training rows."
        near = settings["data.near_copies"] and scored.inputs.are_images
        repeats = "copy of an image" if near else f"identical {unit}"
        sides = listed([rows(s, "training" if s == "train" else s) for s in counts])
        return [
            f"The data set {data} was divided {how}"
            + (f", with {sides} in the first fold." if folds else f" into {sides}."),
            drawn * bool(about.drawn and kind == "official"),
            f"The splits shared no patient known to the source, and no {repeats}.",
            patients,
            "Predictions were pooled over the folds." * bool(folds),
            "The test split was not scored: results are on the validation rows."
            * (reported != "test"),
        ]
    origin = about.record["trained_on"]
    start = f"A model that had been trained on {data_name(origin) if origin else 'other data'}"
    if not about.adaptation:
        part = f"the {about.scored} of " * about.scored.endswith("split")
        left = "Rows that it was known to have been fitted on, or their patients', were left out."
        return [f"{start} was evaluated on {rows('test')} of {part}{data}.", left, patients]
    labels = (
        f"{rows('labelled', 'labelled')} among them" if counts["labelled"].any() else "no label"
    )
    local = f"{about.adaptation['images']:,} distinct {unit} of {data}, with {labels}"
    how = "by cross-validation over the labelled patients"
    if reported == "test":
        how = f"on {rows('test', 'other')}"
    return [f"{start} was adapted to {local}. It was scored {how}.", patients]


def _model(about: About, settings: Mapping[str, Any]) -> list[str]:
    words = {step: text for step, text in about.method.items() if text != "none"}
    steps = {step: form.format(words[step]) for step, form in STEPS.items() if step in words}
    if words["Network"].startswith("none: "):
        steps["Network"] = f"The inputs were {words['Network'].removeprefix('none: ')}."
    adaptation, seeds = steps.pop("Adaptation", ""), settings["seeds"]
    classifier = plain(settings["classifier"])
    return [
        steps.pop("Network"),
        about.training,
        *steps.values(),
        f"The classifier was {'a softmax layer' if classifier == 'Softmax' else classifier}.",
        f"Results are of the ensemble of {seeds} models with different seeds." * (seeds > 1),
        adaptation,
        f"The prediction was {words['Prediction'].replace(' are ', ' were ')}.",
    ]


def _controls(controls: Mapping[str, Any]) -> str:
    names = [NAMES[name].lower() if name in NAMES else name for name in controls]
    return f"The controls, on the same rows, were: {'; '.join(names)}." * bool(names)
