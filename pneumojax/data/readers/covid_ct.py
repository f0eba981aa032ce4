"""COVID-CT's own layout (Zhao et al., 2020): two class folders, and lists of each split's files."""

from pathlib import Path

from pneumojax.core.errors import InputError, listing
from pneumojax.data.annotations import Listing, split_name
from pneumojax.data.readers.tables import text_of

CLASSES = ("ct_covid", "ct_noncovid")


def read(root: Path, files: list[Path]) -> Listing | None:
    """The images of the class folders with their splits, if `files` lie in this layout."""
    files = [file for file in files if file.parent.name.lower() in CLASSES]
    folders = {file.parent.name.lower(): file.parent for file in files}
    if len(folders) < len(CLASSES):
        return None
    # The repository keeps the class folders one level below its lists.
    above = [f for f in files[0].parents[1:] if f.is_relative_to(root)]
    lists = next(filter(None, (_lists(folder) for folder in above)), None)
    if not lists:
        return None
    if len({file.parent for file in files}) > len(CLASSES):
        raise InputError(f"{root} holds COVID-CT's class folders more than once. Keep one pair.")
    splits: dict[Path, str] = {}
    for path in lists:
        split, _, label = path.stem.lower().partition("ct_")
        lines = text_of(path).splitlines()
        for name in filter(None, map(str.strip, lines)):
            if splits.setdefault(folders[f"ct_{label}"] / name, split) != split:
                raise InputError(f"{name} is in two of the lists in {path.parent}. Keep it in one.")
    if unlisted := [file.relative_to(root) for file in files if file not in splits]:
        raise InputError(
            f"{len(unlisted)} images in {root} are in no list of Data-split. List or remove "
            f"them:{listing(unlisted, 10)}"
        )
    files = sorted(splits)
    annotations = {
        "ids": [file.relative_to(root).as_posix() for file in files],
        "labels": [file.parent.name for file in files],
        "splits": [splits[file] for file in files],
    }
    note = (
        "COVID-CT's lists name no patients, so the intervals count each slice as one and are too "
        "narrow. A manifest with a `patient` column mends that."
    )
    return Listing(files, annotations, (note,), "known")


def _lists(folder: Path) -> list[Path]:
    def is_list(path: Path) -> bool:
        split, _, label = path.stem.lower().partition("ct_")
        return bool(split_name(split)) and f"ct_{label}" in CLASSES

    places = [entry for entry in folder.iterdir() if entry.name.lower() == "data-split"]
    return sorted(path for place in places for path in place.rglob("*.txt") if is_list(path))
