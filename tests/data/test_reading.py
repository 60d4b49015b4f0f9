"""What cells and headers mean, and what is refused."""

import contextlib
import csv

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from layerwright.core.errors import DataError
from layerwright.data import Column, ReadOptions, delimited, guess_columns, guess_target, read_table, summarise
from layerwright.data.cells import parse_number
from layerwright.data.options import MAX_COLUMNS, MAX_LINE_BYTES
from layerwright.data.store import CellStore
from layerwright.data.variables import checked_values
from tests.data.samples import as_text, houses, read_rows, write, write_xlsx

quick = settings(
    max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


@pytest.fixture
def table_of(tmp_path):
    return lambda content, **options: read_table(write(tmp_path / "table.csv", content), ReadOptions(**options))


def kinds(table):
    return {column.name: column.kind for column in guess_columns(table)}


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [
        ("28,7", None, 28.7),
        ("1,234", 1234, 1.234),
        ("0,234", None, 0.234),
        ("1.234.567", None, 1234567),
        ("12,34,567.5", 1234567.5, None),
        ("($1,200.50)", -1200.5, None),
        ("−3", -3, -3),
        ("１２", 12, 12),
        ("1,5E-3", None, 0.0015),
    ],
)
def test_spellings_of_numbers(text, point, comma):
    assert parse_number(text)[:2] == (point, comma)


@pytest.mark.parametrize("text", ["1-2", "1.2.3", "10.0.0.1", "3 4", "A1", "1e999", "12:30", ""])
def test_what_is_no_number(text):
    assert parse_number(text) is None


def test_semicolons_and_decimal_commas(table_of):
    assert table_of("T (°C);Sample #1\n28,7;1\n3;2\n").numbers("T (°C)").values.tolist() == [28.7, 3]


def test_an_ambiguous_mark_is_asked_about(table_of):
    text = "a;b\n1,234;1\n5,678;2\n"
    with pytest.raises(DataError, match=r"'1,234' in 'a' is ambiguous.*--decimal"):
        checked_values(table_of(text), "a", "number")
    assert checked_values(table_of(text, decimal="point"), "a", "number").values.tolist() == [1234, 5678]
    assert checked_values(table_of(text, decimal=",", separator=";"), "a", "number").values.tolist() == [1.234, 5.678]
    assert checked_values(table_of("a;b\n1.234;1,5\n5.678;2\n"), "a", "number").values.tolist() == [1234, 5678]


def test_an_ambiguous_date_is_asked_about(table_of):
    text = "day,n\n01/02/1970,1\n03/02/1970,2\n"
    with pytest.raises(DataError, match=r"'01/02/1970' reads both ways.*--date-order"):
        checked_values(table_of(text), "day", "date")
    assert table_of(text, date_order="day_first").dates("day").values.tolist() == [31, 33]
    assert table_of(text, date_order="month_first").dates("day").values.tolist() == [1, 60]
    assert "both orders" in table_of("day,n\n13/02/1970,1\n02/13/1970,2\n").dates("day").question


def test_one_instant_in_any_time_zone_or_clock(table_of):
    times = ["T18:00:00Z", "T13:00:00-05:00", " 23:30:00+0530", " 14:00:00 -0400", " 18:00", " 6:00 PM", " 06:00:00 pm"]
    times += [" 18:00 CEST", " 19:00:00 +0100 CET", " 18:00:00,000"]
    table = table_of([["when", "y"], *([f"1970-01-03{time}", 1] for time in times)])
    assert table.dates("when").values.tolist() == [2.75] * len(times)


@pytest.mark.parametrize("months", [["1970-01", "1970-02"], ["Jan 1970", "February 1970"]])
def test_a_month_is_its_first_day(table_of, months):
    table = table_of([["when", "y"], *([month, 1] for month in months)])
    assert guess_columns(table)[0].kind == "date" and table.dates("when").values.tolist() == [0, 31]


def test_na_is_a_category_among_text_and_missing_among_numbers(table_of):
    table = table_of("region,sales\nEU,1\nNA,NA\n,3\nn/a,4\n")
    assert table.categories("region").levels == ("", "EU", "NA")
    assert [summarise(table, column).missing for column in guess_columns(table)] == [2, 1]


def test_markers_and_a_stray_word_leave_a_number_column(table_of):
    cells = ["1.5", "n/a", "?", "#DIV/0!", "2.5", "about 3", "4.5", "-", "6"]
    table = table_of([["x", "y"], *([cell, 1] for cell in cells)])
    assert kinds(table)["x"] == "number"
    np.testing.assert_equal(table.numbers("x").values, [1.5, np.nan, np.nan, np.nan, 2.5, np.nan, 4.5, np.nan, 6])
    assert "1 cell (first 'about 3' in data row 6)" in table.numbers("x").notes[0]


