import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from pneumojax.metrics.decision import Decision, decide, mean_offsets, threshold


def overconfident(rows, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    logits = 2 * rng.standard_normal((rows, classes)) + np.arange(classes)
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    return special.softmax(3 * logits - np.arange(classes), 1), labels, special.softmax(logits, 1)


def test_calibration_is_a_logistic_regression_on_the_log_odds():
    p, labels, _ = overconfident(5000)
    odds = np.log(p[:, 1:] / p[:, :1])
    expected = LogisticRegression(alpha=1e-9, tol=1e-8).fit(odds, labels).predict_proba(odds)
    found = decide(Decision(calibrate=True).fit(p, labels, 1), p).probabilities
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_calibration_recovers_the_true_probabilities_of_three_classes():
    p, labels, true = overconfident(20_000, 3)
    found = decide(Decision(calibrate=True).fit(p, labels, 1), p).probabilities
    assert np.abs(found - true).max() < 0.04 < np.abs(p - true).max()


def test_flawless_votes_do_not_become_certainty():
    labels = np.arange(40) % 2
    found = decide(Decision(calibrate=True).fit(np.eye(2)[labels], labels, 1), np.eye(2))
    np.testing.assert_allclose(found.probabilities.diagonal(), 21 / 22, atol=0.02)


def test_the_balanced_point_is_the_prevalence_and_raises_balanced_accuracy():
    p, labels, _ = overconfident(20_000)
    state = Decision(True, "balanced").fit(p, labels, 1)
    found = decide(state, p)
    assert threshold(state["offsets"], 1) == pytest.approx(labels.mean())
    np.testing.assert_array_equal(found.predicted, found.probabilities[:, 1] > labels.mean())
    likeliest = found.probabilities.argmax(1)
    assert balanced_accuracy_score(labels, found.predicted) > balanced_accuracy_score(
        labels, likeliest
    )


@given(st.integers(0, 99), st.integers(2, 4), st.floats(0.01, 1), st.booleans())
def test_a_named_sensitivity_is_just_reached(seed, classes, wanted, calibrate):
    p, labels, _ = overconfident(400, classes, seed)
    state = Decision(calibrate, sensitivity=wanted).fit(p, labels, 0)
    found = decide(state, p).predicted[labels == 0] == 0
    assert wanted - 1e-9 <= found.mean() <= wanted + 1 / len(found)


def test_a_rare_class_leaves_the_output_as_it_is():
    p, *_ = overconfident(40)
    found = decide(Decision(True, "balanced").fit(p, 1 * (np.arange(40) < 3), 1), p)
    np.testing.assert_equal(found, (p, p.argmax(1)))


def test_folds_average_their_thresholds_also_at_the_extremes():
    offsets = mean_offsets([np.array([0, -690.0]), *[np.zeros(2)] * 4])
    assert threshold(offsets, 1) == pytest.approx(0.6)


def test_a_temperature_alone_is_a_regression_with_no_intercept_and_changes_no_call():
    p, labels, _ = overconfident(5000)
    odds = np.log(p[:, 1:] / p[:, :1])
    regression = LogisticRegression(alpha=1e-9, tol=1e-8, fit_intercept=False).fit(odds, labels)
    found = decide(Decision(calibrate=True, bias=False).fit(p, labels, 1), p)
    np.testing.assert_allclose(found.probabilities, regression.predict_proba(odds), atol=2e-3)
    assert (found.predicted == p.argmax(1)).all()
    assert Decision(True, "balanced", bias=False).fit(p, labels, 1)["bias"].any()
