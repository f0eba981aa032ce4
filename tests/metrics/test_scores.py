import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from pneumojax.metrics import METRICS
from pneumojax.metrics.scores import scores


def calibration_error(forecast, event, weights):
    bins = np.minimum(np.floor(forecast * 10), 9)
    gaps = [abs(np.sum((weights * (forecast - event))[bins == b])) for b in range(10)]
    return sum(gaps) / weights.sum()


@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(0, 1))
def test_every_metric_matches_scikit_learn_with_ties_and_weights(seed, count, positive):
    rng = np.random.default_rng(seed)
    labels = np.r_[np.arange(count), rng.integers(count, size=40)]
    p = rng.integers(1, 5, (len(labels), count)) + 2 * np.eye(count)[labels]
    p /= p.sum(1, keepdims=True)
    w = rng.integers(1, 4, len(labels)).astype(float)
    called, weighted = p.argmax(1), {"sample_weight": w}
    reported = [positive] if count == 2 else range(count)

    def each(function, output, **options):
        return np.mean([function(labels == c, output(c), **weighted, **options) for c in reported])

    expected = {
        "accuracy": sk.accuracy_score(labels, called, **weighted),
        "balanced_accuracy": sk.balanced_accuracy_score(labels, called, **weighted),
        "sensitivity": each(sk.recall_score, lambda c: called == c),
        "specificity": each(sk.recall_score, lambda c: called == c, pos_label=0),
        "precision": each(sk.precision_score, lambda c: called == c, zero_division=0),
        "npv": each(sk.precision_score, lambda c: called == c, zero_division=0, pos_label=0),
        "f1": each(sk.f1_score, lambda c: called == c),
        "mcc": sk.matthews_corrcoef(labels, called, **weighted),
        "auc": each(sk.roc_auc_score, lambda c: p[:, c]),
        "average_precision": each(sk.average_precision_score, lambda c: p[:, c]),
        "brier": sk.brier_score_loss(labels, p, **weighted),
        "calibration_error": calibration_error(p[:, positive], labels == positive, w)
        if count == 2
        else calibration_error(p.max(1), called == labels, w),
    }
    ours = scores(labels, p, positive, w[None], p.argmax(1))
    assert {name: ours[name][0] for name in METRICS} == pytest.approx(expected)
