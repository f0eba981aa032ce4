import re
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        other = page.parent / target if target else page
        assert other.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", other.read_text().lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_examples_of_extending_run(vectors, tmp_path, monkeypatch, forget_plugins):
    monkeypatch.chdir(tmp_path)
    np.savez("features.npz", **vectors)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)
    exec("\n".join(blocks), names := {"__name__": "__main__"})
    assert names["grid"].results["validation_brier"].nunique() == 3
    assert (tmp_path / "runs/extra/metrics.json").exists()
