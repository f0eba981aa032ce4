import importlib
import subprocess
import sys

import pytest

from pneumojax.core import code

KEY = "import method; from pneumojax.core import code; print(code.of_class(method.Part))"
FORMS = {
    "import helper": "helper.py",
    "from helper import SCALE": "helper.py",
    "import middle": "helper.py",
    "def later():\n    from tools import deep": "tools/deep.py",
    "import importlib\nfound = importlib.import_module('helper')": "helper.py",
}


@pytest.fixture
def project(tmp_path):
    (tmp_path / "tools").mkdir()
    for name in ("helper.py", "tools/deep.py", "unrelated.py"):
        (tmp_path / name).write_text("SCALE = 1\n")
    (tmp_path / "middle.py").write_text("def later():\n    import helper\n")
    return tmp_path


@pytest.mark.parametrize("form", FORMS)
def test_the_key_follows_every_module_that_a_part_reaches(project, form):
    (project / "method.py").write_text(f"import numpy\n{form}\nclass Part: ...\n")

    def key():
        return subprocess.check_output([sys.executable, "-B", "-c", KEY], cwd=project)

    first = key()
    (project / "unrelated.py").write_text("SCALE = 2\n")
    assert key() == first
    (project / FORMS[form]).write_text("SCALE = 2\n")
    assert key() != first


def test_a_stage_depends_on_what_it_runs_and_not_on_what_comes_after():
    reached = code._reachable(["pneumojax.pipeline.stages.network_stages"], "pneumojax")
    assert {"pneumojax.backbones.ops.winograd", "pneumojax.training.stepping"} <= set(reached)
    assert "pneumojax.report.figures" not in reached


def test_an_edit_or_a_reload_within_a_process_never_gets_an_earlier_key(project, monkeypatch):
    (project / "method.py").write_text("import helper\nclass Part: ...\n")
    monkeypatch.syspath_prepend(project)
    part = importlib.import_module("method").Part
    try:
        keys = [code.of_class(part)]
        (project / "helper.py").write_text("SCALE = 22\n")
        keys.append(code.of_class(part))
        importlib.reload(sys.modules["helper"])
        keys += [code.of_class(part), code.of_class(part)]
    finally:
        del sys.modules["method"], sys.modules["helper"]
    assert len(set(keys)) == 3
    assert keys[2] == keys[3]
