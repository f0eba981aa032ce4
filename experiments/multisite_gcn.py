"""The multi-site GCN's tables: networks by classifiers, supervision, order, features and the edges.

The paper has two classes. For COVID against the rest, add --set data.merge=rest=normal+pneumonia.
"""

from harness import Paper, main

BACKBONES = ["plain_cnn", "resnet18", "multisite_vgg"]
CLASSIFIERS = ["softmax", "mlp", "forest", "boosting", "gcn", "site_gcn"]
WEIGHTS = [tenth / 10 for tenth in range(10)]
FEATURES = [10, 20, 30, *range(50, 251, 20)]


def study(paper: Paper) -> None:
    backbones = paper.backbones(BACKBONES, BACKBONES)
    paper.ablate(
        "classifiers",
        "Each network, without and with supervision, under each classifier",
        {},
        vary={
            "network.backbone": backbones,
            "supervision.weight": [None, 0.2],
            "classifier": CLASSIFIERS,
        },
    )
    # Each weight trains the second stage again, which is quick only on the preset's own backbone.
    base = {"network.backbone": backbones[0]} if paper.options.backbones else {}
    paper.ablate("supervision", "Weight of supervision", base, vary={"supervision.weight": WEIGHTS})
    paper.ablate("order", "Order of the filters", base, vary={"graph.order": range(1, 6)})
    wide = {"network.width": 256} if paper.options.preset == "paper" else {"network.hidden": 256}
    paper.ablate("features", "Features kept, of 256", base | wide, vary={"rfe.features": FEATURES})
    paper.ablate(
        "status",
        "With and without the status term",
        {},
        vary={"network.backbone": backbones, "graph.status": [True, False]},
    )
    paper.ablate(
        "similarity",
        "Weights of feature and score similarity, and their width",
        base,
        cells=[{"graph.a": a, "graph.b": 1 - a} for a in (0.0, 0.5, 1.0)],
        vary={"graph.sigma": [None, 0.1, 0.3, 1.0]},
    )


if __name__ == "__main__":
    main("multisite-gcn", study)
