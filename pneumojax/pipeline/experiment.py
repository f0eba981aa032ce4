"""Every setting of a run, in one frozen value."""

import dataclasses
from typing import Literal

from pneumojax.backbones import NetworkConfig
from pneumojax.classifiers import GNet
from pneumojax.core.settings import setting
from pneumojax.data.augmentation import Augmentation
from pneumojax.data.classes import DataConfig
from pneumojax.data.splits import SplitConfig
from pneumojax.training import TrainConfig
from pneumojax.transforms import Reconstruction


@dataclasses.dataclass(frozen=True)
class Experiment:
    """`transforms` and `classifier` name the sections that run after the network.

    A stored run is read as changes to these defaults. A new setting's default must therefore do
    what the code did without it; better values belong in the recipes.
    """

    seed: int = setting(0, "Seed of weights, batches, dropout and augmentation", 0, 2**31 - 1)
    data: DataConfig = DataConfig()
    split: SplitConfig = SplitConfig()
    network: NetworkConfig = NetworkConfig()
    augment: Augmentation = Augmentation()
    train: TrainConfig = TrainConfig()
    transforms: tuple[Literal["graph"], ...] = setting(
        ("graph",), "Steps on the features, in order"
    )
    graph: Reconstruction = Reconstruction()
    classifier: Literal["gnet"] = setting("gnet", "What classifies the features")
    gnet: GNet = GNet()
