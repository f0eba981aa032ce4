"""Lossless JPEG and JPEG-LS, decoded in other processes, since GDCM aborts on a damaged file."""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys

import numpy as np

_idle: list[subprocess.Popen[bytes]] = []


def pixel_array(header: object) -> np.ndarray:
    """The stored values of a pydicom data set. Raises `EOFError` if they cannot be decoded."""
    try:
        worker = _idle.pop()
    except IndexError:
        worker = _start()
    assert worker.stdin and worker.stdout
    try:
        pickle.dump(header, worker.stdin)
        worker.stdin.flush()
        stored = pickle.load(worker.stdout)
    except BaseException:
        _stop(worker)
        raise
    _idle.append(worker)
    return stored


def _start() -> subprocess.Popen[bytes]:
    atexit.unregister(_stop_idle)
    atexit.register(_stop_idle)
    # Its own session keeps Ctrl-C from it. It ends when its input closes.
    return subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _stop(worker: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(BrokenPipeError), worker:
        worker.kill()


def _stop_idle() -> None:
    while _idle:
        _stop(_idle.pop())


def _serve() -> None:
    from pydicom import pixels

    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever GDCM prints must not mix with the answers.
    while True:
        header = pickle.load(sys.stdin.buffer)
        pickle.dump(pixels.pixel_array(header, decoding_plugin="gdcm"), answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
