"""Times opening a generated CSV file of 42 number and 8 text columns, at a tenth of the rows and at all of them.

    python benchmarks/tables.py [--rows N]

Opening reads every cell and guesses each column's kind. Summarising then converts every cell, and counts and bins it.
"""

import argparse
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import psutil


def generate(path: Path, rows: int) -> None:
    import duckdb

    numbers = [f"hash(range, {index}) % 1000000 / 1000 AS number_{index}" for index in range(42)]
    texts = [f"'kind ' || hash(range, {index}) % 12 AS text_{index}" for index in range(42, 50)]
    duckdb.sql(f"SELECT {', '.join(numbers + texts)} FROM range({rows})").write_csv(str(path))


def measure(path: Path) -> str:
    from layerwright.data import guess_columns, read_table, summarise

    process, memory = psutil.Process(), [0]

    def watch() -> None:
        while True:
            memory.append(process.memory_info().rss)
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    table = read_table(path)
    columns = guess_columns(table)
    opened = time.perf_counter()
    for column in columns:
        summarise(table, column)
    seconds = f"{opened - start:.2f} | {time.perf_counter() - opened:.2f}"
    return f"| {table.row_count:,} | {path.stat().st_size / 1e6:,.0f} | {seconds} | {max(memory) / 1e6:,.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    print("| Rows | File (MB) | Open (s) | Summarise (s) | Peak memory (MB) |\n|--:|--:|--:|--:|--:|")
    for count in (rows // 10, rows):
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            generate(path := Path(folder) / "table.csv", count)
            print(fresh.submit(measure, path).result(), flush=True)


if __name__ == "__main__":
    main()
