"""PneumoniaNet's results: five folds by patient, the confusion matrix, ROC curves and CAM."""

from harness import Paper, main

from pneumojax.metrics import METRICS
from pneumojax.report.tables import with_interval

PUBLISHED = {
    "accuracy": "0.9972 ± 0.002",
    "sensitivity": "0.9974 ± 0.001",
    "specificity": "0.9985 ± 0.0007",
    "precision": "0.9970 ± 0.002",
    "f1": "0.9972 ± 0.002",
    "auc": "0.9812",
}


def study(paper: Paper) -> None:
    backbone, *_ = paper.backbones(["pneumonianet"], ["pneumonianet"])
    shorter = {"train.epochs": 4} if paper.quick else {}
    run = paper.run("run", {"network.backbone": backbone, "split.kind": "kfold:5", **shorter})
    rows = []
    for metric, published in PUBLISHED.items():
        over = run.metrics["over_folds"][metric]
        spread = "undefined" if over["sd"] is None else "{mean:.3f} ± {sd:.3f}".format(**over)
        pooled = with_interval(run.metrics[paper.split], metric)
        rows.append(
            {"": METRICS[metric], "Over folds": spread, "Pooled": pooled, "Published": published}
        )
    paper.table("metrics", "Mean and standard deviation over the folds", rows)
    paper.table(
        "folds",
        "Each fold",
        (
            {"Fold": str(number), "Rows": str(fold["n"]), **paper.figures(fold)}
            for number, fold in enumerate(run.metrics["folds"])
        ),
    )
    # The head is linear in the pooled maps, so the report's Grad-CAM is the paper's CAM.
    paper.show(run, "learning", "confusion", "roc", "heat_maps")


if __name__ == "__main__":
    main("pneumonianet", study)