def test_another_unit_is_not_taken_for_the_usual_one(table_of):
    table = table_of([["mass", "y"], *([f"{n} kg", n] for n in range(1, 20)), ["500 g", 1]])
    assert np.isnan(table.numbers("mass").values[-1])
    assert table.numbers("mass").unreadable == 1


def test_codes_with_leading_zeros_are_categories(table_of):
    table = table_of("zip,n\n01234,0\n90210,10\n01234,5\n")
    assert kinds(table) == {"zip": "category", "n": "number"}
    assert table.categories("zip").levels == ("01234", "90210")


def test_repeated_and_missing_names(table_of):
    assert table_of("a,a,,a_2\n1,2,3,4\n5,6,7,8\n").names == ("a", "a_2_", "column_3", "a_2")


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n6.1,2.0,other\n", ("column_1", "column_2", "column_3"), 3),
        ("country,2019,2020\nA,5,3\nB,1,9\nC,4,4\n", ("country", "2019", "2020"), 3),
        ("0,1,2\n5,3,1\n1,9,4\n4,4,7\n", ("0", "1", "2"), 3),
        ("y,400,410,420\n5,3,1,2\n1,9,4,2\n4,4,7,1\n", ("y", "400", "410", "420"), 3),
        ("name,value\na,oops\nb,3\nc,4\nd,5\n", ("name", "value"), 4),
        ("x,y,z\noops,bad,1\n1,2,3\n4,5,6\n7,8,9\n", ("x", "y", "z"), 4),
        ("Author,Ann\n\nx,y\n1,2\n3,4\n5,6\n", ("x", "y"), 3),
        ("colour,size\nred,big\nblue,small\n", ("colour", "size"), 2),
        ("x\n1\n2\n", ("x",), 2),
        ("shop,a,b\nEsso,1,2\nShell,3,4\nBP,7,1\nSummer Oil,5,6\n", ("shop", "a", "b"), 4),
        ("grade,a,b\ngood,1,2\nbad,3,4\ngood,7,1\naverage,5,6\n", ("grade", "a", "b"), 4),
    ],
)
def test_where_the_table_is(table_of, text, names, rows):
    table = table_of(text)
    assert (table.names, table.row_count) == (names, rows)


@pytest.mark.parametrize("line", [4, 900])
def test_a_line_with_too_many_cells_is_reported(table_of, line):
    rows = houses(1000)
    rows[line - 1] = [*rows[line - 1], "spare"]
    with pytest.raises(DataError, match=f"Line {line} of .* has 8 cells"):
        table_of(rows)


def test_a_shifted_line_does_not_hide_behind_an_empty_cell(table_of):
    with pytest.raises(DataError, match="Line 402"):
        table_of("a,b,\n" + "1,2,\n" * 400 + "1,2,5,\n")
    assert "line 402" in table_of("a,b\n" + '1,"x,y"\n' * 400 + "1,5,\n").notes[0]


def test_a_short_line_is_kept_and_noted(table_of):
    table = table_of("a,b,c\n1,2,3\n4,5\n7,8,9\n")
    assert table.rows()[1] == ("4", "5", "")
    assert "line 3" in table.notes[0]


@pytest.mark.parametrize("before", [1, 500])
def test_an_open_quote_does_not_swallow_rows(table_of, before):
    with pytest.raises(DataError, match=f"Line {before + 2} .* quotation mark"):
        table_of("a,b\n" + "1,x\n" * before + '2,"y\n3,z\n')


def test_limits(table_of):
    with pytest.raises(DataError, match="above the limit of 10,000"):
        table_of([range(MAX_COLUMNS + 1)] * 2)
    with pytest.raises(DataError, match=r"Line 2 .* above the limit"):
        table_of("a,b\n1," + "x" * MAX_LINE_BYTES + "\n")


def test_what_is_no_table(tmp_path, table_of):
    for content, message in (("", "is empty"), ("a,b\n", "no rows")):
        with pytest.raises(DataError, match=message):
            table_of(content)
    for source, message in ((tmp_path, "folder"), (tmp_path / "gone.csv", "Can't read"), ([1, 2], "list")):
        with pytest.raises(DataError, match=message):
            read_table(source)


def test_useless_columns_are_ignored_and_the_target_is_guessed(table_of):
    rows = [[index, f"name {index}", "", index, index % 2, index % 7] for index in range(30)]
    table = table_of([["Order ID", "customer", "blank", "x", "Label", "day"], *rows])
    columns = guess_columns(table)
    assert [column.role for column in columns] == ["ignore"] * 3 + ["input"] * 3
    assert guess_target(columns) == "Label"
    assert sum(summarise(table, Column(name="day")).bars) == 30


