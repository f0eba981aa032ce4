"""What the six scripts share: their options, and our figures beside the published ones."""

import argparse
import collections
import csv
import json
import math
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import page
from claims import Claim, Measured
from page import Row, Section, Setting

import pneumojax
from pneumojax.backbones import NetworkConfig, backbone_class, weights
from pneumojax.cli.base import load_api, pairs
from pneumojax.core.settings import as_text
from pneumojax.core.steps import RESULT, SORTED
from pneumojax.pipeline.commands import pairing
from pneumojax.report.names import data_name, plain

STARTED = "command.txt"
HEADLINE = {"accuracy": "Accuracy", "auc": "AUC"}


class Paper:
    """One script's options and its output folder. Without --no-test, it shows the test split."""

    def __init__(self, recipe: str, options: argparse.Namespace):
        self.recipe, self.options, self.out = recipe, options, options.out
        self.quick, self.split = options.preset == "quick", ("test", "validation")[options.no_test]
        self.command = shlex.join(["python", *sys.argv])
        self.settings = pairs("--set", "KEY=VALUE", options.set)
        self.claims: list[Claim] = []
        self.sections: list[Section] = []
        self.left_out: list[str] = []
        self.source: Mapping[str, Any] = {}
        with Path(__file__).with_name("published.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if row.pop("recipe") == recipe]
        self._published = {(row.pop("table"), row.pop("row")): row for row in rows}

    def backbones(self, paper: Sequence[str], quick: Sequence[str]) -> list[str]:
        """Those asked for, or the paper's that fit the preset, less any that lack their weights."""
        found = self.options.backbones or list(quick if self.quick else paper)
        if others := [name for name in paper if name not in found]:
            self.left_out.append(f"{', '.join(others)}: not chosen. --backbones chooses.")
        for name in list(found):
            try:
                if backbone_class(name).pretrained and "network.weights" not in self.settings:
                    weights.weights_file(NetworkConfig(name))
            except pneumojax.InputError as error:
                found.remove(name)
                self.left_out.append(f"{name}: {error}")
        if not found:
            raise pneumojax.InputError("\n".join(["No backbone is left.", *self.left_out]))
        return found

    def _call(self, function: Any, name: str, settings: Mapping[str, Any], **more: Any) -> Any:
        """The user's --set changes the script's training, and nothing that names a row."""
        for key in self.settings.keys() & settings.keys():
            if not key.startswith(("train.", "augment.")):
                raise pneumojax.InputError(
                    f"This script sets {key} for {name}. Drop it from --set."
                )
        varied = {*more.get("vary", ()), *(key for cell in more.get("cells", ()) for key in cell)}
        return function(
            self.recipe,
            self.options.data,
            self.out / name,
            preset=self.options.preset,
            settings={k: v for k, v in {**settings, **self.settings}.items() if k not in varied},
            no_test=self.options.no_test,
            overwrite=True,
            command=self.command,
            **more,
        )

    def run(self, name: str, settings: Mapping[str, Any]) -> Any:
        results = self._call(pneumojax.run, name, settings, seeds=self.options.seeds)
        self.source = json.loads((results.path / "config.json").read_bytes())
        return results

    def ablate(
        self,
        name: str,
        title: str,
        settings: Mapping[str, Any],
        metrics: Mapping[str, str] | None = None,
        **grid: Any,
    ) -> "Grid":
        """Run a grid, and add its table and figures. `name` is also that of the published table."""
        found = self._call(pneumojax.ablate, name, settings, seeds=self.options.seeds, **grid)
        self.source, rows = found.summary, []
        for number, cell in enumerate(found.summary["cells"]):
            row: dict[str, Any] = {key: Setting(value) for key, value in cell["values"].items()}
            row |= self.figures(cell[self.split])
            seeds = found.results.iloc[number * self.options.seeds :][: self.options.seeds]
            for metric, title_of in (metrics or {}).items():
                row[title_of] = (seeds[f"{self.split}_{metric}"].mean(), "%.3f")
            if leak := cell.get(SORTED):
                row |= self.figures(leak[self.split], ", sorted by class (leaks)")
            rows.append(row | self.beside(name, *cell["values"].values()))
        self.add(name, title, rows, found, "curves-0")
        self.left_out += [f"{name}, {c['values']}: {c['reason']}" for c in found.summary["skipped"]]
        return Grid(self, name, found)

    def add(self, name: str, title: str, rows: Sequence[Row], results: Any, *figures: str) -> None:
        """A section, with those of the named figures that `results` has."""
        files = (f"{results.path.name}/figures/{figure}.png" for figure in figures)
        drawn = [file for file in files if (self.out / file).exists()]
        self.sections.append(Section(name, title, rows, drawn, results.path.name))

    def figures(self, of: Mapping[str, Any], mark: str = "") -> dict[str, Any]:
        return {name + mark: (of, metric) for metric, name in HEADLINE.items()}

    def published(self, table: str, *row: Any, metric: str = "accuracy") -> float:
        values = self._published.get((table, " ".join(map(as_text, row))), {})
        return float(values.get(metric) or math.nan)

    def beside(self, table: str, *row: Any) -> dict[str, Any]:
        values = {name: self.published(table, *row, metric=m) for m, name in HEADLINE.items()}
        return {
            f"{name}, published": (v, "%.3f") for name, v in values.items() if not math.isnan(v)
        }

    def measured(self, *runs: Any) -> list[dict[str, Measured]]:
        """Each metric of runs on the same rows."""
        read = [pairing.read(run.path, run.path.name) for run in runs]
        scored, alone = pairing.aligned(read, self.split), np.zeros(1)
        return [
            {
                metric: Measured(
                    scored[run.name].samples[metric],
                    run.by_seed.get(self.split, {}).get(metric, alone),
                    at_least=interval,
                )
                for metric, interval in run.metrics[self.split]["intervals"].items()
            }
            for run in read
        ]

    def finish(self) -> None:
        data, seeds = data_name(self.source["dataset"]), self.options.seeds
        page.write(
            self.out,
            [Section("claims", "The claims", [c.row() for c in self.claims]), *self.sections],
            self.left_out,
            title=f"{plain(self.recipe)} on {data}",
            about=f"Ours are on the {self.split} split of {data}, with preset {self.options.preset}"
            f" and {seeds} seed{'s' * (seeds > 1)}, on {self.source['hardware']}. Ranges are 95% "
            "intervals by patient. Published values come from their paper's own data and "
            "training, so a claim that fails here may hold there.",
            command=self.command,
            is_synthetic=self.source["dataset"]["synthetic"],
        )
        verdicts = collections.Counter(claim.verdict for claim in self.claims)
        print("Claims:", ", ".join(f"{count} {name}" for name, count in verdicts.items()))
        print(self.out / "report.html")


class Grid:
    """A finished ablation. Calling it with a cell's values gives that cell's accuracy."""

    def __init__(self, paper: Paper, name: str, found: Any):
        self.paper, self.name, self.summary = paper, name, found.summary
        self.cells = [tuple(cell["values"].values()) for cell in found.summary["cells"]]
        self._scores = dict(zip(self.cells, found.scores, strict=True))

    def __call__(self, *values: Any, chain: str = RESULT) -> Measured:
        published, split = self.paper.published(self.name, *values), self.paper.split
        if values not in self._scores:
            return Measured(published=published)
        own = self._scores[values][chain]
        seeds = np.array(own.by_seed(split)["accuracy"])
        interval = own.figures()[split]["intervals"]["accuracy"]
        return Measured(own.samples[split]["accuracy"], seeds, published, interval)


def main(recipe: str, study: Callable[[Paper], None], **more: Mapping[str, Any]) -> None:
    """`more` are further options, each with its arguments for argparse."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("--data", required=True, metavar="SOURCE")
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--preset", default="standard", choices=["quick", "standard", "paper"])
    parser.add_argument("--backbones", type=lambda text: text.split(","), metavar="A,B")
    parser.add_argument(
        "--seeds", type=int, default=1, help="of each run, and of each cell of a grid"
    )
    parser.add_argument("--set", action="append", metavar="KEY=VALUE")
    parser.add_argument("--no-test", action="store_true", help="show validation figures")
    parser.add_argument("--overwrite", action="store_true", help="replace finished results")
    for name, arguments in more.items():
        parser.add_argument(f"--{name}", **arguments)
    options = parser.parse_args()
    out = options.out
    try:
        if out.exists() and any(out.iterdir()) and not (out / STARTED).exists():
            raise pneumojax.InputError(f"{out} holds other files. Choose another --out.")
        if (out / page.FINISHED).exists() and not options.overwrite:
            raise pneumojax.InputError(f"{out} holds finished results. Add --overwrite.")
        load_api()
        paper = Paper(recipe, options)
        out.mkdir(parents=True, exist_ok=True)
        (out / STARTED).write_text(paper.command + "\n", encoding="utf-8")
        study(paper)
        paper.finish()
    except (pneumojax.InputError, OSError) as error:
        parser.exit(2, f"Error: {error}\n")
