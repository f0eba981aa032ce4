"""Fixed changes to every image, in training and after."""

import dataclasses

import numpy as np

from pneumojax.core.cache import fingerprint
from pneumojax.core.settings import setting
from pneumojax.data.dataset import Dataset, Rows


@dataclasses.dataclass(frozen=True)
class Enhancement:
    """The dilated CNN paper's three steps, in order, on grey values that are clipped to [0, 1]."""

    brightness: float = setting(0.0, "Added to every grey value, as a share of the range", -1, 1)
    contrast: float = setting(1.0, "α of αx + β, where β keeps the middle grey in place", 0.1, 10)
    expansion: float = setting(0.0, "Values are multiplied by 1 + this × the image's mean", 0, 10)
    standardize: bool = setting(False, "First give every image the mean 0.5 and the deviation 0.2")

    def __call__(self, images: np.ndarray) -> np.ndarray:
        x = images / np.float32(255)
        if self.standardize:
            mean, deviation = (of(x, (-2, -1), keepdims=True) for of in (np.mean, np.std))
            x = np.clip(0.5 + 0.2 * (x - mean) / np.maximum(deviation, 1e-3), 0, 1)
        x = np.clip(x + self.brightness, 0, 1)
        x = np.clip(self.contrast * (x - 0.5) + 0.5, 0, 1)
        x = np.clip(x * (1 + self.expansion * x.mean((-2, -1), keepdims=True)), 0, 1)
        return np.rint(255 * x).astype(np.uint8)

    def apply(self, dataset: Dataset) -> Dataset:
        """The data as a network sees it. Its digests differ too, as caches go by them."""
        if self == Enhancement():
            return dataset
        inputs, mark = dataset.inputs, fingerprint(self, self(np.arange(256).reshape(16, 16)))
        return dataclasses.replace(
            dataset,
            inputs=_Enhanced(inputs.pool, inputs.index, self),
            digests=np.char.add(dataset.digests, mark),
        )


@dataclasses.dataclass(frozen=True)
class _Enhanced(Rows):
    change: Enhancement

    def __getitem__(self, rows: np.ndarray | slice | int) -> np.ndarray:
        return self.change(super().__getitem__(rows))

    def take(self, rows: np.ndarray) -> Rows:
        return dataclasses.replace(self, index=self.index[rows])
