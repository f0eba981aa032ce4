"""Writing results whole or not at all, and never over a user's own files."""

import contextlib
import dataclasses
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from pneumojax.core import processes
from pneumojax.core.errors import InputError

STAGING = ".pneumojax-partial"
FORMULA = r"(?![+-]\d*\.?\d+$)([=+@\t\r-])"


@dataclasses.dataclass(frozen=True)
class Written:
    """A command's finished folder, which holds a page."""

    path: Path

    @property
    def report(self) -> Path:
        return self.path / "report.html"


@dataclasses.dataclass(frozen=True)
class OutputFolder:
    """A folder in which a command owns some names. Anything else in it is left alone.

    Attributes:
        names: What the command writes. The first is written last, and marks finished output.
        inside: Glob patterns of its files inside those of `names` that are folders.
        optional: Those of `names` that finished output can lack, as an earlier version's does.
    """

    path: Path
    names: tuple[str, ...]
    inside: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()

    def check(self, overwrite: bool) -> None:
        """Refuse now what `write` could not do, or should not."""
        nearest = next(folder for folder in (self.path, *self.path.parents) if folder.exists())
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file. Give --out a folder.")
        tempfile.TemporaryFile(dir=nearest).close()
        present = [name for name in self.names if (self.path / name).exists()]
        if {*present, *self.optional} == set(self.names):
            if not overwrite:
                raise InputError(
                    f"{self.path} holds finished results. Choose another --out, or add --overwrite."
                )
        elif present and not (self.path / STAGING / self.names[0]).exists():
            raise InputError(
                f"{self.path} already holds {', '.join(present)}, but no finished results of this "
                "command. Choose another --out, or move those away."
            )

    def check_inputs(self, inputs: Iterable[str | Path]) -> None:
        """Refuse to replace a file that the command is reading."""
        doomed = {file.resolve() for file in self._own_files()}
        for file in map(Path, inputs if doomed else ()):
            if file.resolve() in doomed:
                raise InputError(
                    f"{file} is among the inputs, and writing to {self.path} would remove it. "
                    "Choose another --out."
                )

    @contextlib.contextmanager
    def write(self, overwrite: bool) -> Iterator[Path]:
        """Yield an empty folder, and move its contents into place if the block succeeds."""
        if not processes.leads():
            with tempfile.TemporaryDirectory() as discarded:
                yield Path(discarded)
        else:
            yield from self._write_locked(overwrite)
        processes.agreed(True)  # No process goes on to read it before it is there.

    def _write_locked(self, overwrite: bool) -> Iterator[Path]:
        self.check(overwrite)
        self.path.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(lock := self.path / f"{STAGING}.lock"):
            try:
                self.check(overwrite)  # Another command may have written here meanwhile.
                yield from self._write()
            finally:
                with contextlib.suppress(OSError):  # Windows keeps an open file.
                    lock.unlink()

    def _write(self) -> Iterator[Path]:
        staging = self.path / STAGING
        if (staging / self.names[0]).exists() and not (self.path / self.names[0]).exists():
            self._clear()  # What a move that was killed half-way left.
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
            for file in filter(Path.is_file, staging.rglob("*")):
                _sync(file)
        except BaseException:
            shutil.rmtree(staging)
            raise
        self._clear()
        for name in reversed(self.names):
            if name in self.optional and not (staging / name).exists():
                continue
            for file in (
                list((staging / name).iterdir()) if (staging / name).is_dir() else [staging / name]
            ):
                destination = self.path / file.relative_to(staging)
                destination.parent.mkdir(exist_ok=True)
                file.replace(destination)
        shutil.rmtree(staging)

    def _own_files(self) -> list[Path]:
        inner = [file for pattern in self.inside for file in self.path.glob(pattern)]
        return [f for f in (*(self.path / name for name in self.names), *inner) if f.is_file()]

    def _clear(self) -> None:
        for file in self._own_files():
            file.unlink()
        for folder in (self.path / name for name in self.names):
            if folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()


@contextlib.contextmanager
def output_file(path: Path) -> Iterator[Path]:
    """Yield a path to write, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=STAGING, dir=path.parent) as folder:
        yield Path(folder) / path.name
        if processes.leads():
            _sync(Path(folder) / path.name)
            (Path(folder) / path.name).replace(path)
    processes.agreed(True)


def _sync(path: Path) -> None:
    """A network disk may report that it is full only now, and a power cut could empty the file."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextlib.contextmanager
def array_file(
    path: Path, dtype: DTypeLike, shape: tuple[int, ...]
) -> Iterator[Callable[[np.ndarray], object]]:
    """Yield a function that appends rows to an .npy file.

    Writing through a memory map would be simpler, but a full disk then kills the process.
    """
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        yield lambda rows: file.write(np.asarray(rows, dtype).tobytes())


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write a table, with an apostrophe before any text that a spreadsheet would run."""
    safe = table.replace(f"^{FORMULA}", r"'\1", regex=True)
    safe.to_csv(path, index=False, lineterminator="\n", errors="backslashreplace")


def read_csv(path: Path) -> pd.DataFrame:
    """What `write_csv` was given, as text."""
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    return table.replace(f"^'{FORMULA}", r"\1", regex=True)
