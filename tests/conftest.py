import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import settings
from PIL import Image
from playwright.sync_api import sync_playwright

import pneumojax
from pneumojax.core import memory, registry
from pneumojax.data import Features, phantom

memory.keep_freed_memory()
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_data") and not os.environ.get("PNEUMOJAX_DATA"):
        pytest.skip("PNEUMOJAX_DATA is not set")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PNEUMOJAX_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    return Path(os.environ["PNEUMOJAX_DATA"])


@pytest.fixture(scope="session")
def drawn():
    return phantom.draw(patients=120)


@pytest.fixture(scope="session")
def image_folder(tmp_path_factory, drawn):
    """`<split>/<class>/image`, with each patient in the file's name as Kermany et al. put it."""
    root = tmp_path_factory.mktemp("images")
    for image, name, label, split in zip(
        *(drawn[k] for k in ("images", "ids", "labels", "splits")), strict=True
    ):
        (root / split / label.upper()).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / split / label.upper() / f"IM-{name[1:]}.png")
    return root


@pytest.fixture(scope="session")
def tiny():
    """Options for a run of a few seconds."""
    return {"preset": "quick", "backbone": "aoctnet", "image_size": 24, "epochs": 2}


@pytest.fixture(scope="session")
def trained(tmp_path_factory, image_folder, tiny):
    return pneumojax.run("cgnet", image_folder, tmp_path_factory.mktemp("run"), **tiny)


@pytest.fixture(scope="session")
def vectors():
    """A source of features: two overlapping classes, with two rows for each patient."""
    rng = np.random.default_rng(0)
    ill = rng.integers(2, size=240).repeat(2)
    return {
        "features": (rng.standard_normal((480, 12)) + 0.45 * ill[:, None]).astype(np.float32),
        "ids": np.array([f"row{row}" for row in range(480)]),
        "labels": np.where(ill, "covid", "normal"),
        "splits": np.repeat(["train", "val", "test"], [280, 72, 128]),
        "patients": np.arange(240).repeat(2),
    }


@pytest.fixture(scope="session")
def as_features():
    def make(vectors, sites=""):
        names = np.arange(len(vectors)).astype(str)
        return Features(np.float32(vectors), None, names, names, np.resize(sites, len(names)))

    return make


@pytest.fixture(scope="session")
def command():
    def call(*arguments, **options):
        line = [sys.executable, "-m", "pneumojax", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, **options)

    return call


@pytest.fixture
def visit():
    """Open a page, and fail on any console message, dialog or request for another file."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on PATH")
    events = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 400, "height": 800})
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.on("request", lambda r: r.url.endswith("report.html") or events.append(r.url))

        def open_page(path):
            page.goto(path.as_uri())
            return page

        yield open_page
    assert not events


@pytest.fixture
def forget_plugins():
    yield registry.forget
    registry.forget()


@pytest.fixture
def quick_compilation():
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


@pytest.fixture(autouse=True)
def room_to_compile():
    """Each compiled program takes memory mappings, of which Linux allows a process 65,530."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 40_000:
        jax.clear_caches()


@pytest.fixture(scope="session")
def repository_oracle():
    oracle = runpy.run_path(Path(__file__).parent / "backbones" / "repository_oracle.py")
    return oracle | {"recorded": dict(np.load(oracle["RECORDED"]))}


@pytest.fixture(scope="session")
def repository(repository_oracle, tmp_path_factory):
    """Make the folder of a small model, as timm or transformers saves it."""

    def make(case):
        files = json.loads(repository_oracle["recorded"][f"{case}/files"].item())
        return repository_oracle["write"](tmp_path_factory.mktemp("repository"), files)

    return make
