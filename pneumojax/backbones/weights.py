"""Finding a backbone's starting weights, and importing them from timm's naming."""

from pathlib import Path

import numpy as np
import safetensors.numpy
from flax import nnx

from pneumojax.backbones import repositories, sources
from pneumojax.backbones.named_arrays import from_arrays
from pneumojax.backbones.network import PUBLIC, Encoder, NetworkConfig
from pneumojax.backbones.sources import HUB_PREFIX
from pneumojax.core.errors import InputError, listing
from pneumojax.core.hashing import file_hash

TORCH_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
# The parts of a public network that follow its backbone.
HEADS = ("fc", "classifier", "head", "last_linear", "pre_logits", "AuxLogits", "aux1", "aux2")


def is_a_run(config: NetworkConfig) -> bool:
    """Whether the starting weights are those in a run folder."""
    return config.weights not in (*PUBLIC, "random") and Path(config.weights).expanduser().is_dir()


def weights_file(config: NetworkConfig) -> Path | None:
    """Where the starting weights are, after a download if need be. Random weights have no file."""
    if config.weights == "random":
        return None
    pretrained = config.kind.pretrained
    if config.weights.startswith(HUB_PREFIX):
        repository, revision = sources.named(config.weights)
        if pretrained:
            if repository == pretrained.repository:
                revision = revision or pretrained.revision
            sources.check_normalization(repository, revision, pretrained.normalization)
        return sources.download(repository, revision)
    if config.weights not in PUBLIC:
        if not (path := Path(config.weights).expanduser()).is_file():
            raise InputError(
                f"network.weights is {config.weights!r}: give pretrained, random, "
                f"{HUB_PREFIX}OWNER/NAME or a file."
            )
        return path
    if pretrained is None:
        raise InputError(
            f"{config.backbone} has no ImageNet weights, nor other public ones. Choose another "
            "backbone, or set the weights to random or to a .safetensors file."
        )
    if repositories.unpinned(config.kind):
        sources.check_normalization(pretrained.repository, None, pretrained.normalization)
    if not (pretrained.torchvision_model or pretrained.timm_model):
        return sources.fetch(pretrained.repository, pretrained.revision)
    if (path := sources.converted_file(config.backbone)).is_file():
        return path
    convert = f"once with `python scripts/convert_weights.py {config.backbone}`"
    if pretrained.torchvision_model:
        raise InputError(
            f"The ImageNet weights of {config.backbone} are not on Hugging Face. Convert "
            f"torchvision's {convert}, or add --set network.weights=random."
        )
    try:
        return sources.fetch(pretrained.repository, pretrained.revision)
    except InputError as error:
        raise InputError(f"{error}\ntimm has these weights too. Convert them {convert}.") from error


def import_encoder(config: NetworkConfig, path: Path) -> Encoder:
    """An encoder with the weights of a .safetensors file of timm, torchvision or transformers."""
    try:
        stored = safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, TypeError) as error:
        raise InputError(f"{path} is not a readable .safetensors file: {error}") from error
    stored, own_name = config.kind.own_arrays(stored), config.kind.own_name
    shapes = nnx.eval_shape(lambda: Encoder(config, nnx.Rngs(0)))
    modules = {".".join(map(str, path)): m for path, m in nnx.iter_modules(shapes.backbone)}
    wanted = {".".join(map(str, at)) for at, _ in nnx.to_flat_state(nnx.state(shapes.backbone))}
    arrays, unused = {}, []
    for name, array in stored.items():
        theirs, _, leaf = name.rpartition(".")
        module = own_name(theirs)
        leaves = [leaf, *(ours for ours, torch in TORCH_NAMES.items() if torch == leaf)]
        if ours := next((o for o in leaves if f"{module}.{o}".lstrip(".") in wanted), None):
            is_kernel = (leaf, ours) == ("weight", "kernel")
            full = f"backbone.{module}.{ours}".replace("..", ".")
            arrays[full] = _kernel(array, modules[module]) if is_kernel else array
        elif leaf != "num_batches_tracked" and name.partition(".")[0] not in HEADS:
            unused.append(name)
    encoder = from_arrays(lambda: shapes, arrays)
    if unused:
        raise InputError(
            f"{config.backbone} has no place for {len(unused)} arrays of {path}, so they belong to "
            f"another network. Choose that one with --backbone:{listing(sorted(unused), 5)}"
        )
    return encoder


def _kernel(weight: np.ndarray, layer: nnx.Module) -> np.ndarray:
    """PyTorch's axes begin with outputs and inputs, and Flax's end with inputs and outputs."""
    cells = tuple(range(2, weight.ndim))
    if isinstance(layer, nnx.ConvTranspose) and not layer.transpose_kernel:
        return np.flip(weight, cells).transpose(*cells, 0, 1)
    return weight.transpose(*cells, 1, 0) if weight.ndim > 1 else weight


def origin(config: NetworkConfig) -> dict[str, str]:
    """What names the starting weights for good: the file's hash, and a download's commit."""
    if not (path := weights_file(config)):
        return {}
    found = {"sha256": file_hash(path)}
    return found | ({"revision": commit} if (commit := sources.commit_of(path)) else {})


def trained_on(config: NetworkConfig) -> tuple[str, ...] | None:
    """The data sets that the starting weights have seen, or `None` if they do not say."""
    if config.weights == "random":
        return ()
    if config.weights in PUBLIC and (public := config.kind.pretrained):
        return public.trained_on or None
    if config.weights.startswith(HUB_PREFIX):
        return repositories.trained_on(sources.named(config.weights)[0]) or None
    return None
