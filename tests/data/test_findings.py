import numpy as np

from pneumojax.data import findings, sources


def rows(labels, sites, **columns):
    features = np.arange(len(labels))[:, None]
    return sources.read({"features": features, "labels": labels, "sites": sites, **columns}, 0)


def test_a_telling_site_is_named_from_the_given_rows_alone():
    sites = np.repeat(["a", "b"], 100)
    labels = np.where(np.arange(200) % 10 < np.repeat([9, 2], 100), "ill", "well")
    fitted = np.r_[0:50, 100:150]
    found = findings.cheap_findings(rows(labels, sites), fitted)
    assert "90% of the 50 training rows from a are ill, against 20%" in found[0]
    labels[np.r_[50:100, 150:200]] = "other"
    assert findings.cheap_findings(rows(labels, sites), fitted[::-1]) == found


def test_chance_and_a_few_patients_are_no_finding():
    rng, everything = np.random.default_rng(0), np.arange(200)
    assert not findings.cheap_findings(rows(*rng.integers(3, size=(2, 200))), everything)
    few = rows(everything // 100, everything // 100, patients=everything // 50)
    assert not findings.cheap_findings(few, everything)
