"""Where public weights come from: Hugging Face, a folder, or a converted file in the cache."""

import json
from pathlib import Path

import numpy as np

from pneumojax.backbones import declared
from pneumojax.backbones.base import Normalization
from pneumojax.core import cache
from pneumojax.core.errors import InputError

HUB_PREFIX = "hf:"
BY_HAND = (
    "Or copy the repository here and add --backbone THAT_FOLDER, or its model.safetensors alone "
    "and --set network.weights=THAT_FILE."
)


def named(name: str) -> tuple[str, str | None]:
    """The repository and any revision of `hf:OWNER/NAME[@REVISION]`."""
    repository, _, revision = name.removeprefix(HUB_PREFIX).partition("@")
    return repository, revision or None


def fetch(repository: str, revision: str | None, file: str = "model.safetensors") -> Path:
    """A file of a repository or, if that is an absolute path, of a folder."""
    if not Path(repository).is_absolute():
        return download(repository, revision, file)
    if not (path := Path(repository) / file).is_file():
        raise InputError(
            f"{repository} has no {file}. A backbone's folder holds what transformers' "
            "`save_pretrained` writes for the model and its image processor, or timm's "
            "config.json and model.safetensors."
        )
    return path


def commit_of(path: Path) -> str | None:
    """That of a downloaded file. The hub's cache has `snapshots/COMMIT`."""
    return path.parent.name if path.parent.parent.name == "snapshots" else None


def download(repository: str, revision: str | None, file: str = "model.safetensors") -> Path:
    """A file at a revision or, without one, as it was first downloaded to this machine."""
    import huggingface_hub.constants  # Slow to import, and a stored model never needs it.

    # A proxy's users set this to years. Its HTTP client overflows beyond 2³¹ ms.
    hub = huggingface_hub.constants
    hub.HF_HUB_ETAG_TIMEOUT = min(hub.HF_HUB_ETAG_TIMEOUT, 2**31 // 1000)
    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, file, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        why = _reason(error, revision, file)
        raise InputError(f"Could not download {repository} from Hugging Face: {why}") from error


def _reason(error: BaseException, revision: str | None, file: str) -> str:
    from huggingface_hub import errors

    # The client reports most refusals as a lost connection, with the real one as the cause.
    causes = [error]
    while cause := causes[-1].__cause__:
        causes.append(cause)
    codes = (getattr(getattr(cause, "response", None), "status_code", None) for cause in causes)
    status = next(filter(None, codes), None)
    log_in = "log in with `hf auth login` or set HF_TOKEN"
    reasons: dict[type[BaseException], str] = {
        errors.HFValidationError: "write its name as hf:OWNER/NAME or hf:OWNER/NAME@REVISION.",
        errors.GatedRepoError: f"it is gated. Ask for access on its page, then {log_in}.",
        errors.RevisionNotFoundError: f"it has no revision {revision}.",
        errors.RepositoryNotFoundError: f"there is no such repository. If it is private, {log_in}.",
        errors.RemoteEntryNotFoundError: f"it has no {file}.",
        errors.OfflineModeIsEnabled: f"HF_HUB_OFFLINE is set. Unset it. {BY_HAND}",
    }
    for kind, reason in reasons.items():
        if any(isinstance(cause, kind) for cause in causes):
            return reason
    if status == 429:
        return f"too many requests (429). Wait some minutes, or {log_in} for a higher rate limit."
    if status in (401, 403):
        return f"access was refused ({status}). Check your token and any proxy. {BY_HAND}"
    if status:
        return f"the server answered {status}. Try again later. {BY_HAND}"
    if isinstance(error, OSError) and error.filename:
        return (
            f"{error.filename} cannot be written ({error.strerror}). HF_HOME names another place."
        )
    return f"it could not be reached ({type(causes[-1]).__name__}). Check the connection. {BY_HAND}"


def check_normalization(repository: str, revision: str | None, ours: Normalization) -> None:
    """Refuse weights that declare another input than the backbone gives them."""
    config = json.loads(download(repository, revision, "config.json").read_bytes())
    if "model_type" in config:
        path = download(repository, revision, "preprocessor_config.json")
        theirs = declared.by_processor(json.loads(path.read_bytes()), ours)
    else:
        theirs = declared.by_timm(config, ours)
    mean, std = list(theirs.mean), list(theirs.std)
    if not (np.allclose(mean, ours.mean) and np.allclose(std, ours.std)):
        raise InputError(
            f"{repository} expects images normalised by mean {mean} and deviation {std}, but this "
            f"backbone uses {list(ours.mean)} and {list(ours.std)}. Choose other weights, or "
            f"--backbone {HUB_PREFIX}{repository}."
        )


def converted_file(backbone: str) -> Path:
    """Where `scripts/convert_weights.py` leaves a backbone's weights."""
    return cache.root() / "weights" / f"{backbone}.safetensors"
