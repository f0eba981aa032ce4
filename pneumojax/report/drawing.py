"""The look and the files of every figure. Nothing touches pyplot or other global state."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from PIL import Image, PngImagePlugin

from pneumojax.report import html

# The Okabe-Ito palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#777777"
PALETTE = (BLUE, ORANGE, GREEN, "#CC79A7", "#56B4E9", RED)
STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # A class may be called `$x$`.
    "text.usetex": False,
}
DPI = 300


@contextlib.contextmanager
def style() -> Iterator[None]:
    """Figures are made and saved inside this."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The page's own text has them.
        yield


def short(name: str, most: int = 24) -> str:
    return name if len(name) <= most else "…" + name[1 - most :]


def _rendered(figure: Figure, dpi: int) -> Image.Image:
    figure.set_dpi(dpi)
    canvas = FigureCanvasAgg(figure)
    # An engine that is set on the figure would draw it a second time for each format.
    ConstrainedLayoutEngine().execute(figure)
    canvas.draw()
    size = canvas.get_width_height()
    return Image.frombuffer("RGBA", size, canvas.buffer_rgba()).convert("RGB")


def embedded(picture: Image.Image) -> str:
    picture.save(file := io.BytesIO(), "png", compress_level=3)
    return html.embed(file.getvalue())


def for_page(figure: Figure) -> str:
    """The `src` of an image."""
    return embedded(_rendered(figure, DPI // 2))


def save(figure: Figure, stem: Path, about: str, synthetic: bool) -> str:
    """Write a PNG and a PDF, and return the `src` of a smaller copy.

    Args:
        about: The data and the split, for the files' metadata. Only synthetic data is marked in
            the picture itself.
    """
    if synthetic:
        figure.suptitle("Synthetic data", fontsize=8, color=GREY)
    stem.parent.mkdir(exist_ok=True)
    picture, text = _rendered(figure, DPI), PngImagePlugin.PngInfo()
    text.add_itxt("Description", about := about.encode(errors="backslashreplace").decode())
    picture.save(stem.with_suffix(".png"), dpi=(DPI, DPI), pnginfo=text, compress_level=1)
    metadata = {"CreationDate": None, "Subject": about}
    figure.savefig(stem.with_suffix(".pdf"), dpi=DPI, metadata=metadata)
    return embedded(picture.reduce(2))


def save_all(
    figures: Mapping[str, Figure], folder: Path, about: str, synthetic: bool
) -> dict[str, str]:
    return {
        name: save(figure, folder / "figures" / name, about, synthetic)
        for name, figure in figures.items()
    }
