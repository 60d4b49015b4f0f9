"""However a table was saved, a network gets the same features from it."""

import csv
import unicodedata
from datetime import date

import numpy as np
import pytest

from layerwright.core.errors import DataError
from layerwright.data import ReadOptions, read_table
from tests.data.samples import HEADER, as_text, features, houses, respell, write, write_ods, write_xlsx

ROWS = houses(40)
TEXT = as_text(ROWS)


def continental(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def dates(pattern):
    return respell(ROWS, "built", lambda cell: date.fromisoformat(cell).strftime(pattern))


FORMS = {
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "mixed line ends": TEXT.replace("\n", "\r\n", 7),
    "no last line end": TEXT.rstrip(),
    "semicolons": as_text(ROWS, ";"),
    "tabs": as_text(ROWS, "\t"),
    "pipes": as_text(ROWS, "|"),
    "all quoted": as_text(ROWS, quoting=csv.QUOTE_ALL),
    "quoted after spaces": as_text(ROWS, quoting=csv.QUOTE_ALL).replace(",", ",  "),
    "spaces around cells": TEXT.replace(",", " , "),
    "sep line": "sep=;\n" + as_text(ROWS, ";"),
    "code fence": f"```csv\n{TEXT}```\n",
    "title": "Houses, sold in 2020\n\n" + TEXT,
    "padded title": "Houses,,,,,,\n,,,,,,\n" + TEXT,
    "export details": "Exported,2024-01-02\nRows,40\n\n" + TEXT,
    "group names": [["size", "", "place", "", "", "sale", ""], *ROWS],
    "units": [HEADER, ["m²", "", "", "", "", "EUR", ""], *ROWS[1:]],
    "totals": [*ROWS, ["Total", 140, "", "", "", 7e6, ""]],
    "totals under a text column": [*ROWS, [], ["", "", "Total", "", "", 7e6, ""]],
    "unlabelled totals": [
        *ROWS,
        [round(sum(r[0] for r in ROWS[1:]), 1), "", "", "", "", sum(r[5] for r in ROWS[1:]), ""],
    ],
    "source line": TEXT + "\nSource: the land registry\n",
    "empty rows": [*ROWS[:5], [], [" "], *ROWS[5:], [""] * 7, [""] * 7],
    "empty columns": [["", *row[:2], "", *row[2:]] for row in ROWS],
    "trailing separators": TEXT.replace("\n", ",\n"),
    "trailing separators below the header": [HEADER, *([*row, ""] for row in ROWS[1:])],
    "two files joined": [*ROWS[:20], HEADER, *ROWS[20:]],
    "row numbers": [[index - 1 if index else "", *row] for index, row in enumerate(ROWS)],
    "decimal commas": as_text(respell(respell(ROWS, "area", continental), "price", continental), ";"),
    "thousands commas": respell(ROWS, "price", "{:,}".format),
    "thousands spaces": respell(ROWS, "price", lambda price: continental(price).replace(".", "\u202f")),
    "thousands apostrophes": respell(ROWS, "price", lambda price: f"{price:,}".replace(",", "’")),
    "dollars": respell(ROWS, "price", "${:,}".format),
    "euros": as_text(respell(ROWS, "price", lambda price: continental(price) + " €"), ";"),
    "percent": respell(ROWS, "area", "{}%".format),
    "units in cells": respell(ROWS, "area", "{} m²".format),
    "exponents": respell(ROWS, "price", "{:.9E}".format),
    "yes and no": respell(ROWS, "garden", {"true": "Yes", "false": "No"}.get),
    "mixed booleans": TEXT.replace("true", "TRUE", 9).replace("false", "no", 9),
    "a slip of case": TEXT.replace("West", "west.", 1),
    "separate accents": unicodedata.normalize("NFD", TEXT),
    "day first": dates("%d/%m/%Y"),
    "month first": dates("%m/%d/%y"),
    "dates with points": dates("%d.%m.%Y"),
    "month names": dates("%d %b %Y"),
    "dates with times": dates("%Y-%m-%dT00:00:00Z"),
}


@pytest.fixture(scope="module")
def assert_clean(tmp_path_factory):
    names, expected = features(write(tmp_path_factory.mktemp("clean") / "houses.csv", ROWS))
    assert names == HEADER

    def check(source, options=None):
        found_names, found = features(source, options)
        assert found_names == names
        np.testing.assert_allclose(found, expected, atol=1e-6)

    return check


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(form, tmp_path, assert_clean):
    assert_clean(write(tmp_path / "houses.csv", FORMS[form]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings(encoding, tmp_path, assert_clean):
    assert_clean(write(tmp_path / "houses.csv", TEXT, encoding))


def test_a_named_encoding_is_used(tmp_path):
    path = write(tmp_path / "towns.csv", "town,n\nŁódź,1\n", "cp1250")
    assert read_table(path, ReadOptions(encoding="cp1250")).rows() == [("Łódź", "1")]
    with pytest.raises(DataError, match="isn't text in utf-8"):
        read_table(path, ReadOptions(encoding="utf-8"))


def test_a_path_is_not_a_pattern(tmp_path, assert_clean):
    write(tmp_path / "year=2020" / "it's 1.csv", "a,b\n1,2\n")
    assert_clean(write(tmp_path / "year=2020" / "it's [1].csv", TEXT))


def test_workbooks(tmp_path, assert_clean):
    assert_clean(write_xlsx(tmp_path / "a.xlsx", {"Notes": [["About"]], "Data": [["Houses"], [""], *ROWS]}))
    assert_clean(write_ods(tmp_path / "a.ods", ROWS))


def test_several_sheets_are_asked_about(tmp_path, assert_clean):
    path = write_xlsx(tmp_path / "a.xlsx", {"Old": houses(9, seed=1), "New": ROWS})
    with pytest.raises(DataError, match=r"'Old', 'New'.*--sheet"):
        read_table(path)
    with pytest.raises(DataError, match="Did you mean 'New'"):
        read_table(path, ReadOptions(sheet="Neww"))
    assert_clean(path, ReadOptions(sheet="new"))
    assert_clean(path, ReadOptions(sheet=2))


def test_frames_and_parquet(tmp_path, assert_clean):
    import pandas
    import polars

    path = write(tmp_path / "houses.csv", TEXT)
    assert_clean(pandas.read_csv(path, keep_default_na=False, parse_dates=["built"]).astype({"band": "category"}))
    frame = polars.read_csv(path, try_parse_dates=True)
    assert_clean(frame)
    assert_clean(frame.to_dict(as_series=False))
    frame.write_parquet(tmp_path / "houses.parquet")
    assert_clean(tmp_path / "houses.parquet")


def test_what_was_skipped_is_said_and_can_be_changed(tmp_path):
    rows = [["Houses"], HEADER, ["m²", "", "", "", "", "EUR", ""], *ROWS[1:], ["Total", 1, "", "", "", 2, ""]]
    path = write(tmp_path / "houses.csv", rows)
    table = read_table(path)
    assert (table.options.header_row, table.options.units_rows, table.options.footer_rows) == (2, 1, 1)
    assert [quoted in note for quoted, note in zip(("Houses", "EUR", "Total"), table.notes, strict=True)] == [True] * 3
    assert read_table(path, table.options).rows() == table.rows()
    assert read_table(path, ReadOptions(units_rows=0, footer_rows=0)).row_count == table.row_count + 2
