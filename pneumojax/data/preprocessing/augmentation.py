"""Random changes to training images, made on the device inside the training step."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.ndimage import map_coordinates

from pneumojax.core.settings import setting


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Each amount is the largest change; every image draws its own, uniformly."""

    flip: bool = setting(False, "Mirror half of the images left to right")
    rotation: float = setting(0.0, "Degrees", 0, 180)
    shear: float = setting(0.0, "Degrees", 0, 60)
    zoom: float = setting(0.0, "Share of the size, in or out", 0, 0.9)
    stretch: float = setting(0.0, "Share by which the width alone grows or shrinks", 0, 0.9)
    shift: float = setting(0.0, "Share of the side", 0, 0.5)
    brightness: float = setting(0.0, "Share of the grey range", 0, 1)
    contrast: float = setting(0.0, "Share of the contrast about the image's mean", 0, 1)
    gamma: float = setting(0.0, "Logarithm of the power to which grey values are raised", 0, 2)
    sharpness: float = setting(0.0, "Share of the finest detail, added or taken away", 0, 1)
    noise: float = setting(0.0, "Deviation of Gaussian noise, as a share of the grey range", 0, 1)

    @property
    def active(self) -> bool:
        return self != Augmentation()

    def __call__(self, images: Array, key: Array) -> Array:
        """Change images `[n, size, size]` with values from 0 to 255."""
        return jax.vmap(self._one)(images.astype(jnp.float32), jax.random.split(key, len(images)))

    def _one(self, image: Array, key: Array) -> Array:
        key, noise_key = jax.random.split(key)
        draws = jax.random.uniform(key, (8,), minval=-1)
        flip, turn, slant, zoom, down, right, brightness, contrast = draws
        stretch, gamma, sharpness = jax.random.uniform(jax.random.fold_in(key, 1), (3,), minval=-1)
        if self.flip:
            image = jnp.where(flip > 0, image[:, ::-1], image)
        if self.rotation or self.shear or self.zoom or self.stretch or self.shift:
            size = len(image)
            centre = (size - 1) / 2
            y, x = (jnp.indices((size, size), jnp.float32) - centre) / (1 + zoom * self.zoom)
            x = x / (1 + stretch * self.stretch) + jnp.tan(jnp.deg2rad(slant * self.shear)) * y
            angle = jnp.deg2rad(turn * self.rotation)
            rows = jnp.cos(angle) * y - jnp.sin(angle) * x + centre + down * self.shift * size
            columns = jnp.sin(angle) * y + jnp.cos(angle) * x + centre + right * self.shift * size
            image = map_coordinates(image, [rows, columns], order=1, mode="nearest")
        if self.sharpness:
            edged = jnp.pad(image, 1, mode="edge")
            edged = edged[:-2] + edged[1:-1] + edged[2:]
            smooth = (edged[:, :-2] + edged[:, 1:-1] + edged[:, 2:]) / 9
            image += sharpness * self.sharpness * (image - smooth)
        if self.gamma:
            image = 255 * jnp.clip(image / 255, 0, 1) ** jnp.exp(gamma * self.gamma)
        image += (
            contrast * self.contrast * (image - image.mean()) + 255 * brightness * self.brightness
        )
        if self.noise:
            image += 255 * self.noise * jax.random.normal(noise_key, image.shape)
        return jnp.clip(image, 0, 255)
