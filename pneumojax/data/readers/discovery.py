"""Which tables a path stands for: itself, its folder's manifest, or those of a public set."""

import re
from pathlib import Path

from pneumojax.core.errors import InputError
from pneumojax.data.config import DataConfig
from pneumojax.data.imaging import decoding
from pneumojax.data.readers import published, tables
from pneumojax.data.readers.published import side_of, tables_in

DEFAULTS = DataConfig()
MOST_WRAPPERS = 5


def find_manifest(path: Path, config: DataConfig = DEFAULTS) -> Path | None:
    return next(iter(tables_of(path, config)), None)


def tables_of(path: Path, config: DataConfig) -> list[Path]:
    if not path.is_dir():
        if not (tables.is_table(path) and path.exists()):
            return []
        # COVIDx's list of training rows goes with those of its other splits.
        ending = re.fullmatch("train(.*)", tables.stem(path))
        if ending and published.is_list(path):
            stems = f"(val(id)?|test){re.escape(ending[1])}"
            return [path, *tables_in(path.parent, stems, config)]
        return [path]
    if len(found := tables_in(path, "manifest", DEFAULTS)) > 1:
        raise InputError(f"{path} holds {found[0].name} and {found[1].name}. Name the one to use.")
    return found or _shipped(path, config)


def _shipped(folder: Path, config: DataConfig, depth: int = 0) -> list[Path]:
    """A public set's tables, also inside the folders that a download wraps it in."""
    stems = "|".join(one.stems for one in (*published.SETS, published.LISTS))
    named = tables_in(folder, stems, config)
    if any(map(published.is_list, named)):  # One that does not read as a list must not go unseen.
        found = list(filter(published.is_named_as_list, named))
    else:
        found = [path for path in named if _is_shipped(path, config)]
    if found:
        # Another edition of a table, such as train_cheXbert.csv, has a longer name.
        sides: dict[str, Path] = {}
        for path in found:
            first = sides.setdefault(side_of(path), path)
            if not tables.stem(path).startswith(tables.stem(first)):
                raise InputError(
                    f"{folder} holds {first.name} and {path.name}. Name the one to use."
                )
        return list(sides.values())
    inside = [path for path in folder.iterdir() if path.name[0] not in "._"]
    if depth == MOST_WRAPPERS or any(map(decoding.is_image, inside)):
        return []
    if len(wrapped := list(filter(Path.is_dir, inside))) != 1:
        return []
    return _shipped(wrapped[0], config, depth + 1)


def _is_shipped(path: Path, config: DataConfig) -> bool:
    try:
        return bool(
            published.of_table(tables.read_table(path, published.is_named, rows=100), config)
        )
    except InputError:  # It is some other text.
        return False
