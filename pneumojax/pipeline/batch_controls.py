"""The paper's batches in two orders, to show what sorting them by class does.

This is the only code that lets a held-out label near a model. Its output goes to the controls of
the report and nowhere else.
"""

import jax
import numpy as np
from jax import Array

from pneumojax import kernels
from pneumojax.classifiers import Classifier
from pneumojax.data.dataset import Features, seeded_hashes

SMALL_SET = 1000
CONTROLS = {"shuffled_batches": False, "sorted_batches": True}


def paper_batches(training_rows: int) -> tuple[int, int]:
    """The paper's batch size and `k`: for its X-rays, or for its much smaller CT set."""
    return (128, 96) if training_rows >= SMALL_SET else (32, 28)


def batch_controls(
    classifier: Classifier, parts: dict[str, tuple[Features, np.ndarray]], key: Array
) -> dict[str, dict[str, np.ndarray]]:
    """Probabilities of each control on each of `parts` but `train`, which it is fitted on."""
    size, k = paper_batches(len(parts["train"][0]))
    seed = int(jax.random.key_data(key)[-1])
    hashes = {
        split: seeded_hashes(features.digests, seed) for split, (features, _) in parts.items()
    }

    def reconstruct(split: str, by_class: bool) -> Features:
        features, labels = parts[split]
        order = np.lexsort((hashes[split], labels * by_class))
        vectors = kernels.reconstruct_features(features.vectors[order], k, batch_size=size)
        return features.with_vectors(np.asarray(vectors)[np.argsort(order)])

    results = {}
    for name, by_class in CONTROLS.items():
        state = classifier.fit(reconstruct("train", by_class), parts["train"][1], key)
        results[name] = {
            split: classifier.predict(state, reconstruct(split, by_class))
            for split in parts
            if split != "train"
        }
    return results
