"""Files that stand for several rows: a volume for its slices, and a listed folder for its files."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pneumojax.core import progress
from pneumojax.core.cache import fingerprint
from pneumojax.core.errors import InputError
from pneumojax.core.hashing import file_hash
from pneumojax.data.annotations import Listing
from pneumojax.data.imaging import decoding, images, volumes
from pneumojax.data.imaging.decoding import Picture
from pneumojax.data.readers import walking


class Expanded(NamedTuple):
    """
    Attributes:
        listed: With a row for each picture. A slice's id and path end in `#` and its number.
        sources: The row of the given listing that each comes from.
        hashes: Of what each picture is decoded from.
        pictures: A function that decodes each.
        scans: A name that the pictures of one volume or folder share, or a blank.
    """

    listed: Listing
    sources: np.ndarray
    hashes: list[str]
    pictures: list[Callable[[], Picture]]
    scans: list[str]


class _Row(NamedTuple):
    source: int
    ending: str
    hash: str
    picture: Callable[[], Picture]
    scan: str = ""


def expanded(listed: Listing) -> Expanded:
    rows, blank = list[_Row](), 0
    paths = [path.absolute() for path in listed.files]
    parts = [file_and_slice(path) for path in paths]
    distinct = list(dict.fromkeys(file for file, _ in parts))
    with ThreadPoolExecutor(images.THREADS) as threads:
        facts = dict(zip(distinct, threads.map(_inspected, distinct), strict=True))
    read = _volumes({file: digest for file, (digest, kind) in facts.items() if kind == "volume"})
    for source, (file, number) in enumerate(parts):
        digest, kind = facts[file]
        if kind == "folder" and (inside := _inside(file)):
            own = expanded(
                Listing(inside, {"ids": [p.relative_to(file).as_posix() for p in inside]})
            )
            scan = f"scan-{fingerprint(sorted(own.hashes))[:12]}"
            each = zip(own.listed.annotations["ids"], own.hashes, own.pictures, strict=True)
            rows += [
                _Row(source, f"/{name}", own_hash, picture, scan)
                for name, own_hash, picture in each
            ]
        elif isinstance(volume := read.get(file), volumes.Volume):
            count = len(volume.blank)
            if number is not None and number >= count:
                raise InputError(f"{file} has slices 0 to {count - 1}, and none is {number}.")
            kept = [n for n in range(count) if not volume.blank[n]]
            blank += (count - len(kept)) * (number is None)
            rows += [
                _Row(
                    source,
                    f"#{n}" * (number is None),
                    f"{volume.folder.name}#{n:05d}",
                    functools.partial(volume.picture, n),
                    f"scan-{digest[:12]}",
                )
                for n in (kept if number is None else [number])
            ]
        elif volume:
            rows.append(_Row(source, "", digest + volume, functools.partial(_refuse, volume)))
        else:
            rows.append(_Row(source, "", digest, functools.partial(decoding.decode, file)))
    taken = listed.take(sources := np.array([row.source for row in rows], int))
    ids = [
        name.rstrip("/") + row.ending
        for name, row in zip(taken.annotations["ids"], rows, strict=True)
    ]
    files = [Path(f"{paths[r.source]}{r.ending}") if r.ending else paths[r.source] for r in rows]
    notes = [f"Left out {blank} slices that are blank in the lung window."] * bool(blank)
    return Expanded(
        taken._replace(
            files=files, annotations=taken.annotations | {"ids": ids}, notes=(*listed.notes, *notes)
        ),
        sources,
        [row.hash for row in rows],
        [row.picture for row in rows],
        [row.scan for row in rows],
    )


def read_files(paths: list[Path], size: int) -> images.Decoded:
    return decoded(expanded(Listing(paths, {"ids": [path.name for path in paths]})), size)


def decoded(found: Expanded, size: int, sketched: bool = False) -> images.Decoded:
    return images.read_pictures(found.hashes, lambda row: found.pictures[row](), size, sketched)


def file_and_slice(path: Path) -> tuple[Path, int | None]:
    if (found := volumes.SLICE.fullmatch(path.name)) and not path.exists():
        return path.with_name(found[1]), int(found[2])
    return path, None


def _inside(folder: Path) -> list[Path]:
    found = walking.files_below(folder)
    return sorted(found.images + found.unread)


def _inspected(path: Path) -> tuple[str, str]:
    """A hash of the file, and whether it is a `volume` or a `folder`."""
    if path.is_dir():
        return "folder", "folder"
    try:
        decoding.check_file(path)
        return file_hash(path), "volume" * volumes.is_volume(path)
    except (OSError, ValueError) as error:
        return decoding.reason(error), ""  # Decoding then reports it, with every other bad file.


def _volumes(digests: dict[Path, str]) -> dict[Path, volumes.Volume | str]:
    """One after another, since each takes hundreds of megabytes. A text says why one failed."""
    found: dict[Path, volumes.Volume | str] = {}
    if not digests:
        return found
    with progress.bar("Reading volumes", len(digests)) as advance:
        for path, digest in digests.items():
            try:
                found[path] = volumes.read(path, digest)
            except ValueError as error:
                found[path] = decoding.reason(error)
            advance(1)
    return found


def _refuse(reason: str) -> Picture:
    raise ValueError(reason)
