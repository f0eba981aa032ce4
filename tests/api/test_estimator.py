import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from pneumojax import InputError, RecipeClassifier


def test_it_is_searched_as_the_end_of_a_pipeline(vectors):
    x, y, patients = (vectors[name] for name in ("features", "labels", "patients"))
    steps = [("scale", StandardScaler()), ("net", RecipeClassifier("cgnet", classifier="knn"))]
    grid = {"net__graph__k": [2, 16], "net__knn__k": [15]}
    search = GridSearchCV(Pipeline(steps), grid, cv=GroupKFold(2), scoring="roc_auc")
    search.fit(x, y, groups=patients, net__patients=patients)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert search.best_score_ > 0.7
    assert search.best_estimator_["net"].model_.experiment.knn.k == 15


def test_cross_validation_in_other_processes_gives_the_same_scores(vectors):
    estimator = RecipeClassifier("hybrid", "quick", classifier="svm")
    given = (estimator, pd.DataFrame(vectors["features"]), vectors["labels"] == "covid")
    scores = cross_val_score(*given, cv=2)
    assert scores.min() > 0.65
    np.testing.assert_allclose(cross_val_score(*given, cv=2, n_jobs=2), scores)


def test_classes_keep_their_order_and_a_fitted_one_can_be_pickled(vectors):
    x, y = vectors["features"], np.where(vectors["labels"] == "covid", 2, 10)
    fitted = RecipeClassifier("cgnet", "quick", gnet__learning_rate=0.01).fit(x[:300], y[:300])
    found = fitted.predict_proba(x[300:])
    assert fitted.classes_.tolist() == [2, 10]
    assert roc_auc_score(y[300:], found[:, 1]) > 0.7
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict_proba(x[300:]), found)
    with pytest.raises(NotFittedError):
        clone(fitted).predict(x)
    with pytest.raises(ValueError, match="12 features"):
        fitted.predict(x[:, 1:])


def test_images_and_their_files_get_one_answer(image_folder, drawn):
    small = {"network__backbone": "aoctnet", "network__image_size": 24, "train__epochs": 2}
    fitted = RecipeClassifier("dilated-cnn", "quick", **small)
    fitted.fit(drawn["images"], drawn["labels"], patients=drawn["patients"])
    files = [next(image_folder.glob(f"*/*/IM-{name[1:]}.png")) for name in drawn["ids"][:3]]
    found = fitted.predict_proba(drawn["images"][:3])
    np.testing.assert_allclose(fitted.predict_proba(files), found, atol=1e-6)


def test_a_misspelt_parameter_is_named():
    with pytest.raises(InputError, match="Did you mean 'graph__k'"):
        RecipeClassifier().set_params(graph__kk=3)
