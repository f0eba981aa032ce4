"""Which of a network's parameters are trained, and how fast."""

from flax import nnx

from pneumojax.backbones import Backbone, Network, inner
from pneumojax.training.config import NetworkTraining

Path = tuple[object, ...]


def trainable(network: Network, train: NetworkTraining, image_size: int) -> nnx.filterlib.Filter:
    backbone, early = network.encoder.backbone, set()
    if train.freeze and not network.frozen:
        early = inner.early_modules(network.encoder, image_size, train.freeze)

    def is_trained(path: Path, _: object) -> bool:
        if path[0] == "head" or network.frozen:
            return path[0] == "head"
        owners = {_module_name(path[:end]) for end in range(4, len(path) + 1)}
        too_early = train.blocks and _blocks_after(backbone, path) >= train.blocks
        return not (owners & early or too_early)

    return nnx.All(nnx.Param, is_trained)


def rate_factor(network: Network, train: NetworkTraining, path: Path) -> float:
    """A parameter's share of the learning rate."""
    if path[0] != "encoder":
        return 1.0
    later = _blocks_after(network.encoder.backbone, path)
    return train.backbone_factor * train.layer_decay**later


def _module_name(path: Path) -> str:
    """Within the backbone, that of the module which holds the network's parameter at `path`."""
    return ".".join(map(str, path[2:-1]))


def _blocks_after(backbone: Backbone, path: Path) -> int:
    return backbone.depth - backbone.block_of(_module_name(path))
