import errno
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pneumojax import InputError
from pneumojax.core import cache, cache_entries

KEY = cache.fingerprint("key")


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("PNEUMOJAX_CACHE", str(tmp_path))
    return tmp_path


def build(folder):
    (folder / "a").write_text("whole")


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "a").write_text("whale"),
        lambda folder: (folder / "a").write_text(""),
        lambda folder: (folder / "a").unlink(),
        lambda folder: (folder / cache.CHECKSUMS).write_bytes(b"\xff"),
        lambda folder: (folder / cache.CHECKSUMS).unlink(),
    ],
)
def test_a_damaged_entry_is_rebuilt_and_a_whole_one_is_not(damage):
    damage(cache.stage("images", KEY, build))
    assert (cache.stage("images", KEY, build) / "a").read_text() == "whole"
    cache.stage("images", KEY, pytest.fail)


def test_a_failed_build_frees_its_files_and_keeps_its_checkpoints(root):
    def fail(folder):
        build(folder)
        (folder / "checkpoints").mkdir()
        raise OSError(errno.ENOSPC, "full")

    with pytest.raises(OSError, match="full"):
        cache.stage("networks", KEY, fail)
    assert [path.name for path in root.glob("networks/*/*")] == ["checkpoints"]
    assert cache_entries.usage() == [("networks", 1, 1, 0)]


def test_a_second_user_waits_and_clearing_spares_what_is_being_built():
    started, may_finish = threading.Event(), threading.Event()

    def slow(folder):
        started.set()
        assert may_finish.wait(30)
        build(folder)

    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(cache.stage, "images", KEY, slow)
        assert started.wait(30)
        second = threads.submit(cache.stage, "images", KEY, pytest.fail)
        removed = cache_entries.clear()
        may_finish.set()
        assert (removed, first.result()) == ([], second.result())


def test_clearing_removes_only_our_entries(root):
    theirs = ["notes.txt", "images/cat.png", f"dvc/{KEY}/a", "compiled/my-cache", "downloads/a.npz"]
    for name in [*theirs, f"compiled/jit_f-{KEY * 2}-cache"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("x")
    for stage in ("images", "networks"):
        cache.stage(stage, KEY, build)
    assert [usage.stage for usage in cache_entries.usage()] == ["compiled", "images", "networks"]
    assert [usage.stage for usage in cache_entries.clear(["networks"])] == ["networks"]
    with pytest.raises(InputError, match="Did you mean 'images'"):
        cache_entries.clear(["image"])
    cache_entries.clear()
    assert {path for path in root.rglob("*") if path.is_file()} == {root / name for name in theirs}
