"""A model's method in words, for its pages."""

from pathlib import Path

from pneumojax.backbones import NetworkConfig, weights
from pneumojax.backbones.network import PUBLIC
from pneumojax.core.steps import ask
from pneumojax.pipeline.model import Adaptation, Model
from pneumojax.pipeline.stages.chain import CLASSIFIER, DECISION, RESULT, own_chain
from pneumojax.pipeline.stages.graph_features import GraphEncoder


def describe(model: Model) -> dict[str, str]:
    """The method in words."""
    chain = own_chain(model.experiment)
    names = {name: name for name in chain.transforms} | {CLASSIFIER: model.experiment.classifier}
    words = {name: ask(step, "describe") or names[name] for name, step in chain.steps.items()}
    graphs = [words.pop(name) for name in chain.graphs]
    classifier = words.pop(CLASSIFIER, names[CLASSIFIER])
    other = model.graph_encoder
    return {
        "Network": _network_words(model),
        **({"Transforms": ", ".join(words.values())} if words else {}),
        "Graph": ", then ".join(graphs) or "none",
        **({"The graph's features": _graph_words(other.config)} if other else {}),
        "Classifier": classifier,
        **(_adaptation_words(own, other) if (own := model.adaptation) else {}),
        "Prediction": _decision_words(model),
    }


def _adaptation_words(own: Adaptation, other: GraphEncoder | None) -> dict[str, str]:
    images = len(own.fitted.state["bank"])
    words = f"corrected with each image's {own.fitted.graph.k} nearest among {images} local images"
    backbones = [_graph_words(one.config) for one in (other, own.encoder) if one]
    words += ", by " + " and those of ".join(["the run's own features", *backbones])
    return {"Adaptation": f"scores are {words}" if own.fitted.changes else "scores are unchanged"}


def _graph_words(config: NetworkConfig) -> str:
    return f"{Path(config.backbone).name} at {config.image_size} px, with its public weights"


def _decision_words(model: Model) -> str:
    rule, threshold = model.experiment.decision, model.threshold()
    own = model.adaptation.fitted.corrections[RESULT] if model.adaptation else {}
    calibrated = "mix" not in own and any(
        "scale" in fold.states.get(RESULT, {}).get(DECISION, {}) for fold in model.folds
    )
    words = "the likeliest class"
    if "offsets" in own:
        words = f"at a sensitivity of {model.sensitivity:g} on held-out local rows"
    elif rule.sensitivity is not None and "mix" not in own:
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
    start = f"the weights in {Path(network.weights).name}"
    if network.weights == "random":
        start = "random weights"
    elif sets := weights.trained_on(network):
        start = f"weights learnt on {', '.join(sets)}"
    elif network.weights in PUBLIC:
        start = "its repository's weights"
    how, blocks = "frozen at" if network.frozen else "trained from", model.experiment.train.blocks
    if blocks and blocks < network.kind.depth and not network.frozen:
        how = f"with its last {blocks} of {network.kind.depth} blocks {how}"
    return (
        f"{Path(network.backbone).name} at {network.image_size} px, {how} {start}"
        + f", then with feature supervision of weight {weight}" * (weight is not None)
        + ", with Haralick features" * (model.experiment.texture == "joined")
    )
