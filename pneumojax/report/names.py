"""What runs, controls, settings and parts are called in figures and in a paper's tables."""

from collections.abc import Iterable, Mapping
from typing import Any

from pneumojax.core.settings import as_text

# In the order in which they are shown.
NAMES = {
    "result": "The model",
    "unadapted": "Before adapting",
    "threshold_only": "Threshold and calibration only",
    "no_graph": "No graph",
    "random_graph": "Random neighbours",
    "labels_only": "Local labels only",
    "no_supervision": "No supervision",
    "site_only": "The site alone",
    "attributes_only": "The attributes alone",
    "shuffled_batches": "Shuffled batches",
    "sorted_batches": "Class-sorted batches (leaks labels)",
}
SETTINGS = {
    "graph.k": "Neighbours k",
    "graph.k_fraction": "k / N",
    "graph.batch_size": "Batch size N",
    "graph.scope": "Source of neighbours",
    "graph.own": "Share of own features",
    "graph.metric": "Distance",
    "graph.weights": "Edge weights",
    "graph.order": "Chebyshev order",
    "graph.sigma": "Similarity width σ",
    "graph.a": "Feature weight a",
    "graph.b": "Score weight b",
    "graph.status": "Status term",
    "propagate.k": "Neighbours in propagation",
    "network.backbone": "Backbone",
    "network.image_size": "Image size (px)",
    "network.hidden": "Hidden widths",
    "network.dilation": "Dilation",
    "pca.variance": "Variance kept by PCA",
    "rfe.features": "Features kept",
    "knn.k": "Votes of k-NN",
}
SECTIONS = {
    "augment": "Augmentation",
    "enhance": "Preprocessing",
    "propagate": "Propagation",
    "train": "Training",
}
PARTS = {
    **{name: name.upper() for name in ("svm", "mlp", "gcn", "pca", "rfe", "sgd", "vgg16", "vgg19")},
    **{f"resnet{depth}": f"ResNet-{depth}" for depth in (18, 50, 101)},
    **{f"densenet{depth}": f"DenseNet-{depth}" for depth in (121, 201)},
    **{f"dinov2_{size}": f"DINOv2-{size}" for size in ("small", "base", "large", "giant")},
    **dict.fromkeys(("site_gcn", "multisite-gcn"), "Multi-site GCN"),
    **dict.fromkeys(("dilated_cnn", "dilated-cnn"), "Dilated CNN"),
    "alexnet": "AlexNet",
    "aoctnet": "AOCT-Net",
    "boosting": "Gradient boosting",
    "cgnet": "CGNet",
    "convnext_tiny": "ConvNeXt-T",
    "forest": "Random forest",
    "foundation": "Foundation model",
    "gnet": "GNet",
    "googlenet": "GoogLeNet",
    "hybrid": "Hybrid classifier",
    "inception_v3": "Inception-v3",
    "inception_v4": "Inception-v4",
    "knn": "k-NN",
    "mobilenet_v2": "MobileNetV2",
    "multisite_vgg": "Multi-site VGG",
    "plain_cnn": "Plain CNN",
    "pneumonianet": "PneumoniaNet",
    "rad_dino": "RAD-DINO",
    "shufflenet": "ShuffleNet",
    "shufflenet_v2": "ShuffleNetV2",
    "softmax": "Softmax",
    "squeezenet": "SqueezeNet",
    "tree": "Decision tree",
    "vit_base": "ViT-B",
    "xception": "Xception",
}


def titled(names: Iterable[str]) -> dict[str, str]:
    """Each name's title, in the order above. A step's own controls follow, under their names."""
    given = list(names)
    found = {name: NAMES.get(name, name) for name in (*NAMES, *given) if name in given}
    if "result" in found and found.keys() & {"unadapted", "no_graph"}:
        found["result"] = "After adapting" if "unadapted" in found else "With the graph"
    return found


def setting_name(key: str) -> str:
    section, _, leaf = key.partition(".")
    start = SECTIONS.get(section) or PARTS.get(section, section.capitalize())
    return SETTINGS.get(key, f"{start} {leaf.replace('_', ' ')}".strip())


def plain(value: object) -> str:
    """A setting's value. One that is not ours, such as a user's part, keeps its name."""
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, tuple | list):
        return " + ".join(map(plain, value)) or "none"
    return PARTS.get(text := as_text(value), text)


def paired_with(cell: Mapping[str, Any]) -> tuple[str, str]:
    """The key of the paired difference to show for an ablation's cell, and a form for its name."""
    known = {
        "less_no_graph": "Gain in {} over no graph",
        "less_winner": "Difference in {} from the winner",
    }
    return next((pair for pair in known.items() if pair[0] in cell["validation"]), ("", ""))


def data_name(facts: Mapping[str, Any]) -> str:
    return f"{facts['name']}{' (synthetic)' * bool(facts['synthetic'])}"
