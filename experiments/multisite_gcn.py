"""The multi-site GCN's claims: networks by classifiers, supervision, order, features and the edges.

The paper has two classes. For COVID against the rest, add --set data.merge=rest=normal+pneumonia.
"""

import claims
from claims import mean
from harness import Grid, Paper, main

BACKBONES = ["plain_cnn", "resnet18", "multisite_vgg"]
CLASSIFIERS = ["softmax", "mlp", "forest", "boosting", "gcn", "site_gcn"]
WEIGHTS = [tenth / 10 for tenth in range(10)]
FEATURES = [10, 20, 30, *range(50, 251, 20)]


def of_table_4(grid: Grid, backbones: list[str]) -> list[claims.Claim]:
    def supervised(*kinds: str) -> claims.Measured:
        return mean([grid(name, 0.2, kind) for name in backbones for kind in kinds])

    plain = mean([grid(name, None, kind) for name in backbones for kind in CLASSIFIERS])
    gains = {
        "Supervision raises accuracy, on average over networks and classifiers. Its second stage "
        "also doubles the epochs.": supervised(*CLASSIFIERS) - plain,
        "The multi-site GCN is more accurate than a GCN without sites": (
            supervised("site_gcn") - supervised("gcn")
        ),
        "It is more accurate than the mean of the classifiers with no graph": (
            supervised("site_gcn") - supervised(*CLASSIFIERS[:-2])
        ),
    }
    best = grid("multisite_vgg", 0.2, "site_gcn")
    return [
        claims.reaches("Accuracy of the multi-site GCN on the supervised VGG", "Table 4", best),
        *(claims.gains(text, "Table 4", gain) for text, gain in gains.items()),
    ]


def over_the_rest(grid: Grid, best: int) -> claims.Measured:
    return grid(best) - mean([grid(*cell) for cell in grid.cells if cell != (best,)])


def study(paper: Paper) -> None:
    backbones = paper.backbones(BACKBONES, BACKBONES)
    classifiers = paper.ablate(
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
    weights = paper.ablate(
        "supervision", "Weight of supervision", base, vary={"supervision.weight": WEIGHTS}
    )
    orders = paper.ablate("order", "Order of the filters", base, vary={"graph.order": range(1, 6)})
    wide = {"network.width": 256} if paper.options.preset == "paper" else {"network.hidden": 256}
    kept = paper.ablate(
        "features", "Features kept, of 256", base | wide, vary={"rfe.features": FEATURES}
    )
    paper.claims += [
        *of_table_4(classifiers, backbones),
        claims.gains("A supervision weight of 0.2 beats 0", "Table 6", weights(0.2) - weights(0.0)),
        claims.gains("Order 3 beats the mean of the others", "Table 7", over_the_rest(orders, 3)),
        claims.gains("30 features beat the mean of the others", "Table 8", over_the_rest(kept, 30)),
    ]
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
