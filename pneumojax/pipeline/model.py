"""A trained model: what `run` makes and `load` returns."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from pneumojax.adaptation.adapted import Adapted, Rows
from pneumojax.backbones import Network
from pneumojax.core.errors import InputError
from pneumojax.core.progress import log
from pneumojax.core.steps import NO_GRAPH, Arrays
from pneumojax.data import Dataset, Features, attributes, sources
from pneumojax.data.annotations import tidy
from pneumojax.data.config import Use
from pneumojax.metrics import decision, patients
from pneumojax.pipeline.encoders import Encoded, Encoders
from pneumojax.pipeline.experiment import Experiment
from pneumojax.pipeline.familiar import FAMILIAR, FAR, Familiar
from pneumojax.pipeline.seen import Seen, image_hashes
from pneumojax.pipeline.stages.chain import DECISION, RESULT, chains, own_chain
from pneumojax.pipeline.stages.graph_features import GraphEncoder

BOXES = "boxes"  # In a fold's states: the mean of its training rows' boxes.
NEW_SITE = "unknown site, so joined to the training rows of all sites"


@dataclasses.dataclass(frozen=True)
class FoldModel:
    """A run on given vectors, or on texture features alone, has no network."""

    network: Network | None
    states: dict[str, Any]

    def offsets(self, name: str) -> np.ndarray | None:
        """Those of a chain's operating point, if it has one."""
        return self.states.get(name, {}).get(DECISION, {}).get("offsets")


class Adaptation(NamedTuple):
    """
    Attributes:
        encoder: The backbone that its graph reads beside the model's own networks, if any.
        seen: What it remembers of the local rows.
        places: The `rows` of rows.csv that its graph holds, and their `images`.
        familiar: The local images' state of `familiarity`. It is empty for feature vectors.
    """

    fitted: Adapted
    sensitivity: float | None
    encoder: GraphEncoder | None
    seen: Seen
    places: Arrays
    familiar: Arrays


