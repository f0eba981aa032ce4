"""Class activation maps, and pictures of them and of inner feature maps."""

from pneumojax.saliency.activation import (
    METHODS,
    Method,
    average_maps,
    cam,
    cam_is_exact,
    default_layer,
    explained,
    grad_cam,
    grad_cam_plus_plus,
)
from pneumojax.saliency.geometry import Centers, cell_centers, upsample
from pneumojax.saliency.pictures import contact_sheet, overlay

__all__ = [
    "METHODS",
    "Centers",
    "Method",
    "average_maps",
    "cam",
    "cam_is_exact",
    "cell_centers",
    "contact_sheet",
    "default_layer",
    "explained",
    "grad_cam",
    "grad_cam_plus_plus",
    "overlay",
    "upsample",
]
