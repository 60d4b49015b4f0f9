"""The cells of a table, held as written in an in-memory DuckDB database.

Columns are called c0, c1 and so on there, so nothing from a file ever becomes part of a query.
"""

import csv
import glob
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from layerwright.data.options import MAX_LINE_BYTES, check_width

_NUMERIC_TYPES = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "DOUBLE")


@contextmanager
def scratch_file() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="layerwright-") as folder:
        yield Path(folder) / "table"


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _path_literal(path: Path) -> str:
    return literal(glob.escape(path.resolve().as_posix()))


def _as_csv(text: str) -> str:
    """SQL for a cell of a file. Text that starts like a formula gets an apostrophe; signed numbers stay as they are."""
    formula = f"regexp_matches({text}, '^ *[-+=@\\t\\r]')"
    number = f"regexp_full_match({text}, ' *[-+][ $€£]*[0-9., ]*([eE][-+]?[0-9]+)?[ %€]*')"
    shielded = f"CASE WHEN {formula} AND NOT {number} THEN {literal(chr(39))} || {text} ELSE coalesce({text}, '') END"
    quoted = f"""'"' || replace({shielded}, '"', '""') || '"' """
    return f"""CASE WHEN regexp_matches({text}, '[,"#\\r\\n]') THEN {quoted} ELSE {shielded} END"""


