"""Backbones by name."""

import inspect

import jax

from pneumojax.backbones.base import Backbone
from pneumojax.backbones.models import foundation
from pneumojax.backbones.models.alexnet import AlexNet
from pneumojax.backbones.models.aoctnet import AOCTNet
from pneumojax.backbones.models.densenet import DenseNet121, DenseNet201
from pneumojax.backbones.models.dilated import DilatedCNN
from pneumojax.backbones.models.googlenet import GoogLeNet
from pneumojax.backbones.models.inception_v3 import InceptionV3
from pneumojax.backbones.models.inception_v4 import InceptionV4
from pneumojax.backbones.models.mobilenet import MobileNetV2
from pneumojax.backbones.models.plain import MultisiteVGG, PlainCNN
from pneumojax.backbones.models.pneumonianet import PneumoniaNet
from pneumojax.backbones.models.resnet import ResNet18, ResNet50, ResNet101
from pneumojax.backbones.models.shufflenet import ShuffleNet, ShuffleNetV2
from pneumojax.backbones.models.squeezenet import SqueezeNet
from pneumojax.backbones.models.vgg import VGG16, VGG19
from pneumojax.backbones.models.xception import Xception
from pneumojax.core import registry
from pneumojax.core.errors import InputError

BUILT_IN: dict[str, type[Backbone]] = {
    "alexnet": AlexNet,
    "aoctnet": AOCTNet,
    "convnext_tiny": foundation.ConvNeXtTiny,
    "densenet121": DenseNet121,
    "densenet201": DenseNet201,
    "dilated_cnn": DilatedCNN,
    "dinov2_small": foundation.DINOv2Small,
    "dinov2_base": foundation.DINOv2Base,
    "dinov2_large": foundation.DINOv2Large,
    "dinov2_giant": foundation.DINOv2Giant,
    "dinov2_small_reg": foundation.DINOv2SmallReg,
    "dinov2_base_reg": foundation.DINOv2BaseReg,
    "dinov2_large_reg": foundation.DINOv2LargeReg,
    "dinov2_giant_reg": foundation.DINOv2GiantReg,
    "dinov2_xray": foundation.DINOv2XRay,
    "googlenet": GoogLeNet,
    "inception_v3": InceptionV3,
    "inception_v4": InceptionV4,
    "mobilenet_v2": MobileNetV2,
    "multisite_vgg": MultisiteVGG,
    "plain_cnn": PlainCNN,
    "pneumonianet": PneumoniaNet,
    "rad_dino": foundation.RadDINO,
    "resnet18": ResNet18,
    "resnet50": ResNet50,
    "resnet101": ResNet101,
    "shufflenet": ShuffleNet,
    "shufflenet_v2": ShuffleNetV2,
    "squeezenet": SqueezeNet,
    "vgg16": VGG16,
    "vgg19": VGG19,
    "vit_base": foundation.ViTBase,
    "xception": Xception,
}
BACKBONES: dict[str, type[Backbone]] = registry.PARTS["backbone"]
for _name, _kind in BUILT_IN.items():
    registry.add("backbone", _name, _kind, built_in=True)


def register_backbone(name: str, cls: type[Backbone]) -> None:
    """Make your own backbone usable by name. Registering a name again replaces its class."""
    if not (isinstance(cls, type) and issubclass(cls, Backbone)):
        raise InputError(
            f"The backbone {name!r} must be a subclass of pneumojax.backbones.Backbone."
        )
    if inspect.isabstract(cls):
        raise InputError(
            f"{cls.__name__} must define __init__(rngs) and __call__(images, *, train)."
        )
    for attribute in ("width", "smallest_image"):
        if not isinstance(getattr(cls, attribute, None), int):
            raise InputError(f"{cls.__name__} must declare `{attribute}`, a whole number.")
    registry.add("backbone", name, cls)
    jax.clear_caches()  # Compiled code knows a backbone by its name, which may be another's now.
