"""The hybrid classifiers: three light networks by four classifiers, and each network's features.

The paper's text gives no figures, so none stand beside ours.
"""

from harness import Paper, main

BACKBONES = ["aoctnet", "mobilenet_v2", "shufflenet"]
METRICS = {"sensitivity": "Sensitivity", "specificity": "Specificity", "f1": "F1", "mcc": "MCC"}


def study(paper: Paper) -> None:
    backbones = paper.backbones(BACKBONES, BACKBONES)
    paper.ablate(
        "classifiers",
        "Each network's outputs under each classifier",
        {},
        vary={"network.backbone": backbones, "classifier": ["softmax", "svm", "knn", "forest"]},
        metrics=METRICS,
    )
    for name in backbones:
        paper.show(paper.run(name, {"network.backbone": name}), "features", "confusion")


if __name__ == "__main__":
    main("hybrid", study)
