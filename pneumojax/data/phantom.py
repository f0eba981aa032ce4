"""Synthetic chest-like images, with lesions at known places, three sites and repeat patients."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

SIZE = 96
Y, X = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j]


class Site(NamedTuple):
    name: str
    gamma: float
    noise: float
    prevalence: float


SITES = (
    Site("north", 1.0, 0.02, 0.6),
    Site("east", 0.8, 0.035, 0.5),
    Site("west", 1.25, 0.025, 0.4),
)


def draw(patients: int = 720, seed: int = 0) -> dict[str, np.ndarray]:
    """The arrays of a source, and `lesions`: the main one's row, column and radius, or zeros."""
    rows = []
    for patient in range(patients):
        rng = np.random.default_rng([seed, patient])
        site = SITES[patient % len(SITES)]
        split = ("train", "test", "train", "validation", "train", "test", "train", "train")[
            patient % 8
        ]
        ill, build = rng.random() < site.prevalence, rng.uniform(0.9, 1.1, 3)
        for visit in range(rng.choice([1, 2, 3], p=[0.7, 0.2, 0.1])):
            image, lesion = _radiograph(rng, build, site, ill)
            name = f"p{patient:04d}"
            label = "pneumonia" if ill else "normal"
            rows.append((image, lesion, f"{name}-{visit}", label, split, site.name, name, True))
    names = ("images", "lesions", "ids", "labels", "splits", "sites", "patients", "synthetic")
    return {
        name: np.array(column) for name, column in zip(names, zip(*rows, strict=True), strict=True)
    }


def _ellipse(x: np.ndarray, y: np.ndarray, width: float, height: float) -> np.ndarray:
    return special.expit(14 * (1 - np.hypot(x / width, y / height)))


def _radiograph(
    rng: np.random.Generator, build: np.ndarray, site: Site, ill: bool
) -> tuple[np.ndarray, np.ndarray]:
    shift = rng.normal(0, 0.03, 2)
    x, y = (X - shift[0]) / build[0], (Y - shift[1]) / build[1]
    heart = _ellipse(x - 0.1, y - 0.3, 0.27 * build[2], 0.27)
    lungs = _ellipse(np.abs(x) - 0.39, y + 0.05, 0.29, 0.62) * (1 - heart)
    ribs = np.maximum(np.sin(24 * build[2] * (y - 0.6 * x**2) + rng.uniform(0, 6)), 0)
    texture = 7 * ndimage.gaussian_filter(rng.standard_normal((SIZE, SIZE)), 2)
    image = 0.08 + 0.58 * _ellipse(x, y - 0.15, 0.85, 1.15) + 0.12 * np.exp(-((x / 0.09) ** 2))
    image += lungs * (0.07 * ribs + 0.02 * texture - 0.42)
    lesion = np.zeros(3)
    if ill:
        at = np.array([rng.uniform(-0.4, 0.15), rng.choice([-1, 1]) * rng.uniform(0.32, 0.5)])
        radius, density = rng.uniform(0.1, 0.22), rng.uniform(0.04, 0.34)
        cloud = np.exp(-((np.hypot(y - at[0], x - at[1]) / radius) ** 2))
        image += density * cloud * lungs * (1 + 0.25 * texture)
        centre = at * build[1::-1] + shift[::-1]
        lesion = np.array([*(centre + 1), radius]) * (SIZE - 1) / 2
    image = np.clip(image * rng.uniform(0.9, 1.1), 0, 1) ** site.gamma
    image += rng.normal(0, site.noise, image.shape)
    return np.rint(255 * np.clip(image, 0, 1)).astype(np.uint8), lesion
