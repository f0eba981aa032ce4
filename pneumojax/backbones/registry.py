"""Backbones by name."""

from pneumojax.backbones.aoctnet import AOCTNet
from pneumojax.backbones.base import Backbone
from pneumojax.backbones.dilated import DilatedCNN
from pneumojax.backbones.mobilenet import MobileNetV2
from pneumojax.backbones.plain import MultisiteVGG, PlainCNN
from pneumojax.backbones.pneumonianet import PneumoniaNet
from pneumojax.backbones.resnet import ResNet18
from pneumojax.backbones.shufflenet import ShuffleNet
from pneumojax.core.errors import unknown

BACKBONES: dict[str, type[Backbone]] = {
    "aoctnet": AOCTNet,
    "dilated_cnn": DilatedCNN,
    "mobilenet_v2": MobileNetV2,
    "multisite_vgg": MultisiteVGG,
    "plain_cnn": PlainCNN,
    "pneumonianet": PneumoniaNet,
    "resnet18": ResNet18,
    "shufflenet": ShuffleNet,
}


def backbone_class(name: str) -> type[Backbone]:
    if name not in BACKBONES:
        raise unknown("backbone", name, BACKBONES)
    return BACKBONES[name]
