"""A trained model: what `run` makes and `load` returns."""

import dataclasses
import itertools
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
from pneumojax.pipeline.stages.graph_features import GraphEncoder
from pneumojax.pipeline.stages.network_stages import encode, to_features

FAMILIAR = "familiar"  # In a fold's states, beside its chains.
FAR = "are unlike the training images, so their predictions are not to be trusted"
NEW_SITE = "unknown site, so joined to the training rows of all sites"


@dataclasses.dataclass(frozen=True)
class FoldModel:
    """A run on given vectors, or on texture features alone, has no network."""

    network: Network | None
    states: dict[str, Any]

    def offsets(self, name: str) -> np.ndarray | None:
        """Those of a chain's operating point, if it has one."""
        return self.states.get(name, {}).get(DECISION, {}).get("offsets")


@dataclasses.dataclass(frozen=True)
class Model:
    """The models of a run's folds, and how to feed them.

    Attributes:
        folds: Fold by fold, a model for each seed.
        feature_width: The length of the vectors that it takes, or `None` if it takes images.
        seen: What it remembers of the rows that it was trained or validated on.
        graph_encoder: The untrained backbone whose features a graph over scores is built on.
    """

    experiment: Experiment
    classes: tuple[str, ...]
    positive: str
    feature_width: int | None
    folds: tuple[FoldModel, ...] = dataclasses.field(repr=False)
    seen: Seen = dataclasses.field(repr=False)
    graph_encoder: GraphEncoder | None = dataclasses.field(default=None, repr=False)

    def predict(
        self, inputs: sources.Unlabelled, *, fold: int | None = None, site: str | None = None
    ) -> pd.DataFrame:
        """A table with `id`, `predicted` and `p_<class>` for each input.

        For images, a further column `unfamiliar` flags those far from the training images.

        Args:
            inputs: Paths of images, folders or a manifest; an .npz file; or an array of images.
                A model trained on feature vectors takes vectors.
            fold: Use this fold's models, counted from 0, and not the mean of all folds.
            site: Where the inputs come from, in place of any that a manifest gives. If the
                multi-site GCN does not know a row's site, a last column `note` says so.
        """
        return self.table(self.read(inputs, site), fold)

    def table(
        self, dataset: Dataset, fold: int | None, features: Sequence[Features] = ()
    ) -> pd.DataFrame:
        table = prediction_table(dataset.ids, self.decide(dataset, fold, features), self.classes)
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

    @property
    def fold_count(self) -> int:
        return len(self.folds) // self.experiment.seeds

    def chosen(self, fold: int | None) -> tuple[FoldModel, ...]:
        """The models of one fold, or of all."""
        if fold is not None and not 0 <= fold < self.fold_count:
            raise InputError(f"--fold must be from 0 to {self.fold_count - 1}; got {fold}.")
        seeds = self.experiment.seeds
        return self.folds if fold is None else self.folds[fold * seeds :][:seeds]

    def check_inputs(self, dataset: Dataset) -> None:
        width = None if dataset.inputs.are_images else dataset.inputs.pool.shape[1]
        if width != self.feature_width:
            wanted, given = (
                "images" if w is None else f"vectors of {w} features"
                for w in (self.feature_width, width)
            )
            raise InputError(f"This model takes {wanted}, and was given {given}.")

    def features(
        self, dataset: Dataset, fold: int | None, pooled: Sequence[np.ndarray] = ()
    ) -> list[Features]:
        """Each chosen model's. Those that share a frozen encoder run it once.

        Args:
            pooled: Each one's encoding of the images, if that is at hand.
        """
        self.check_inputs(dataset)
        networks = [model.network for model in self.chosen(fold)]
        encoders = [network.encoder for network in networks if network]
        if encoders and not pooled:
            images = self.experiment.enhance.apply(dataset).inputs
            found = {key: encode(one, images) for key, one in {id(e): e for e in encoders}.items()}
            pooled = [found[id(encoder)] for encoder in encoders]
        pairs = itertools.zip_longest(networks, pooled)
        rows = [to_features(self.experiment, dataset, *pair, for_graph=True) for pair in pairs]
        if other := self.graph_encoder:
            vectors = encode(other.encoder, other.view(dataset).inputs)
            rows = [dataclasses.replace(own, graph_vectors=vectors) for own in rows]
        return rows

    def votes(
        self, names: Iterable[str], fold: int | None, features: Sequence[Features]
    ) -> dict[str, list[decision.Vote]]:
        """The output of each named chain in each chosen model."""
        steps = chains(self.experiment)

        def vote(name: str, model: FoldModel, rows: Features) -> decision.Vote:
            state = model.states.get(name, {})
            found = decision.calibrated(state.get(DECISION, {}), steps[name].predict(state, rows))
            return decision.Vote(found, model.offsets(name))

        pairs = list(zip(self.chosen(fold), features, strict=True))
        return {name: [vote(name, *pair) for pair in pairs] for name in names}

    def decide(
        self, dataset: Dataset, fold: int | None = None, features: Sequence[Features] = ()
    ) -> decision.Decided:
        """The mean over the chosen models. `features` are theirs, if they are at hand."""
        rows = features or self.features(dataset, fold)
        return decision.averaged(self.votes([RESULT], fold, rows)[RESULT])

    def threshold(self, fold: int | None = None) -> float | None:
        """The probability above which the positive class is called, if there are two classes."""
        if len(self.classes) > 2:
            return None
        offsets = [own for m in self.chosen(fold) if (own := m.offsets(RESULT)) is not None]
        positive = self.classes.index(self.positive)
        return decision.threshold(decision.mean_offsets(offsets), positive) if offsets else 0.5

    def unfamiliar(self, dataset: Dataset, fold: int | None = None) -> np.ndarray | None:
        """The images that lie far from the training images, if the model knows those."""
        if dataset.thumbnails is None or FAMILIAR not in self.folds[0].states:
            return None
        states = (model.states[FAMILIAR] for model in self.chosen(fold)[:: self.experiment.seeds])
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
