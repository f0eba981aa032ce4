"""Kills, Ctrl-C, a full disk, a shared or damaged cache, and input at its limits."""

import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import pneumojax
from pneumojax import InputError
from pneumojax.data import phantom
from pneumojax.training import checkpoints

OFTEN = "from pneumojax import cli, training; training.loop.CHECKPOINT_SECONDS = 0; cli.main()"
# A shell starts background jobs with Ctrl-C ignored.
DEFAULT_SIGINT = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"


class Runs:
    """One small run as processes that share a cache, with a checkpoint after every epoch."""

    def __init__(self, root):
        self.root, self.cache = root, root / "cache"
        np.savez(root / "data.npz", **phantom.draw(patients=120))
        self.finish("warm")
        self.forget()
        started = time.monotonic()
        self.finish("whole")
        self.seconds = time.monotonic() - started

    def start(self, out, largest_file=None):
        line = ["run", "cgnet", "--data", "data.npz", "--preset", "quick", "--backbone", "aoctnet"]
        line += ["--image-size", "32", "--epochs", "12", "--out", out]
        limit = (
            f"import resource; resource.setrlimit({resource.RLIMIT_FSIZE}, ({largest_file},) * 2);"
        )
        return subprocess.Popen(
            [sys.executable, "-c", limit * bool(largest_file) + DEFAULT_SIGINT + OFTEN, *line],
            cwd=self.root,
            env=os.environ | {"PNEUMOJAX_CACHE": str(self.cache)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, out):
        with self.start(out) as process:
            said = process.communicate()[1]
        assert (process.returncode, "Warning" in said) == (0, False), said
        return said

    def forget(self):
        """Everything but compiled code."""
        for stage in self.cache.iterdir():
            if stage.name != "compiled":
                shutil.rmtree(stage)

    def stop_at_a_checkpoint(self, out, how):
        self.forget()
        with self.start(out) as process:
            while process.poll() is None and not list(
                self.cache.glob("networks/*/checkpoints/[2-9]")
            ):
                time.sleep(0.01)
            process.send_signal(how)
            return process.communicate()[1], process.returncode

    def is_whole(self, out):
        names = ("predictions.csv", "metrics.json", "model/fold-0.safetensors")
        return all(
            (self.root / out / name).read_bytes() == (self.root / "whole" / name).read_bytes()
            for name in names
        )


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return Runs(tmp_path_factory.mktemp("faults"))


@pytest.mark.slow
def test_killed_at_twenty_random_moments(runs):
    rng, kills, resumed = np.random.default_rng(0), 0, 0
    while kills < 20:
        runs.forget()
        shutil.rmtree(runs.root / "killed", ignore_errors=True)
        with runs.start("killed") as process:
            time.sleep(rng.uniform(0.1, 1) * runs.seconds)
            process.kill()
        if not (runs.root / "killed/config.json").exists():
            kills += 1
            resumed += "Resuming" in runs.finish("killed")
        assert runs.is_whole("killed")
    print(f"{resumed} of {kills} went on from a checkpoint; a run takes {runs.seconds:.0f} s")
    assert resumed


@pytest.mark.slow
def test_ctrl_c_and_then_a_full_disk_leave_the_checkpoint(runs):
    said, status = runs.stop_at_a_checkpoint("stopped", signal.SIGINT)
    assert (status, "Traceback" in said) == (130, False)
    assert said.splitlines()[-1].startswith("Interrupted. Run the same command")
    with runs.start("stopped", largest_file=20_000) as process:
        said = process.communicate()[1]
    assert (process.returncode, "Traceback" in said) == (2, False), said
    assert "The disk is full" in said.splitlines()[-1]
    assert not (runs.root / "stopped").exists()
    assert "Resuming" in runs.finish("stopped")
    assert runs.is_whole("stopped")


@pytest.mark.slow
def test_two_runs_share_a_cache_and_a_third_mends_it(runs):
    runs.forget()
    with runs.start("a") as first, runs.start("b") as second:
        said = first.communicate()[1] + second.communicate()[1]
    assert said.count("Training aoctnet") == 1
    compiled = sorted(runs.cache.glob("compiled/*"))[0]
    for file in (compiled, *runs.cache.glob("*/*/*.npy")):
        file.write_bytes(file.read_bytes()[:-9] + bytes(range(9)))
    assert "Rebuilding" in runs.finish("c")
    assert all(map(runs.is_whole, "abc"))


def test_a_damaged_or_unwritable_checkpoint_leaves_the_one_before(tmp_path):
    trees = [{"a": np.random.default_rng(step).random(9000)} for step in range(4)]
    for step in (1, 2):
        checkpoints.save(tmp_path, step, trees[step])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, limits[1]))
    try:
        with pytest.raises(OSError) as raised:
            checkpoints.save(tmp_path, 3, trees[3])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno == errno.EFBIG
    np.testing.assert_equal(checkpoints.restore(tmp_path, trees[0]), (2, trees[2]))
    largest = max((tmp_path / "2").rglob("*"), key=lambda path: path.stat().st_size)
    content = largest.read_bytes()
    largest.write_bytes(content[:5000] + b"damaged!" + content[5008:])
    np.testing.assert_equal(checkpoints.restore(tmp_path, trees[0]), (1, trees[1]))
    checkpoints.save(tmp_path, 2, trees[2])
    assert checkpoints.restore(tmp_path, trees[0])[0] == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"graph.k": 280}}, "graph.k"),
        ({"settings": {"graph.kk": 2}}, "Did you mean 'graph.k'"),
        ({"positive": "covd"}, "Did you mean 'covid'"),
        ({"backbone": "resnet19"}, "Did you mean 'resnet18'"),
        ({"classes": "covid"}, "only the class"),
        ({"settings": {"gnet.learning_rate": 1e30}}, "(?i)gnet.*NaN|NaN.*gnet"),
    ],
)
def test_a_refused_run_writes_nothing(vectors, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        pneumojax.run("cgnet", vectors, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_changed_image_label_or_setting_is_never_served_from_the_cache(drawn, tiny, tmp_path):
    def probabilities(name, changes=None, **settings):
        run = pneumojax.run(
            "cgnet", drawn | (changes or {}), tmp_path / name, settings=settings, **tiny
        )
        return run.predictions["p_normal"].to_numpy().tobytes()

    images, labels = drawn["images"].copy(), drawn["labels"].copy()
    images[0], labels[0] = images[0, ::-1], ({"normal", "pneumonia"} - {labels[0]}).pop()
    first = probabilities("first")
    assert probabilities("again") == first
    assert probabilities("image", {"images": images}) != first
    assert probabilities("label", {"labels": labels}) != first
    assert probabilities("setting", train={"learning_rate": 0.0123}) != first


@pytest.mark.slow
def test_constant_images_and_a_site_of_one_give_finite_output(drawn, tiny, tmp_path):
    images, sites = drawn["images"].copy(), drawn["sites"].copy()
    tested = np.flatnonzero(drawn["splits"] == "test")[0]
    images[0], images[tested], sites[0], sites[tested] = 0, 255, "one", "two"
    data = drawn | {"images": images, "sites": sites}
    results = pneumojax.run("multisite-gcn", data, tmp_path / "run", **tiny)
    assert np.isfinite(results.predictions["p_normal"]).all()
    for target in ("normal", "pneumonia"):
        maps = pneumojax.explain(
            results.path, images[[0, tested]], tmp_path / target, target=target
        ).maps
        assert np.isfinite(maps).all()


@pytest.mark.real_data
@pytest.mark.slow
def test_full_size_images_get_the_class_of_their_small_copies(real_data, tmp_path):
    options = {"preset": "quick", "image_size": 112, "no_test": True}
    run = pneumojax.run("cgnet", real_data / "chest_xray", tmp_path, **options)
    originals = sorted(real_data.glob("originals/*.jpeg"))
    small = [next(real_data.glob(f"chest_xray/test/*/{path.name}")) for path in originals]
    large, small = (pneumojax.predict(run.path, paths) for paths in (originals, small))
    assert len(large) == 6
    assert list(large["predicted"]) == list(small["predicted"])
