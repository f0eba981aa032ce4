"""The stage cache: a folder for each distinct configuration, input and code."""

import contextlib
import hashlib
import os
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock
import numpy as np

from pneumojax.core import code, processes
from pneumojax.core.errors import InputError
from pneumojax.core.progress import log

CHECKSUMS = "pneumojax-checksums"


def root() -> Path:
    if chosen := os.environ.get("PNEUMOJAX_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("pneumojax")


def fingerprint(*parts: object) -> str:
    """A hash of arrays, by content, and of other values, by `repr`."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray) and part.dtype.kind in "biuf":
            digest.update(repr((part.dtype.str, part.shape)).encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part.tolist() if isinstance(part, np.ndarray) else part).encode())
        digest.update(b"\0")
    return digest.hexdigest()[:32]


def location(name: str, key: str, module: str) -> Path:
    """Where a stage's entry is, which depends on all the code that the building module reaches."""
    return root() / name / fingerprint(key, code.is_ours(module) and code.of_module(module))


def stage(name: str, key: str, build: Callable[[Path], None]) -> Path:
    """The folder of a finished stage, built first if it is missing or damaged.

    `build` works in a folder that outlives a kill, so it can resume from the folders that it left
    there. That gets its final name only once it is whole. A second run that needs it waits.
    """
    return _built(location(name, key, build.__module__), build)


def _built(folder: Path, build: Callable[[Path], None]) -> Path:
    if _is_whole(folder):
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        if _is_whole(folder):
            return folder
        if folder.exists():
            log.info("Rebuilding a damaged entry of the cache's %s.", folder.parent.name)
            shutil.rmtree(folder)
        partial = folder.with_suffix(".partial")
        partial.mkdir(exist_ok=True)
        try:
            build(partial)
            (partial / CHECKSUMS).write_text(_checksums(partial))
        except BaseException:
            for file in filter(Path.is_file, partial.iterdir()):  # They may have filled the disk.
                file.unlink()
            raise
        partial.rename(folder)
    return folder


def joint_stage(name: str, key: str, build: Callable[[Path], None]) -> Path:
    """`stage`, for work that all processes do together. `build` writes only in the first."""
    folder = location(name, key, build.__module__)
    if len(set(processes.gathered(np.uint32(zlib.crc32(folder.name.encode()))))) > 1:
        raise InputError(
            "The processes differ in their data, settings, library versions or kind of device."
        )
    if processes.leads():

        def together(partial: Path) -> None:
            processes.agreed(True)
            build(partial)

        _built(folder, together)
        processes.agreed(False)
        return folder
    while processes.agreed(False):
        build(folder.with_suffix(".partial"))
    return folder


def check_shared() -> None:
    """Refuse processes that do not see the same cache."""
    root().mkdir(parents=True, exist_ok=True)
    mark = root() / f"shared-{processes.agreed(np.int32(secrets.randbits(31)))}"
    if processes.leads():
        mark.touch()
    processes.agreed(True)
    seen = processes.gathered(mark.exists())
    mark.unlink(missing_ok=True)
    if not all(seen):
        raise InputError("Set PNEUMOJAX_CACHE to one folder that all the processes share.")


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = filelock.FileLock(folder.with_suffix(".lock"))
    try:
        lock.acquire(timeout=3)
    except filelock.Timeout:
        log.info("Waiting for another run, which is computing the same %s.", folder.parent.name)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _is_whole(folder: Path) -> bool:
    try:
        return (folder / CHECKSUMS).read_bytes() == _checksums(folder).encode()
    except (FileNotFoundError, NotADirectoryError):
        return False


def _checksums(folder: Path) -> str:
    """They guard against accidents, so a CRC will do. It is several times quicker than SHA-256."""
    lines = []
    # Hidden files are a file browser's.
    for path in sorted(p for p in folder.rglob("[!.]*") if p.is_file() and p.name != CHECKSUMS):
        checksum = 0
        with path.open("rb") as file:
            while block := file.read(2**20):
                checksum = zlib.crc32(block, checksum)
            lines.append(f"{checksum:08x} {file.tell()} {path.relative_to(folder).as_posix()};")
    return "pneumojax;" + "".join(lines)
