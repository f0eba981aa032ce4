"""What the five scripts share: their options, and tables with the published values beside ours."""

import argparse
import csv
import json
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import pneumojax
from pneumojax.backbones import NetworkConfig, backbone_class, weights
from pneumojax.cli.base import load_api, pairs
from pneumojax.core import outputs
from pneumojax.core.settings import as_text
from pneumojax.report import tables

Row = dict[str, str]
STARTED, FINISHED = "command.txt", "results.md"
HEADLINE = {"accuracy": "Accuracy", "auc": "AUC"}


class Paper:
    """One script's options and its output folder. Without --no-test, tables show the test split."""

    def __init__(self, recipe: str, options: argparse.Namespace):
        self.recipe, self.options, self.out = recipe, options, options.out
        self.quick, self.split = options.preset == "quick", ("test", "validation")[options.no_test]
        self.command = shlex.join(["python", *sys.argv])
        self.settings = pairs("--set", "KEY=VALUE", options.set)
        self.sections: list[str] = []
        self.left_out: list[str] = []
        self.source: Mapping[str, Any] = {}
        with Path(__file__).with_name("published.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if row.pop("recipe") == recipe]
        self.published = {(row.pop("table"), row.pop("row")): row for row in rows}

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
        results = self._call(pneumojax.run, name, settings)
        self.source = json.loads((results.path / "config.json").read_bytes())
        return results

    def ablate(self, name: str, title: str, settings: Mapping[str, Any], **grid: Any) -> Any:
        """Run a grid, and add its table and figures. `name` is also that of the published table."""
        more = grid.pop("metrics", {})
        found = self._call(pneumojax.ablate, name, settings, seeds=self.options.seeds, **grid)
        self.source, rows = found.summary, []
        for number, cell in enumerate(found.summary["cells"]):
            row = {key: as_text(value) for key, value in cell["values"].items()}
            paper = self.beside(name, " ".join(row.values()))
            row |= self.figures(cell[self.split])
            seeds = found.results.iloc[number * self.options.seeds :][: self.options.seeds]
            row |= {more[m]: f"{seeds[f'{self.split}_{m}'].mean():.3f}" for m in more}
            if leak := cell.get("sorted_batches"):
                row |= self.figures(leak[self.split], ", sorted by class (leaks)")
            rows.append(row | paper)
        self.table(name, title, rows)
        self.show(found, *sorted(file.stem for file in found.path.glob("figures/*.png")))
        self.left_out += [f"{name}, {c['values']}: {c['reason']}" for c in found.summary["skipped"]]
        return found

    def figures(self, of: Mapping[str, Any], mark: str = "") -> Row:
        return {name + mark: tables.with_interval(of, key) for key, name in HEADLINE.items()}

    def beside(self, table: str, row: str) -> Row:
        values = self.published.get((table, row), {})
        return {f"{HEADLINE[key]}, published": value for key, value in values.items() if value}

    def table(self, name: str, title: str, rows: Iterable[Row]) -> None:
        data = self.source["dataset"]["name"] + " (synthetic)" * self.source["dataset"]["synthetic"]
        caption = f"{title}. Ours: {data}, {self.split} split, preset {self.options.preset}."
        table = pd.DataFrame(rows)
        (self.out / "tables").mkdir(exist_ok=True)
        outputs.write_csv(self.out / "tables" / f"{name}.csv", table)
        tables.write(self.out / "tables" / name, table, caption)
        self.sections += [f"## {title}\n", tables.markdown(table, caption.partition(". ")[2])]

    def show(self, results: Any, *figures: str) -> None:
        folder = results.path.name
        self.sections += [f"![{name}]({folder}/figures/{name}.png)\n" for name in figures]
        self.sections.append(f"[The page of {folder}]({folder}/report.html)\n")

    def finish(self) -> None:
        head = [
            f"# {self.recipe}\n",
            f"    {self.command}\n",
            f"On {self.source['hardware']}. Ranges are 95% intervals by patient. The published "
            "values come from the paper's own data, split and training.\n",
        ]
        tail = ["## Left out\n", *(f"- {line}" for line in self.left_out)] * bool(self.left_out)
        with outputs.output_file(self.out / FINISHED) as path:
            path.write_text("\n".join([*head, *self.sections, *tail, ""]), encoding="utf-8")
        print(*tail, self.out / FINISHED, sep="\n")


def main(recipe: str, study: Callable[[Paper], None], **choices: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("--data", required=True, metavar="SOURCE")
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--preset", default="standard", choices=["quick", "standard", "paper"])
    parser.add_argument("--backbones", type=lambda text: text.split(","), metavar="A,B")
    parser.add_argument("--seeds", type=int, default=1, help="of each cell of a grid")
    parser.add_argument("--set", action="append", metavar="KEY=VALUE")
    parser.add_argument("--no-test", action="store_true", help="show validation figures")
    parser.add_argument("--overwrite", action="store_true", help="replace finished results")
    for name, values in choices.items():
        parser.add_argument(f"--{name}", choices=values)
    options = parser.parse_args()
    out = options.out
    try:
        if out.exists() and any(out.iterdir()) and not (out / STARTED).exists():
            raise pneumojax.InputError(f"{out} holds other files. Choose another --out.")
        if (out / FINISHED).exists() and not options.overwrite:
            raise pneumojax.InputError(f"{out} holds finished results. Add --overwrite.")
        load_api()
        paper = Paper(recipe, options)
        out.mkdir(parents=True, exist_ok=True)
        (out / STARTED).write_text(paper.command + "\n", encoding="utf-8")
        study(paper)
        paper.finish()
    except (pneumojax.InputError, OSError) as error:
        parser.exit(2, f"Error: {error}\n")
