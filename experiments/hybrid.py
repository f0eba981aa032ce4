"""The hybrid classifiers: three light networks by four classifiers, and each network's features.

The paper's text gives no figures, so its premise is tested: that a second classifier gains.
"""

import claims
from harness import Paper, main

from pneumojax.report.names import plain

BACKBONES = ["aoctnet", "mobilenet_v2", "shufflenet"]
SECOND = {"svm": "An SVM", "knn": "k-NN", "forest": "A random forest"}
METRICS = {"sensitivity": "Sensitivity", "specificity": "Specificity", "f1": "F1", "mcc": "MCC"}


def study(paper: Paper) -> None:
    backbones = paper.backbones(BACKBONES, BACKBONES)
    grid = paper.ablate(
        "classifiers",
        "Each network's outputs under each classifier",
        {},
        vary={"network.backbone": backbones, "classifier": ["softmax", *SECOND]},
        metrics=METRICS,
    )
    for kind, words in SECOND.items():
        gain = claims.mean([grid(name, kind) - grid(name, "softmax") for name in backbones])
        text = f"{words} is more accurate than softmax, on average over the networks"
        paper.claims.append(claims.gains(text, "Its methods; no table", gain))
    for name in backbones:
        run = paper.run(name, {"network.backbone": name})
        paper.add(name, f"The outputs of {plain(name)}", [], run, "features")


if __name__ == "__main__":
    main("hybrid", study)
