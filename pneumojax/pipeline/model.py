"""A trained model: what `run` makes and `load` returns."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pneumojax.backbones import Network
from pneumojax.core.errors import InputError
from pneumojax.core.progress import log
from pneumojax.data import Dataset, Features, sources
from pneumojax.data.annotations import tidy
from pneumojax.data.similarity import familiarity
from pneumojax.metrics import decision
from pneumojax.pipeline.experiment import Experiment
from pneumojax.pipeline.seen import Seen
from pneumojax.pipeline.stages.chain import DECISION, RESULT, chains
from pneumojax.pipeline.stages.network_stages import to_features

FAMILIAR = "familiar"  # In a fold's states, beside its chains.
FAR = "are unlike the training images, so their predictions are not to be trusted"
NEW_SITE = "unknown site, so joined to the training rows of all sites"


@dataclasses.dataclass(frozen=True)
class FoldModel:
    """A run on given vectors, or on texture features alone, has no network."""

    network: Network | None
    states: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Model:
    """The models of a run's folds, and how to feed them.

    Attributes:
        feature_width: The length of the vectors that it takes, or `None` if it takes images.
        seen: What it remembers of the rows that it was trained or validated on.
    """

    experiment: Experiment
    classes: tuple[str, ...]
    positive: str
    feature_width: int | None
    folds: tuple[FoldModel, ...] = dataclasses.field(repr=False)
    seen: Seen = dataclasses.field(repr=False)

    def predict(
        self, inputs: sources.Unlabelled, *, fold: int | None = None, site: str | None = None
    ) -> pd.DataFrame:
        """A table with `id`, `predicted` and `p_<class>` for each input.

        For images, a further column `unfamiliar` flags those far from the training images.

        Args:
            inputs: Paths of images, folders or a manifest; an .npz file; or an array of images.
                A model trained on feature vectors takes vectors.
            fold: Use this fold's model, counted from 0, and not the mean of all of them.
            site: Where the inputs come from, in place of any that a manifest gives. If the
                multi-site GCN does not know a row's site, a last column `note` says so.
        """
        return self.table(self.read(inputs, site), fold)

    def table(
        self, dataset: Dataset, fold: int | None, features: Sequence[Features] = ()
    ) -> pd.DataFrame:
        decided = self.decide(dataset, [RESULT], fold, features)[RESULT]
        table = prediction_table(dataset.ids, decided, self.classes)
        if (far := self.unfamiliar(dataset, fold)) is not None:
            table["unfamiliar"] = far
            if far.any():
                log.warning("%d of %d images %s. See `unfamiliar`.", far.sum(), len(far), FAR)
        if (new := self.new_sites(dataset, fold)).any():
            log.warning("%d of %d rows: %s. --site names one.", new.sum(), len(new), NEW_SITE)
            table["note"] = np.where(new, NEW_SITE, "")
        return table

    def read(self, inputs: sources.Unlabelled, site: str | None = None) -> Dataset:
        size, reading = self.experiment.network.image_size, self.experiment.data
        dataset = sources.read_unlabelled(inputs, size, reading)
        if site is not None:
            dataset = dataclasses.replace(dataset, sites=np.full(len(dataset), tidy(site)))
        return dataset

    def chosen(self, fold: int | None) -> tuple[FoldModel, ...]:
        if fold is not None and not 0 <= fold < len(self.folds):
            raise InputError(f"--fold must be from 0 to {len(self.folds) - 1}; got {fold}.")
        return self.folds if fold is None else (self.folds[fold],)

    def check_inputs(self, dataset: Dataset) -> None:
        width = None if dataset.inputs.are_images else dataset.inputs.pool.shape[1]
        if width != self.feature_width:
            wanted, given = (
                "images" if w is None else f"vectors of {w} features"
                for w in (self.feature_width, width)
            )
            raise InputError(f"This model takes {wanted}, and was given {given}.")

    def features(
        self, dataset: Dataset, model: FoldModel, pooled: np.ndarray | None = None
    ) -> Features:
        self.check_inputs(dataset)
        return to_features(self.experiment, dataset, model.network, False, pooled)

    def decide(
        self,
        dataset: Dataset,
        names: Iterable[str],
        fold: int | None = None,
        features: Sequence[Features] = (),
    ) -> dict[str, decision.Decided]:
        """The output of each named chain, averaged over the folds or from one of them.

        Args:
            features: Each chosen fold's, if they are at hand.
        """
        steps = chains(self.experiment)
        outputs: dict[str, list[np.ndarray]] = {name: [] for name in names}
        for number, model in enumerate(self.chosen(fold)):
            rows = features[number] if features else self.features(dataset, model)
            for name, parts in outputs.items():
                state = model.states.get(name, {})
                found = steps[name].predict(state, rows)
                parts.append(decision.calibrated(state.get(DECISION, {}), found))
        means = {name: np.mean(parts, 0) for name, parts in outputs.items()}
        return {
            name: decision.Decided(p, decision.called(p, self._offsets(name, fold)))
            for name, p in means.items()
        }

    def _offsets(self, name: str, fold: int | None) -> np.ndarray | None:
        rules = [model.states.get(name, {}).get(DECISION) for model in self.chosen(fold)]
        offsets = [rule["offsets"] for rule in rules if rule]
        return decision.mean_offsets(offsets) if offsets else None

    def threshold(self, fold: int | None = None) -> float | None:
        """The probability above which the positive class is called, if there are two classes."""
        if len(self.classes) > 2:
            return None
        offsets, positive = self._offsets(RESULT, fold), self.classes.index(self.positive)
        return 0.5 if offsets is None else decision.threshold(offsets, positive)

    def unfamiliar(self, dataset: Dataset, fold: int | None = None) -> np.ndarray | None:
        """The images that lie far from the training images, if the model knows those."""
        if dataset.thumbnails is None or FAMILIAR not in self.folds[0].states:
            return None
        states = (model.states[FAMILIAR] for model in self.chosen(fold))
        return np.mean([familiarity.distances(s, dataset.thumbnails) for s in states], 0) > 1

    def new_sites(
        self, dataset: Dataset, fold: int | None = None, name: str = RESULT
    ) -> np.ndarray:
        """The rows whose site matters to a chain, and has no training rows in any chosen fold."""
        chain = chains(self.experiment)[name]
        return np.all(
            [chain.new_sites(m.states.get(name, {}), dataset.sites) for m in self.chosen(fold)], 0
        )


def prediction_table(
    ids: np.ndarray, decided: decision.Decided, classes: tuple[str, ...], **columns: object
) -> pd.DataFrame:
    probabilities, predicted = decided.probabilities, np.array(classes)[decided.predicted]
    by_class = {f"p_{name}": column for name, column in zip(classes, probabilities.T, strict=True)}
    return pd.DataFrame({"id": ids, **columns, "predicted": predicted, **by_class})
