"""Flax networks, their shared head, and weight import."""

from pneumojax.backbones.base import Backbone
from pneumojax.backbones.head import Head
from pneumojax.backbones.inner import feature_maps, map_shapes, stage_names
from pneumojax.backbones.network import Network, NetworkConfig
from pneumojax.backbones.registry import BACKBONES, backbone_class, register_backbone

__all__ = [
    "BACKBONES",
    "Backbone",
    "Head",
    "Network",
    "NetworkConfig",
    "backbone_class",
    "feature_maps",
    "map_shapes",
    "register_backbone",
    "stage_names",
]