@pytest.mark.parametrize(
    ("header", "target"),
    [("kind,size,weight,Year", "kind"), ("size,kind,weight,fold", "weight"), ("kind,year,size,weight", "weight")],
)
def test_the_guessed_target_is_not_when_or_how_a_row_was_recorded(header, target):
    columns = [Column(name=name, kind="category" if name == "kind" else "number") for name in header.split(",")]
    assert guess_target(columns) == target


def test_only_the_odd_lines_of_an_irregular_file_are_split_in_python(table_of, monkeypatch):
    split, even_rows = [], delimited._even_rows
    monkeypatch.setattr(delimited, "_even_rows", lambda *a: (split.append(row) or row for row in even_rows(*a)))
    body = '1,"x, ""y""",2.5\r\n' * 300
    table = table_of(f'Report\n\na,b,c\n{body}3,"two\n4,5,6\nlines",7\n8,z\n{body}Source: us\n')
    assert (table.row_count, len(split)) == (602, 3)
    assert table.rows(299, 3) == [("1", 'x, "y"', "2.5"), ("3", "two\n4,5,6\nlines", "7"), ("8", "z", "")]
    assert "first on line 307" in table.notes[-1]


def test_a_table_at_the_column_limit_is_read_in_few_queries_and_written(table_of, monkeypatch, tmp_path):
    queries, arrays = [], CellStore.arrays
    monkeypatch.setattr(CellStore, "arrays", lambda *a: queries.append(a) or arrays(*a))
    values = np.random.default_rng(0).integers(1, 999, (3, MAX_COLUMNS))
    table = table_of([[f"x{index}" for index in range(MAX_COLUMNS)], *values.tolist()])
    assert np.array_equal([table.numbers(name).values for name in table.names], values.T)
    assert len(queries) < MAX_COLUMNS / 100
    table.write_csv(tmp_path / "out.csv", [*table.names, "i"], [np.arange(3)])
    assert np.array_equal(np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1)[:, :-1], values)


def test_a_wide_table_of_categories_and_gaps_is_read_in_few_queries(table_of, monkeypatch):
    kinds = [["b", "a", "b", ""], ["1.5", "n/a", "2", "oops"]]
    table = table_of([[f"x{index}" for index in range(600)], *zip(*kinds * 300, strict=True)], footer_rows=0)
    queries, arrays = [], CellStore.arrays
    monkeypatch.setattr(CellStore, "arrays", lambda *a: queries.append(a) or arrays(*a))
    for words, numbers in zip(table.names[::2], table.names[1::2], strict=True):
        categories, values = table.categories(words), table.numbers(numbers)
        assert [categories.levels[code] for code in categories.codes] == kinds[0]
        assert np.array_equal(values.values, [1.5, np.nan, 2, np.nan], equal_nan=True) and values.unreadable == 1
    assert len(queries) < 10


cell = st.text(st.sampled_from("ab1 ,;|\t\"'\n\r<é字"), min_size=1, max_size=6).map(lambda text: f"x{text}x")


@quick
@given(
    st.lists(st.tuples(cell, st.floats(allow_nan=False, allow_infinity=False)), min_size=1), st.sampled_from(",;\t|")
)
def test_cells_survive_reading_and_writing(tmp_path, table_of, rows, separator):
    table = table_of(as_text([("text", "number"), *rows], separator, quoting=csv.QUOTE_NONNUMERIC), decimal="point")
    assert table.numbers("number").values.tolist() == [number for _, number in rows]
    table.write_csv(tmp_path / "out.csv", [*table.names, "i"], [np.arange(len(rows))])
    assert read_rows(tmp_path / "out.csv")[1:] == [[text, str(number), str(i)] for i, (text, number) in enumerate(rows)]


@quick
@given(st.data())
def test_damaged_files_are_read_or_refused(tmp_path, data):
    import polars

    rows, path = houses(8), tmp_path / "table"
    writers = [write, lambda path, rows: write_xlsx(path, {"S": rows})]
    writers.append(lambda path, rows: polars.DataFrame(rows[1:], rows[0], orient="row").write_parquet(path))
    data.draw(st.sampled_from(writers))(path, rows)
    content = path.read_bytes()
    start = data.draw(st.integers(0, len(content)))
    path.write_bytes(
        content[:start] + data.draw(st.binary(max_size=4)) + content[start + data.draw(st.integers(0, 50)) :]
    )
    with contextlib.suppress(DataError):
        table = read_table(path)
        assert all(summarise(table, column).missing <= table.row_count for column in guess_columns(table))
