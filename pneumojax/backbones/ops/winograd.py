"""3×3 convolution by Winograd's F(4×4, 3×3), with a quarter of the multiplications.

Each 6×6 tile and the kernel are evaluated as polynomials at six points in each direction,
multiplied there, and interpolated back to 4×4 outputs (Lavin and Gray, 2016).
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pneumojax.backbones.ops.products import mix, overlap_add
from pneumojax.backbones.ops.windows import Pair, Window
from pneumojax.kernels.platforms import materialize

TILE, SIDE = 4, 6
# With infinity. These round less than the usual 0, ±1 and ±2.
POINTS = (0, 1, -1, 0.5, -2)


def _evaluation(terms: int) -> np.ndarray:
    return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])


INPUT = np.linalg.inv(_evaluation(SIDE)).T
OUTPUT = _evaluation(TILE)
KERNEL = np.kron(_evaluation(3), _evaluation(3)).astype(np.float32)


def tile_counts(shape: tuple[int, ...], window: Window) -> tuple[int, int]:
    rows, columns = window.positions(shape)
    return -(-rows // TILE), -(-columns // TILE)


def _spread(x: Array, weights: np.ndarray) -> Array:
    """`[36, tiles, channels]`, from tiles that start `TILE` apart."""
    side = weights.shape[1]
    for new, axis in ((0, 1), (1, 3)):
        last = x.shape[axis] - side
        parts = [lax.slice_in_dim(x, i, i + last + 1, TILE, axis) for i in range(side)]
        x = mix(weights, parts, new)
    return x.reshape(len(KERNEL), -1, x.shape[-1])


def _gathered(y: Array, weights: np.ndarray, starts: Pair, shape: tuple[int, ...]) -> Array:
    """The transpose of `_spread`, from `[6, 6, n, down, across, channels]` to maps."""
    y = overlap_add(weights.T, [y[:, i] for i in range(SIDE)], 3, TILE, starts[1], shape[2])
    return overlap_add(weights.T, [y[i] for i in range(SIDE)], 1, TILE, starts[0], shape[1])


def _filled(x: Array, window: Window) -> Array:
    """Padded as the window asks, and then to whole tiles."""
    more = [(0, -length % TILE) for length in window.positions(x.shape)]
    return materialize(window._replace(padding=np.add(window.padding, more).tolist()).pad(x))


def _by_tile(y: Array, shape: tuple[int, ...], window: Window) -> Array:
    return materialize(y.reshape(SIDE, SIDE, shape[0], *tile_counts(shape, window), -1))


def forward(x: Array, kernel: Array, window: Window) -> tuple[Array, tuple[Array, Array]]:
    """The convolution, and the two factors that `backward` needs."""
    tiles = _spread(_filled(x, window), INPUT)
    factors = jnp.dot(KERNEL, kernel.reshape(9, -1)).reshape(-1, *kernel.shape[2:])
    y = _by_tile(tiles @ factors, x.shape, window)
    return _gathered(y, OUTPUT, (0, 0), (len(x), *window.positions(x.shape))), (tiles, factors)


def backward(
    tiles: Array, factors: Array, dy: Array, window: Window, shape: tuple[int, ...]
) -> tuple[Array, Array]:
    change = _spread(_filled(dy, Window((1, 1))), OUTPUT)
    dkernel = jnp.dot(KERNEL.T, (tiles.mT @ change).reshape(len(KERNEL), -1))
    dtiles = _by_tile(jnp.einsum("pto,pco->ptc", change, factors), shape, window)
    (top, _), (left, _) = window.padding
    return _gathered(dtiles, INPUT, (top, left), shape), dkernel.reshape(3, 3, *factors.shape[1:])
