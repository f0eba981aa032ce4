"""PneumoniaNet's claims: five folds by patient, the confusion matrix, ROC curves and CAM."""

import dataclasses
import math

import claims
from harness import Paper, main

from pneumojax.metrics import METRICS

# Its Table 3: the mean over the folds, and the most accurate earlier work.
PUBLISHED = {
    "accuracy": 0.9972,
    "sensitivity": 0.9974,
    "specificity": 0.9985,
    "precision": 0.9970,
    "f1": 0.9972,
    "auc": 0.9812,
}
EARLIER = 0.9403


def study(paper: Paper) -> None:
    backbone, *_ = paper.backbones(["pneumonianet"], ["pneumonianet"])
    shorter = {"train.epochs": 4} if paper.quick else {}
    run = paper.run("run", {"network.backbone": backbone, "split.kind": "kfold:5", **shorter})
    (measured,), rows = paper.measured(run), []
    for metric, published in PUBLISHED.items():
        over = {
            k: math.nan if v is None else v for k, v in run.metrics["over_folds"][metric].items()
        }
        rows.append(
            {"Metric": METRICS[metric], "Pooled": (run.metrics[paper.split], metric)}
            | {"Mean over folds": (over["mean"], "%.3f"), "SD": (over["sd"], "%.3f")}
            | {"Published": (published, "%.3f")}
        )
        ours = dataclasses.replace(measured[metric], published=published)
        text = f"{METRICS[metric]} on {len(run.metrics['classes'])} classes"
        paper.claims.append(claims.reaches(text, "Table 3", ours))
    ours = dataclasses.replace(measured["accuracy"], published=EARLIER)
    paper.claims.append(claims.passes("Accuracy passes all earlier work's", "Table 3", ours))
    # The head is linear in the pooled maps, so the report's Grad-CAM is the paper's CAM.
    paper.add("metrics", "All folds", rows, run, "confusion", "roc", "learning", "heat_maps")
    each = [
        {"Fold": (number, "%d"), "Rows": (fold["n"], "%d"), **paper.figures(fold)}
        for number, fold in enumerate(run.metrics["folds"])
    ]
    paper.add("folds", "Each fold", each, run)


if __name__ == "__main__":
    main("pneumonianet", study)
