from concurrent.futures import ThreadPoolExecutor, wait

import pandas as pd
import pytest

from pneumojax import InputError
from pneumojax.core.outputs import STAGING, OutputFolder, write_csv


def write(target, text, overwrite=False):
    with target.write(overwrite) as folder:
        for name in target.names:
            (folder / name).write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_overwriting_is_asked_for_and_spares_other_files(tmp_path):
    target = OutputFolder(tmp_path, ("a", "b"))
    (tmp_path / "notes").write_text("mine")
    write(target, "first")
    with pytest.raises(InputError, match="--overwrite"):
        write(target, "second")
    with pytest.raises(ZeroDivisionError), target.write(overwrite=True):
        raise ZeroDivisionError
    assert contents(tmp_path) == {"a": "first", "b": "first", "notes": "mine"}
    write(target, "second", overwrite=True)
    assert contents(tmp_path) == {"a": "second", "b": "second", "notes": "mine"}


def test_a_users_file_of_the_same_name_is_never_replaced(tmp_path):
    (tmp_path / "b").write_text("mine")
    with pytest.raises(InputError, match="already holds b"):
        write(OutputFolder(tmp_path, ("a", "b")), "ours", overwrite=True)
    assert contents(tmp_path) == {"b": "mine"}


def test_a_move_that_was_killed_half_way_is_redone(tmp_path):
    (tmp_path / STAGING).mkdir()
    (tmp_path / STAGING / "a").write_text("killed")
    (tmp_path / "b").write_text("killed")
    write(OutputFolder(tmp_path, ("a", "b")), "whole")
    assert contents(tmp_path) == {"a": "whole", "b": "whole"}


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "t.csv", pd.DataFrame({"id": ["=1+1", "@x", "-1", "a=b"], "p": -0.5}))
    assert (tmp_path / "t.csv").read_text().split() == [
        "id,p",
        "'=1+1,-0.5",
        "'@x,-0.5",
        "-1,-0.5",
        "a=b,-0.5",
    ]


def test_a_users_file_inside_our_folder_survives_and_our_stale_one_does_not(tmp_path):
    target = OutputFolder(tmp_path, ("figures",), ("figures/*.png",))
    for name in ("old.png", "new.png"):
        with target.write(overwrite=True) as folder:
            (folder / "figures").mkdir()
            (folder / "figures" / name).write_text("ours")
        if name == "old.png":
            (tmp_path / "figures" / "mine.svg").write_text("mine")
    assert contents(tmp_path / "figures") == {"new.png": "ours", "mine.svg": "mine"}


def test_of_two_commands_at_once_the_second_finds_finished_results(tmp_path):
    target = OutputFolder(tmp_path, ("a", "b", "c"), optional=("c",))
    with ThreadPoolExecutor(1) as threads:
        with target.write(overwrite=False) as folder:
            second = threads.submit(write, target, "second")
            wait([second], timeout=0.1)
            for name in "ab":
                (folder / name).write_text("first")
        assert "finished results" in str(second.exception())
    assert contents(tmp_path) == {"a": "first", "b": "first"}
