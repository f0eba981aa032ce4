"""Flax networks, their shared head, and weight import."""

from pneumojax.backbones.base import Backbone, Embedded
from pneumojax.backbones.creation import create
from pneumojax.backbones.head import Head
from pneumojax.backbones.inner import feature_maps, map_shapes, stage_names
from pneumojax.backbones.network import Network, NetworkConfig
from pneumojax.backbones.ops.forms import jit
from pneumojax.backbones.registry import BACKBONES, register_backbone
from pneumojax.backbones.repositories import backbone_class

__all__ = [
    "BACKBONES",
    "Backbone",
    "Embedded",
    "Head",
    "Network",
    "NetworkConfig",
    "backbone_class",
    "create",
    "feature_maps",
    "jit",
    "map_shapes",
    "register_backbone",
    "stage_names",
]
