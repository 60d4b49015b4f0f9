"""Times the window: appearing, the first point of a curve, stalls, Stop, and training speed beside a headless run.

    python benchmarks/window.py [--rows N] [--seconds S] [--json]

The first point, stalls and Stop are timed for a table, a folder of images and a text.
Run it on an idle machine, on a real display or under `xvfb-run`. It uses generated data and a temporary home folder.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

APPEAR = """
import os
from PySide6.QtCore import QEvent, QObject
from PySide6.QtWidgets import QApplication
from layerwright.cli import main

class FirstPaint(QObject):
    def eventFilter(self, watched, event):
        if event.type() == QEvent.Type.Paint:
            print(flush=True)
            os._exit(0)
        return False

application = QApplication([])
show = type(application).exec
type(application).exec = lambda *_: (watcher := FirstPaint(), application.installEventFilter(watcher), show())
main()
"""
LARGE_COLUMNS = 50


def write_table(path: Path, rows: int, columns: int) -> Path:
    import duckdb

    inputs = ", ".join(f"round(random() * 10, 3) AS x{index}" for index in range(columns - 1))
    query = f"SELECT *, round(x0 * sin(x1) + x2 + random(), 3) AS target FROM (SELECT {inputs} FROM range({rows}))"
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute("SET enable_progress_bar = false; SELECT setseed(0)").fetchall()
        database.sql(query).write_csv(str(path))
    return path


def time_to_appear() -> float:
    began = perf_counter()
    with subprocess.Popen([sys.executable, "-c", APPEAR], stdout=subprocess.PIPE) as process:
        if not (process.stdout and process.stdout.readline()):
            raise SystemExit("The window didn't open.")
        return perf_counter() - began


def wait(condition: Callable[[], object]) -> tuple[float, float]:
    """Runs the event loop until the condition holds. Gives the time taken and the loop's longest stall."""
    from PySide6.QtCore import QEventLoop, Qt, QTimer

    loop, ticks = QEventLoop(), [perf_counter()]

    def tick() -> None:
        ticks.append(perf_counter())
        if condition():
            loop.quit()

    timer = QTimer(interval=10, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(tick)
    timer.start()
    loop.exec()
    timer.stop()
    return ticks[-1] - ticks[0], float(np.diff(ticks).max())


def timed(work: Callable[[int], object], repeats: int = 10) -> float:
    def once(index: int) -> float:
        began = perf_counter()
        work(index)
        return perf_counter() - began

    return median(map(once, range(repeats)))


def measure_training(window: Any, folder: Path, seconds: float) -> dict[str, float]:
    document, trainer = window.document, window.trainer
    document.open_data(write_table(folder / "small.csv", 5000, 12))
    wait(lambda: not document.is_busy)
    document.edit("Budget", training=document.project.training.replace(epochs=None, max_seconds=seconds))
    # This also fills the kernel cache, while the worker warms up as it does when a user looks at the data.
    headless = [document.project.run(runs_folder=folder / "headless").history.samples_per_second for _ in range(3)]
    wait(lambda: window.footer.sizes.text() and not document.background.busy)
    began = perf_counter()
    window.start_training()
    first_stall = wait(lambda: trainer.history.epochs or not trainer.is_active)[1]
    first_point = perf_counter() - began
    stall = wait(lambda: not trainer.is_active)[1]
    for _ in range(2):
        window.start_training()
        wait(lambda: not trainer.is_active)
    in_window = [run.history.samples_per_second for run in document.runs]
    window.start_training()
    wait(lambda: trainer.history.epochs > 3 or not trainer.is_active)
    trainer.stop()
    return {
        "Stop, to a scored model (s)": wait(lambda: not trainer.is_active)[0],
        "First point of a curve (s)": first_point,
        "Longest stall while training (s)": max(first_stall, stall),
        "Training speed, window / headless": median(in_window) / median(headless),
    }


def measure_example(window: Any, title: str, kind: str, folder: Path) -> dict[str, float]:
    """For data whose epochs take seconds. A first run fills the kernel cache, and isn't counted."""
    from layerwright_resources.examples import EXAMPLES

    document, trainer, plot = window.document, window.trainer, window.train.plot
    example = next(each for each in EXAMPLES if each.title == title)
    example.write(path := folder / f"{title}{example.suffix}")
    document.open_data(path)
    loading_stall = wait(lambda: not document.is_busy and not document.background.busy)[1]
    for _ in range(2):
        began = perf_counter()
        window.start_training()
        first_stall = wait(lambda: plot.series or not trainer.is_active)[1]
        first_point = perf_counter() - began
        stall = wait(lambda: trainer.progress.epoch > 1 or not trainer.is_active)[1]
        trainer.stop()
        stop, last_stall = wait(lambda: not trainer.is_active)
        if trainer.error:
            raise SystemExit(trainer.error)
        document.run.delete()
        document.load_runs()
    return {
        f"{kind}: first point of a curve (s)": first_point,
        f"{kind}: longest stall (s)": max(loading_stall, first_stall, stall, last_stall),
        f"{kind}: Stop, to a scored model (s)": stop,
    }


def measure_drawing(window: Any) -> dict[str, float]:
    from layerwright.layers import Dense
    from layerwright_app.widgets.plots import Series

    plot, canvas, document = window.train.plot, window.network.canvas, window.document
    curve = np.geomspace(1, 1e-3, 100_000) * np.random.default_rng(0).lognormal(0, 0.2, 100_000)

    def redraw(index: int) -> None:
        plot.show_series([Series.by_epoch("Training", curve * (index + 1), 0)])
        plot.viewport().repaint()

    figures = {"Redraw of 100,000 points (s)": timed(redraw)}
    graph = document.project.graph
    while len(graph) < 300:
        graph = graph.add(Dense(units=16))
    window.show_page("network")
    document.edit("Deepen", graph=graph)
    wait(lambda: f"{graph.parameter_count:,}" in window.footer.sizes.text())

    def edit(index: int) -> None:
        document.edit("Widen", graph=graph.with_properties("dense_100", units=17 + index))
        canvas.viewport().repaint()

    def scroll(index: int) -> None:
        canvas.verticalScrollBar().setValue(500 * index)
        canvas.viewport().repaint()

    return figures | {"Scroll of 300 layers (s)": timed(scroll), "Edit among 300 layers (s)": timed(edit)}


def measure_loading(window: Any, path: Path, rows: int) -> dict[str, float]:
    document = window.document
    wait(lambda: not document.background.busy)
    document.open_data(path)
    shown, first_stall = wait(lambda: document.table or not document.is_busy)
    rest, stall = wait(lambda: not document.is_busy and not document.background.busy)
    return {
        f"{rows:,} rows of {LARGE_COLUMNS} columns shown (s)": shown,
        "... checked, and every column summarised (s)": shown + rest,
        "Longest stall while loading (s)": max(first_stall, stall),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the large table")
    parser.add_argument("--seconds", type=float, default=5, help="of each training run")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["LAYERWRIGHT_HOME"] = str(folder / "home")
        figures = {"Window appears (s)": median(time_to_appear() for _ in range(5))}
        large = write_table(folder / "large.csv", options.rows, LARGE_COLUMNS)

        from PySide6.QtWidgets import QApplication

        from layerwright_app.main import home_folder, open_window

        application = QApplication([])
        window = open_window(home_folder())
        figures |= measure_training(window, folder, options.seconds)
        figures |= measure_drawing(window)
        figures |= measure_example(window, "Shapes", "Images", folder)
        figures |= measure_example(window, "Fables", "Text", folder)
        figures |= measure_loading(window, large, options.rows)
        window.document.close_project()
        window.close()
        application.processEvents()
    lines = (f"{name:<48}{value:8.3f}" for name, value in figures.items())
    print(json.dumps(figures, indent=2) if options.json else "\n".join(lines))


if __name__ == "__main__":
    main()
