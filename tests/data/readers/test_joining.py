import numpy as np
import pytest
from PIL import Image

from pneumojax import InputError
from pneumojax.data import sources
from pneumojax.data.splits import SplitConfig, make_split


def test_sources_become_sites_and_share_their_patients(tmp_path, drawn):
    for folder, row in (("One", 0), ("a=b", 1)):
        (tmp_path / folder / "ill").mkdir(parents=True)
        Image.fromarray(drawn["images"][row]).save(tmp_path / folder / "ill/IM-1-1.png")
    rows = {"images": drawn["images"][[0, 9]], "sites": ["east", ""], "patients": ["im-1", ""]}
    data = sources.read([tmp_path / "One", f"Two={tmp_path / 'a=b'}", rows], 96)
    assert list(data.ids) == ["one/ill/IM-1-1.png", "two/ill/IM-1-1.png", "source3/0", "source3/1"]
    assert list(data.sites) == ["one", "two", "east", "source3"]
    assert list(data.patients) == ["im-1", "im-1", "im-1", ""]
    assert "1 patient ids occur in several sources" in data.notes[-1]
    assert (data.inputs[:] == drawn["images"][[0, 1, 0, 9]]).all()
    assert list(data.copies == data.copies[0]) == [True, False, True, False]
    alone = sources.read([str(tmp_path / "a=b")], 96)
    assert (list(alone.ids), list(alone.sites)) == (["ill/IM-1-1.png"], [""])


def test_a_name_replaces_a_sources_own_sites(tmp_path):
    np.savez(tmp_path / "a.npz", features=np.eye(2), sites=["x", "y"])
    assert list(sources.read(f"all={tmp_path / 'a.npz'}", 0).sites) == ["all", "all"]


def test_sources_that_cannot_be_joined(tmp_path):
    np.savez(tmp_path / "a.npz", features=np.eye(2))
    with pytest.raises(InputError, match="Two sources are called 'a'"):
        sources.read([tmp_path / "a.npz"] * 2, 8)
    with pytest.raises(InputError, match="a has 2 features, source2 has images"):
        sources.read([tmp_path / "a.npz", {"images": np.ones((1, 8, 8))}], 8)
    with pytest.raises(InputError, match="No source"):
        sources.read([], 8)


def test_features_of_the_same_images_are_split_alike(vectors):
    given = {"labels": vectors["labels"], "copies": vectors["ids"]}
    first, second = (
        make_split(sources.read(given | {"features": x}, 8), SplitConfig()).folds[0]
        for x in (vectors["features"], vectors["features"][:, :5])
    )
    assert [set(rows) for rows in first] == [set(rows) for rows in second]
