"""Progress bars. They show when the `pneumojax` logger is at level INFO, as on the command line."""

import contextlib
import logging
import time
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
    hidden = not (description and log.isEnabledFor(logging.INFO))
    # Over the usual 30 s, one pause for validation would multiply the time left.
    with progress.Progress(
        *columns, console=console, disable=hidden, speed_estimate_period=600
    ) as shown:
        task = shown.add_task(description, total=total, completed=done)
        logged = time.monotonic()

        def advance(steps: int) -> None:
            nonlocal logged
            shown.advance(task, steps)
            # A log file shows a bar only once it has ended.
            if description and not console.is_terminal and time.monotonic() - logged > 60:
                logged, state = time.monotonic(), shown.tasks[0]
                left = f", {state.time_remaining:.0f} s left" if state.time_remaining else ""
                log.info("%s: %.0f%%%s", description, state.percentage, left)

        yield advance


@contextlib.contextmanager
def silenced(*names: str) -> Iterator[None]:
    """Mute libraries' loggers, where they repeat an error with its traceback or warn of nothing."""

    def mute(_: logging.LogRecord) -> bool:
        return False

    for name in names:
        logging.getLogger(name).addFilter(mute)
    try:
        yield
    finally:
        for name in names:
            logging.getLogger(name).removeFilter(mute)
