"""The state of unfinished training, on disk. All use of Orbax is here."""

import errno
import os
import re
import shutil
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

from pneumojax.core import processes
from pneumojax.core.cache import fingerprint
from pneumojax.core.errors import InputError
from pneumojax.core.progress import log, silenced

OWNER = "training.txt"


def is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _plain(leaf: Any) -> Any:
    return jax.random.key_data(leaf) if is_key(leaf) else leaf


def claim(folder: Path, start: object, data: object, key: jax.Array, facts: object) -> None:
    """Refuse a folder that holds anything but the checkpoints of this very training."""
    samples = [(len(leaf), fingerprint(np.asarray(leaf[:4]))) for leaf in jax.tree.leaves(data)]
    name = fingerprint(_checksum([*map(_plain, jax.tree.leaves((start, key)))]), samples, facts)
    found = (folder / OWNER).read_text() if (folder / OWNER).is_file() else ""
    if found != name and (found or any(path.name != OWNER for path in folder.glob("*"))):
        raise InputError(
            f"{folder} holds other files, or the checkpoints of another model, data, key or number "
            "of epochs. Give this training a folder of its own."
        )
    processes.agreed(True)  # No process looks while the first one writes.
    if processes.leads() and not found:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / OWNER).write_text(name)


def _manager(folder: Path) -> Any:
    import orbax.checkpoint as ocp  # Slow to import, and short training never needs it.

    options = ocp.CheckpointManagerOptions(
        max_to_keep=2, enable_async_checkpointing=False, cleanup_tmp_directories=True
    )
    return ocp.CheckpointManager(folder.absolute(), options=options), ocp.args


def _checksum(leaves: list[Any]) -> int:
    """Orbax restores changed bytes without noticing."""
    checksum = 0
    for leaf in leaves:
        checksum = zlib.crc32(np.asarray(leaf).tobytes(), checksum)
    return checksum


def save(folder: Path, step: int, tree: object) -> None:
    """A step that fails half-way is never restored, and the one before it is kept."""
    leaves = [*map(_plain, jax.tree.leaves(tree))]
    content = {"leaves": leaves, "checksum": _checksum(leaves)}
    try:
        manager, args = _manager(folder)
        with silenced("absl", "asyncio"), manager:
            manager.save(step, args=args.StandardSave(content))
    except ValueError as error:
        # TensorStore gives the system's error only as text.
        if code := re.search(r"os_error_code='(\d+)'", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1])), str(folder)) from error
        raise


def restore[Tree](folder: Path, like: Tree) -> tuple[int, Tree]:
    """The last whole step and its tree, placed as `like` is on any devices; else `0, like`."""
    given, structure = jax.tree.flatten(like)
    leaves = [*map(_plain, given)]
    steps = [int(path.name) for path in folder.glob("*") if path.name.isdecimal()]
    for step in sorted(steps, reverse=True):
        try:
            manager, args = _manager(folder)
            with silenced("absl", "asyncio"), manager:
                target = args.StandardRestore({"leaves": leaves, "checksum": 0})
                stored = manager.restore(step, args=target)
            if stored["checksum"] != _checksum(stored["leaves"]):
                raise ValueError("The checksum differs.")
            found = [
                jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(old))
                if is_key(old)
                else leaf
                for leaf, old in zip(stored["leaves"], given, strict=True)
            ]
            return step, jax.tree.unflatten(structure, found)
        except (MemoryError, ImportError, jax.errors.JaxRuntimeError):
            raise
        except Exception as error:  # Orbax raises many kinds on a damaged step.
            if getattr(error, "errno", None) not in (None, errno.ENOENT):
                raise  # The disk is at fault, and the step may be whole.
            log.info("Checkpoint %d is damaged, so training goes on from before it.", step)
            processes.agreed(True)  # No process is still reading it.
            shutil.rmtree(folder / str(step), ignore_errors=True)
    return 0, like
