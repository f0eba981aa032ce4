"""Benchmarks, the catalogue, and adding to it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, get_args, get_origin

from pneumojax import recipes
from pneumojax.api.options import Location, as_path
from pneumojax.api.parts import load_function
from pneumojax.backbones import BACKBONES
from pneumojax.core import cache, outputs, registry
from pneumojax.core import processes as joint
from pneumojax.core import settings as keyed


def bench(
    suite: str = "kernels",
    out: Location | None = None,
    *,
    scale: float = 1.0,
    cases: Sequence[str] = (),
    sizes: Mapping[str, int | Sequence[int]] | None = None,
    peers: Sequence[str | Callable[..., Any]] | None = None,
    rounds: int | None = None,
) -> list[dict[str, Any]]:
    """Time a suite beside the installed peers.

    Args:
        suite: `kernels`, `graph`, `ablation`, `convolutions`, `backbones` or `pipeline`.
        out: A folder for `bench.json` and `report.html`.
        scale: Multiplies the number of rows or images in every case.
        cases: Time only the cases with one of these in their names.
        sizes: Your own, such as `{"rows": [1000, 10000], "k": 20}`.
        peers: Libraries' names, to time only those. A function, or its `module:function`, is one
            more side of one kernel; see docs/performance.md.
        rounds: How many processes time each side. The median counts. By default 3 for kernels and
            convolutions, and 1 for the others.
    """
    from pneumojax import benchmarks
    from pneumojax.report import benchmark as page

    joint.require_one("bench")
    target = None
    if out is not None:
        target = outputs.OutputFolder(as_path(out), page.FILES, optional=page.FILES[1:])
        target.check(overwrite=True)
    lists = {name: [v] if isinstance(v, int) else v for name, v in (sizes or {}).items()}
    sides = peers and [load_function(p) if isinstance(p, str) and ":" in p else p for p in peers]
    rows = benchmarks.run_suite(
        suite, scale=scale, cases=cases, sizes=lists, peers=sides, rounds=rounds
    )
    if target:
        with target.write(overwrite=True) as folder:
            page.write(folder, rows)
    return rows


def distribute(
    coordinator: str | None = None, processes: int | None = None, process: int | None = None
) -> None:
    """Join the other processes of a job. Call it before anything else uses JAX.

    Every process then makes the same calls, and the first one writes their output.

    Args:
        coordinator: `HOST:PORT` of the first process. Under Slurm or MPI, give no arguments.
        processes, process: How many take part, and this one's number from 0.
    """
    joint.join(coordinator, processes, process)
    cache.check_shared()


def catalogue() -> dict[str, list[dict[str, str]]]:
    """The recipes, presets, backbones and settings. This is `pneumojax.list`."""

    def meaning(entry: keyed.Setting) -> str:
        literal = get_args(entry.field.type) if get_origin(entry.field.type) is Literal else ()
        choices = registry.PARTS.get(entry.field.metadata.get("part"), literal)  # type: ignore[arg-type]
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
                "trained on": ", ".join(weights.trained_on) if weights else "",
            }
            for name, kind in BACKBONES.items()
        ],
        "settings": [
            {"setting": entry.key, "default": keyed.as_text(entry.value), "meaning": meaning(entry)}
            for entry in keyed.walk(default)
        ],
    }
