"""Scores `layerwright train`, with no options but target and task, on real data sets beside their reference scores.

    python benchmarks/quality.py DATA_FOLDER [--seeds N] [--only NAME ...]

DATA_FOLDER holds manifest.json, which lists each set's task, train and test files, target and reference scores.
Times are for the whole command, with a warm kernel cache.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

from layerwright.tasks import TASKS

METRICS = ("r2", "roc_auc", "accuracy", "mae", "bits_per_char")
ALSO_SHOWN = ("recall", "false_alarm_rate", "coverage", "bleu")


def layerwright(*arguments: object) -> str:
    done = subprocess.run([sys.executable, "-m", "layerwright", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout


def measure(folder: Path, entry: dict, seeds: int) -> str:
    references = entry["references"]
    results, seconds = [], []
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch) / "model"
        train = ("--out", model, "--overwrite", "--task", entry["task"])
        if "archive" in entry:
            shutil.unpack_archive(folder / entry["archive"], folder := Path(scratch), filter="data")
        elif entry["target"]:
            train += (
                "--target",
                entry["target"],
                *(("--time", entry["time_column"]) if "time_column" in entry else ()),
            )
        train = ("train", folder / entry["train"], *train)
        layerwright(*train, "--max-seconds", 1)
        for seed in range(seeds):
            start = time.perf_counter()
            layerwright(*train, "--seed", seed)
            seconds.append(time.perf_counter() - start)
            results.append(json.loads(layerwright("evaluate", model, folder / entry["test"], "--json"))["metrics"])
    known = (name for name in METRICS if any(name in scores for scores in references.values()))
    metric = next(known, next(iter(results[0])))
    scores = [result[metric] for result in results]
    cells = [entry["name"], metric, f"{scores[0]:.4f}", f"{mean(scores):.4f} ({min(scores):.4f} to {max(scores):.4f})"]
    cells.append(", ".join(f"{name} {mean(r[name] for r in results):.3f}" for name in ALSO_SHOWN if name in results[0]))
    cells.append(", ".join(f"{name} {each[metric]:.4f}" for name, each in references.items() if metric in each))
    return f"| {' | '.join(cells)} | {mean(seconds):.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+")
    options = parser.parse_args()
    print(f"| Data | Score | Seed 0 | Mean of {options.seeds} seeds | Other scores | References | Seconds |")
    print("|---|---|--:|--:|---|---|--:|")
    for entry in json.loads((options.folder / "manifest.json").read_bytes()):
        if entry["task"] in TASKS and (not options.only or entry["name"] in options.only):
            print(measure(options.folder, entry, options.seeds), flush=True)


if __name__ == "__main__":
    main()
