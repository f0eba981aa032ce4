"""Readers, splits and augmentation."""

from pneumojax.data.dataset import Dataset, Features

__all__ = ["Dataset", "Features"]
