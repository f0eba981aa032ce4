"""A model's method in words, for its pages."""

import dataclasses
from pathlib import Path

from pneumojax.backbones import NetworkConfig, weights
from pneumojax.backbones.network import PUBLIC
from pneumojax.core.steps import ask
from pneumojax.pipeline.model import Adaptation, Model
from pneumojax.pipeline.stages.chain import CLASSIFIER, DECISION, RESULT, own_chain
from pneumojax.pipeline.stages.graph_features import GraphEncoder
from pneumojax.report.methods import listed
from pneumojax.report.names import plain


def describe(model: Model) -> dict[str, str]:
    """The method in words."""
    chain = own_chain(model.experiment)
    names = {name: plain(name) for name in chain.transforms}
    names[CLASSIFIER] = plain(model.experiment.classifier)
    words = {name: ask(step, "describe") or names[name] for name, step in chain.steps.items()}
    graphs = [words.pop(name) for name in chain.graphs]
    classifier = words.pop(CLASSIFIER, names[CLASSIFIER])
    other = model.graph_encoder
    return {
        **_source_words(model),
        **({"Transforms": ", ".join(words.values())} if words else {}),
        "Graph": ", then ".join(graphs) or "none",
        **({"The graph's features": _graph_words(other.config)} if other else {}),
        "Classifier": classifier,
        **(_adaptation_words(own, other) if (own := model.adaptation) else {}),
        **_decision_words(model),
    }


def folds_words(model: Model) -> str:
    count = model.fold_count
    return f"The models of its {count} folds were averaged." * (count > 1)


def training_words(model: Model, rows: int) -> str:
    """How its network was trained on this many rows, if it has one."""
    if not model.folds[0].network:
        return ""
    experiment, train = model.experiment, model.experiment.train.for_rows(rows)
    length = f"on {train.images:,} images in all" if train.images else f"for {train.epochs} epochs"
    if experiment.supervision.weight is not None:
        more = experiment.supervision.epochs
        length += f", and {f'for {more} epochs' if more else 'as long again'} under supervision,"
    adam = "AdamW" if train.weight_decay else "Adam"
    how = [
        f"{'peak ' * (train.schedule == 'cosine')}rate {train.learning_rate:g}",
        *[f"{train.learning_rate * train.backbone_factor:g} for the backbone"]
        * (train.backbone_factor < 1 and not experiment.network.frozen),
        f"{train.schedule} schedule",
        *[f"weight decay {train.weight_decay:g}"] * bool(train.weight_decay),
        f"batches of {train.batch_size}",
        *["classes weighted equally"] * train.balance,
        *[f"layers up to stride {train.freeze} left untrained"]
        * bool(train.freeze and not experiment.network.frozen),
    ]
    moves = [name for name, amount in dataclasses.asdict(experiment.augment).items() if amount]
    kept = "last weights" if train.keep == "last" else "weights of least validation loss"
    return (
        f"{'Its head' if experiment.network.frozen else 'It'} was trained {length} with "
        f"{adam if train.optimizer == 'adam' else 'SGD'} ({', '.join(how)})"
        + f", with random {listed(moves)}" * bool(moves)
        + f", and the {kept} were kept."
    )


def _adaptation_words(own: Adaptation, other: GraphEncoder | None) -> dict[str, str]:
    images = len(own.fitted.state["bank"])
    words = f"corrected with each image's {own.fitted.graph.k} nearest among {images} local images"
    backbones = [_graph_words(one.config) for one in (other, own.encoder) if one]
    words += ", by " + " and those of ".join(["the run's own features", *backbones])
    return {"Adaptation": f"scores are {words}" if own.fitted.changes else "scores are unchanged"}


def _graph_words(config: NetworkConfig) -> str:
    return f"{plain(Path(config.backbone).name)} at {config.image_size} px, with its public weights"


def _decision_words(model: Model) -> dict[str, str]:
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
    return ({"Calibration": "on validation rows"} if calibrated else {}) | {"Prediction": words}


def _source_words(model: Model) -> dict[str, str]:
    if model.feature_width:
        return {"Inputs": f"{model.feature_width} given features"}
    if model.experiment.texture == "alone":
        return {"Inputs": f"Haralick features at {model.experiment.network.image_size} px"}
    return {"Network": _network_words(model)}


def _network_words(model: Model) -> str:
    network, weight = model.experiment.network, model.experiment.supervision.weight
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
        f"{plain(Path(network.backbone).name)} at {network.image_size} px, {how} {start}"
        + f", then with feature supervision of weight {weight}" * (weight is not None)
        + ", with Haralick features" * (model.experiment.texture == "joined")
    )
