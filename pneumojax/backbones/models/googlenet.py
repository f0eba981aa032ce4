"""GoogLeNet (Szegedy et al., 2015), in the form that has public weights.

That form has BatchNorm, and 3×3 convolutions where the paper has 5×5 ones.
"""

from flax import nnx

from pneumojax.backbones.base import SYMMETRIC, Backbone, Pretrained
from pneumojax.backbones.layers import Branches, Chain
from pneumojax.backbones.models.inception_blocks import Unit, nested, stem
from pneumojax.backbones.ops.pooling import MaxPool


class GoogLeNet(Chain, Backbone):
    width = 1024
    smallest_image = 16
    pretrained = Pretrained("torchvision:googlenet", "BSD-3-Clause", SYMMETRIC)

    def __init__(self, rngs: nnx.Rngs):
        def block(inputs: int, *widths: int) -> Branches:
            """The widths are the columns of the paper's Table 1."""
            return nested(
                inputs,
                rngs,
                branch1=[Unit(widths[0])],
                branch2=[Unit(widths[1]), Unit(widths[2], 3)],
                branch3=[Unit(widths[3]), Unit(widths[4], 3)],
                branch4=[MaxPool(3, 1, 1), Unit(widths[5])],
            )

        pool = MaxPool(3, 2, overhang=True)
        super().__init__(
            conv1=stem(64, 7, 3, self.pretrained, rngs),
            pool1=pool,
            conv2=Unit(64).build(64, rngs),
            conv3=Unit(192, 3).build(64, rngs),
            pool2=pool,
            inception3a=block(192, 64, 96, 128, 16, 32, 32),
            inception3b=block(256, 128, 128, 192, 32, 96, 64),
            pool3=pool,
            inception4a=block(480, 192, 96, 208, 16, 48, 64),
            inception4b=block(512, 160, 112, 224, 24, 64, 64),
            inception4c=block(512, 128, 128, 256, 24, 64, 64),
            inception4d=block(512, 112, 144, 288, 32, 64, 64),
            inception4e=block(528, 256, 160, 320, 32, 128, 128),
            pool4=MaxPool(2, 2, overhang=True),
            inception5a=block(832, 256, 160, 320, 32, 128, 128),
            inception5b=block(832, 384, 192, 384, 48, 128, 128),
        )
