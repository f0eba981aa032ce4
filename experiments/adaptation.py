"""What a graph and a few labels gain for a stored run at a site whose rows all have labels.

The first table propagates the scores with no label. The second adapts to some patients, drawn anew
each time, and scores the others. All the site's images are in the graph.
"""

import argparse
import dataclasses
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
from pneumojax.metrics.scores import headline
from pneumojax.pipeline import seen, storage
from pneumojax.pipeline.commands import adapt
from pneumojax.pipeline.stages import local_rows
from pneumojax.report.tables import with_interval
from pneumojax.training import search


def scored(site: Site, decided: Decided) -> metrics.Scored:
    return metrics.Scored(site.labels, decided[0], site.groups, site.positive, decided[1])


def graph_gains(site: Site, points: np.ndarray, graph: LocalGraph) -> dict[str, Any]:
    """Of propagation under the scope `cohort`, with intervals by patient."""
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
        name: {m: with_interval(metrics.difference(own, before), m, "%+.3f") for m in before}
        for name, own in zip(("all edges", "none inside a patient"), after, strict=True)
    }


def one_draw(site: Site, labels: int, draw: int) -> dict[tuple[str, str], float]:
    """Each method's accuracy and AUC on the patients who have no label."""
    rows = site.drawn(site.labelled, labels, draw)
    others = ~np.isin(site.groups, site.groups[rows])
    outputs = {UNADAPTED: site.base} | {
        name: choice.apply(choice.fit(site, method, rows), site.inputs[method.graph], site.base)
        for name, method in METHODS.items()
    }
    return {
        (name, metric): value.item()
        for name, decided in outputs.items()
        for metric, value in scored(site, decided).take(others).weighted(headline).items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--data", required=True, metavar="SOURCE")
    parser.add_argument("--splits", metavar="A,B", help="keep only these splits of the source")
    parser.add_argument("--classes", default="", metavar="A,B")
    parser.add_argument("--merge", default="", metavar="NEW=A+B")
    parser.add_argument("--labels", default="25,100", metavar="N,N")
    parser.add_argument("--draws", default=40, type=int)
    parser.add_argument("--set", action="append", metavar="adapt.KEY=VALUE")
    options = parser.parse_args()
    load_api()
    graph = settings.override(adapt.Settings(), pairs("--set", "KEY=VALUE", options.set)).adapt
    selection = settings.override(
        DataConfig(), {"classes": options.classes, "merge": options.merge}
    )
    model = storage.load_model(options.run)
    dataset = local_rows.read(model, options.data, selection, reading=())
    if options.splits:
        dataset = dataset.take(np.flatnonzero(np.isin(dataset.splits, options.splits.split(","))))
    classes.require_labels(dataset)
    dataset = dataclasses.replace(dataset, splits=np.full(len(dataset), ""))
    local = local_rows.divide(model, dataset, other_patients=False)
    # One row for each image, in the order of the graph's own.
    distinct = np.unique(seen.image_hashes(dataset)[local.labelled], return_index=True)[1]
    model, site, _ = adapt.fit(model, local._replace(rows=local.labelled[distinct]), graph)
    assert model.adaptation is not None
    points = model.adaptation.fitted.state["bank"]
    print(f"{len(points)} images of {len(np.unique(site.groups))} patients; differ: {site.differs}")
    print(pd.DataFrame(graph_gains(site, points, graph)).T.to_string())
    for labels in map(int, options.labels.split(",")):
        draws = pd.DataFrame(one_draw(site, labels, draw) for draw in range(options.draws))
        draws.columns = pd.MultiIndex.from_tuples(list(draws), names=[f"{labels} labels", ""])  # type: ignore[arg-type]
        print(draws.agg(["mean", "std"]).T.unstack().round(4).to_string())


if __name__ == "__main__":
    main()