class CellStore:
    """Filled once by a `load_` method. Any thread may then read it."""

    def __init__(self) -> None:
        import duckdb

        offline: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": ""}
        self._database = duckdb.connect(config=offline)
        self._database.execute("SET enable_progress_bar = false; SET GLOBAL TimeZone = 'UTC'")
        self.width = 0

    def load_delimited(
        self, path: Path, separator: str, width: int, *, has_header: bool = False, line_end: str = ""
    ) -> None:
        """Loads regular UTF-8 text, or raises DuckDB's error."""
        columns = ", ".join(f"c{index}: 'VARCHAR'" for index in range(width))
        ends = f", new_line = {literal(line_end)}" if line_end else ""
        self._database.execute(
            f"CREATE OR REPLACE TABLE cells AS FROM read_csv({_path_literal(path)}, columns = {{{columns}}},"
            f" auto_detect = false, header = {has_header}, delim = {literal(separator)}, quote = '\"', escape = '\"',"
            f" strict_mode = true, compression = 'none', hive_partitioning = false, allow_quoted_nulls = {width > 1},"
            f" max_line_size = {MAX_LINE_BYTES}{ends})"
        )
        self.width = width

    def load_rows(self, rows: Iterable[Sequence[str]], width: int) -> None:
        with scratch_file() as path:
            with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
                csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(rows)
            self.load_delimited(path, ",", width, line_end=r"\n")

    def load_parquet(self, path: Path, source: str) -> list[str]:
        """Returns the column names."""
        return self._load_typed(f"read_parquet({_path_literal(path)}, hive_partitioning = false)", source)

    def load_pandas(self, frame: Any, source: str) -> None:
        frame = frame.set_axis([f"c{index}" for index in range(frame.shape[1])], axis=1)
        # DuckDB knows only some of the types that pandas holds as objects.
        others = [name for name, dtype in frame.dtypes.items() if dtype.kind == "O"]
        self._database.register("frame", frame.astype(dict.fromkeys(others, "string")))
        self._load_typed("frame", source)
        self._database.unregister("frame")

    def _load_typed(self, relation: str, source: str) -> list[str]:
        described = self._database.execute(f"DESCRIBE FROM {relation}").fetchall()
        check_width(source, len(described))
        columns = ", ".join(
            f"#{index + 1}{'' if column[1] in _NUMERIC_TYPES else '::VARCHAR'} AS c{index}"
            for index, column in enumerate(described)
        )
        self._database.execute(f"CREATE TABLE cells AS SELECT {columns} FROM {relation}")
        self.width = len(described)
        return [column[0] for column in described]

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        with self._database.cursor() as cursor:
            return cursor.execute(sql).fetchall()

    def array(self, expression: str, where: str = "true") -> np.ndarray:
        """The value of an expression, which must never be null, for each row in order."""
        return self.arrays([expression], where)[0]

    def arrays(self, expressions: Sequence[str], where: str = "true") -> list[np.ndarray]:
        named = ", ".join(f"{expression} AS value{index}" for index, expression in enumerate(expressions))
        with self._database.cursor() as cursor:
            return list(map(np.asarray, cursor.sql(f"SELECT {named} FROM cells WHERE {where}").fetchnumpy().values()))

    def count(self) -> int:
        return int(self.query("SELECT count(*) FROM cells")[0][0])

    def count_character(self, character: str) -> int:
        cells = f"concat({', '.join(f'c{index}' for index in range(self.width))})"
        removed = f"strlen({cells}) - strlen(replace({cells}, {literal(character)}, ''))"
        return int(self.query(f"SELECT coalesce(sum({removed}), 0) FROM cells")[0][0])

    def rows(self, columns: Iterable[int], clause: str) -> list[tuple[str, ...]]:
        return self.query(f"SELECT {', '.join(map(self.text, columns))} FROM cells {clause}")

    def distinct(self, column: int, where: str = "true") -> tuple[list[str], np.ndarray]:
        """The distinct texts of a column, and for each row the index of its text."""
        text = self.text(column)
        found = self.query(
            f"SELECT hash(text), text FROM (SELECT DISTINCT {text} AS text FROM cells WHERE {where}) ORDER BY 1"
        )
        hashes = np.array([row[0] for row in found], np.uint64)
        return [row[1] for row in found], np.searchsorted(hashes, self.array(f"hash({text})", where))

    def delete_rows_like(self, cells: Sequence[str], *, keep_quoted_blanks: bool = False) -> int:
        """Deletes the rows that hold these cells, give or take surrounding space, and counts them.

        In a file of one column, `""` is how an empty cell is told from a blank line.
        """
        same = [
            f"trim({self.text(index)}, ' \t\u00a0\x1a') = {literal(cell.strip())}" for index, cell in enumerate(cells)
        ]
        if keep_quoted_blanks and self.width == 1:
            same[0] += " AND c0 IS DISTINCT FROM ''"
        # The first test alone rules out nearly every row, without reading the other columns.
        if not self.query(f"SELECT 1 FROM cells WHERE {same[0]} LIMIT 1"):
            return 0
        return int(self.query(f"DELETE FROM cells WHERE {same[0]} AND list_bool_and([{', '.join(same)}])")[0][0])

    def last_is_sum(self, column: int, last: str) -> bool:
        """Whether a column's last cell is, up to rounding, the sum of the others."""
        value, own = (f"try_cast(replace({text}, ',', '.') AS DOUBLE)" for text in (self.text(column), literal(last)))
        return bool(self.query(f"SELECT abs(sum({value}) - 2 * {own}) < 1e-5 * abs({own}) FROM cells")[0][0])

    def delete_last(self, count: int) -> None:
        self.query(f"DELETE FROM cells WHERE rowid IN (SELECT rowid FROM cells ORDER BY rowid DESC LIMIT {count})")

    def write_csv(self, path: Path, header: Sequence[str], columns: Iterable[int], added: Sequence[np.ndarray]) -> None:
        """Writes these columns and then the added ones, with no cell that a spreadsheet would run as a formula."""
        import duckdb

        # One expression serves all the cells of a line: one for each column takes minutes to plan in a wide table.
        cells = [*(f"c{index}::VARCHAR" for index in columns), *(f"a{index}::VARCHAR" for index in range(len(added)))]
        names, line = (
            f"array_to_string(list_transform([{', '.join(texts)}], lambda cell: {_as_csv('cell')}), ',')"
            for texts in (map(literal, header), cells)
        )
        with self._database.cursor() as cursor:
            cursor.register("added", {f"a{index}": np.ascontiguousarray(values) for index, values in enumerate(added)})
            try:
                cursor.execute(
                    f"COPY (SELECT {names} UNION ALL SELECT {line} FROM cells POSITIONAL JOIN added)"
                    f" TO {literal(path.as_posix())} (FORMAT csv, HEADER false, QUOTE '', ESCAPE '',"
                    " USE_TMP_FILE false)"
                )
            except duckdb.IOException as error:
                raise OSError(str(error).rpartition(": ")[2]) from error

    @staticmethod
    def text(column: int) -> str:
        """The SQL for a column's cells as text."""
        return f"coalesce(c{column}::VARCHAR, '')"
