import itertools

import numpy as np
import pytest
from scipy import special, stats

from pneumojax import metrics
from pneumojax.metrics.significance import delong, holm, mcnemar


def scored(labels, margins, groups):
    p = special.expit(margins)
    return metrics.Scored(labels, np.c_[1 - p, p], groups, 1)


def study(rng, patients, gaps=(1.5, 1.5), most=5):
    """Two models of unit noise, most of which a patient's images share."""
    groups = np.arange(patients).repeat(rng.integers(1, most + 1, patients))
    labels = rng.integers(2, size=patients)[groups]

    def noise():
        return 0.8 * rng.standard_normal(patients)[groups] + 0.6 * rng.standard_normal(len(groups))

    return [scored(labels, gap * (labels - 0.5) + noise(), groups) for gap in gaps]


@pytest.mark.parametrize("seed", range(4))
def test_delong_is_the_textbook_test_for_one_image_a_patient(seed):
    pair = study(np.random.default_rng(seed), 70, (1, 2), most=1)
    pair = [scored(s.labels, np.round(4 * s.probabilities[:, 1]), s.groups) for s in pair]  # Ties.
    p, ill = np.array([s.probabilities[:, 1] for s in pair]), pair[0].labels == 1
    wins = (np.sign(p[:, ill, None] - p[:, None, ~ill]) + 1) / 2
    covariance = np.cov(wins.mean(2)) / ill.sum() + np.cov(wins.mean(1)) / (~ill).sum()
    z = np.diff(wins.mean((1, 2)))[0] / np.sqrt([1, -1] @ covariance @ [1, -1])
    assert delong(*pair) == pytest.approx(2 * stats.norm.sf(abs(z)))


@pytest.mark.parametrize("seed", range(4))
def test_mcnemar_is_the_binomial_test_for_one_image_a_patient(seed):
    pair = study(np.random.default_rng(seed), 90, (1, 2), most=1)
    a, b = (s.probabilities.argmax(1) == s.labels for s in pair)
    assert mcnemar(*pair) == pytest.approx(stats.binomtest((a & ~b).sum(), (a != b).sum()).pvalue)


def test_mcnemar_counts_every_way_to_swap_patients():
    pair = study(np.random.default_rng(1), 12, (0, 2))
    a, b = (np.bincount(s.groups, s.probabilities.argmax(1) == s.labels) for s in pair)
    totals = np.array(list(itertools.product([-1, 1], repeat=12))) @ (a - b)
    assert mcnemar(*pair) == pytest.approx((abs(totals) >= abs((a - b).sum())).mean())


def test_a_model_does_not_differ_from_itself():
    one, _ = study(np.random.default_rng(0), 30)
    assert delong(one, one) == mcnemar(one, one) == 1


def test_holm():
    assert holm([0.01, 0.04, None, 0.03, 0.005]) == pytest.approx([0.03, 0.06, None, 0.06, 0.02])


def test_equal_models_are_rarely_told_apart_with_several_images_a_patient():
    rng = np.random.default_rng(0)
    pairs = [study(rng, 120) for _ in range(500)]
    assert 0.03 < np.mean([delong(*pair) < 0.05 for pair in pairs]) < 0.075
    assert 0.02 < np.mean([mcnemar(*pair) < 0.05 for pair in pairs]) < 0.07


@pytest.mark.parametrize("studies", [200, pytest.param(2000, marks=pytest.mark.slow)])
def test_intervals_cover_the_truth_with_several_images_a_patient(studies):
    rng, gaps, covered = np.random.default_rng(0), np.array([1.5, 1.0]), []
    truth = {"auc": stats.norm.cdf(gaps / np.sqrt(2)), "accuracy": stats.norm.cdf(gaps / 2)}
    for _ in range(studies):
        first, second = metrics.headline_samples(study(rng, 150, gaps))
        own, paired = (
            found["intervals"]
            for found in (metrics.estimates(first), metrics.difference(first, second))
        )
        covered.append(
            [own[name][0] < a < own[name][1] for name, (a, _) in truth.items()]
            + [paired[name][0] < a - b < paired[name][1] for name, (a, b) in truth.items()]
        )
    print("Coverage of AUC, accuracy and their differences:", np.mean(covered, 0))
    assert np.mean(covered, 0) == pytest.approx(0.95, abs=0.01 + 0.45 / np.sqrt(studies))
