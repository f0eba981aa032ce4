"""A source made ready for an experiment: read, selected and split, with each fold's features."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from pneumojax import training
from pneumojax.backbones import Network, NetworkConfig, weights
from pneumojax.backbones.network import PUBLIC
from pneumojax.backbones.sources import HUB_PREFIX
from pneumojax.core.errors import InputError
from pneumojax.core.progress import log
from pneumojax.data import Dataset, Features, attributes, classes, findings, sources, splits
from pneumojax.data.config import DataConfig
from pneumojax.metrics import decision
from pneumojax.pipeline import exposure, migration, seen, storage
from pneumojax.pipeline.experiment import Experiment
from pneumojax.pipeline.model import Model
from pneumojax.pipeline.stages import graph_features, network_stages, site_control
from pneumojax.pipeline.stages.chain import Chain, own_chain
from pneumojax.pipeline.stages.sweep import UNLABELLED, Parts


class Extracted(NamedTuple):
    """One fold's network, its history in each stage, and its features by split.

    Attributes:
        unsupervised: The features before supervision, if there was any.
    """

    network: Network | None
    histories: list[training.History]
    parts: Parts
    unsupervised: Parts | None


@dataclasses.dataclass(frozen=True)
class Study:
    """
    Attributes:
        selection: The data settings as they were applied.
        held_out: The splits to score.
        parent: The run whose weights the network starts from.
    """

    dataset: Dataset
    selection: DataConfig
    classes: tuple[str, ...]
    positive: str
    labels: np.ndarray
    split: splits.Split
    held_out: tuple[str, ...]
    notes: list[str]
    parent: Model | None
    _encoders: dict[NetworkConfig | None, graph_features.GraphEncoder | None] = dataclasses.field(
        default_factory=dict, init=False, repr=False
    )

    @property
    def has_sites(self) -> bool:
        return len(np.unique(self.dataset.sites)) > 1

    def rows(self, fold: int) -> dict[str, np.ndarray]:
        found = {name: getattr(self.split.folds[fold], name) for name in ("train", *self.held_out)}
        return found | ({UNLABELLED: more} if len(more := self.split.unlabelled[fold]) else {})

    def training_rows(self, fold: int) -> np.ndarray:
        """The labelled ones, and then the others."""
        return np.r_[self.split.folds[fold].train, self.split.unlabelled[fold]]

    def pooled(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        """A split's rows in one fold after another, and the fold of each."""
        rows = [getattr(fold, split) for fold in self.split.folds]
        return np.concatenate(rows), np.arange(len(rows)).repeat([len(part) for part in rows])

    def labels_of(self, fold: int) -> dict[str, np.ndarray]:
        return {name: self.labels[rows] for name, rows in self.rows(fold).items()}

    def decide(
        self, rule: decision.Decision, chain: Chain, fold: int, outputs: dict[str, np.ndarray]
    ) -> tuple[decision.Arrays, dict[str, decision.Decided]]:
        """The rule as fitted on a fold's validation rows, and what it makes of each split."""
        if chain.is_baseline:
            rule, rows, sites = decision.Decision(), self.rows(fold), self.dataset.sites
            new = ~np.isin(sites, sites[rows["train"]])
            outputs = {
                split: site_control.at_new_sites(new[at], p, sites[at], self.labels[at])
                for split, p in outputs.items()
                for at in [rows[split]]
            }
        if not rule.needs_validation:
            return {}, {split: decision.decide({}, p) for split, p in outputs.items()}
        labels = self.labels[self.split.folds[fold].validation]
        state = rule.fit(outputs["validation"], labels, self.classes.index(self.positive))
        return state, {split: decision.decide(state, p) for split, p in outputs.items()}

    def check(self, experiment: Experiment) -> None:
        chain, sites = own_chain(experiment), self.dataset.sites
        self._graph_network(experiment)
        for name, values in attributes.chosen(self.dataset.attributes, chain.attributes).items():
            if (values == "").all():
                raise InputError(
                    f"The graph joins rows by {name!r}, and no row of {self.dataset.name} has that "
                    "attribute. A column other than age, sex or view needs data.attributes."
                )
        if not chain.declares("takes_unlabelled"):
            mend = "Only a graph of the training rows can use them. Label or remove them"
            classes.require_labels(self.dataset, mend)
        for fold, unlabelled in zip(self.split.folds, self.split.unlabelled, strict=True):
            counts = {name: len(getattr(fold, name)) for name in self.held_out}
            chain.check(sites[fold.train], sites[unlabelled], counts)

    def _graph_network(self, experiment: Experiment) -> NetworkConfig | None:
        wanted = own_chain(experiment).declares("graph_features")
        return graph_features.network_for(wanted, experiment, self.dataset.inputs.are_images)

    def graph_encoder(self, experiment: Experiment) -> graph_features.GraphEncoder | None:
        """Loaded once for all folds and seeds."""
        if (config := self._graph_network(experiment)) not in self._encoders:
            self._encoders[config] = graph_features.load(config)
        return self._encoders[config]

    def exposure(self, experiment: Experiment) -> list[str]:
        """Notes on held-out images that the starting weights may have seen."""
        if not experiment.has_network(self.dataset.inputs.are_images):
            return []
        rows = self.pooled(self.held_out[-1])[0]
        networks = filter(None, (experiment.network, self._graph_network(experiment)))
        return [
            n for c in networks for n in exposure.notes(exposure.trained_on(c), self.dataset, rows)
        ]

    def extract(self, experiment: Experiment, fold: int) -> Extracted:
        stages, chain = [], own_chain(experiment)
        other = self.graph_encoder(experiment)
        if experiment.has_network(self.dataset.inputs.are_images):
            stages = network_stages.train_network(
                experiment,
                self.dataset,
                self.labels,
                self.split.folds[fold],
                keys(experiment, fold)[0],
                self.parent.folds[0].network if self.parent else None,
            )

        def features(data: Dataset, network: Network | None) -> Features:
            own = bool(chain.declares("graph_features")) and not other
            found = network_stages.to_features(experiment, data, network, for_graph=own)
            if not other:
                return found
            vectors = network_stages.encode_cached(other.encoder, other.view(data))
            return dataclasses.replace(found, graph_vectors=vectors)

        def parts(network: Network | None) -> Parts:
            rows, data = self.rows(fold), self.dataset
            if chain.learns or not network or (network.frozen and not other):
                found = features(data, network)
                return {name: found.take(at) for name, at in rows.items()}
            # Encoding the training rows, which nothing would read, can take as long as training.
            train, nothing = data.take(rows["train"]), np.empty((len(rows["train"]), 0))
            return {"train": Features(nothing, nothing, train.ids, train.digests, train.sites)} | {
                name: features(data.take(rows[name]), network) for name in self.held_out
            }

        networks: list[Network | None] = [network for network, _ in stages]
        *earlier, last = networks or [None]
        histories = [history for _, history in stages]
        return Extracted(last, histories, parts(last), parts(earlier[0]) if earlier else None)


