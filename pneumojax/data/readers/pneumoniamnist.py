"""PneumoniaMNIST (Yang et al., MedMNIST v2; CC BY 4.0), downloaded once."""

import hashlib
import http.client
import urllib.request
from pathlib import Path

from pneumojax.core import cache
from pneumojax.core.errors import InputError
from pneumojax.core.outputs import output_file
from pneumojax.core.progress import log

URL = "https://zenodo.org/records/10519652/files/pneumoniamnist.npz"
SHA256 = "e1792d3f03751cb101e99f19a63b3c1941436c988665f47853417b05be250cd8"


def fetch() -> Path:
    path = cache.root() / "downloads" / "pneumoniamnist.npz"
    if path.exists():
        _check(path.read_bytes(), f"{path} is not the published file. Delete it and run again.")
        return path
    mend = f"Download {URL} and put it at {path}."
    log.info("Downloading %s", URL)
    try:
        with urllib.request.urlopen(URL, timeout=30) as response:
            content = response.read()
    except (OSError, http.client.HTTPException) as error:
        raise InputError(f"Could not download PneumoniaMNIST ({error}). {mend}") from error
    _check(content, f"The download of PneumoniaMNIST is not the published file. {mend}")
    with output_file(path) as partial:
        partial.write_bytes(content)
    return path


def _check(content: bytes, message: str) -> None:
    if hashlib.sha256(content).hexdigest() != SHA256:
        raise InputError(message)
