"""Our side of the jobs on features, through the code that `run` and `ablate` call."""

import jax
import numpy as np
from jax import Array

from pneumojax.benchmarks.cases.ablation import CELLS, HIDDEN, MINIBATCH, Grid
from pneumojax.benchmarks.cases.graph import SIGMA, Gcn
from pneumojax.classifiers import GNet, SiteGraphClassifier
from pneumojax.data import Features
from pneumojax.pipeline.stages.chain import Chain
from pneumojax.pipeline.stages.sweep import sweep
from pneumojax.transforms import Reconstruction


def _features(x: Array, scores: np.ndarray | None, sites: np.ndarray) -> Features:
    names = np.arange(len(x)).astype(str)
    return Features(np.asarray(x), scores, names, names, sites.astype(str))


def gcn(case: Gcn, x: Array, scores: Array, labels: Array, sites: Array) -> list[np.ndarray]:
    classifier = SiteGraphClassifier(
        k=case.k, order=case.order, sigma=SIGMA, hidden=case.hidden, epochs=case.epochs
    )
    rows = _features(x, np.asarray(scores), np.asarray(sites))
    state = classifier.fit(rows, np.asarray(labels), jax.random.key(0))
    layers = [
        state[f"{layer}.{part}"] for layer in ("first", "second") for part in ("kernel", "bias")
    ]
    last = state["second_terms"]
    logits = last[-1] if last.shape[2] < case.hidden else (last @ layers[2]).sum(0)
    return [*layers, state["largest"], (logits + layers[3])[np.argsort(state["rows"])]]


def grid(case: Grid, x: Array, labels: Array) -> np.ndarray:
    rows, known = _features(x, None, np.zeros(len(x))), np.asarray(labels)[case.splits["train"]]
    parts = {name: rows.take(np.arange(len(x))[span]) for name, span in case.splits.items()}
    head = GNet(epochs=case.epochs, batch_size=MINIBATCH, hidden=HIDDEN)
    chains = [
        Chain({"graph": Reconstruction(k=k, batch_size=size, scope="batch")}, head)
        for size, k in CELLS
    ]
    found = [
        {
            one.number: one.outputs
            for one in sweep(chains, parts, {"train": known}, jax.random.key(seed))
        }
        for seed in range(case.seeds)
    ]
    return found[0][0]["test"]
