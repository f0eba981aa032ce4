import jax
import numpy as np
import pytest
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression

from pneumojax.adaptation import correction


def problem(n, classes):
    rng = np.random.default_rng(n)
    labels = np.arange(n) % classes
    terms = rng.standard_normal((n, classes, 2)) + np.eye(classes)[labels, :, None]
    features = rng.standard_normal((n, 7)) + np.eye(classes, 7)[labels]
    return 3 * rng.standard_normal((n, classes)), correction.Inputs(terms, features), labels


@pytest.mark.parametrize(("n", "classes"), [(12, 2), (60, 3), (900, 2)])
def test_each_fit_is_scipys_minimum_on_its_own_rows(n, classes):
    start, inputs, labels = problem(n, classes)
    counts = np.stack([np.ones(n), np.arange(n) % 5 > 0])
    found = jax.jit(correction.fit)(start, inputs, labels, counts)
    for fit, count in enumerate(counts):

        def loss(x, count=count):
            logits = start + inputs.terms @ x[:2] + inputs.features @ x[2:].reshape(7, -1)
            return x @ x / 2 - count @ special.log_softmax(logits, 1)[np.arange(n), labels]

        best = optimize.minimize(loss, np.zeros(2 + 7 * classes)).x
        np.testing.assert_allclose(np.r_[found[0][fit], found[1][fit].ravel()], best, atol=5e-3)


def test_from_nothing_it_is_scikit_learns_logistic_regression():
    start, (terms, x), labels = problem(90, 3)
    found = correction.fit(0 * start, correction.Inputs(0 * terms, x), labels, np.ones((1, 90)))
    expected = LogisticRegression(fit_intercept=False, tol=1e-8).fit(x, labels).coef_.T
    np.testing.assert_allclose(found.weights[0], expected, atol=2e-3)