def keys(experiment: Experiment, fold: int) -> Array:
    """Of a fold's network, and of its chains."""
    return jax.random.split(jax.random.fold_in(jax.random.key(experiment.seed), fold))


def prepare(experiment: Experiment, source: sources.Source, test: bool) -> Study:
    experiment.check()
    dataset = sources.read(source, experiment.network.image_size, experiment.data)
    selection = experiment.data
    if selection.subtypes and (dataset.subtypes == "").all():
        selection = dataclasses.replace(selection, subtypes=False)
        dataset = dataset.noting("The source gives no subtypes, so its labels are the classes.")
    dataset = classes.select(dataset, selection)
    names = classes.find_classes(dataset)
    positive, settled = classes.find_positive(names, experiment.data.positive)
    split = splits.make_split(dataset, experiment.split)
    notes = [*dataset.notes, *split.notes]
    notes += findings.cheap_findings(dataset, split.folds[0].train)
    if not settled and len(names) == 2:
        notes.append(
            f"The names do not say which class is the disease. {positive!r} is taken as "
            "positive; --positive chooses."
        )
    labels = classes.encode(dataset.labels, names)
    validated = [np.bincount(labels[f.validation], minlength=len(names)) for f in split.folds]
    notes += filter(None, [experiment.decision.shortfall(np.min(validated, 0))])
    if count := sum(dataset.fitted[fold.test].sum() for fold in split.folds):
        raise InputError(
            f"The network that made the features of {dataset.name} was fitted on {count} of this "
            "split's test rows. Keep the file's own split, or take the features of another run."
        )
    counts = (f"{name} ({(dataset.labels == name).sum()})" for name in names)
    log.info("Classes: %s", ", ".join(counts))
    for note in notes:
        log.info(note)
    return Study(
        dataset,
        selection,
        names,
        positive,
        labels,
        split,
        ("validation", "test") if test else ("validation",),
        notes,
        _parent(experiment, dataset, split),
    )


def for_fitting(experiment: Experiment, dataset: Dataset) -> Study:
    """A study with no test rows, and with validation rows only if something is chosen on them."""
    experiment.check()
    classes.require_labels(dataset)
    names = classes.find_classes(dataset)
    validated = dataset.inputs.are_images or experiment.decision.needs_validation
    split = splits.without_test(dataset, experiment.split, validated)
    return Study(
        dataset,
        experiment.data,
        names,
        classes.find_positive(names, experiment.data.positive)[0],
        classes.encode(dataset.labels, names),
        split,
        ("validation",) * validated,
        [],
        _parent(experiment, dataset, split),
    )


def _parent(experiment: Experiment, dataset: Dataset, split: splits.Split) -> Model | None:
    config = experiment.network
    path = Path(config.weights).expanduser()
    if not (weights.is_a_run(config) and dataset.inputs.are_images):
        return None
    parent = storage.load_model(path)
    theirs = parent.experiment.network.backbone if parent.folds[0].network else "no network"
    if theirs != config.backbone:
        raise InputError(f"{path} holds {theirs}, and this run's backbone is {config.backbone}.")
    start = parent.experiment.network.weights
    if parent.experiment.network.frozen and (
        start in (*PUBLIC, "random") or start.startswith(HUB_PREFIX)
    ):
        raise InputError(
            f"{path} trained only a head, on a frozen backbone, so it has no weights of its own to "
            f"pass on. Set network.weights={start}, or name a run that trained its backbone."
        )
    tested = np.concatenate([fold.test for fold in split.folds])
    parent, gaps = migration.with_memory(parent, path, dataset)
    for gap in gaps:
        log.warning(gap)
    known = seen.linked(parent.seen, dataset)
    if count := known[tested].sum():
        raise InputError(
            f"The run {path} was fitted on {count} of this run's test images, or on their "
            "patients, so its weights would leak them. Start from a run on other data."
        )
    if count := known[np.concatenate([fold.validation for fold in split.folds])].sum():
        log.warning(
            f"The run {path} was fitted on {count} of this run's validation images. Unless they "
            "were its validation images too, what is chosen on them may be optimistic."
        )
    return parent
