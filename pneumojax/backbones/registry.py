"""Backbones by name."""

from pneumojax.backbones.aoctnet import AOCTNet
from pneumojax.backbones.base import Backbone
from pneumojax.backbones.plain import MultisiteVGG, PlainCNN
from pneumojax.backbones.resnet import ResNet18
from pneumojax.core.errors import unknown

BACKBONES: dict[str, type[Backbone]] = {
    "aoctnet": AOCTNet,
    "multisite_vgg": MultisiteVGG,
    "plain_cnn": PlainCNN,
    "resnet18": ResNet18,
}


def backbone_class(name: str) -> type[Backbone]:
    if name not in BACKBONES:
        raise unknown("backbone", name, BACKBONES)
    return BACKBONES[name]
