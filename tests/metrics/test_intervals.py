import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import roc_curve

from pneumojax.metrics import Scored, difference, summarise
from pneumojax.metrics.intervals import roc_band


def scored(n=400, noise=1.0, copies=1):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=n)
    p = stats.norm.cdf(labels - 0.5 + noise * rng.standard_normal(n))
    return Scored(labels, np.c_[1 - p, p], np.arange(n), 1).take(np.arange(n).repeat(copies))


def test_accuracy_interval_is_near_the_binomial_one():
    summary = summarise(scored())
    exact = stats.binomtest(round(summary["accuracy"] * 400), 400).proportion_ci(method="wilson")
    assert summary["intervals"]["accuracy"] == pytest.approx([exact.low, exact.high], abs=0.01)


def test_more_images_of_the_same_patients_narrow_nothing():
    once, often = summarise(scored()), summarise(scored(copies=2))
    assert (often["n"], often["patients"]) == (800, 400)
    assert often["intervals"]["auc"] == pytest.approx(once["intervals"]["auc"])


def test_a_perfect_score_on_few_patients_is_uncertain():
    perfect = scored(12, noise=0)
    fewest = np.bincount(perfect.labels).min()
    assert summarise(perfect)["intervals"]["auc"] == pytest.approx(
        [stats.binomtest(fewest, fewest).proportion_ci().low, 1]
    )


def test_one_class_has_no_auc():
    rows = scored()
    summary = summarise(rows.take(rows.labels == 0))
    assert summary["auc"] is summary["sensitivity"] is summary["intervals"]["auc"] is None
    assert summary["specificity"] == summary["accuracy"]


def test_differences_are_paired():
    assert difference(scored().samples, scored().samples)["intervals"]["auc"] == [0, 0]
    assert difference(scored(noise=0.9).samples, scored().samples)["intervals"]["auc"][0] > 0


def test_one_negative_patient_says_little_of_the_auc():
    p = np.linspace(0, 1, 41)
    labels = np.where(np.arange(41) == 10, 0, 1)
    summary = summarise(Scored(labels, np.c_[1 - p, p], np.arange(41), 1))
    low, high = summary["intervals"]["auc"]
    assert low < 0.1 < summary["auc"] == 0.75 < 0.99 < high


def test_the_band_of_a_roc_curve_is_that_of_a_bootstrap_by_patient():
    rng, rates = np.random.default_rng(0), np.array([0.1, 0.3, 0.6])
    labels = np.arange(300) % 2
    score = special.expit(labels + rng.standard_normal(300))

    def at_rates(rows):
        return np.interp(rates, *roc_curve(labels[rows], score[rows])[:2])

    expected = np.percentile(
        [at_rates(rng.integers(300, size=300)) for _ in range(600)], [2.5, 97.5], 0
    )
    thrice = Scored(labels, np.c_[1 - score, score], np.arange(300), 1).take(
        np.arange(300).repeat(3)
    )
    np.testing.assert_allclose(roc_band(thrice, rates), expected, atol=0.03)


@pytest.mark.parametrize(("metric", "positive"), [("precision", 1), ("npv", 0)])
def test_a_perfect_predictive_value_is_as_unsure_as_its_few_calls(metric, positive):
    labels, p = np.repeat([1, 0], 100), np.where(np.arange(200) < 12, 0.9, 0.1)
    found = summarise(Scored(labels, np.c_[1 - p, p], np.arange(200), positive))
    assert found["intervals"][metric] == pytest.approx(stats.binomtest(12, 12).proportion_ci())
