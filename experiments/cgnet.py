"""CGNet's tables: backbones, the N × k grid under shuffled and sorted batches, and classifiers.

--modality chooses the paper's grid and published values. By default it is ct if the source's name
has the word CT, and otherwise xray.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from harness import Paper, main

BACKBONES = [
    *("alexnet", "googlenet", "squeezenet", "vgg16", "xception"),
    *("resnet18", "resnet101", "inception_v3", "densenet201"),
]
GRIDS: dict[str, dict[int, Sequence[int]]] = {
    "xray": {
        32: (4, 8, 12, 16, 24, 28),
        64: (8, 16, 24, 28, 32, 48, 56),
        96: range(12, 85, 12),
        128: range(16, 113, 16),
        156: range(16, 145, 16),
    },
    "ct": {
        32: (4, 8, 16, 20, 24, 28),
        64: (8, 16, 24, 28, 32, 48, 56),
        96: (12, 16, 24, 32, 48, 64, 80),
    },
}
CLASSIFIERS = ["gnet", "svm", "tree"]


def study(paper: Paper) -> None:
    words = re.split("[^a-z]", "/".join(Path(paper.options.data).parts[-2:]).lower())
    kind = paper.options.modality or ("ct" if "ct" in words else "xray")
    light = ["alexnet", "googlenet", "squeezenet", "resnet18"]
    backbones = paper.backbones(BACKBONES, BACKBONES if kind == "ct" else light)
    alone = paper.ablate(
        f"{kind}-backbones",
        "Each backbone's own output",
        {"classifier": "softmax", "transforms": ""},
        vary={"network.backbone": backbones},
    ).summary
    # The paper chose its backbone on the test split. This one is chosen on validation rows.
    best = alone["cells"][alone["winner"]]["values"]
    name, batches = best["network.backbone"], best | {"graph.scope": "batch"}
    paper.ablate(
        f"{kind}-grid",
        f"GNet on {name}, by batch size N and k, with shuffled and with sorted batches",
        batches,
        cells=[{"graph.batch_size": n, "graph.k": k} for n, ks in GRIDS[kind].items() for k in ks],
        sorted_control=True,
    )
    paper.ablate(
        f"{kind}-classifiers",
        f"Classifiers on {name}'s features, as they are and rebuilt by PCA",
        best,
        vary={"transforms": ["none", "pca"], "classifier": CLASSIFIERS},
    )
    paper.ablate(
        f"{kind}-graph",
        "The same classifiers after the graph, with N 32 and k 16",
        batches | {"graph.batch_size": 32, "graph.k": 16},
        vary={"classifier": CLASSIFIERS},
        sorted_control=True,
    )


if __name__ == "__main__":
    main("cgnet", study, modality=list(GRIDS))
