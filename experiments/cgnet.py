"""CGNet's claims: backbones, the N × k grid under shuffled and sorted batches, and classifiers.

--modality chooses the paper's grid and published values. By default it is ct if the source's name
has the word CT, and otherwise xray.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import claims
from harness import Grid, Paper, main
from matplotlib.figure import Figure

from pneumojax.core.steps import SORTED
from pneumojax.report import drawing
from pneumojax.report.names import plain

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
# The paper's best backbone and cell, and the numbers of its tables.
BEST = {"xray": ("xception", (128, 96)), "ct": ("densenet201", (96, 80))}
TABLES = {
    "xray": {"backbones": 5, "smallest": 8, "best": 11, "none": 19, "pca": 21, "graph": 22},
    "ct": {"backbones": 7, "smallest": 14, "best": 18, "none": 20, "pca": 23, "graph": 24},
}


def k_over_n(grid: Grid) -> Figure:
    """A line for each batch size under each order, beside the paper's."""
    figure = Figure((7.8, 3.8))
    axes = figure.subplots(subplot_kw={"xlabel": "k / N", "ylabel": "Accuracy"})
    for name, colour, look, value in (
        ("Published", "black", "s:", lambda cell: grid(*cell).published),
        (
            "Ours, sorted by class\n(leaks labels)",
            drawing.RED,
            "^--",
            lambda cell: grid(*cell, chain=SORTED).samples[0],
        ),
        ("Ours, shuffled", drawing.BLUE, "o-", lambda cell: grid(*cell).samples[0]),
    ):
        for number, size in enumerate(dict.fromkeys(n for n, _ in grid.cells)):
            cells = [cell for cell in grid.cells if cell[0] == size]
            x, y = [k / n for n, k in cells], [*map(value, cells)]
            axes.plot(x, y, look, color=colour, ms=3.5, lw=0.8, label=None if number else name)
    alone = grid(*grid.cells[0], chain="no_graph").samples[0]
    axes.axhline(alone, color=drawing.GREY, lw=1.2, label="Ours, no graph", zorder=0)
    figure.legend(loc="outside right center")
    return figure


def judge(
    kind: str, alone: Grid, grid: Grid, plain_features: Grid, graph: Grid
) -> list[claims.Claim]:
    (backbone, (n, k)), table = BEST[kind], TABLES[kind]
    others = claims.mean([alone(*cell) for cell in alone.cells if cell != (backbone,)])
    return [
        claims.reaches(
            f"Accuracy with N {n} and k {k}, in shuffled batches",
            f"Table {table['best']}",
            grid(n, k),
        ),
        claims.reaches(
            "The same in batches sorted by class, which leaks labels. The paper gives no order.",
            f"Table {table['best']}",
            grid(n, k, chain=SORTED),
        ),
        claims.gains(
            "The graph raises GNet's accuracy (N 32, k 16, shuffled)",
            f"Tables {table['none']}, {table['graph']}",
            graph("gnet") - plain_features((), "gnet"),
        ),
        claims.gains(
            "That graph is more accurate than PCA",
            f"Tables {table['pca']}, {table['graph']}",
            graph("gnet") - plain_features(("pca",), "gnet"),
        ),
        claims.gains(
            "More neighbours raise accuracy: k 28 over k 4 (N 32, shuffled)",
            f"Table {table['smallest']}",
            grid(32, 28) - grid(32, 4),
        ),
        claims.gains(
            f"{plain(backbone)} is more accurate than the mean of the other backbones",
            f"Table {table['backbones']}",
            alone(backbone) - others,
        ),
    ]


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
    )
    # The paper chose its backbone on the test split. This one is chosen on validation rows.
    best = alone.summary["cells"][alone.summary["winner"]]["values"]
    name, batches = plain(best["network.backbone"]), best | {"graph.scope": "batch"}
    grid = paper.ablate(
        f"{kind}-grid",
        f"GNet on {name}, by batch size N and k, with shuffled and with sorted batches",
        batches,
        cells=[{"graph.batch_size": n, "graph.k": k} for n, ks in GRIDS[kind].items() for k in ks],
        sorted_control=True,
    )
    with drawing.style():
        synthetic = paper.source["dataset"]["synthetic"]
        drawing.save_all({"k_over_n": k_over_n(grid)}, paper.out, paper.command, synthetic)
    paper.sections[-1].figures = ["figures/k_over_n.png"]
    paper.sections.reverse()  # That figure is the whole story, so it comes first.
    plain_features = paper.ablate(
        f"{kind}-classifiers",
        f"Classifiers on {name}'s features, as they are and rebuilt by PCA",
        best,
        vary={"transforms": ["none", "pca"], "classifier": CLASSIFIERS},
    )
    graph = paper.ablate(
        f"{kind}-graph",
        "The same classifiers after the graph, with N 32 and k 16",
        batches | {"graph.batch_size": 32, "graph.k": 16},
        vary={"classifier": CLASSIFIERS},
        sorted_control=True,
    )
    paper.claims += judge(kind, alone, grid, plain_features, graph)


if __name__ == "__main__":
    main("cgnet", study, modality={"choices": list(GRIDS)})
