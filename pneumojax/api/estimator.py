"""A recipe as a scikit-learn classifier."""

import contextlib
import os
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from pneumojax import recipes
from pneumojax.core import settings
from pneumojax.core.errors import InputError, unknown
from pneumojax.data import Dataset, classes, sources
from pneumojax.data.annotations import Listing, tidy
from pneumojax.data.config import Use
from pneumojax.data.readers import building
from pneumojax.metrics.decision import Decided
from pneumojax.pipeline.experiment import Experiment, defaults
from pneumojax.pipeline.stages import fitting, study


class RecipeClassifier(ClassifierMixin, BaseEstimator):
    """A recipe as a scikit-learn classifier of images, of paths to them, or of feature vectors.

    It fits the recipe's network and chain, and no controls. If it needs validation rows, to choose
    an epoch or to calibrate, it draws them from the rows that it is given.

    Args:
        recipe, preset: As for `run`.
        params: Any setting, with `__` for its dot, such as `graph__k=8`.

    Attributes:
        model_: The fitted model, as `load` returns one. Its classes are numbered from `c000`.
    """

    def __init__(self, recipe: str = "cgnet", preset: str = recipes.DEFAULT_PRESET, **params: Any):
        self.recipe, self.preset = recipe, preset
        self._params = params

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, every setting. Without, those that were set, which is what `clone` needs."""
        found = {"recipe": self.recipe, "preset": self.preset}
        if deep:
            with contextlib.suppress(InputError):  # `fit` says what is wrong.
                found |= {
                    e.key.replace(".", "__"): e.value for e in settings.walk(self._resolved())
                }
        return found | self._params

    def set_params(self, **params: Any) -> Self:
        known = [entry.key.replace(".", "__") for entry in settings.walk(defaults())]
        for name, value in params.items():
            if name in ("recipe", "preset"):
                setattr(self, name, value)
            elif name in known:
                self._params = self._params | {name: value}
            else:
                raise unknown("parameter", name, known)
        return self

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        given = ", ".join(f"{name}={value!r}" for name, value in self.get_params(False).items())
        return f"{type(self).__name__}({given})"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _resolved(self) -> Experiment:
        changes = {name.replace("__", "."): value for name, value in self._params.items()}
        return recipes.resolve(self.recipe, self.preset, changes)

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        patients: ArrayLike | None = None,
        sites: ArrayLike | None = None,
    ) -> Self:
        """
        Args:
            X: Features `[n, width]`, images `[n, height, width]`, or `n` paths.
            patients: Each row's, so that its validation rows are other people.
            sites: Each row's, for the multi-site GCN.
        """
        experiment = self._resolved()
        if experiment.data.classes or experiment.data.merge or experiment.data.sites:
            raise InputError("Select and merge the rows of X and y before fit.")
        check_classification_targets(y)
        self.classes_, numbers = np.unique(column_or_1d(y, warn=True), return_inverse=True)
        codes = np.array([f"c{number:03d}" for number in range(len(self.classes_))])
        names = tuple(tidy(str(name)) for name in self.classes_)
        positive = names[-1]  # scikit-learn's rule, where the names have none.
        with contextlib.suppress(*[InputError] * (experiment.data.positive is None)):
            positive, _ = classes.find_positive(names, experiment.data.positive)
        chosen = {"positive": codes[names.index(positive)], "subtypes": False}
        experiment = settings.override(experiment, settings.flatten({"data": chosen}))
        columns = {"labels": codes[numbers], "patients": patients, "sites": sites}
        dataset = self._read(X, experiment, Use.TRAIN, columns)
        self.model_, _ = fitting.fit(experiment, study.for_fitting(experiment, dataset), False)
        return self

    def predict_proba(self, X: Any, sites: ArrayLike | None = None) -> np.ndarray:
        return self._decided(X, sites).probabilities

    def predict(self, X: Any, sites: ArrayLike | None = None) -> np.ndarray:
        """The class at the recipe's operating point, which need not be the likeliest."""
        called = self._decided(X, sites).predicted
        return self.classes_[called]

    def _decided(self, X: Any, sites: ArrayLike | None) -> Decided:
        check_is_fitted(self, "model_")
        dataset = self._read(X, self.model_.experiment, Use.PREDICT, {"sites": sites})
        return self.model_.decide(dataset)

    def _read(self, X: Any, experiment: Experiment, use: Use, columns: dict[str, Any]) -> Dataset:
        how = building.Reading(experiment.network.image_size, experiment.data, use)
        given = {name: np.asarray(values) for name, values in columns.items() if values is not None}
        if np.ndim(X) == 1 and all(isinstance(path, str | os.PathLike) for path in X):
            if any(len(values) != len(X) for values in given.values()):
                raise InputError(
                    f"There are {len(X)} paths, and another number of labels or sites."
                )
            files = [Path(path).expanduser() for path in X]
            texts = {name: values.astype(str).tolist() for name, values in given.items()}
            ids = {"ids": [file.as_posix() for file in files]}
            dataset = building.from_files(Listing(files, ids | texts), "images", how)
            if dataset.skipped or len(dataset) != len(files):
                raise InputError(
                    "Every row needs one answer, so unreadable images cannot be skipped, and a "
                    "volume's slices must be named one by one, as scan.nii.gz#40."
                )
        else:
            x = validate_data(self, X, reset=use is Use.TRAIN, allow_nd=True)
            dataset = building.from_arrays(
                {"features" if x.ndim == 2 else "images": x} | given, "X", how
            )
        return sources.with_copies(dataset, how.config) if use is Use.TRAIN else dataset
