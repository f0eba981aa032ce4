"""The transformers and the ConvNeXt that have short names."""

from pneumojax.backbones.base import IMAGENET, SYMMETRIC, UNLISTED_XRAYS, Normalization, Pretrained
from pneumojax.backbones.models import convnext, vit
from pneumojax.backbones.models.vit import ViT, dinov2

CHEST = Normalization((0.5307,) * 3, (0.2583,) * 3)
WEB = ("LVD-142M",)


def _meta(name: str, revision: str | None = None) -> Pretrained:
    return Pretrained(f"facebook/dinov2-{name}", "Apache-2.0", IMAGENET, revision, WEB)


class DINOv2Small(ViT):
    shape, pretrained = dinov2("small"), _meta("small", "ed25f3a31f01632728cabb09d1542f84ab7b0056")


class DINOv2Base(ViT):
    shape, pretrained = dinov2("base"), _meta("base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415")


class DINOv2Large(ViT):
    shape, pretrained = dinov2("large"), _meta("large", "47b73eefe95e8d44ec3623f8890bd894b6ea2d6c")


class DINOv2Giant(ViT):
    shape, pretrained = dinov2("giant"), _meta("giant")


class DINOv2SmallReg(ViT):
    shape = dinov2("small", registers=4)
    pretrained = _meta("with-registers-small", "0d9846e56b43a21fa46d7f3f5070f0506a5795a9")


class DINOv2BaseReg(ViT):
    shape, pretrained = dinov2("base", registers=4), _meta("with-registers-base")


class DINOv2LargeReg(ViT):
    shape, pretrained = dinov2("large", registers=4), _meta("with-registers-large")


class DINOv2GiantReg(ViT):
    shape, pretrained = dinov2("giant", registers=4), _meta("with-registers-giant")


class ViTBase(ViT):
    shape = vit.plain("base", 16, 224, epsilon=1e-12)
    pretrained = Pretrained(
        "google/vit-base-patch16-224",
        "Apache-2.0",
        SYMMETRIC,
        "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
        ("ImageNet-21k",),
    )


class RadDINO(ViT):
    shape = dinov2("base")
    pretrained = Pretrained(
        "microsoft/rad-dino",
        "MIT",
        CHEST,
        trained_on=(*WEB, "MIMIC-CXR", "CheXpert", "NIH ChestX-ray14", "PadChest", "BRAX"),
        image_size=518,
    )


class DINOv2XRay(ViT):
    shape = dinov2("base", image_size=224)
    pretrained = Pretrained(
        "StanfordAIMI/dinov2-base-xray-224",
        "see its page",
        CHEST,
        trained_on=(*WEB, UNLISTED_XRAYS),
    )


class ConvNeXtTiny(convnext.ConvNeXt):
    shape = convnext.SIZES["tiny"]
    pretrained = Pretrained(
        "timm/convnext_tiny.fb_in22k",
        "Apache-2.0",
        IMAGENET,
        "342f2588bb2ea79d793d0712c9be16ec6ae0149a",
        ("ImageNet-21k",),
    )
