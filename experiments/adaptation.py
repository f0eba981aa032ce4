"""What a graph and a few labels gain for a stored run at a site whose rows all have labels.

The first table propagates the scores with no label. The second adapts to some patients, drawn anew
each time, and scores the others. All the site's images are in the graph.
"""

import argparse
import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pneumojax import graphs, metrics, training
from pneumojax.adaptation import choice
from pneumojax.adaptation.candidates import METHODS, UNADAPTED
from pneumojax.adaptation.choice import Site
from pneumojax.adaptation.local_graph import LocalGraph
from pneumojax.cli.base import load_api, pairs
from pneumojax.core import settings
from pneumojax.data import classes
from pneumojax.data.config import DataConfig
from pneumojax.metrics.decision import Decided
from pneumojax.metrics.intervals import Figures
from pneumojax.metrics.scores import headline
from pneumojax.pipeline import seen, storage
from pneumojax.pipeline.commands import adapt, local_rows
from pneumojax.report.tables import SIGNED, with_interval
from pneumojax.training import search

OPTIONS: dict[str, dict[str, Any]] = {
    "splits": {"metavar": "A,B", "help": "keep only these splits of the site"},
    "classes": {"default": "", "metavar": "A,B", "help": "of the site"},
    "merge": {"default": "", "metavar": "NEW=A+B", "help": "of the site"},
    "labels": {"default": "25,100", "metavar": "N,N", "help": "to adapt with"},
    "draws": {"default": 40, "type": int, "help": "of the labelled patients"},
}


def scored(site: Site, decided: Decided) -> metrics.Scored:
    return metrics.Scored(site.labels, decided[0], site.groups, site.positive, decided[1])


def site_of(
    run: Path, source: str, options: argparse.Namespace, graph: LocalGraph
) -> tuple[Site, np.ndarray]:
    """The rows that the `OPTIONS` keep, and their features in the graph."""
    selection = settings.override(
        DataConfig(), {"classes": options.classes, "merge": options.merge}
    )
    model = storage.load_model(run)
    dataset = local_rows.read(model, source, selection, reading=())
    if options.splits:
        dataset = dataset.take(np.flatnonzero(np.isin(dataset.splits, options.splits.split(","))))
    classes.require_labels(dataset)
    dataset = dataclasses.replace(dataset, splits=np.full(len(dataset), ""))
    local = local_rows.divide(model, dataset, other_patients=False)
    # One row for each image, in the order of the graph's own.
    distinct = np.unique(seen.image_hashes(dataset)[local.labelled], return_index=True)[1]
    model, site, _ = adapt.fit(model, local._replace(rows=local.labelled[distinct]), graph)
    assert model.adaptation is not None
    return site, model.adaptation.fitted.state["bank"]


def propagated(site: Site, points: np.ndarray, graph: LocalGraph) -> dict[str, Figures]:
    """The resamples of the gains of propagation under the scope `cohort`."""
    logits = site.inputs["real"].terms[..., 0]
    most = min(graph.k + int(np.bincount(site.groups).max()), len(points) - 1)
    near, _ = search.nearest(points, most, None, "cosine")
    within = site.groups[near] == site.groups[:, None]
    apart = np.take_along_axis(near, np.argsort(within, 1, kind="stable"), 1)
    models = [scored(site, site.base)]
    for indices in (near[:, : graph.k], apart[:, : graph.k]):
        joined = graphs.Graph(indices, np.ones(indices.shape, np.float32))
        p = training.probabilities(np.asarray(graphs.propagate(joined, logits, graph.strength)))
        models.append(scored(site, Decided(p, p.argmax(1))))
    before, *after = metrics.headline_samples(models)
    return {
        name: {metric: own[metric] - before[metric] for metric in before}
        for name, own in zip(("all edges", "none inside a patient"), after, strict=True)
    }


def adapted(
    site: Site, labels: int, draw: int, names: Iterable[str] = METHODS
) -> tuple[np.ndarray, dict[str, Decided]]:
    """Whether each row's patient has no label, and the output of each method."""
    rows = site.drawn(site.labelled, labels, draw)
    outputs = {
        name: choice.apply(choice.fit(site, own, rows), site.inputs[own.graph], site.base)
        for name in names
        for own in [METHODS[name]]
    }
    return ~np.isin(site.groups, site.groups[rows]), {UNADAPTED: site.base} | outputs


def one_draw(site: Site, labels: int, draw: int) -> dict[tuple[str, str], float]:
    """Each method's accuracy and AUC on the patients who have no label."""
    others, outputs = adapted(site, labels, draw)
    return {
        (name, metric): value.item()
        for name, decided in outputs.items()
        for metric, value in scored(site, decided).take(others).weighted(headline).items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--data", required=True, metavar="SOURCE")
    for name, arguments in OPTIONS.items():
        parser.add_argument(f"--{name}", **arguments)
    parser.add_argument("--set", action="append", metavar="adapt.KEY=VALUE")
    options = parser.parse_args()
    load_api()
    graph = settings.override(adapt.Settings(), pairs("--set", "KEY=VALUE", options.set)).adapt
    site, points = site_of(options.run, options.data, options, graph)
    print(f"{len(points)} images of {len(np.unique(site.groups))} patients; differ: {site.differs}")
    gains = {
        name: {metric: with_interval(metrics.estimates(own), metric, SIGNED) for metric in own}
        for name, own in propagated(site, points, graph).items()
    }
    print(pd.DataFrame(gains).T.to_string())
    for labels in map(int, options.labels.split(",")):
        draws = pd.DataFrame(one_draw(site, labels, draw) for draw in range(options.draws))
        draws.columns = pd.MultiIndex.from_tuples(list(draws), names=[f"{labels} labels", ""])  # type: ignore[arg-type]
        print(draws.agg(["mean", "std"]).T.unstack().round(4).to_string())


if __name__ == "__main__":
    main()
