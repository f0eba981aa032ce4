"""Progress bars. They show when the `pneumojax` logger is at level INFO, as on the command line."""

import contextlib
import logging
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console

log = logging.getLogger("pneumojax")
console = Console(stderr=True, markup=False, highlight=False, emoji=False)


@contextlib.contextmanager
def bar(description: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar with the time left. No description, no bar."""
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(
        *columns, console=console, disable=not (description and log.isEnabledFor(logging.INFO))
    ) as shown:
        task = shown.add_task(description, total=total, completed=done)
        yield lambda steps: shown.advance(task, steps)
