"""Paths as users give them."""

import os
from pathlib import Path

Location = str | os.PathLike[str]


def as_path(location: Location) -> Path:
    return Path(location).expanduser()
