"""Tables that list images with their labels, splits, sites, patients and attributes."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from pneumojax.core.errors import InputError
from pneumojax.data import attributes
from pneumojax.data.annotations import Annotations, Listing, bare, tidy
from pneumojax.data.config import DataConfig, Use
from pneumojax.data.imaging import decoding
from pneumojax.data.readers import (
    arrays,
    box_tables,
    columns,
    finding_labels,
    published,
    tables,
)
from pneumojax.data.readers.locating import Tree
from pneumojax.data.readers.published import Published

SWALLOWED_ROW = re.compile(
    f"[\r\n].*({'|'.join(map(re.escape, decoding.SUFFIXES))})", re.IGNORECASE
)
FRONTAL = ("ap", "pa", "frontal", "")


def read_manifest(paths: list[Path], config: DataConfig, use: Use, strict: bool) -> Listing:
    """The rows of the tables that `discovery.tables_of` finds. Ids have forward slashes.

    Args:
        strict: Whether each column that `config.columns` names must be there.
    """
    chosen = columns.chosen_names(config).values()

    def known(name: str) -> bool:
        ours = any(columns.holds(column, name) for column in columns.NAMES)
        return ours or tidy(name) in chosen or published.is_named(name)

    tree, notes, parts = Tree(paths[0].parent), list[str](), []
    lists = any(map(published.is_list, paths))
    for path in paths:
        table = published.read_list(path) if lists else tables.read_table(path, known)
        kind = published.LISTS if lists else published.of_table(table, config)
        _check_rows(table, path)
        if kind:
            table = kind.manifest(published.Shipped(table, path, tree, config, notes))
        if len(paths) > 1 and not any(columns.holds("splits", name) for name in table.columns):
            table = table.assign(split=published.side_of(path))
        parts.append(table)
    table = _stacked(parts, paths, config, use) if len(parts) > 1 else table
    listed = _listed(table, paths[0], tree, kind, config, use, strict, notes)
    drawn = published.tables_in(tree.root, "boxes", config)
    if drawn and paths[0] not in drawn and "boxes" not in listed.annotations:
        listed.annotations["boxes"], more = box_tables.read(
            drawn[0], listed.annotations["ids"], tree
        )
        return listed._replace(notes=(*listed.notes, *more))
    return listed


def _stacked(
    parts: list[pd.DataFrame], paths: list[Path], config: DataConfig, use: Use
) -> pd.DataFrame:
    """A set's tables as one. A column that one lacks is blank, which for a finding means absent."""
    spelling = {bare(name): name for part in parts for name in part.columns}
    finding = bare(config.finding or finding_labels.DEFAULT)
    for part, path in zip(parts, paths, strict=True):
        if use.reads_labels and finding in spelling.keys() - set(map(bare, part.columns)):
            raise InputError(
                f"{path} has no column {spelling[finding]}. To pass the table over, add --set "
                f"{columns.ignoring(path.name)}."
            )
    alike = (part.rename(columns=lambda name: spelling[bare(name)]) for part in parts)
    return pd.concat(part.loc[:, ~part.columns.duplicated()] for part in alike).fillna("")


def read_frame(frame: pd.DataFrame, config: DataConfig, use: Use, strict: bool) -> Listing:
    """The same for a DataFrame, whose paths are relative to the working folder."""
    cells = [[arrays.as_text(value).strip() for value in row] for row in frame.to_numpy(object)]
    table = pd.DataFrame(cells, range(1, len(frame) + 1), list(map(str, frame.columns)), object)
    path, tree, notes = Path("the DataFrame"), Tree(Path()), list[str]()
    _check_rows(table, path)
    if kind := published.of_table(table, config):
        table = kind.manifest(published.Shipped(table, path, tree, config, notes))
    return _listed(table, path, tree, kind, config, use, strict, notes)


def _listed(
    table: pd.DataFrame,
    path: Path,
    tree: Tree,
    kind: Published | None,
    config: DataConfig,
    use: Use,
    strict: bool,
    earlier_notes: list[str],
) -> Listing:
    at, notes = _positions(table, path, config, strict), [*earlier_notes]
    for line in table.index[table.iloc[:, at["ids"]] == ""]:
        raise InputError(f"Line {line} of {path} has no path. Give it one, or remove it.")
    repeated = table.duplicated()
    table = table[~repeated]
    if kind and config.views == "frontal":
        frontal = np.isin(attributes.spelt("view", tables.column(table, "view").tolist()), FRONTAL)
        table = table[frontal]
        notes += [f"Left out {(~frontal).sum()} lateral or other views (data.views)."] * (
            not frontal.all()
        )
    chosen = (
        use.reads_labels
        and len(table)
        and finding_labels.of_table(table, at, bool(kind), config, path.name)
    )
    if chosen:
        at["labels"] = table.shape[1]
        table = table.assign(**{"": chosen.labels})[chosen.kept]
        notes.append(chosen.note)
    if table.empty:
        raise InputError(f"No row of {path} is left. {' '.join(notes)}")
    cells = [(name, table.iloc[:, number].tolist()) for number, name in enumerate(table.columns)]
    if kind and "boxes" in table:
        at["boxes"] = list(table.columns).index("boxes")
    annotations, more = columns.annotate(cells, at, config, path.name, use)
    annotations = _each_once(annotations)
    if count := repeated.sum() + len(table) - len(annotations["ids"]):
        notes.append(f"Counted once {count} rows that repeat an earlier row of {path.name}.")
    names = [cell.replace("\\", "/") for cell in annotations["ids"]]
    if kind and kind.tail:
        tails = (None if tree.holds(name) else re.search(kind.tail, name) for name in names)
        files = tree.located(
            [t[0] if t else n for t, n in zip(tails, names, strict=True)], path.name
        )
    else:
        files = names = tree.located(names, path.name)
    return Listing(
        [tree.root / file for file in files],
        annotations | {"ids": names},
        (*notes, *more),
        "known" if kind else "listed",
        kind and kind.frame,
    )


def _each_once(annotations: Annotations) -> Annotations:
    """Rows may differ only in spelling, or in a column that is not read, such as a box's corner."""
    rows = pd.DataFrame(annotations, dtype=object)
    shared = rows[rows["ids"].duplicated(keep=False)]
    repeats = shared.index[shared.map(tidy).assign(ids=shared["ids"]).duplicated()]
    return {str(name): column.tolist() for name, column in rows.drop(repeats).items()}


def _positions(table: pd.DataFrame, path: Path, config: DataConfig, strict: bool) -> dict[str, int]:
    at = columns.positions(list(table.columns), config, path.name, strict)
    for number, name in enumerate(table.columns):
        if re.fullmatch(r"(image|img|file)(id|name|index)", bare(name)):
            at.setdefault("ids", number)
    if "ids" not in at:
        raise InputError(
            f"{path} needs a header row with a `path` column. Its header reads "
            f"{', '.join(table.columns)[:200]!r}. Name a column with --set data.columns=path=NAME."
        )
    return at


def _check_rows(table: pd.DataFrame, path: Path) -> None:
    if table.empty:
        raise InputError(f"{path} lists no images.")
    for line, row in zip(table.index, table.to_numpy().tolist(), strict=True):
        if SWALLOWED_ROW.search("\t".join(row)) and any(map(SWALLOWED_ROW.search, row)):
            raise InputError(f"A quote in {path}, before line {line}, is not closed on its row.")
