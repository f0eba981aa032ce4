"""A backbone from a repository on Hugging Face, or from a folder laid out like one.

What its config declares is kept as a line of JSON, `network.architecture`, so that a stored run
needs neither the repository nor a network.
"""

import contextlib
import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

from pneumojax.backbones import declared, sources
from pneumojax.backbones.base import Backbone, Normalization, Pretrained
from pneumojax.backbones.models import convnext, vit
from pneumojax.backbones.registry import BACKBONES, BUILT_IN
from pneumojax.backbones.sources import HUB_PREFIX
from pneumojax.core import registry
from pneumojax.core.errors import InputError

FAMILIES: dict[str, Any] = {
    "vit": (vit.ViT, vit.Shape),
    "convnext": (convnext.ConvNeXt, convnext.Shape),
}
# What the tags of timm's weights say that they were trained on.
TAGS = {
    "lvd142m": "LVD-142M",
    "in21k": "ImageNet-21k",
    "in22k": "ImageNet-21k",
    "in12k": "ImageNet-12k",
    "in1k": "ImageNet-1k",
}
MOST_BLOCKS = 100


def backbone_class(name: str) -> type[Backbone]:
    """The class of a registered name, of `hf:OWNER/NAME[@REVISION]`, or of a folder."""
    if name in BACKBONES or not (text := architecture(name)):
        return registry.get("backbone", name)
    return from_architecture(text)


def architecture(name: str) -> str | None:
    """What a backbone's own config declares. A short name needs none, if its weights are pinned."""
    if name in BACKBONES:
        # Out of reach, the class stands. Fetching its weights then says why, or checks them.
        with contextlib.suppress(InputError):
            if public := unpinned(BACKBONES[name]):
                return _described(name, public.repository, None)
        return None
    if name.startswith(HUB_PREFIX):
        return _described(name, *sources.named(name))
    if (folder := Path(name).expanduser()).is_dir():
        return _described(name, str(folder.resolve()), None)
    if "/" in name:
        raise InputError(
            f"The backbone {name} is not a folder. For a repository on Hugging Face, write "
            f"{HUB_PREFIX}OWNER/NAME."
        )
    return None


def unpinned(kind: type[Backbone]) -> Pretrained | None:
    """The weights of a built-in transformer, if a later upload could change what they expect."""
    own = kind.pretrained
    return own if own and kind.depth and kind in BUILT_IN.values() and not own.revision else None


def trained_on(repository: str) -> tuple[str, ...]:
    """Nothing, if that is not known."""
    for kind in BUILT_IN.values():
        if kind.pretrained and kind.pretrained.repository.lower() == repository.lower():
            return kind.pretrained.trained_on
    tags = repository.partition(".")[2].split("_") if repository.startswith("timm/") else []
    return tuple(dict.fromkeys(TAGS[tag] for tag in tags if tag in TAGS))


def _described(name: str, repository: str, revision: str | None) -> str:
    def exact(text: str) -> float:  # A size may be written as 384.0.
        return int(number) if (number := float(text)).is_integer() else number

    def read(file: str) -> Any:
        return json.loads(sources.fetch(repository, revision, file).read_bytes(), parse_float=exact)

    # The weights are then taken from the commit that the config came from.
    revision = sources.commit_of(sources.fetch(repository, revision, "config.json")) or revision
    try:
        if "architecture" in (config := read("config.json")):
            found = declared.of_timm(config)
        else:
            declared.check_type(config)
            found = declared.of_transformers(config, read("preprocessor_config.json"))
        if not all(found.normalization.std):
            raise ValueError("a deviation of zero")
        shape: Any = found.shape
        family = next((f for f, (_, own) in FAMILIES.items() if isinstance(shape, own)), shape)
        public = Pretrained(
            repository, "", found.normalization, revision, trained_on(repository), found.image_size
        )
        parts = {"backbone": name, "family": family, "pretrained": dataclasses.asdict(public)}
        text = json.dumps(parts | ({} if family == shape else {"shape": dataclasses.asdict(shape)}))
        _built(text)
    except declared.Unsupported as error:
        raise InputError(
            f"{name} holds the architecture {error}, which pneumojax does not have. It has "
            f"{declared.SUPPORTED}."
        ) from error
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise InputError(
            f"The config of {name} is not a readable one of timm or transformers "
            f"({type(error).__name__}: {error})."
        ) from error
    return text


def describes(text: str | None, name: str) -> bool:
    """Whether a stored architecture is that of this backbone, and not of an earlier choice."""
    return text is not None and text.startswith(json.dumps({"backbone": name})[:-1])


def from_architecture(text: str) -> type[Backbone]:
    try:
        return _built(text)
    except (ValueError, LookupError, TypeError, ArithmeticError) as error:
        raise InputError(f"network.architecture is damaged ({error}). Set it to none.") from error


@functools.cache
def _built(text: str) -> type[Backbone]:
    def tuples(found: dict[str, Any]) -> dict[str, Any]:
        return {key: tuple(v) if isinstance(v, list) else v for key, v in found.items()}

    parts = json.loads(text, object_hook=tuples)
    public = parts["pretrained"]
    own: dict[str, Any] = {
        "pretrained": Pretrained(
            **public | {"normalization": Normalization(**public["normalization"])}
        ),
        # Pickle, and so joblib, could not find the class by its name.
        "__reduce__": lambda self: (_unfilled, (text,), self.__getstate__()),
    }
    if parts["family"] in FAMILIES:
        base, shape = FAMILIES[parts["family"]]
        own["shape"] = shape(**parts["shape"])
    else:
        base = declared.CNNS[parts["family"]]
    kind: Any = type(base)(base.__name__, (base,), own | {"__module__": base.__module__})
    if "shape" in own and not (0 < kind.depth <= MOST_BLOCKS and kind.width > 0):
        raise ValueError(f"it needs a width, and 1 to {MOST_BLOCKS} blocks")
    if parts["family"] == "vit" and kind.width % kind.shape.heads:
        raise ValueError("its heads must divide its width")
    return kind


def _unfilled(text: str) -> Backbone:
    return object.__new__(_built(text))
