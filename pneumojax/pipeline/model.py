"""A trained model: what `run` makes and `load` returns."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from pneumojax.backbones import Network
from pneumojax.core.errors import InputError
from pneumojax.data import Dataset, sources
from pneumojax.data.annotations import tidy
from pneumojax.data.dataset import seeded_hashes
from pneumojax.pipeline.chain import RESULT, ChainState, chains
from pneumojax.pipeline.experiment import Experiment
from pneumojax.pipeline.network_stages import to_features


@dataclasses.dataclass(frozen=True)
class FoldModel:
    """A run on feature vectors has no network."""

    network: Network | None
    states: dict[str, ChainState]


@dataclasses.dataclass(frozen=True)
class Model:
    """The models of a run's folds, and how to feed them.

    Attributes:
        feature_width: The length of the vectors that it takes, or `None` if it takes images.
        seen: Hashes of the `images` and `patients` that it was trained or validated on.
    """

    experiment: Experiment
    classes: tuple[str, ...]
    positive: str
    feature_width: int | None
    folds: tuple[FoldModel, ...] = dataclasses.field(repr=False)
    seen: dict[str, np.ndarray] = dataclasses.field(repr=False)

    def predict(
        self, inputs: sources.Unlabelled, *, fold: int | None = None, site: str | None = None
    ) -> pd.DataFrame:
        """A table with `id`, `predicted` and `p_<class>` for each input.

        Args:
            inputs: Paths of images, folders or a manifest; an .npz file; or an array of images.
                A model trained on feature vectors takes vectors.
            fold: Use this fold's model, counted from 0, and not the mean of all of them.
            site: Where the inputs come from. CGNet's steps do not use it.
        """
        dataset = sources.read_unlabelled(inputs, self.experiment.network.image_size)
        if site is not None:
            dataset = dataclasses.replace(dataset, sites=np.full(len(dataset), tidy(site)))
        probabilities = self.probabilities(dataset, [RESULT], fold)[RESULT]
        return prediction_table(dataset.ids, probabilities, self.classes)

    def probabilities(
        self, dataset: Dataset, names: Iterable[str], fold: int | None = None
    ) -> dict[str, np.ndarray]:
        """The output of each named chain, averaged over the folds or from one of them."""
        width = None if dataset.inputs.are_images else dataset.inputs.pool.shape[1]
        if width != self.feature_width:
            wanted, given = (
                "images" if w is None else f"vectors of {w} features"
                for w in (self.feature_width, width)
            )
            raise InputError(f"This model takes {wanted}, and was given {given}.")
        if fold is not None and not 0 <= fold < len(self.folds):
            raise InputError(f"--fold must be from 0 to {len(self.folds) - 1}; got {fold}.")
        steps = chains(self.experiment)
        outputs: dict[str, list[np.ndarray]] = {name: [] for name in names}
        for model in self.folds if fold is None else [self.folds[fold]]:
            features = to_features(dataset, model.network, self.experiment.network, cached=False)
            for name, parts in outputs.items():
                parts.append(steps[name].predict(model.states[name], features))
        return {name: np.mean(parts, 0) for name, parts in outputs.items()}

    def describe(self) -> dict[str, str]:
        """The method in words."""
        network, graph = self.experiment.network, self.experiment.graph
        start = {"imagenet": "ImageNet weights", "random": "random weights"}.get(
            network.weights, f"the weights in {Path(network.weights).name}"
        )
        how = "frozen at" if network.frozen else "trained from"
        scope = {
            "bank": "among the training rows",
            "cohort": "among the rows evaluated together",
            "batch": f"within shuffled batches of {graph.batch_size}",
        }[graph.scope]
        return {
            "Network": f"none: {self.feature_width} given features"
            if self.feature_width
            else f"{network.backbone} at {network.image_size} px, {how} {start}",
            "Graph": f"{graph.neighbors} nearest neighbours {scope} (scope {graph.scope})"
            if "graph" in self.experiment.transforms
            else "none",
            "Classifier": self.experiment.classifier,
        }


def identities(dataset: Dataset) -> dict[str, np.ndarray]:
    """Each row's image and patient as hashes, so that a stored model holds no names."""
    patients = np.where(dataset.patients == "", dataset.digests, dataset.patients)
    return {"images": seeded_hashes(dataset.digests, 0), "patients": seeded_hashes(patients, 0)}


def prediction_table(
    ids: np.ndarray, probabilities: np.ndarray, classes: tuple[str, ...], **columns: object
) -> pd.DataFrame:
    predicted = np.array(classes)[probabilities.argmax(1)]
    by_class = {f"p_{name}": column for name, column in zip(classes, probabilities.T, strict=True)}
    return pd.DataFrame({"id": ids, **columns, "predicted": predicted, **by_class})
