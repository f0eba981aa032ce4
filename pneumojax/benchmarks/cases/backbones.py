"""Inference and a training step of each backbone, with random weights and a linear head."""

import dataclasses
import itertools
import math
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from pneumojax.benchmarks.cases.base import OURS, Case

if TYPE_CHECKING:
    from pneumojax.backbones import NetworkConfig
    from pneumojax.backbones.ops.forms import Precision

TIMM = {
    "densenet121": "densenet121.ra_in1k",
    "densenet201": "densenet201.tv_in1k",
    "inception_v3": "inception_v3.tv_in1k",
    "inception_v4": "inception_v4.tf_in1k",
    "mobilenet_v2": "mobilenetv2_100.ra_in1k",
    "resnet18": "resnet18.tv_in1k",
    "resnet50": "resnet50.a1_in1k",
    "resnet101": "resnet101.tv_in1k",
    "vgg16": "vgg16.tv_in1k",
    "vgg19": "vgg19.tv_in1k",
    "xception": "legacy_xception.tf_in1k",
}
TORCHVISION = {
    "alexnet": "alexnet",
    "googlenet": "googlenet",
    "mobilenet_v2": "mobilenet_v2",
    "shufflenet_v2": "shufflenet_v2_x1_0",
    "squeezenet": "squeezenet1_1",
}
# One of each family of the `foundation` recipe. The others differ in size alone.
FOUNDATION = {"dinov2_small": "vit_small_patch14_dinov2", "convnext_tiny": "convnext_tiny"}
FINE_TUNED_BATCH, FOUNDATION_SIZES = 16, {"dinov2_small": 224, "convnext_tiny": 160}


@dataclasses.dataclass(frozen=True)
class Pass(Case):
    """A side returns logits or, after a step of Adam, the loss.

    Each draws its own weights, so the result need only be finite. The tests compare the networks.
    JAX is imported where it is needed, to keep it out of a peer's process.
    """

    backbone: str
    train: bool
    batch_size: int
    image_size: int = 128
    precision: "Precision" = "float32"
    timing = "step"

    @property
    def name(self) -> str:
        what = "training step" if self.train else "inference"
        return (
            f"{self.backbone} {what} in {self.precision}, {self.batch_size} x {self.image_size} px"
        )

    @property
    def sides(self) -> dict[str, str]:
        library = "torchvision" if self.backbone in TORCHVISION else "pytorch"
        peer = "timm" if self.backbone in TIMM else library
        return {OURS: "jax_networks.network", peer: "torch_networks.network"}

    @property
    def config(self) -> "NetworkConfig":
        from pneumojax.backbones import NetworkConfig

        return NetworkConfig(
            self.backbone,
            image_size=self.image_size,
            hidden=(),
            dropout=0,
            precision=self.precision,
        )

    def check(self) -> None:
        self.config.check()

    def inputs(self) -> tuple[Any, ...]:
        shape = (self.batch_size, self.image_size, self.image_size)
        images = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
        return images, np.arange(self.batch_size) % 2

    def work(self) -> tuple[int, int]:
        """Direct convolutions, three times over in training."""
        import jax
        from flax import nnx

        from pneumojax.backbones import Network
        from pneumojax.kernels.platforms import compiling_for

        with compiling_for("gpu"):
            network = nnx.eval_shape(lambda: Network(self.config, 2, nnx.Rngs(0)))
            traced: Any = jax.make_jaxpr(lambda net, x: net(x))(network, self.inputs()[0])
        operations = sum(
            2 * step.outvars[0].aval.size * math.prod(step.invars[1].aval.shape[:3])
            for step in traced.eqns
            if step.primitive.name == "conv_general_dilated"
        )
        return operations * (3 if self.train else 1), 0

    def error(self, result: Any) -> float:
        return 0 if np.isfinite(result).all() else math.inf


@dataclasses.dataclass(frozen=True)
class FoundationPass(Pass):
    """As the `foundation` recipe runs: a step trains the later blocks."""

    @property
    def sides(self) -> dict[str, str]:
        ours = "network" if self.train else "streamed"
        return {OURS: f"jax_networks.{ours}", "timm": "torch_networks.network"}

    def work(self) -> tuple[int, int]:
        """XLA's count for a pass. A trained block's gradients take twice as much as its pass."""
        import jax
        from flax import nnx

        from pneumojax.backbones import Network
        from pneumojax.kernels.platforms import compiling_for

        with compiling_for("gpu"):
            network = nnx.eval_shape(lambda: Network(self.config, 2, nnx.Rngs(0)))
            lowered = jax.jit(lambda net, x: net(x)).trace(network, self.inputs()[0])
        cost: Any = lowered.lower(lowering_platforms=("cpu",)).cost_analysis()
        kind = self.config.kind
        return round(cost["flops"] * (1 + 2 * self.train * kind.tuning()[0] / kind.depth)), 0


def names() -> list[str]:
    from pneumojax.backbones.registry import BUILT_IN

    return sorted(name for name, kind in BUILT_IN.items() if name in FOUNDATION or not kind.depth)


def cases(scale: float) -> list[Case]:
    from pneumojax.backbones.ops.forms import Precision, fastest_precision

    def case(name: str, train: bool, precision: Precision) -> Pass:
        size = max(2, round((FINE_TUNED_BATCH if train and name in FOUNDATION else 32) * scale))
        if name in FOUNDATION:
            return FoundationPass(name, train, size, FOUNDATION_SIZES[name], precision)
        return Pass(name, train, size, precision=precision)

    precisions = [p for p in get_args(Precision) if p in ("float32", fastest_precision())]
    return [case(*kind) for kind in itertools.product(names(), (False, True), precisions)]