@dataclasses.dataclass(frozen=True)
class Model:
    """The models of a run's folds, and how to feed them.

    Attributes:
        folds: Fold by fold, a model for each seed.
        feature_width: The length of the vectors that it takes, or `None` if it takes images.
        seen: What it remembers of the rows that it was trained or validated on.
        graph_encoder: The untrained backbone whose features a graph over scores is built on.
        adaptation: What `adapt` added. It changes the mean of the chosen models' outputs.
    """

    experiment: Experiment
    classes: tuple[str, ...]
    positive: str
    feature_width: int | None
    folds: tuple[FoldModel, ...] = dataclasses.field(repr=False)
    seen: Seen = dataclasses.field(repr=False)
    graph_encoder: GraphEncoder | None = dataclasses.field(default=None, repr=False)
    adaptation: Adaptation | None = dataclasses.field(default=None, repr=False)

    @property
    def memories(self) -> list[Seen]:
        """Of its training, and of any adaptation."""
        return [self.seen, *([self.adaptation.seen] if self.adaptation else [])]

    def predict(
        self,
        inputs: sources.Unlabelled,
        *,
        fold: int | None = None,
        site: str | None = None,
        by_patient: bool = False,
    ) -> pd.DataFrame:
        """A table with `id`, `predicted` and `p_<class>` for each input.

        For images, a further column `unfamiliar` flags those far from the training images.

        Args:
            inputs: Paths of images, folders or a manifest; an .npz file; or an array of images.
                A model trained on feature vectors takes vectors.
            fold: Use this fold's models, counted from 0, and not the mean of all folds.
            site: Where the inputs come from, in place of any that a manifest gives. If the
                multi-site GCN does not know a row's site, a last column `note` says so.
            by_patient: A row for each patient, with the mean probabilities of their `images`.
        """
        dataset = self.read(inputs, site, Use.PREDICT_PATIENTS if by_patient else Use.PREDICT)
        table = self.table(dataset, fold)
        return self._by_patient(table, dataset.patients, fold) if by_patient else table

    def _by_patient(
        self, table: pd.DataFrame, people: np.ndarray, fold: int | None
    ) -> pd.DataFrame:
        if (people == "").all():
            log.warning("Nothing names a patient, so each image counts as its own.")
        number, first = patients.numbered(people)
        means = patients.means(table[[f"p_{name}" for name in self.classes]].to_numpy(), number)
        decided = decision.Decided(means, decision.called(means, self.operating_point(fold)))
        columns = {"patient": people[first], "images": np.bincount(number)}
        found = prediction_table(table["id"].to_numpy()[first], decided, self.classes, **columns)
        if "unfamiliar" in table:
            found["unfamiliar"] = table["unfamiliar"].groupby(number).mean() > 0.5
        if "note" in table:
            found["note"] = table["note"].groupby(number).max()
        return found

    def table(
        self, dataset: Dataset, fold: int | None, encoded: Encoded | None = None
    ) -> pd.DataFrame:
        table = prediction_table(dataset.ids, self.decide(dataset, fold, encoded), self.classes)
        if (far := self.familiar(fold).unfamiliar(dataset)) is not None:
            table["unfamiliar"] = far
            if far.any():
                log.warning("%d of %d images %s. See `unfamiliar`.", far.sum(), len(far), FAR)
        if warning := self.familiar(fold).differs(dataset):
            log.warning(warning)
        if (new := self.new_sites(dataset, fold)).any():
            log.warning("%d of %d rows: %s. --site names one.", new.sum(), len(new), NEW_SITE)
            table["note"] = np.where(new, NEW_SITE, "")
        wanted = own_chain(self.experiment).attributes
        for name, values in attributes.chosen(dataset.attributes, wanted).items():
            if count := (values == "").sum():
                log.warning(
                    "%d of %d rows have no %s, by which the graph joins rows. A manifest gives it.",
                    count,
                    len(values),
                    name,
                )
        return table

    def read(
        self, inputs: sources.Unlabelled, site: str | None = None, use: Use = Use.PREDICT
    ) -> Dataset:
        size, reading = self.experiment.network.image_size, self.experiment.data
        dataset = sources.read_unlabelled(inputs, size, reading, use)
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

    def encoders(self, fold: int | None = None) -> Encoders:
        networks, own = [model.network for model in self.chosen(fold)], self.adaptation
        first = self.folds[0].network if own and fold else None
        return Encoders(self.experiment, networks, self.graph_encoder, own and own.encoder, first)

    def encoded(
        self, dataset: Dataset, fold: int | None = None, pooled: Sequence[np.ndarray] = ()
    ) -> Encoded:
        self.check_inputs(dataset)
        return self.encoders(fold)(dataset, pooled)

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
        self, dataset: Dataset, fold: int | None = None, encoded: Encoded | None = None
    ) -> decision.Decided:
        """The mean over the chosen models."""
        encoded = encoded or self.encoded(dataset, fold)
        if self.adaptation:
            return self.adaptation.fitted.result(self.local_rows(dataset, fold, encoded))
        return decision.averaged(self.votes([RESULT], fold, encoded.features)[RESULT])

    def adapted(self, dataset: Dataset) -> dict[str, decision.Decided]:
        """The output of its adaptation, and of each of that one's controls."""
        rows = self.local_rows(dataset, None, self.encoded(dataset))
        return cast(Adaptation, self.adaptation).fitted.with_controls(rows)

    def local_rows(self, dataset: Dataset, fold: int | None, encoded: Encoded) -> Rows:
        """What an adaptation reads."""
        (votes,) = self.votes([self._base], fold, encoded.features).values()
        return Rows(decision.averaged(votes), encoded.views, image_hashes(dataset))

    @property
    def _base(self) -> str:
        """The chain to adapt: one that gives an image the same result in any company."""
        return NO_GRAPH if own_chain(self.experiment).declares("needs_company") else RESULT

    def base_offsets(self) -> np.ndarray:
        """Where an adaptation starts from. A point that was moved for sensitivity is no guide."""
        moved = self.experiment.decision.sensitivity is not None
        return np.zeros(len(self.classes)) if moved else self._offsets(None, self._base)

    def _offsets(self, fold: int | None, name: str) -> np.ndarray:
        offsets = [own for m in self.chosen(fold) if (own := m.offsets(name)) is not None]
        return decision.mean_offsets(offsets) if offsets else np.zeros(len(self.classes))

    @property
    def sensitivity(self) -> float | None:
        """The one that its operating point was set for."""
        return (self.adaptation or self.experiment.decision).sensitivity

    def threshold(self, fold: int | None = None) -> float | None:
        """The probability above which the positive class is called, if there are two classes."""
        if len(self.classes) > 2:
            return None
        return decision.threshold(self.operating_point(fold), self.classes.index(self.positive))

    def operating_point(self, fold: int | None = None) -> np.ndarray:
        """What is added to each class's log-probability before the highest is called."""
        offsets = self._offsets(fold, self._base if self.adaptation else RESULT)
        if self.adaptation:
            fitted = self.adaptation.fitted
            return fitted.corrections[RESULT].get("offsets", offsets * (not fitted.changes))
        return offsets

    def familiar(self, fold: int | None = None) -> Familiar:
        models, own = self.chosen(fold)[:: self.experiment.seeds], self.adaptation
        trained = [model.states[FAMILIAR] for model in models if FAMILIAR in model.states]
        return Familiar(trained, [own.familiar] if own and own.familiar else [])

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
