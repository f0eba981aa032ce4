import dataclasses
import inspect
import pydoc
import re
import shlex
import shutil
from pathlib import Path

import jax
import nibabel
import numpy as np
import pytest
import typer
from matplotlib.figure import Figure
from PIL import Image
from typer.testing import CliRunner

import pneumojax
from pneumojax import cli, recipes
from pneumojax.core import settings
from pneumojax.data import phantom
from pneumojax.pipeline.experiment import defaults
from pneumojax.report import drawing

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SLOW = ("ablations.md", "backbones.md", "data.md", "public-sets.md")
# These take minutes, or other machines. Their commands are only parsed.
MEASUREMENTS = ("results.md", "performance.md")
SHRUNK = {"network.backbone": "aoctnet", "network.image_size": 24, "train.epochs": 2}


def examples(page):
    """Each Python block, and the arguments of each `pneumojax` line, in order."""
    for kind, text in re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL):
        if kind == "python":
            yield text
        else:
            lines = re.findall(r"^(?:srun )?pneumojax (.*)", text.replace("\\\n", ""), re.MULTILINE)
            yield from (shlex.split(line, comments=True) for line in lines)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        other = page.parent / target if target else page
        assert other.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", other.read_text().lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_every_command_parses_and_names_real_settings():
    root, keys = typer.main.get_command(cli.app), {e.key for e in settings.walk(defaults())}
    for words in (e for page in PAGES for e in examples(page) if isinstance(e, list)):
        at = next(at for at, word in enumerate(words) if word in root.commands)
        root.make_context("pneumojax", words[: at + 1])
        given = root.commands[words[at]].make_context(words[at], words[at + 1 :]).params
        for pair in (*(given.get("settings") or ()), *(given.get("vary") or ())):
            assert pair.partition("=")[0] in keys, words


def test_the_reference_help_and_tab_completion_show_every_public_name():
    _, own, *sections = (ROOT / "docs/reference.md").read_text().split("\n## ")
    shown = pydoc.render_doc(pneumojax, renderer=pydoc.plaintext)
    assert "list" in dir(pneumojax)
    assert "`list`" in own
    assert "`list`" in shown
    for name in pneumojax.__all__:
        assert name in dir(pneumojax)
        if not inspect.ismodule(part := getattr(pneumojax, name)):
            assert re.search(rf"`{name}[`(]", own)
            assert re.search(rf"^ +(class )?{name}( = \w+)?\(", shown, re.MULTILINE), name
            continue
        (section,) = (text for text in sections if f"pneumojax.{name}`" in text.split("\n")[0])
        assert not [each for each in part.__all__ if not re.search(rf"`{each}[`(]", section)]


@pytest.fixture
def workplace(image_folder, drawn, vectors, trained, tmp_path, monkeypatch, forget_plugins):
    """The files that the examples name, and one tiny preset in the place of all."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("chest_xray", "covid_ct"):
        shutil.copytree(image_folder, name)
    Path("new_images").mkdir()
    for file in sorted(image_folder.glob("test/*/*"))[:3]:
        shutil.copy(file, "new_images")
    local = phantom.draw(patients=20, seed=3)
    Path("local").mkdir()
    for row, image in enumerate(local["images"]):
        Image.fromarray(image).save(f"local/{row}.png")
    rows = [
        f"local/{row}.png,{label * (row < 8)}" for row, label in enumerate(local["labels"].tolist())
    ]
    Path("local.csv").write_text("\n".join(["path,label", *rows]))
    Path("external.csv").write_text("\n".join(["path,label", *rows[:8]]))
    shutil.copytree("local", "rsna/local")
    shutil.copy("local.csv", "rsna/manifest.csv")
    Path("rsna/boxes.csv").write_text("path,x,y,width,height\nlocal/0.png,4,4,9,9")
    shutil.copytree("local", "nih/images_001/images")
    findings = ("Effusion", "Pneumonia|Mass")
    rows = [f"{row}.png,{findings[row % 2]},{row}" for row in range(len(rows))]
    Path("nih/Data_Entry_2017.csv").write_text(
        "\n".join(["Image Index,Finding Labels,Patient ID", *rows])
    )
    Path("new_scans").mkdir()
    nibabel.save(nibabel.Nifti1Image(local["images"][:3].T, np.eye(4)), "new_scans/a.nii.gz")
    np.savez("features.npz", **vectors)
    np.savez("images.npz", **drawn)
    resolve = recipes.resolve

    def shrunk(recipe, preset, changes, stored=None):
        own = {"network.backbone": "small"} if changes.get("network.backbone") == "small" else {}
        found = resolve(recipe, "quick", {**changes, **SHRUNK, **own}, stored)
        return dataclasses.replace(found, gnet=dataclasses.replace(found.gnet, epochs=2))

    def blank(figure, stem, *_):
        stem.parent.mkdir(exist_ok=True)
        return picture

    picture = drawing.for_page(Figure((0.5, 0.5)).add_subplot(xticks=[], yticks=[]).figure)
    monkeypatch.setattr(recipes, "resolve", shrunk)
    monkeypatch.setattr(drawing, "save", blank)
    for module in (cli.data, cli.experiments, cli.models):
        monkeypatch.setattr(module, "load_api", lambda: pneumojax)

    def earlier_runs(words):
        for name in ("runs/first", "runs/second"):
            if (
                name in words
                and words[words.index(name) - 1] != "--out"
                and not Path(name).exists()
            ):
                shutil.copytree(trained.path, name)

    return earlier_runs


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.slow] * (page.name in SLOW))
        for page in PAGES
        if page.name not in MEASUREMENTS and any(examples(page))
    ],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, workplace, monkeypatch):
    names, before = {"__name__": "__main__"}, set(Path().iterdir())
    if page.name == "data.md":
        monkeypatch.setenv("PNEUMOJAX_CACHE", str(Path("cache").absolute()))  # It is cleared.
    for example in examples(page):
        if isinstance(example, str):
            exec(example, names)
        elif not example[0].startswith("--"):
            workplace(example)
            if example[0] == "features":
                example += ["--overwrite", "--backbone", "aoctnet", "--weights", "random"]
                example += ["--image-size", "24"]
            done = CliRunner().invoke(cli.app, example, catch_exceptions=False)
            assert done.exit_code == 0, (example, done.output)
    assert {"indices", "history"} & set(names) or set(Path().iterdir()) > before
    if page.name == "library.md":
        assert len(next(examples(page)).splitlines()) < 40
        moved = jax.tree.map(np.subtract, names["model"].edge, names["start"].edge)
        assert np.abs(moved.kernel[...]).min() > 0
        assert names["history"].train["loss"][-1] < names["history"].train["loss"][0]
    if page.name == "extending.md":
        assert names["grid"].results["validation_brier"].nunique() == 3
        assert len(next(examples(page)).splitlines()) < 30
        assert names["widths"].results["validation_brier"].nunique() == 2
        assert {"no_graph", "random_graph"} <= set(names["run"].metrics["controls"])
        assert len(names["why"].neighbors) >= 3 * 4
