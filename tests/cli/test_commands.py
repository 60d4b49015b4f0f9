"""The command line, as a user meets it."""

import json
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

import layerwright as lw
from layerwright.cli import main
from layerwright.cli.progress import TrainingDisplay
from tests.data.samples import HEADER, houses, read_rows, write


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "houses.csv", houses())

    def run(line, status=0):
        found, printed = main(line.split()), capsys.readouterr()
        assert found == status, printed.err
        return printed

    return run


def test_from_a_file_to_predictions(run, tmp_path):
    trained = run("train houses.csv --out model --epochs 20")
    assert "The target is 'band'" in trained.err
    assert "The task is classification" in trained.err
    assert "linear" in trained.out
    run("predict model houses.csv --out out.csv")
    rows = read_rows(tmp_path / "out.csv")
    assert rows[0] == [*HEADER, "prediction", "probability_high", "probability_low"]
    scores = json.loads(run("evaluate model houses.csv --json --report report.html").out)
    assert scores["metrics"]["accuracy"] == pytest.approx(sum(row[6] == row[7] for row in rows[1:]) / 120)
    assert list(scores["baselines"]) == ["linear", "majority"]
    assert "actual (rows)" in (tmp_path / "report.html").read_text(encoding="utf-8")
    facts = json.loads(run("info model --json").out)
    assert (facts["task"], facts["storage"]) == ("classification", "host")
    assert facts["parameter_bytes"] >= 4 * facts["parameters"] > 0
    assert "dense_1" in run("info model").out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["houses.csv", "model", "out.csv", "report.html"]


def test_replacing_and_going_on(run):
    run("train houses.csv --out model --target price --epochs 1")
    assert "--overwrite" in run("train houses.csv --out model --epochs 1", 2).err
    assert "r2" in run("train houses.csv --out model --from model --overwrite --max-seconds 0.05").out


def test_running_a_project(run, tmp_path):
    project = lw.Project.from_data("houses.csv", "price")
    project.replace(training=project.training.replace(epochs=2)).save("houses.lwproj")
    (tmp_path / "houses.csv").rename("moved.csv")
    assert "--data" in run("run houses.lwproj", 2).err
    assert "r2" in run("run houses.lwproj --data moved.csv").out
    assert lw.load("houses.runs/001/model").task.name == "regression"


def test_an_ambiguous_file_names_the_option_that_settles_it(run, tmp_path):
    write(tmp_path / "days.csv", [["day", "y"], *([f"{1 + n % 12}/{1 + n % 5}/2020", n] for n in range(30))])
    assert "--date-order" in run("train days.csv --out model", 2).err
    run("train days.csv --out model --date-order day_first --epochs 1")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train absent.csv --out model", "absent.csv"),
        ("train houses.csv", "--out"),
        ("train houses.csv --out houses.csv --overwrite", "houses.csv"),
        ("train houses.csv --out model --task object_detection", "images"),
        ("train houses.csv --out model --pretrained x", "doesn't take the option pretrained"),
        ("train houses.csv --out model --device tpu", "auto, cpu, cuda"),
        ("predict model houses.csv --out houses.csv", "the input itself"),
        ("evaluate absent houses.csv", "absent"),
        ("run houses.csv", "isn't a layerwright-project"),
        ("train houses.csv --out model --set epochs", "NAME=VALUE"),
        ("trian", "Did you mean 'train'"),
    ],
)
def test_bad_input(run, line, message):
    printed = run(line, 2)
    assert message in printed.err
    assert not printed.out


def test_devices(run):
    assert "cpu" in run("devices").out.lower()


def test_no_command_opens_the_window(run, monkeypatch):
    opened = []
    monkeypatch.setitem(
        sys.modules, "layerwright_app.main", SimpleNamespace(main=lambda path: opened.append(path) or 7)
    )
    run("", 7)
    run("houses.csv", 7)
    assert opened == [None, "houses.csv"]


def test_help_loads_nothing_heavy():
    script = "import sys; from layerwright.cli import main; main(['--help']); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True, text=True).stdout.split()
    assert "predict" in printed
    assert not {"numpy", "duckdb", "sklearn", "numba", "PySide6"} & set(printed)


def test_killed_training_resumes_to_the_same_model(run, tmp_path):
    command = "train houses.csv --target price --epochs 8 --out"
    script = (
        "import os, sys; from layerwright.cli import main, progress; from layerwright.training import loop\n"
        "loop.CHECKPOINT_SECONDS = 0\n"
        "progress.TrainingDisplay.on_progress = lambda _, report: report.epoch == 4 and os._exit(9)\n"
        "main(sys.argv[1:])"
    )
    assert (
        subprocess.run([sys.executable, "-c", script, *command.split(), "model"], capture_output=True).returncode == 9
    )
    assert "no checkpoint" not in run(f"{command} model --resume").err
    assert "no checkpoint" in run(f"{command} unbroken --resume").err
    assert (tmp_path / "model" / "model.json").read_bytes() == (tmp_path / "unbroken" / "model.json").read_bytes()
    assert "--overwrite" in run(f"{command} model --resume", 2).err


def test_ctrl_c_keeps_the_best_model_and_can_be_resumed(run, monkeypatch):
    show = TrainingDisplay.on_progress

    def interrupt(display, progress):
        show(display, progress)
        if progress.stage == "epoch" and progress.epoch == 3:
            signal.raise_signal(signal.SIGINT)

    command = "train houses.csv --target price --epochs 8 --out"
    with monkeypatch.context() as patch:
        patch.setattr(TrainingDisplay, "on_progress", interrupt)
        assert "--resume" in run(f"{command} model", 130).err
    early = run("evaluate model houses.csv --json").out
    run(f"{command} model --resume")
    run(f"{command} unbroken")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert early != run("evaluate model houses.csv --json").out == run("evaluate unbroken houses.csv --json").out
