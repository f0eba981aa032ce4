"""Train one `foundation` model, and score ways of using it on rows that are not test rows.

It shows the last weights, their running mean, a mirrored second view and a mix with the starting
weights, each under three rules for the threshold. The data needs two classes and a validation
split of its own, such as `hard_validation.py` makes. The rules are fitted on ordinary rows, which
are held out of its training split.
"""

import argparse
import functools
import time
from typing import Any

import jax
import numpy as np
import optax
import pandas as pd
from flax import nnx
from jax import Array
from sklearn import metrics

from pneumojax import recipes, training
from pneumojax.backbones import Network
from pneumojax.backbones.ops import forms
from pneumojax.cli.base import load_api, pairs
from pneumojax.data import Dataset, sources, splits
from pneumojax.metrics import decision
from pneumojax.pipeline.experiment import Experiment
from pneumojax.pipeline.stages.network_stages import starting_network
from pneumojax.training import Examples, State, batches, classification, freezing

Sets = dict[str, Examples]
ORDINARY, MEAN_OVER, MIX = 200, 0.25, 0.7  # Rows; a share of the steps; the trained weights' share.


def examples(
    experiment: Experiment, options: argparse.Namespace
) -> tuple[Examples, Examples, Sets]:
    """The rows to train on, the ordinary held-out rows, and each shifted set."""
    read = functools.partial(sources.read, image_size=experiment.network.image_size)

    def rows_of(dataset: Dataset, rows: np.ndarray, classes: Any) -> Examples:
        dataset = dataset.take(np.flatnonzero(rows & np.isin(dataset.labels, classes)))
        images = experiment.enhance.apply(dataset).inputs
        return Examples(images, 1 * (dataset.labels == classes[1]))

    data = read(options.data)
    classes, train = np.unique(data.labels), data.splits == "train"
    groups = splits.link_groups(data)
    drawn = np.random.default_rng(0).permutation(np.unique(groups[train]))
    ordinary = np.isin(groups, drawn[: round(len(drawn) * min(0.1, ORDINARY / train.sum()))])
    shifted = {"validation": rows_of(data, data.splits == "validation", classes)}
    if options.elsewhere:
        other = read(options.elsewhere)
        shifted["elsewhere"] = rows_of(other, other.splits != "test", options.classes.split(","))
    return rows_of(data, train & ~ordinary, classes), rows_of(data, ordinary, classes), shifted


def trained(experiment: Experiment, rows: Examples) -> dict[str, Network]:
    """The model with its last weights, with their running mean, and mixed with the first."""
    config, key = experiment.train.for_rows(len(rows.labels)), jax.random.key(experiment.seed)
    network = starting_network(experiment.network, 2, key)
    moved = freezing.trainable(network, config, experiment.network.image_size)
    first, each = nnx.state(network, moved), config.steps_per_epoch(len(rows.labels))
    factors = classification.rate_factors(
        first, lambda at: freezing.rate_factor(network, config, at)
    )
    optimizer = training.config.make_optimizer(config, each, factors)
    steps, loss = (config.epochs or 1) * each, classification.as_loss(None)

    @forms.jit
    def step(state: State, mean: Any, batch: Examples, weights: Array, key: Array) -> Any:
        batch = batch._replace(inputs=experiment.augment(batch.inputs, key))
        state, _ = training.step(loss, optimizer, state, batch, key, weights=weights)
        return state, optax.incremental_update(state.params, mean, 1 / (MEAN_OVER * steps))

    weights = classification.class_weights(rows.labels, config.balance)[rows.labels]
    order = batches.stretch(weights, config.batch_size, key, 0, steps)
    state, mean = training.start(network, optimizer, moved), first
    for at, weights, own in zip(*order, jax.random.split(key, steps), strict=True):
        state, mean = step(state, mean, Examples(rows.inputs[at], rows.labels[at]), weights, own)
        jax.block_until_ready(mean)
    mixed = optax.incremental_update(state.params, first, MIX)
    mixed["head"] = state.params["head"]  # It started at zero.
    forms_of = {"last": state.params, "mean": mean, "mixed": mixed}
    return {name: state._replace(params=params).model for name, params in forms_of.items()}


def mirrored(model: Network, images: Array) -> Array:
    return model(images[:, :, ::-1])


def figures(logits: dict[str, np.ndarray], labels: np.ndarray, shifted: Sets) -> dict[Any, float]:
    """AUC, and balanced accuracy under each rule. `labels` are those of the ordinary rows."""
    rule, found = decision.Decision(calibrate=True, point="balanced"), {}
    states = {
        name: rule.fit(training.probabilities(logits[name]), labels, 1)
        for name in ("ordinary", "augmented")
    }
    for part, rows in shifted.items():
        scores = training.probabilities(logits[part])
        found[part, "auc"] = metrics.roc_auc_score(rows.labels, scores[:, 1])
        for name, state in {"likeliest": {}, **states}.items():
            called = decision.decide(state, scores).predicted
            found[part, name] = metrics.balanced_accuracy_score(rows.labels, called)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, metavar="SOURCE")
    parser.add_argument("--elsewhere", metavar="SOURCE", help="its test rows are not scored")
    parser.add_argument("--classes", metavar="A,B", help="of --elsewhere, in the data's order")
    parser.add_argument("--set", action="append", metavar="KEY=VALUE")
    parser.add_argument("--last-only", action="store_true", help="score the last weights alone")
    options = parser.parse_args()
    load_api()
    experiment = recipes.resolve("foundation", "standard", pairs("--set", "KEY=VALUE", options.set))
    rows, ordinary, shifted = examples(experiment, options)
    started = time.monotonic()
    models = trained(experiment, rows)
    print(f"Trained in {time.monotonic() - started:.0f} s.")
    augmented = experiment.augment(ordinary.inputs[:], jax.random.key(0))
    sets = {part: rows.inputs for part, rows in shifted.items()}
    sets |= {"ordinary": ordinary.inputs, "augmented": np.asarray(augmented)}
    logits = {
        name: {part: training.in_batches(models[name], images) for part, images in sets.items()}
        for name in (["last"] if options.last_only else models)
    }
    if not options.last_only:
        logits["two views"] = {
            part: (logits["last"][part] + training.in_batches(models["last"], images, mirrored)) / 2
            for part, images in sets.items()
        }
    table = {name: figures(x, ordinary.labels, shifted) for name, x in logits.items()}
    print(pd.DataFrame(table).T.round(4).to_string())


if __name__ == "__main__":
    main()
