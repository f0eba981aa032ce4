"""Our own claims: `foundation` beside published results, and at another site as it is, with a graph
over its scores, and adapted to a few labels.

--elsewhere names that site, whose rows all need labels. --splits, --classes and --merge select from
it. With --seeds, the model is the ensemble.
"""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any

import adaptation
import claims
import numpy as np
from claims import Measured
from harness import HEADLINE, Paper, main
from page import Section

import pneumojax
from pneumojax import metrics
from pneumojax.adaptation.candidates import UNADAPTED
from pneumojax.adaptation.choice import Site
from pneumojax.adaptation.local_graph import LocalGraph
from pneumojax.core.steps import RESULT
from pneumojax.metrics.intervals import mean_samples
from pneumojax.report.names import data_name
from pneumojax.report.tables import SIGNED

# Rows of published.csv, by a part of the source's path, its classes and its test rows.
PUBLISHED = {
    ("chestxray", 2, 624): ["Kermany et al. 2018"],
    ("chestxray", 3, 624): ["Rajaraman et al. 2018"],
    ("covidct", 2, 203): ["Zhao et al. 2020"],
    ("pneumoniamnist", 2, 624): ["MedMNIST v2: ResNet-18", "MedMNIST v2: AutoML Vision"],
}
OURS = "Ours; not published"


def beside_published(paper: Paper, run: Any) -> None:
    name = re.sub("[^a-z]", "", "".join(Path(paper.options.data).parts[-2:]).lower())
    sizes = [len(run.metrics["classes"]), (run.metrics["test"] or {}).get("n")]
    works = next((own for (word, *n), own in PUBLISHED.items() if word in name and n == sizes), [])
    (ours,) = paper.measured(run)
    for metric, title in HEADLINE.items():
        for work in works:
            published = paper.published("others", work, metric=metric)
            own = dataclasses.replace(ours[metric], published=published)
            paper.claims.append(claims.passes(f"{title} passes the published value", work, own))
    if not works:
        paper.left_out.append("Published results: none is known for these rows.")


def gain_from_labels(site: Site, labels: int, draws: int) -> Measured:
    """In accuracy. Each row counts by its mean over the draws in which it has no label."""
    gained, times = np.zeros((2, len(site.labels)))
    for draw in range(draws):
        others, outputs = adaptation.adapted(site, labels, draw, [RESULT])
        after, before = (outputs[name].predicted == site.labels for name in (RESULT, UNADAPTED))
        gained, times = gained + others * (1.0 * after - before), times + others
    if not (kept := times > 0).any():
        return Measured()
    return Measured(mean_samples((gained[kept] / times[kept])[:, None], site.groups[kept])[:, 0])


def at_another_site(paper: Paper, run: Any) -> None:
    options, graph = paper.options, LocalGraph()
    scored = pneumojax.evaluate(
        run.path,
        options.elsewhere,
        paper.out / "elsewhere",
        classes=options.classes or None,
        merge=options.merge or None,
        split=options.splits,
        overwrite=True,
        command=paper.command,
    )
    rows = [
        {"Rows": name, "n": (own["n"], "%d"), **paper.figures(own)}
        for name, own in (
            ("Its own", run.metrics[paper.split]),
            ("Elsewhere", scored.metrics["test"]),
        )
    ]
    paper.add(
        "transfer", "At another site, as it is", rows, scored, "roc", "calibration", "subgroups"
    )
    name = data_name(json.loads((scored.path / "evaluation.json").read_bytes())["dataset"])
    about = f"The other site is {name}{f', {options.splits} split' * bool(options.splits)}."
    paper.sections[-1].about = about = f"{about} Ranges are 95% intervals by patient."
    site, points = adaptation.site_of(run.path, options.elsewhere, options, graph)
    gains, rows = adaptation.propagated(site, points, graph), []
    for edges, own in gains.items():
        figures = metrics.estimates(own)
        rows.append({"Change": f"A graph over the scores, {edges}"})
        rows[-1] |= {
            f"Gain in {n}": (figures, m, SIGNED) for m, n in (("accuracy",) * 2, ("auc", "AUC"))
        }
    text = f"With no label, a graph over the scores raises the AUC on {name}"
    paper.claims.append(claims.gains(text, OURS, Measured(gains["all edges"]["auc"])))
    for labels in map(int, options.labels.split(",")):
        gain = gain_from_labels(site, labels, options.draws)
        rows.append({"Change": f"Adapting to {labels} labels, over {options.draws} draws"})
        rows[-1]["Gain in accuracy"] = (gain.figures, "value", SIGNED)
        paper.claims.append(claims.gains(f"{labels} local labels raise accuracy there", OURS, gain))
    paper.sections.append(
        Section("gains", "What a graph and local labels gain there", rows, about=about)
    )


def study(paper: Paper) -> None:
    if "," in (paper.options.splits or ""):
        raise pneumojax.InputError("Give this script's --splits one split.")
    chosen = {"network.backbone": paper.options.backbones[0]} if paper.options.backbones else {}
    run = paper.run("run", chosen)
    own = run.metrics[paper.split]
    rows = [{"Model": f"Seed {one['seed']}", **paper.figures(one)} for one in own.get("seeds", ())]
    rows.append({"Model": "Their ensemble" if rows else "One seed", **paper.figures(own)})
    paper.add("models", "On its own data", rows, run, "roc", "confusion", "heat_maps")
    beside_published(paper, run)
    if paper.options.elsewhere:
        at_another_site(paper, run)
    else:
        paper.left_out.append("Transfer, propagation and adaptation: --elsewhere names a site.")


if __name__ == "__main__":
    main("foundation", study, elsewhere={"metavar": "SOURCE"}, **adaptation.OPTIONS)
