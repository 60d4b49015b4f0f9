"""Seconds for each feature through Python, the command line and the window, on a small and a large generated input.

xvfb-run python -m benchmarks.features [tasks | tables] [--only TASK]...

Each cell is Python / command line / window. Python is timed in a process that has done the same once before; a command
includes starting its process. Training is for one epoch, and includes reading the data and scoring the held-out rows.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import layerwright as lw
from benchmarks.measure import table_head, table_row
from layerwright_resources.examples import arrays, boxes, images, tables, texts, translations
from layerwright_resources.examples.base import as_csv


def table_of(make):
    return lambda path, count: as_csv(partial(make, count))(path)


# What writes the data, the ending of its name, and the small and the large size.
DATA = {
    "regression": (table_of(tables.beams), ".csv", 500, 500_000),
    "classification": (table_of(tables.spirals), ".csv", 500, 500_000),
    "forecasting": (table_of(tables.demand), ".csv", 1000, 200_000),
    "anomaly_detection": (table_of(tables.pumps), ".csv", 500, 500_000),
    "image_classification": (lambda path, count: images.write_shapes(path, count // 5), "", 100, 20_000),
    "object_detection": (boxes.write_shapes, "", 20, 2000),
    "text_classification": (table_of(texts.requests), ".csv", 200, 100_000),
    "language_modeling": (texts.write_fables, ".txt", 20, 5000),
    "translation": (table_of(translations.numbers_in_words), ".csv", 200, 10_000),
    "generic": (arrays.write_signals, ".npz", 200, 50_000),
}


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def command(*arguments):
    line = [sys.executable, "-m", "layerwright", *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)


class Person:
    """Works a real window, with the tests' means."""

    def __init__(self, home):
        from PySide6.QtWidgets import QApplication

        from layerwright_app import dialogs
        from layerwright_app.main import open_window
        from tests.app.user import Answers, User

        self.application, answers = QApplication.instance() or QApplication([]), Answers()
        dialogs.ask, dialogs.file_to_save = answers.ask, answers.file
        self.user = User(open_window(home), self, answers)

    def waitUntil(self, condition, timeout):
        while not condition():
            self.application.processEvents()
            time.sleep(0.005)

    def train(self, data, task):
        self.user.answers.leaving = True
        self.user.drop(data)
        self.user.document.edit_with_table("Task", lambda project, table: project.with_task(table, task))
        self.user.settle()
        self.user.train(epochs=1)

    def apply(self, page, data):
        self.user.go(page)
        self.user.drop(data)
        self.user.finish_jobs()

    def export(self, path):
        self.user.answers.give(path)
        self.user.go("export").export()
        self.user.finish_jobs()


def task_features(task, data, folder, person):
    model, out, onnx = folder / "model", folder / "out.csv", folder / "out.onnx"
    return [
        (
            lambda: lw.train(data, task=task, epochs=1, out=model, overwrite=True),
            lambda: command("train", data, "--task", task, "--epochs", 1, "--out", model, "--overwrite"),
            lambda: person.train(data, task),
        ),
        (
            lambda: lw.load(model).evaluate(data),
            lambda: command("evaluate", model, data),
            lambda: person.apply("evaluate", data),
        ),
        (
            lambda: lw.load(model).predict(data).save(out),
            lambda: command("predict", model, data, "--out", out),
            lambda: person.apply("predict", data),
        ),
        (
            lambda: lw.export(lw.load(model), onnx),
            lambda: command("export", model, "--out", onnx),
            lambda: person.export(onnx),
        ),
    ]


def table_features(data, folder):
    """Of a regression model; cross-validation and search train for one epoch."""
    model, project = folder / "model", lw.Project.from_data(data)
    trained = lw.train(data, epochs=1, out=model, overwrite=True)
    project = project.replace(training=project.training.replace(epochs=1))
    paths = [project.save(Path(tempfile.mkdtemp(dir=folder), "p.lwproj")).path for _ in range(2)]
    target, report = "deflection (mm)", folder / "report.html"
    exports = {
        f"export, {ending}": (
            partial(lw.export, trained, folder / f"m{ending}"),
            ("export", model, "--out", folder / f"m{ending}"),
        )
        for ending in (".py", ".c", ".js")
    }
    return {
        "report": (lambda: lw.write_report(report, trained, data=data), ("evaluate", model, data, "--report", report)),
        "analyze": (lambda: lw.analyze(trained, data), ("analyze", model, data)),
        "importance": (lambda: lw.importance(trained, data), ("importance", model, data)),
        "response": (
            lambda: lw.response_curve(trained, data, "load (N)"),
            ("response", model, data, "--input", "load (N)"),
        ),
        "optimize": (lambda: lw.optimize(trained, minimize=target), ("optimize", model, "--minimize", target)),
        "cross-validate": (lambda: lw.cross_validate(data, epochs=1), ("cross-validate", data, "--epochs", 1)),
        "search, 6 trials": (
            lambda: lw.search(lw.Project.open(paths[0]), trials=6),
            ("search", paths[1], "--trials", 6),
        ),
        "compare": (lambda: lw.compare_precisions(trained, data), ("compare", model, data)),
        **exports,
    }


def written(task, count, folder):
    write, suffix, *_ = DATA[task]
    write(path := folder / f"{task}-{count}{suffix}", count)
    return path


def time_tasks(tasks, folder):
    person = Person(folder / "home")
    table_head("Task", "Samples", "Train", "Evaluate", "Predict", "Export to ONNX")
    for task in tasks:
        for count in DATA[task][2:]:
            features = task_features(task, written(task, count, folder), Path(tempfile.mkdtemp(dir=folder)), person)
            if count == DATA[task][2]:
                for in_python, *_ in features:
                    in_python()
            table_row(task, f"{count:,}", *(" / ".join(f"{seconds(way):.1f}" for way in ways) for ways in features))
    person.user.leave()


def time_tables(folder):
    counts, cells = DATA["regression"][2:], {}
    for index, count in enumerate((counts[0], *counts)):
        features = table_features(written("regression", count, folder), Path(tempfile.mkdtemp(dir=folder)))
        for name, (in_python, arguments) in features.items():
            took = seconds(in_python)
            if index:
                cells.setdefault(name, []).append(f"{took:.1f} / {seconds(partial(command, *arguments)):.1f}")
    table_head("Feature", *(f"{count:,} rows" for count in counts))
    for name, row in cells.items():
        table_row(name, *row)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", nargs="?", choices=["tasks", "tables"])
    parser.add_argument("--only", action="append", choices=list(DATA))
    chosen = parser.parse_args()
    logging.getLogger("layerwright").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        if chosen.part != "tables":
            time_tasks(chosen.only or DATA, Path(scratch))
        if chosen.part != "tasks":
            time_tables(Path(scratch))


if __name__ == "__main__":
    main()
