"""The backbones in PyTorch, channels last, under the same pooling and head as ours."""

import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from pneumojax.benchmarks.cases.backbones import FOUNDATION, TIMM, TORCHVISION, Pass
from pneumojax.benchmarks.sides.torch_papers import NETWORKS


def vision_library(name: str) -> Any:
    """timm or torchvision, also where torchvision's compiled part does not fit this PyTorch."""
    try:
        importlib.import_module("torchvision")
    except RuntimeError:
        for operator in ("nms", "qnms"):
            torch.library.define(
                f"torchvision::{operator}", "(Tensor a, Tensor b, float c) -> Tensor"
            )
    return importlib.import_module(name)


def torchvision_features(backbone: str) -> tuple[nn.Module, nn.Module]:
    """The model, and its layers up to the last feature maps."""
    options = {"aux_logits": False, "init_weights": False} if backbone == "googlenet" else {}
    model = vision_library("torchvision").models.get_model(TORCHVISION[backbone], **options)
    if hasattr(model, "features"):
        return model, model.features
    heads = ("avgpool", "dropout", "fc")
    return model, nn.Sequential(*(m for name, m in model.named_children() if name not in heads))


class Pooled(nn.Module):
    """A transformer or a ConvNeXt of timm, from images to the vectors that ours give."""

    def __init__(self, backbone: str, size: int):
        super().__init__()
        self.has_tokens = "vit" in (name := FOUNDATION[backbone])
        options = {"img_size": size} if self.has_tokens else {}
        self.model = vision_library("timm").create_model(name, num_classes=0, **options)
        self.width = self.model.num_features * (1 + self.has_tokens)

    def forward(self, images: Tensor) -> Tensor:
        if not self.has_tokens:
            return self.model(images)
        tokens = self.model.forward_features(images)
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)

    def later_blocks(self) -> list[nn.Parameter]:
        """Freeze the rest, and return the parameters that are still trained."""
        model = self.model.requires_grad_(False)
        if self.has_tokens:
            later = [*model.blocks[len(model.blocks) // 2 :], model.norm]
        else:
            later = [*model.stages[2:], model.head]
        return list(nn.ModuleList(later).requires_grad_().parameters())


def network(case: Pass, images: Tensor, labels: Tensor) -> Callable[[], Tensor]:
    model: Any
    if case.backbone in FOUNDATION:
        model = features = Pooled(case.backbone, case.image_size)
        model.later_blocks()
    elif case.backbone in TIMM:
        model = vision_library("timm").create_model(TIMM[case.backbone], num_classes=0)
        features = model.forward_features
    elif case.backbone in NETWORKS:
        model = features = NETWORKS[case.backbone]()
    else:
        model, features = torchvision_features(case.backbone)
    model.to(images.device, memory_format=torch.channels_last).train(case.train)
    head = nn.LazyLinear(2, device=images.device)
    autocast = torch.autocast(
        images.device.type, torch.bfloat16, enabled=case.precision == "bfloat16"
    )

    def forward() -> Tensor:
        x = (images[..., None] / 64 - 2).expand(-1, -1, -1, 3).contiguous().permute(0, 3, 1, 2)
        with autocast:
            found = features(x)
            return head(found.mean((2, 3)) if found.ndim == 4 else found).float()

    with torch.no_grad():
        forward()  # This gives the head its width.
    if not case.train:
        return torch.inference_mode()(forward)
    optimizer = torch.optim.Adam([*model.parameters(), *head.parameters()], 1e-4, fused=True)

    def train() -> Tensor:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(forward(), labels)
        loss.backward()
        optimizer.step()
        return loss

    return train
