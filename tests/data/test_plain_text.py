"""Telling running text from tables, and free text from other columns."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from layerwright.core.errors import DataError
from layerwright.data import ReadOptions, guess_columns, guess_target, plain_text, read_table
from layerwright.data.plain_text import PlainText

PROSE = 'The mill stood by the river, and nobody came.\n\n"Zażółć," he said; 你好 🙂\nIt rained all that week.\n' * 9
SENTENCES = [f"my parcel number {number} has not come" for number in range(40)]


def read(tmp_path, content, name="data.txt", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / name, ReadOptions(**options))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_every_way_of_saving_gives_the_same_text(tmp_path, encoding, line_end):
    table = read(tmp_path, PROSE.replace("\n", line_end).encode(encoding))
    assert "".join(table.passages) == PROSE
    assert table.texts("text") == PROSE.splitlines()
    assert read_table(table.path, decided=table.options).passages == table.passages


@pytest.mark.parametrize(
    "content",
    [
        "春天来了，花都开了。\n我们去公园散步吧。\n" * 20,
        "One long line, with commas, and no end " * 200,
        "Hello, world.\nGoodbye, moon!\nWell, well.\n",
        "Zażółć gęślą jaźń, 你好, 🙂\n" * 50,
        "# Notes\n\n- buy some milk\n- call the bank, twice\n\tindented with a tab\n",
    ],
)
def test_prose_is_plain_text(tmp_path, content):
    assert "".join(read(tmp_path, content).passages) == content


@pytest.mark.parametrize("separator", [",", ", ", ";", "; ", "\t", "|", " | "])
@pytest.mark.parametrize("title", ["", "Messages of the first week\n\n"])
def test_a_table_of_sentences_stays_a_table(tmp_path, separator, title):
    lines = [f"text{separator}label", *(f"{sentence}{separator}late post" for sentence in SENTENCES)]
    assert read(tmp_path, title + "\n".join(lines)).names == ("text", "label")


@pytest.mark.parametrize("content", ["value\n1\n2\n3\n", "colour\nred\nblue\nred\n", "a b\n1 2\n3 4\n"])
def test_single_values_are_plain_text_only_on_request(tmp_path, content):
    assert not isinstance(read(tmp_path, content), PlainText)
    assert "".join(read(tmp_path, content, separator="none").passages) == content


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.text(st.sampled_from('ab ż\n\t",\x0c\u2028'), min_size=1), st.integers(1, 9))
def test_rows_hold_every_character(text, longest):
    table = PlainText(None, text, ReadOptions(), [], longest)
    assert "".join(table.passages) == text
    assert table.texts("text") == [passage.removesuffix("\n") for passage in table.passages]
    assert max(map(len, table.texts("text"))) <= longest
    assert table.by_lines().texts("text") == text.removesuffix("\n").split("\n")


@pytest.mark.parametrize(("content", "cause"), [(" \n\n", "is empty"), ("some\0thing", "zero bytes")])
def test_what_is_no_text_is_refused(tmp_path, content, cause):
    with pytest.raises(DataError, match=cause):
        read(tmp_path, content, separator="none")


def test_text_above_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(plain_text, "MAX_TEXT_BYTES", 100)
    with pytest.raises(DataError, match="above the limit"):
        read(tmp_path, PROSE)


def test_free_text_is_an_input_only_where_nothing_else_is():
    columns = {"label": ["a", "b"] * 20, "id": range(40), "remark": SENTENCES}
    alone = guess_columns(read_table(columns))
    assert [(each.kind, each.role) for each in alone[1:]] == [("number", "ignore"), ("text", "input")]
    assert guess_target(alone) == "label"
    beside = guess_columns(read_table(columns | {"size": [1.5, 2.5] * 20}))
    assert (beside[2].kind, beside[2].role) == ("category", "ignore")
