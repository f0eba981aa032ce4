"""Benchmarks, the catalogue, and adding to it."""

from collections.abc import Sequence
from typing import Any, Literal, get_args, get_origin

from pneumojax import recipes
from pneumojax.api.options import Location, as_path
from pneumojax.backbones import BACKBONES, Backbone, register_backbone
from pneumojax.core import outputs
from pneumojax.core import settings as keyed
from pneumojax.pipeline import experiment


def bench(
    suite: str = "kernels",
    out: Location | None = None,
    *,
    scale: float = 1.0,
    peers: Sequence[str] | None = None,
    rounds: int = 3,
) -> list[dict[str, Any]]:
    """Time a suite beside the installed peers, and write `bench.json` to the folder `out` if given.

    Args:
        scale: Multiplies the number of rows in every case.
        peers: Time only these.
        rounds: How many processes time each side. The median counts.
    """
    from pneumojax import benchmarks

    target = None if out is None else outputs.OutputFolder(as_path(out), ("bench.json",))
    if target:
        target.check(overwrite=True)
    rows = benchmarks.run_suite(suite, scale, peers, rounds)
    if target:
        with target.write(overwrite=True) as folder:
            outputs.write_json(folder / "bench.json", rows)
    return rows


def catalogue() -> dict[str, list[dict[str, str]]]:
    """The recipes, presets, backbones and settings. This is `pneumojax.list`."""

    def meaning(entry: keyed.Setting) -> str:
        named = {"transforms": experiment.TRANSFORMS, "classifier": experiment.CLASSIFIERS}
        literal = get_args(entry.field.type) if get_origin(entry.field.type) is Literal else ()
        choices = named.get(entry.key, literal)
        return entry.field.metadata.get("doc", "") + f" ({', '.join(choices)})" * bool(choices)

    default = recipes.resolve("cgnet", recipes.DEFAULT_PRESET, {})
    return {
        "recipes": [{"recipe": name, "method": r.summary} for name, r in recipes.RECIPES.items()],
        "presets": [
            {"recipe": name, "preset": preset, "runs": chosen.summary}
            for name, recipe in recipes.RECIPES.items()
            for preset, chosen in recipe.presets.items()
        ],
        "backbones": [
            {
                "backbone": name,
                "features": str(kind.width),
                "weights": f"{weights.repository} ({weights.licence})"
                if (weights := kind.pretrained)
                else "none: trained from scratch",
            }
            for name, kind in BACKBONES.items()
        ],
        "settings": [
            {"setting": entry.key, "default": keyed.as_text(entry.value), "meaning": meaning(entry)}
            for entry in keyed.walk(default)
        ],
    }


def register(name: str, part: Any) -> None:
    """Add a backbone, a transform or a classifier of your own, to be chosen by `name`.

    Args:
        part: A subclass of `Backbone`; or a frozen dataclass with `fit` and `apply` (a transform)
            or `fit` and `predict` (a classifier), whose fields become the settings `name.field`.
    """
    if isinstance(part, type) and issubclass(part, Backbone):
        register_backbone(name, part)
    else:
        experiment.add_plugin(name, part)
