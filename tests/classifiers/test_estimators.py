import subprocess
import sys

import jax
import numpy as np
import pytest
from sklearn import datasets, ensemble, multiclass, neighbors, pipeline, preprocessing, svm

from pneumojax import InputError
from pneumojax import classifiers as steps

KEY = jax.random.key(7)


@pytest.fixture(params=[2, 3], ids=["two classes", "three classes"])
def rows(request, as_features):
    x, y = datasets.make_classification(
        260, 8, n_informative=4, n_classes=request.param, random_state=0
    )
    x = x * np.geomspace(0.1, 100, 8) + 5
    return as_features(x[:200]), y[:200], as_features(x[200:]), y[200:]


def scaled(estimator, train, labels):
    model = pipeline.make_pipeline(preprocessing.StandardScaler(), estimator)
    return model.fit(train.vectors.astype(float), labels)


@pytest.mark.parametrize(
    "step",
    [steps.Tree(), steps.Forest(20, 4), steps.Boosting(15, 0.2, 3), steps.Logistic()],
    ids=repr,
)
def test_the_stored_arrays_predict_as_scikit_learn_does(step, rows):
    train, labels, held_out, _ = rows
    state = step.fit(train, labels, KEY)
    assert all(array.dtype.kind in "iuf" for array in state.values())
    expected = scaled(step.estimator(7), train, labels).predict_proba(np.float64(held_out.vectors))
    np.testing.assert_allclose(step.predict(state, held_out), expected, atol=1e-6)


def test_the_svm_has_scikit_learns_margins(rows):
    train, labels, held_out, truth = rows
    step = steps.SVM(c=3)
    state = step.fit(train, labels, KEY)
    machines = multiclass.OneVsRestClassifier(svm.SVC(C=3, gamma=1 / 8, class_weight="balanced"))
    expected = scaled(machines, train, labels).decision_function(np.float64(held_out.vectors))
    margins = step.margins(state, held_out.vectors)
    np.testing.assert_allclose(margins, expected.reshape(60, -1), atol=1e-3)
    assert (step.predict(state, held_out).argmax(1) == truth).mean() > 0.65


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
def test_knn_votes_as_scikit_learn_does(metric, rows):
    train, labels, held_out, _ = rows
    step = steps.KNN(5, metric)
    expected = neighbors.KNeighborsClassifier(5, metric=metric).fit(
        np.float64(train.vectors), labels
    )
    found = step.predict(step.fit(train, labels, KEY), held_out)
    np.testing.assert_allclose(found, expected.predict_proba(np.float64(held_out.vectors)))


def test_hamming_counts_unequal_features(as_features):
    step, train = steps.KNN(1, "hamming"), as_features([[1, 2, 900], [1.1, 2.1, 3]])
    found = step.predict(step.fit(train, np.array([0, 1]), KEY), as_features([[1, 2, 3]]))
    assert found.tolist() == [[1, 0]]


def test_an_mlp_learns_what_gnet_cannot(as_features):
    x = np.random.default_rng(0).standard_normal((400, 2))
    rows, labels = as_features(x), (x.prod(1) > 0).astype(np.int32)
    right = [
        (step.predict(step.fit(rows, labels, KEY), rows).argmax(1) == labels).mean()
        for step in (steps.MLP(learning_rate=0.02), steps.GNet(learning_rate=0.02))
    ]
    assert right[0] > 0.9 > 0.7 > right[1]


def test_the_site_alone_gives_its_shares_and_a_new_site_the_prior(as_features):
    step, train = steps.SitePrior(), as_features(np.zeros((5, 1)), list("aaabb"))
    state = step.fit(train, np.array([0, 0, 1, 1, 1]), KEY)
    found = step.predict(state, as_features(np.zeros((3, 1)), ["b", "new", "a"]))
    np.testing.assert_allclose(found[:, 1], [1, 3 / 5, 1 / 3])


@pytest.mark.parametrize(
    "kind", [ensemble.AdaBoostClassifier, ensemble.HistGradientBoostingClassifier]
)
def test_an_estimator_that_the_arrays_would_misread_is_refused(kind, rows):
    class Other(steps.Estimator):
        def estimator(self, seed):
            return kind()

    with pytest.raises(InputError, match="cannot be stored"):
        Other().fit(*rows[:2], KEY)


def test_threads_may_be_the_first_to_fit():
    script = """
import jax, numpy as np
from concurrent.futures import ThreadPoolExecutor
from pneumojax.classifiers import SVM, Softmax
from pneumojax.data import Features

names, labels = np.arange(40).astype(str), np.arange(40) % 2
rows = Features(np.float32(np.c_[labels, range(40)]), None, names, names, names)
steps, key = [SVM(), Softmax()], jax.random.key(0)
with ThreadPoolExecutor(2) as threads:
    assert all(threads.map(lambda step: step.fit(rows, labels, key), steps))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
