"""A model's method in words, for its pages."""

from pathlib import Path

from pneumojax.pipeline.chain import DECISION, RESULT, chains
from pneumojax.pipeline.experiment import GCNS, Experiment
from pneumojax.pipeline.model import Model


def describe(model: Model) -> dict[str, str]:
    """The method in words."""
    experiment = model.experiment
    steps = [name for name in experiment.transforms if name != "graph"]
    return {
        "Network": _network_words(model),
        **({"Transforms": ", ".join(steps)} if steps else {}),
        "Graph": _graph_words(experiment),
        "Classifier": experiment.classifier,
        "Prediction": _decision_words(model),
    }


def _decision_words(model: Model) -> str:
    rule, threshold = model.experiment.decision, model.threshold()
    calibrated = any(
        "scale" in fold.states.get(RESULT, {}).get(DECISION, {}) for fold in model.folds
    )
    words = "the likeliest class"
    if rule.sensitivity is not None:
        words = f"at a sensitivity of {rule.sensitivity:g} on validation rows"
    elif calibrated and rule.point == "balanced":
        words = "at the balanced point of the validation rows"
    if threshold is not None and words != "the likeliest class":
        about = "about " * (len(model.folds) > 1)
        words += f": {model.positive} if its probability is above {about}{threshold:.3g}"
    return words + ". Probabilities are calibrated on validation rows" * calibrated


def _network_words(model: Model) -> str:
    network, weight = model.experiment.network, model.experiment.supervision.weight
    if model.feature_width:
        return f"none: {model.feature_width} given features"
    if model.experiment.texture == "alone":
        return f"none: Haralick features at {network.image_size} px"
    start = {"imagenet": "ImageNet weights", "random": "random weights"}.get(
        network.weights, f"the weights in {Path(network.weights).name}"
    )
    how = "frozen at" if network.frozen else "trained from"
    return (
        f"{network.backbone} at {network.image_size} px, {how} {start}"
        + f", then with feature supervision of weight {weight}" * (weight is not None)
        + ", with Haralick features" * (model.experiment.texture == "joined")
    )


def _graph_words(experiment: Experiment) -> str:
    graph, words = experiment.graph, []
    if "graph" in experiment.transforms:
        scope = {
            "bank": "among the training rows",
            "cohort": "among the rows evaluated together",
            "batch": f"within shuffled batches of {graph.batch_size}",
        }[graph.scope]
        kind = {"equal": "", "similarity": "weighted ", "mutual": "mutual "}[graph.weights]
        words.append(f"{graph.neighbors} {kind}nearest neighbours {scope}")
    if experiment.classifier in GCNS:
        k = chains(experiment)[RESULT].classifier.k  # type: ignore[attr-defined]
        edges = f"each row's {k} strongest edges" if k else "all edges"
        where = "within each site" if experiment.classifier == "site_gcn" else "across sites"
        words.append(f"Chebyshev filters of order {graph.order} on {edges} {where}")
    return f"{', then '.join(words)} (scope {graph.scope})" if words else "none"
