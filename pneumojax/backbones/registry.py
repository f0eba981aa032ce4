"""Backbones by name."""

import inspect

import jax

from pneumojax.backbones.alexnet import AlexNet
from pneumojax.backbones.aoctnet import AOCTNet
from pneumojax.backbones.base import Backbone
from pneumojax.backbones.densenet import DenseNet121, DenseNet201
from pneumojax.backbones.dilated import DilatedCNN
from pneumojax.backbones.googlenet import GoogLeNet
from pneumojax.backbones.inception_v3 import InceptionV3
from pneumojax.backbones.inception_v4 import InceptionV4
from pneumojax.backbones.mobilenet import MobileNetV2
from pneumojax.backbones.plain import MultisiteVGG, PlainCNN
from pneumojax.backbones.pneumonianet import PneumoniaNet
from pneumojax.backbones.resnet import ResNet18, ResNet50, ResNet101
from pneumojax.backbones.shufflenet import ShuffleNet, ShuffleNetV2
from pneumojax.backbones.squeezenet import SqueezeNet
from pneumojax.backbones.vgg import VGG16, VGG19
from pneumojax.backbones.xception import Xception
from pneumojax.core.errors import InputError, unknown

BACKBONES: dict[str, type[Backbone]] = {
    "alexnet": AlexNet,
    "aoctnet": AOCTNet,
    "densenet121": DenseNet121,
    "densenet201": DenseNet201,
    "dilated_cnn": DilatedCNN,
    "googlenet": GoogLeNet,
    "inception_v3": InceptionV3,
    "inception_v4": InceptionV4,
    "mobilenet_v2": MobileNetV2,
    "multisite_vgg": MultisiteVGG,
    "plain_cnn": PlainCNN,
    "pneumonianet": PneumoniaNet,
    "resnet18": ResNet18,
    "resnet50": ResNet50,
    "resnet101": ResNet101,
    "shufflenet": ShuffleNet,
    "shufflenet_v2": ShuffleNetV2,
    "squeezenet": SqueezeNet,
    "vgg16": VGG16,
    "vgg19": VGG19,
    "xception": Xception,
}
BUILT_IN = frozenset(BACKBONES)


def register_backbone(name: str, cls: type[Backbone]) -> None:
    """Make your own backbone usable by name. Registering a name again replaces its class."""
    if name in BUILT_IN:
        raise InputError(f"{name!r} is a built-in backbone. Register yours under another name.")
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
    BACKBONES[name] = cls
    jax.clear_caches()  # Compiled code knows a backbone by its name, which may be another's now.


def backbone_class(name: str) -> type[Backbone]:
    if name not in BACKBONES:
        raise InputError(
            f"{unknown('backbone', name, BACKBONES)} If it is your own, first import the module "
            "that calls register_backbone for it."
        )
    return BACKBONES[name]
