"""Where public weights come from: Hugging Face, or a converted file in the cache."""

import json
from pathlib import Path

import numpy as np

from pneumojax.backbones.base import Normalization
from pneumojax.core import cache
from pneumojax.core.errors import InputError


def download(repository: str, file: str = "model.safetensors") -> Path:
    import huggingface_hub  # Slow to import, and a stored model never needs it.

    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, file)
        return Path(
            cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repository, file)
        )
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        raise InputError(
            f"Could not download {repository} from Hugging Face ({type(error).__name__}). "
            "Copy its model.safetensors here and add --set network.weights=THAT_FILE."
        ) from error


def check_normalization(repository: str, ours: Normalization) -> None:
    """Refuse weights that declare another input than the backbone gives them."""
    declared = json.loads(download(repository, "config.json").read_bytes()).get(
        "pretrained_cfg", {}
    )
    mean, std = declared.get("mean", ours.mean), declared.get("std", ours.std)
    if not (np.allclose(mean, ours.mean) and np.allclose(std, ours.std)):
        raise InputError(
            f"{repository} expects images normalised by mean {mean} and deviation {std}, but this "
            f"backbone uses {list(ours.mean)} and {list(ours.std)}. Choose other weights."
        )


def converted_file(backbone: str) -> Path:
    """Where `scripts/convert_weights.py` leaves a backbone's weights."""
    return cache.root() / "weights" / f"{backbone}.safetensors"
