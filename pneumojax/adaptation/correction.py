"""A logistic regression that is pulled towards given logits."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from pneumojax.kernels.geometry import matmul

STEPS, MOMENTUM = 100, 0.85


class Inputs(NamedTuple):
    """
    Attributes:
        terms: Logits of several kinds, `[n, classes, kinds]`.
        features: `[n, f]`.
    """

    terms: Any
    features: Any

    def take(self, rows: Any) -> "Inputs":
        return Inputs(self.terms[rows], self.features[rows])


class Correction(NamedTuple):
    """A weight for each kind of term, `[kinds]`, and for each feature and class, `[f, classes]`."""

    mix: Any
    weights: Any

    def __call__(self, inputs: Inputs) -> Any:
        return inputs.terms @ self.mix + inputs.features @ self.weights


def fit(start: Array, inputs: Inputs, labels: Array, counts: Array) -> Correction:
    """What is best added to the logits `start`, if each of its weights has a standard normal prior.

    Args:
        counts: `[fits, n]`, from 0 to 1. Each row of them gives a fit, on the result's first axis.
    """

    def inverse_bound(x: Array) -> Array:
        """Softmax curves by at most a half, and splitting the weights in two doubles that."""
        return jnp.linalg.inv(jnp.eye(x.shape[1]) + matmul(x.T, x))

    used = counts.max(0)[:, None] ** 0.5
    terms, features = inputs.terms * used[..., None], inputs.features * used
    bounds = Correction(inverse_bound(terms.reshape(-1, terms.shape[2])), inverse_bound(features))
    optimizer = optax.sgd(1, MOMENTUM, nesterov=True)

    def one(count: Array) -> Correction:
        def loss(correction: Correction) -> Array:
            logits = start + correction(inputs)
            losses = optax.softmax_cross_entropy(logits, jax.nn.one_hot(labels, start.shape[1]))
            return count @ losses + sum(jnp.sum(part**2) for part in correction) / 2

        def step(carry: Any, _: None) -> Any:
            correction, state = carry
            move, state = optimizer.update(
                jax.tree.map(matmul, bounds, jax.grad(loss)(correction)), state
            )
            return (optax.apply_updates(correction, move), state), None

        zero = Correction(jnp.zeros(terms.shape[2]), jnp.zeros((features.shape[1], start.shape[1])))
        return lax.scan(step, (zero, optimizer.init(zero)), length=STEPS)[0][0]

    with jax.default_matmul_precision("highest"):
        return jax.vmap(one)(counts)
