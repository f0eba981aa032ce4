import zipfile

import openpyxl
import pytest

from pneumojax import InputError
from pneumojax.data.readers import tables

CELLS = [{"graph.k": "4", "transforms": "graph,pca"}, {"graph.k": "08", "transforms": ""}]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_any_separator_and_a_title_if_names_are_known(tmp_path):
    path = tmp_path / "cells.csv"
    path.write_text("graph.k;transforms;\n4;graph,pca;\n\n08\n")
    assert tables.read_table(path).to_dict("records") == CELLS
    path.write_text("Cells, first try\n" + path.read_text())
    table = tables.read_table(path, CELLS[0].__contains__)
    assert (table.to_dict("records"), list(table.index)) == (CELLS, [3, 5])


def test_a_workbook_is_text_and_merged_cells_fill_their_rows(tmp_path):
    path = tmp_path / "a.xlsx"
    rows = [["Study"], [], ["path", "patient"], ["a", "007"], ["b"], ["c", 7], ["d", "NA"]]
    book = workbook(path, notes=[["Made in May"]], list=rows)
    book["list"].merge_cells("B4:B5")
    book.save(path)
    table = tables.read_table(path, {"path", "patient"}.__contains__)
    assert list(table["patient"]) == ["007", "007", "7", "NA"]


def test_bad_workbooks_name_the_cause(tmp_path, monkeypatch):
    path = tmp_path / "a.xlsx"
    workbook(path, train=[["path"], ["a"]], test=[["path"], ["b"]])
    with pytest.raises(InputError, match="sheets train, test"):
        tables.read_table(path)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(2**21))
    with pytest.raises(InputError, match=r"cannot be read as an \.xlsx"):
        tables.read_table(path)
    monkeypatch.setattr(tables, "MAX_BYTES", 2**20)
    with pytest.raises(InputError, match="holds 2 MiB"):
        tables.read_table(path)
