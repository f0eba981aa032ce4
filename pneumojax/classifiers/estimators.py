"""scikit-learn's classifiers behind one adapter, which stores them as arrays and not as pickles."""

import abc
import contextlib
import dataclasses
import threading
import warnings
from typing import Any

import jax
import numpy as np
from jax import Array
from scipy import special

from pneumojax.classifiers import trees
from pneumojax.core import progress
from pneumojax.core.errors import InputError
from pneumojax.core.scaling import standardise, standardiser
from pneumojax.core.settings import setting
from pneumojax.core.steps import Arrays
from pneumojax.data import Features

# scikit-learn is imported late as it is slow, and two threads that import it at once can deadlock.
_IMPORTING = threading.Lock()


class Estimator(abc.ABC):
    """Subclass it as a frozen dataclass whose `estimator` is a tree, a forest, gradient boosting
    or a logistic regression. Prediction needs NumPy alone, so it outlives scikit-learn's versions.
    """

    @abc.abstractmethod
    def estimator(self, seed: int) -> Any:
        """An unfitted scikit-learn classifier."""

    def fit(self, train: Features, labels: np.ndarray, key: Array) -> Arrays:
        with _IMPORTING:
            from sklearn.exceptions import ConvergenceWarning

        state = standardiser(train.vectors)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = self.estimator(int(jax.random.key_data(key)[-1]))
            fitted.fit(standardise(state, train.vectors), labels)
        sample = train.take(np.arange(0, len(train), max(1, len(train) // 64)))
        with contextlib.suppress(AttributeError):  # Other kinds of estimator lack what is read.
            state |= _linear(fitted) if hasattr(fitted, "coef_") else trees.to_arrays(fitted)
            expected = fitted.predict_proba(standardise(state, sample.vectors))
            if np.allclose(Estimator.predict(self, state, sample), expected, atol=1e-5):
                return state
        raise InputError(
            f"{type(fitted).__name__} cannot be stored as arrays. Use a decision tree, a forest, "
            "GradientBoostingClassifier or LogisticRegression, or write `fit` and `predict`."
        )

    def predict(self, state: Arrays, held_out: Features) -> np.ndarray:
        x = standardise(state, held_out.vectors)
        return _softmax(state, x) if "weights" in state else trees.predict(state, x)


def _linear(fitted: Any) -> Arrays:
    """With two classes scikit-learn keeps one logit. The other is zero."""
    missing = len(fitted.classes_) - len(fitted.coef_)
    return {
        "weights": np.pad(fitted.coef_.T, ((0, 0), (missing, 0))),
        "bias": np.pad(fitted.intercept_, (missing, 0)),
    }


def _softmax(state: Arrays, x: np.ndarray) -> np.ndarray:
    return special.softmax(x @ state["weights"] + state["bias"], 1)


def _weighting(balance: bool) -> str | None:
    return "balanced" if balance else None


SLOW_SVM = 10_000  # Rows from which a fit takes some seconds.
BALANCE = "Weight the rows so that every class counts equally"


@dataclasses.dataclass(frozen=True)
class Logistic(Estimator):
    def estimator(self, seed: int) -> Any:
        with _IMPORTING:
            from sklearn.linear_model import LogisticRegression

        return LogisticRegression(alpha=10, class_weight="balanced", max_iter=300)


@dataclasses.dataclass(frozen=True)
class Softmax(Logistic):
    """The network's own output. Features that come without one get a logistic regression."""

    def placed(self, after_others: bool) -> Logistic:
        return Logistic() if after_others else self  # The network's output would ignore them.

    def reads_vectors(self) -> bool:
        return False

    def learns(self) -> bool:
        return False

    def fit(self, train: Features, labels: np.ndarray, key: Array) -> Arrays:
        return super().fit(train, labels, key) if train.scores is None else {}

    def predict(self, state: Arrays, held_out: Features) -> np.ndarray:
        return super().predict(state, held_out) if held_out.scores is None else held_out.scores


@dataclasses.dataclass(frozen=True)
class Tree(Estimator):
    depth: int | None = setting(None, "Most levels of the decision tree", 1)
    balance: bool = setting(True, BALANCE)

    def estimator(self, seed: int) -> Any:
        with _IMPORTING:
            from sklearn.tree import DecisionTreeClassifier

        return DecisionTreeClassifier(
            max_depth=self.depth, class_weight=_weighting(self.balance), random_state=seed
        )


@dataclasses.dataclass(frozen=True)
class Forest(Estimator):
    trees: int = setting(100, "Trees of the random forest", 1, 10_000)
    depth: int | None = setting(None, "Most levels of a tree", 1)
    balance: bool = setting(True, BALANCE)

    def estimator(self, seed: int) -> Any:
        with _IMPORTING:
            from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier(
            self.trees,
            max_depth=self.depth,
            class_weight=_weighting(self.balance),
            random_state=seed,
            n_jobs=-1,
        )


@dataclasses.dataclass(frozen=True)
class Boosting(Estimator):
    rounds: int = setting(200, "Rounds of gradient boosting", 1, 10_000)
    learning_rate: float = setting(0.01, "Share of each round's correction", 1e-6, 1)
    depth: int = setting(5, "Most levels of a tree", 1)

    def estimator(self, seed: int) -> Any:
        with _IMPORTING:
            from sklearn.ensemble import GradientBoostingClassifier

        return GradientBoostingClassifier(
            n_estimators=self.rounds,
            learning_rate=self.learning_rate,
            max_depth=self.depth,
            random_state=seed,
        )


@dataclasses.dataclass(frozen=True)
class SVM:
    """An RBF machine for each class against the rest, on standardised features.

    A logistic regression on their cross-validated margins turns them into probabilities.
    """

    c: float = setting(1.0, "Penalty on margin violations", 1e-6, 1e6)
    gamma: float | None = setting(None, "The kernel is exp(-gamma d²); by default 1 / features", 0)
    balance: bool = setting(True, BALANCE)

    def fit(self, train: Features, labels: np.ndarray, key: Array) -> Arrays:
        with _IMPORTING:
            from sklearn import linear_model, model_selection, multiclass, svm

        state = standardiser(train.vectors)
        x, weighting = standardise(state, train.vectors), _weighting(self.balance)
        gamma = 1 / x.shape[1] if self.gamma is None else self.gamma
        machines = multiclass.OneVsRestClassifier(
            svm.SVC(C=self.c, gamma=gamma, class_weight=weighting)
        )
        enough = np.bincount(labels).min() >= 3
        folds = list(model_selection.StratifiedKFold(3).split(x, labels)) if enough else []
        with progress.bar("Fitting the SVM" * (len(x) > SLOW_SVM), len(folds) + 1) as advance:
            parts = []
            for rows, held_out in folds:
                parts.append(machines.fit(x[rows], labels[rows]).decision_function(x[held_out]))
                advance(1)
            machines.fit(x, labels)
            advance(1)
        if enough:
            margins = np.concatenate(parts)[np.argsort(np.concatenate([f[1] for f in folds]))]
        else:
            margins = machines.decision_function(x)
        calibration = linear_model.LogisticRegression(class_weight=weighting, max_iter=1000)
        calibration.fit(margins.reshape(len(x), -1), labels)
        duals = np.zeros((len(x), len(machines.estimators_)))
        for column, machine in zip(duals.T, machines.estimators_, strict=True):
            column[machine.support_] = machine.dual_coef_[0]
        return (
            state
            | _linear(calibration)
            | {
                "gamma": np.array([gamma]),
                "support": x[duals.any(1)],
                "duals": duals[duals.any(1)],
                "offsets": np.concatenate([machine.intercept_ for machine in machines.estimators_]),
            }
        )

    def margins(self, state: Arrays, vectors: np.ndarray) -> np.ndarray:
        support, parts = state["support"], []
        for x in np.split(standardise(state, vectors), range(1024, len(vectors), 1024)):
            squared = (x**2).sum(1)[:, None] + (support**2).sum(1) - 2 * x @ support.T
            parts.append(np.exp(-state["gamma"] * squared) @ state["duals"] + state["offsets"])
        return np.concatenate(parts)

    def predict(self, state: Arrays, held_out: Features) -> np.ndarray:
        return _softmax(state, self.margins(state, held_out.vectors))
