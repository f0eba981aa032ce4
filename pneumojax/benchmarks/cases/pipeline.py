"""From a folder of full-size JPEG files to a finished report, as a user runs it."""

import dataclasses
import math
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from PIL import Image

from pneumojax.benchmarks.cases.backbones import FOUNDATION_SIZES, Pass
from pneumojax.benchmarks.cases.base import OURS, Case
from pneumojax.core.errors import InputError

Cgnet = Literal["decoding", "first", "again", "predict"]
FULL_SIZE = (1320, 968)  # About the mean of chest_xray's originals.
FEWEST_IMAGES = 200
NAMES = {
    "decoding": "decoding",
    "first": "whole command, first run",
    "again": "whole command, only k changed",
    "foundation": "fine-tuning ConvNeXt, folder to report",
    "predict": "warm predict of one image, after a run",
}


@dataclasses.dataclass(frozen=True)
class Command(Case):
    """A side returns the decoded images or, from a whole command, the scored rows' probabilities.

    The files are synthetic and the weights are drawn, so a result need only be whole.
    """

    kind: Cgnet | Literal["foundation"]
    images: int
    image_size: int = 224
    precision: str = "float32"
    timing = "job"

    @property
    def name(self) -> str:
        return f"{NAMES[self.kind]}, {self.images} JPEG files to {self.image_size} px"

    @property
    def sides(self) -> dict[str, str]:
        ours = {OURS: f"commands.{self.kind}"}
        if self.kind in ("foundation", "predict"):
            return ours | {"timm": f"torch_{self.kind}.command"}
        function = "decode" if self.kind == "decoding" else "command"
        return ours | {"torchvision": f"torch_pipeline.{function}"}

    def check(self) -> None:
        self.extraction.check()
        if not FEWEST_IMAGES <= self.images <= 100_000:
            raise InputError(f"The size images must be from {FEWEST_IMAGES} to 100,000.")

    @property
    def trained_images(self) -> int:
        """About the number of training files. `foundation` is given one pass over them."""
        return self.images * 4 // 5

    @property
    def extraction(self) -> Pass:
        return Pass("resnet18", False, 1, self.image_size)

    def inputs(self) -> tuple[Any, ...]:
        return ()

    def folder(self) -> Path:
        """`<split>/<class>/N.jpeg`, in the temporary folder that a suite's processes share."""
        root = Path(tempfile.gettempdir()) / f"jpeg-{self.images}"
        if not root.exists():
            _draw(root, self.images)
        return root

    def one_image(self) -> Path:
        return min((self.folder() / "test").rglob("*.jpeg"))

    def work(self) -> tuple[int, int]:
        if self.kind == "first":
            return self.images * self.extraction.work()[0], 0
        return 0, 0

    def error(self, result: Any) -> float:
        rows = {"decoding": self.images, "predict": 1}.get(self.kind, -(-self.images // 10))
        return 0 if len(result) == rows and np.isfinite(result).all() else math.inf


def _draw(root: Path, count: int) -> None:
    from pneumojax.data import phantom

    drawn = phantom.draw(count)
    grain = np.random.default_rng(0).normal(0, 2, FULL_SIZE[::-1]).astype(np.int16)

    def save(row: int) -> None:
        split = {0: "test", 1: "val"}.get(row % 10, "train")
        (folder := root / split / drawn["labels"][row]).mkdir(parents=True, exist_ok=True)
        large = Image.fromarray(drawn["images"][row]).resize(FULL_SIZE, Image.Resampling.BILINEAR)
        Image.fromarray((np.asarray(large) + grain).clip(0, 255).astype(np.uint8)).save(
            folder / f"{row}.jpeg"
        )

    with ThreadPoolExecutor() as threads:
        list(threads.map(save, range(count)))


def cases(scale: float) -> list[Case]:
    from pneumojax.backbones.ops.forms import fastest_precision

    images = max(FEWEST_IMAGES, round(5856 * scale))
    tuning = Command("foundation", images, FOUNDATION_SIZES["convnext_tiny"], fastest_precision())
    return [*(Command(kind, images) for kind in get_args(Cgnet)), tuning]
