"""Where the cells of a feature map lie in the image.

Stretching a map over the image is wrong for most networks: in a ResNet, the first cell is centred
on the first pixel, and stretching moves every cell by half a stride.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Var
from jax.typing import ArrayLike

from pneumojax.backbones import inner
from pneumojax.backbones.network import Encoder
from pneumojax.kernels.platforms import compiling_for


class Centers(NamedTuple):
    """The centres of the rows and of the columns of a map, from 0 to 1 across the image."""

    rows: np.ndarray
    columns: np.ndarray


# For the height and for the width: the centre of the first cell, and the step to the next.
Grid = np.ndarray


def cell_centers(encoder: Encoder, image_size: int, layer: str | None = None) -> Centers:
    """The centres of the receptive fields of the last feature maps, or of those named `layer`.

    They are read from the convolutions, pools, pads and slices that the backbone traces to.
    Tokens lie where the last maps of their shape did. If a backbone changes the resolution in
    another way, its cells are taken to tile the image evenly.
    """

    def maps(encoder: Encoder, images: jax.Array) -> jax.Array:
        return encoder.maps(images) if layer is None else inner.select(encoder, images, (layer,))[0]

    with compiling_for("gpu"):
        traced = jax.make_jaxpr(maps)(encoder, jnp.zeros((1, image_size, image_size), jnp.uint8))
    grids: list[Grid | None] = [None] * len(traced.jaxpr.invars)
    by_shape: dict[tuple[int, ...], Grid] = {}
    (grid,) = _follow(traced.jaxpr, [*grids[1:], _tiling((image_size, image_size))], by_shape)
    shape = traced.out_avals[0].shape[1:3]
    grid = by_shape.get(shape, _tiling(shape)) if grid is None else grid
    return Centers(
        *(first + step * np.arange(n) for (first, step), n in zip(grid, shape, strict=True))
    )


def upsample(maps: ArrayLike, centers: Centers, shape: tuple[int, int]) -> np.ndarray:
    """Maps `[..., rows, columns]` at the pixels of an image of any `shape`.

    Values are bilinear between the cells' centres, and constant beyond the outermost.
    """

    def weights(cells: np.ndarray, length: int) -> np.ndarray:
        pixels = (np.arange(length) + 0.5) / length
        return np.array([np.interp(pixels, cells, one) for one in np.eye(len(cells))], np.float32)

    rows, columns = map(weights, centers, shape)
    return rows.T @ np.asarray(maps, np.float32) @ columns


def peak(heat: np.ndarray, centers: Centers, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The row and column of an image of this `shape` at the centre of a map's hottest cell."""
    each = zip(centers, np.unravel_index(heat.argmax(), heat.shape), shape, strict=True)
    return tuple(min(length - 1, max(0, int(own[at] * length))) for own, at, length in each)


def _tiling(shape: tuple[int, ...]) -> Grid:
    return np.array([(0.5 / count, 1 / count) for count in shape])


def _follow(
    jaxpr: Jaxpr, inputs: list[Grid | None], by_shape: dict[tuple[int, ...], Grid]
) -> list[Grid | None]:
    """The grid of each output, or None where it is not known to be a map of the image.

    Args:
        by_shape: Gains the last grid that was met for each number of rows and columns.
    """
    grids = dict(zip(jaxpr.invars, inputs, strict=True))

    def read(atoms: Any) -> list[Grid | None]:
        return [grids.get(atom) if isinstance(atom, Var) else None for atom in atoms]

    for equation in jaxpr.eqns:
        given = read(equation.invars)
        if all(grid is None for grid in given):
            continue
        called = equation.params.get("jaxpr") or equation.params.get("call_jaxpr")
        if called and equation.primitive.name != "scan":
            results = _follow(getattr(called, "jaxpr", called), given, by_shape)
        else:
            results = [_step(equation, given, output) for output in equation.outvars]
        for output, grid in zip(equation.outvars, results, strict=True):
            grids[output] = grid
            if grid is not None:
                by_shape[output.aval.shape[1:3]] = grid  # type: ignore[attr-defined]
    return read(jaxpr.outvars)


def _step(equation: JaxprEqn, given: list[Grid | None], output: Any) -> Grid | None:
    if given[0] is not None and (window := _window(equation)):
        (first, step), (shift, stride) = given[0].T, window
        return np.stack([first + step * shift, step * stride], 1)
    operands: Any = equation.invars
    for operand, grid in zip(operands, given, strict=True):
        if grid is not None and operand.aval.shape[1:3] == output.aval.shape[1:3]:
            return grid
    return None


def _window(equation: JaxprEqn) -> tuple[np.ndarray, np.ndarray] | None:
    """Where an operation's first output lies among its input's cells, and its stride."""
    name, given = equation.primitive.name, equation.params
    operands: Any = equation.invars
    if operands[0].aval.ndim != 4:
        return None
    if name == "conv_general_dilated" and given["lhs_dilation"] == (1, 1):
        sizes = np.take(operands[1].aval.shape, given["dimension_numbers"].rhs_spec[2:])
        middle = (sizes - 1) * given["rhs_dilation"] / 2
        return middle - np.array(given["padding"])[:, 0], np.array(given["window_strides"])
    if name.startswith("reduce_window"):
        middle = (np.array(given["window_dimensions"]) - 1) * given["window_dilation"] / 2
        return (middle - np.array(given["padding"])[:, 0])[1:3], np.array(given["window_strides"])[
            1:3
        ]
    if name == "slice":
        return np.array(given["start_indices"])[1:3], np.array(given["strides"] or (1,) * 4)[1:3]
    if name == "pad":
        before, _, between = np.array(given["padding_config"])[1:3].T
        return -before / (between + 1), 1 / (between + 1)
    return None
