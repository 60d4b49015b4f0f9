"""Lines that are blank or short: which are rows, and which are worth a note."""

import pytest

from layerwright.data import read_table
from tests.data.samples import write

ROWS = "a,b,c\n" + "".join(f"{row},{row * 2},x{row}\n" for row in range(30))


@pytest.mark.parametrize("footer", ["Source: the lab\n", "Total,435\n\nMeasured in May\n"])
@pytest.mark.parametrize("short", ["", "7,8\n"])
def test_a_short_footer_is_no_short_row(tmp_path, short, footer):
    table = read_table(write(tmp_path / "table.csv", ROWS + short + footer))
    assert table.row_count == 30 + bool(short)
    notes = [note.partition(";")[0] for note in table.notes if "Too few" in note]
    assert notes == ["Too few cells on 1 line, first on line 32"] * bool(short)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("cells", [["one", "", "two"], ["", "one", "two"], ["one", "two", ""]])
def test_one_column_keeps_its_empty_cells_but_not_its_blank_lines(tmp_path, encoding, cells):
    lines = ["text", *(cell or '""' for cell in cells), "", "three", "", ""]
    (tmp_path / "table.csv").write_bytes("\n".join(lines).encode(encoding))
    assert read_table(tmp_path / "table.csv", expected=["text"]).texts("text") == [*cells, "three"]
