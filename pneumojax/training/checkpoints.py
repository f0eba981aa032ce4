"""The state of unfinished training, on disk. All use of Orbax is here."""

from pathlib import Path
from typing import Any, TypeVar

import jax

Tree = TypeVar("Tree")


def _manager(folder: Path) -> Any:
    import orbax.checkpoint as ocp  # Slow to import, and short training never needs it.

    options = ocp.CheckpointManagerOptions(
        max_to_keep=2, enable_async_checkpointing=False, cleanup_tmp_directories=True
    )
    return ocp.CheckpointManager(folder.absolute(), options=options), ocp.args


def save(folder: Path, step: int, tree: object) -> None:
    manager, args = _manager(folder)
    with manager:
        manager.save(step, args=args.StandardSave({"leaves": jax.tree.leaves(tree)}))


def restore(folder: Path, like: Tree) -> tuple[int, Tree]:
    """The last step and its tree, placed as `like` is on any number of devices; else `0, like`."""
    if not folder.exists():
        return 0, like
    manager, args = _manager(folder)
    with manager:
        if (step := manager.latest_step()) is None:
            return 0, like
        leaves, structure = jax.tree.flatten(like)
        stored = manager.restore(step, args=args.StandardRestore({"leaves": leaves}))
    return step, jax.tree.unflatten(structure, stored["leaves"])
