"""Run as a program: goes over each stated limit with little memory to spare, and prints the refusals as JSON."""

import json
import resource
import shutil
import sys
from pathlib import Path

import psutil

import layerwright as lw
from layerwright.core.files import MAX_JSON_BYTES
from layerwright.data import read_table
from layerwright.data.options import MAX_COLUMNS, MAX_LINE_BYTES
from layerwright.data.variables import MAX_FEATURES, MAX_LEVELS
from layerwright.graph.graph import MAX_LAYERS
from layerwright.tasks.labels import MAX_CLASSES
from tests.data.samples import write

SPARE_BYTES = 2**30


def altered(model, copy, change):
    document = json.loads((shutil.copytree(model, copy) / "model.json").read_bytes())
    change(document["graph"]["layers"])
    write(copy / "model.json", json.dumps(document))
    return lambda: lw.load(copy, device="cpu")


def attempts(model, folder):
    def training(name, rows, target, **options):
        path = write(folder / f"{name}.csv", rows)
        return lambda: lw.train(path, target, device="cpu", **options)

    def more_layers(layers):
        layers += [layers[-1] | {"label": f"more_{index}"} for index in range(MAX_LAYERS)]

    oversized = altered(model, folder / "json", list)
    with (folder / "json" / "model.json").open("ab") as file:
        file.truncate(MAX_JSON_BYTES + 1)
    names = [f"c{index}" for index in range(MAX_FEATURES // MAX_LEVELS + 2)]
    levels = [[f"level {row % MAX_LEVELS}"] * len(names) for row in range(2 * MAX_LEVELS)]
    classes = [[row % 7, f"class {row // 3}"] for row in range(3 * MAX_CLASSES + 30)]
    return {
        "layers": altered(model, folder / "layers", more_layers),
        "tensor": altered(model, folder / "tensor", lambda layers: layers[-1]["layer"].update(units=2**30)),
        "json": oversized,
        "columns": training("columns", [range(MAX_COLUMNS + 1)] * 5, None),
        "line": training("line", "a,b\n1," + "x" * MAX_LINE_BYTES + "\n", None),
        "classes": training("classes", [["x", "y"], *classes], "y"),
        "features": training("features", [names, *levels], names[0], category=names, validation=0),
        "sheet": lambda: read_table(folder / "far.xlsx"),
    }


def main(model, folder):
    todo = attempts(model, folder)
    lw.Project.from_data(model.parent / "houses.csv")  # Loads the libraries, which the cap isn't about.
    cap = psutil.Process().memory_info().data + SPARE_BYTES
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    refusals = {}
    for name, attempt in todo.items():
        try:
            attempt()
            refusals[name] = "accepted"
        except lw.LayerwrightError as refusal:
            refusals[name] = str(refusal)
    print(json.dumps(refusals))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
