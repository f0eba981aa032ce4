import numpy as np
import pytest
from scipy import stats

from pneumojax import metrics
from pneumojax.metrics import seeds


def test_with_no_other_doubt_it_is_students_interval_and_test():
    values = np.array([0.03, 0.01, 0.025, 0.02])
    samples = seeds.widened({"auc": np.full(1001, values.mean())}, {"auc": values})
    exact = stats.ttest_1samp(values, 0)
    found = metrics.estimates(samples)["intervals"]["auc"]
    assert found == pytest.approx(exact.confidence_interval(), abs=3e-4)
    assert seeds.p_value(samples["auc"]) == pytest.approx(exact.pvalue, abs=4e-3)


def test_seeds_of_one_method_seldom_differ():
    rng, claims = np.random.default_rng(0), []
    for _ in range(300):
        both = [
            seeds.widened(
                {"auc": own.mean() + np.r_[0, rng.normal(0, 0.002, 1000)]}, {"auc": own}, n
            )
            for n, own in enumerate(rng.normal(0.9, 0.01, (2, 3)))
        ]
        claims.append(seeds.p_value(both[0]["auc"] - both[1]["auc"]) < 0.05)
    assert np.mean(claims) <= 0.05
