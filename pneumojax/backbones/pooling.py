"""Maximum and average pooling, with PyTorch's conventions at the border."""

from flax import nnx
from jax import Array


def max_pool(x: Array, size: int, stride: int, padding: int = 0) -> Array:
    return nnx.max_pool(x, (size, size), (stride, stride), [(padding, padding)] * 2)


def average_pool(x: Array, size: int, stride: int, padding: int = 0) -> Array:
    return nnx.avg_pool(x, (size, size), (stride, stride), [(padding, padding)] * 2)
