"""Table and series models in every format, run for real by ONNX Runtime, Python, the C compiler and Node.js."""

import csv
import json
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import layerwright as lw
from layerwright.cli import main
from layerwright.data.timeline import DAY, Clock
from layerwright.exporting import FORMATS, ExportError, export
from layerwright.exporting.ends import calendar
from layerwright.exporting.to_code.notation import identifiers, remark
from layerwright.exporting.to_code.writers import PythonWriter
from layerwright.ops.formula import argument, walk

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_1"
AWKWARD = ("Sample #1", "T (°C)", 'say "hi" \\', "a */ b /* c??/", "two\nlines", "int", "prediction", "__proto__")
LABELS = ('"""', "*/ é\\", "</script>\n2")

every_format = pytest.mark.parametrize("format", FORMATS)


def fixture(name):
    return lw.load(FIXTURES / name, threads=1)


def rows_of(name):
    with (FIXTURES / name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def exported(model, format, folder):
    done = export(model, folder / f"model{FORMATS[format].suffixes[0]}", format)
    assert done.difference is not None and done.difference < 1e-5, done
    return done.files[0]


def small(shape, *layers):
    net = lw.Network(shape)
    for layer in (*layers, "dense units=1"):
        net.add(lw.Layer.registry.resolve(layer))
    return net


@pytest.fixture(scope="module")
def awkward():
    """With dates, missing cells, constant columns, and names and labels that could break out of code."""
    random, rows = np.random.default_rng(0), 60
    cells = [
        np.where(random.random(rows) < 0.1, np.nan, random.normal(1e9, 3, rows)),
        random.normal(size=rows),
        random.choice([*LABELS, ""], rows),
        (np.datetime64("2019-01-01T00:00") + random.integers(0, 2 * 10**6, rows)).astype(str),
        np.full(rows, 7.5),
        random.choice(["TRUE", "FALSE"], rows),
        random.normal(size=rows),
        np.full(rows, "only"),
    ]
    return dict(zip(AWKWARD, cells, strict=True)) | {"label": random.choice(LABELS, rows)}


@pytest.fixture(scope="module", params=["classification", "regression", "anomaly_detection"])
def awkward_model(request, awkward):
    target = {"classification": "label", "regression": ["T (°C)", "prediction"]}.get(request.param)
    network = small((3,), "dense units=4 activation=gelu")
    return lw.train(awkward, target=target, task=request.param, network=network, epochs=1, threads=1)


@every_format
def test_awkward_tables(awkward_model, format, tmp_path):
    exported(awkward_model, format, tmp_path)


@every_format
@pytest.mark.parametrize("name", ["model", "forecasting"])
def test_starter_networks(name, format, tmp_path):
    model = fixture(name)
    if format == "formula" and sum(info.flops for info in model.network.graph.info.values()) > 120_000:
        with pytest.raises(ExportError, match="train a small network"):
            export(model, tmp_path / "long.txt")
    else:
        exported(model, format, tmp_path)


def test_onnx_has_an_input_for_each_column(awkward_model, tmp_path):
    session = onnxruntime.InferenceSession(exported(awkward_model, "onnx", tmp_path))
    names = [each.name for each in session.get_inputs()]
    assert names == [column.name for column in awkward_model.columns if column.role == "input"]
    assert all(each.shape == ["batch"] for each in session.get_inputs())
    assert session.get_outputs()[0].name == "prediction" + "_" * ("prediction" in names)


def test_c_is_strict_c99_and_allocates_nothing(awkward_model, tmp_path):
    source, compiled = exported(awkward_model, "c", tmp_path), tmp_path / "model.o"
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *flags, "-c", source, "-o", compiled], check=True)
    assert "alloc" not in source.read_text("utf-8").split("*/", 1)[1]


@pytest.mark.parametrize("name", ["classification", "forecasting"])
def test_a_file_of_raw_text_needs_no_layerwright(name, tmp_path):
    model, data = fixture(name), "meter.csv"
    expected = model.predict(FIXTURES / data).columns["prediction"]
    script = [sys.executable, "-I", "-S", exported(model, "python", tmp_path), FIXTURES / data]
    call = "predict(rows)" if name == "forecasting" else "...rows.map(predict)"
    program = f"""import {{ predict }} from {json.dumps(export(model, tmp_path / "model.mjs").files[0].as_uri())};
        const rows = {json.dumps(rows_of(data))};
        for (const answer of [{call}]) console.log(JSON.stringify(answer));"""
    for command in (script, ["node", "--input-type=module", "-e", program]):
        lines = subprocess.run(command, capture_output=True, check=True, text=True).stdout.splitlines()
        found = np.ravel([json.loads(line)["prediction"] for line in lines]).tolist()
        assert found == (pytest.approx(expected, 1e-5) if name == "forecasting" else list(expected))


def test_python_names_what_it_cannot_read(tmp_path):
    model, row = fixture("model"), rows_of("houses.csv")[0]
    predict = runpy.run_path(str(exported(model, "python", tmp_path)))["predict"]
    number = next(column.name for column in model.columns if column.kind == "number")
    with pytest.raises(ValueError, match=f"{number}.*'many'"):
        predict(row | {number: "many"})
    del row[number]
    with pytest.raises(ValueError, match=f"needs the column '{number}'"):
        predict(row)


def test_a_series_finds_its_steps_by_time(tmp_path):
    model, rows = fixture("forecasting"), rows_of("meter.csv")
    predict = runpy.run_path(str(exported(model, "python", tmp_path)))["predict"]
    rows[-1][model.preprocessing.target.name] = "NA"
    rows[-9:] = [rows[-7], rows[-9], rows[-4], rows[-3], rows[-3] | {model.preprocessing.target.name: "3"}, *rows[-2:]]
    expected = model.predict({name: [row[name] for row in rows] for name in rows[0]}).columns
    for name in ("prediction", "lower", "upper"):
        assert predict(rows)[name] == pytest.approx(expected[name], 1e-5)
    with pytest.raises(ValueError, match="too short"):
        predict(rows[:3])


@pytest.fixture(
    scope="module",
    params=[
        np.arange("2001-01", "2006-01", dtype="datetime64[M]").astype("datetime64[D]") - 1,
        np.busday_offset("2021-03-01", np.arange(60)),
        np.arange(60) * 0.5,
    ],
    ids=["month ends", "working days", "numbers"],
)
def series_model(request):
    sales = np.random.default_rng(0).normal(size=60).cumsum()
    data = {"when": request.param.astype(str), "sales": sales, "shop": ["a", "b", "b"] * 20}
    network = small((4, 1), "flatten", "dense units=3 activation=tanh")
    return lw.train(data, target="sales", network=network, time="when", horizon=2, look_back=4, epochs=1, threads=1)


@every_format
def test_other_clocks(series_model, format, tmp_path):
    exported(series_model, format, tmp_path)


def evaluated(formula, *arguments):
    values = {}
    for node in walk([formula]):
        if node.operands:
            function = getattr(np, {"nearest": "rint"}.get(node.name, node.name))
            values[node] = function(*(values[operand] for operand in node.operands))
        else:
            values[node] = arguments[node.value] if node.name == "argument" else node.value
    return values[formula]


@pytest.mark.parametrize(
    "clock",
    [
        {"unit": "month", "step": 1},
        {"unit": "month", "step": 3},
        {"unit": "weekday", "step": 1},
        {"unit": "weekday", "step": 1, "week": "Sun Mon Tue Wed Thu"},
    ],
    ids=str,
)
def test_the_calendar_is_the_engines(clock):
    clock, random = Clock(name="time", **clock), np.random.default_rng(0)
    times = np.arange(-30_000, 50_000) * float(DAY) + random.choice([0, 1, DAY - 1], 80_000)
    steps = random.integers(0, 30, len(times)).astype(float)
    later = evaluated(calendar.after(clock, argument(0), argument(1)), times, steps)
    np.testing.assert_array_equal(later, clock.after(times, steps))
    distances = np.diff(evaluated(calendar.position(clock, argument(0)), times[5:]))
    working = np.is_busday((times[5:] // DAY).astype("datetime64[D]"), clock.week)
    same = working[1:] & working[:-1] if clock.unit == "weekday" else slice(None)
    np.testing.assert_array_equal(distances[same], np.diff(clock.positions(times[5:]))[same])


@settings(max_examples=60, derandomize=True)
@given(st.lists(st.text(st.sampled_from("aA1_ */?\\\n\r\u2028é\"'<") | st.characters(), max_size=6), max_size=6))
def test_any_name_stays_a_name(names):
    found = identifiers(names, ["a"])
    assert len({*found, "a"}) == len(names) + 1 and all(name.isascii() and name.isidentifier() for name in found)
    for text in map(remark, names):
        assert text.isprintable() and not any(mark in text for mark in ("*/", "/*", "??"))


def test_a_compact_model(tmp_path):
    model = fixture("model").quantize("int8", FIXTURES / "houses.csv")
    assert export(model, tmp_path / "model.onnx").difference < 1e-2
    done = export(model, tmp_path / "model.py")
    assert done.difference < 1e-5 and "rounded" in done.notes[0]


def test_a_wrong_export_leaves_nothing(tmp_path, monkeypatch):
    model, language = fixture("model"), PythonWriter.language
    earlier = exported(model, "python", tmp_path).read_bytes()
    monkeypatch.setattr(PythonWriter, "language", replace(language, dot="1.01 * " + language.dot))
    for name in ("model.py", "new/model.py"):
        with pytest.raises(ExportError, match="differs from the engine's"):
            export(model, tmp_path / name)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]


@pytest.mark.parametrize("format", ["c", "javascript"])
def test_without_its_runtime_an_export_is_unchecked(format, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    done = export(fixture("model"), tmp_path / "model", format)
    assert done.difference is None and "Unchecked" in str(done) and done.files[0].stat().st_size


def test_the_command(tmp_path, capsys):
    def run(name, *options):
        status = main(["export", str(FIXTURES / "model"), "--out", str(tmp_path / name), *options])
        return status, "".join(capsys.readouterr())

    for _ in range(2):
        status, said = run("model.onnx", "--format", "onnx")
        assert status == 0 and "difference from the engine" in said
    (tmp_path / "mine.py").write_text("import layerwright\n")
    refusals = {
        "mine.py": "isn't an export",
        "model.bin": "doesn't tell the format",
        "x.js --format java": "Allowed: onnx",
    }
    for arguments, cause in (refusals | {"data.csv --format c --overwrite": "ends in .c"}).items():
        status, said = run(*arguments.split())
        assert status == 2 and cause in said
    assert (tmp_path / "mine.py").read_text() == "import layerwright\n"
    status, said = run("mine.py", "--overwrite", "--no-check")
    assert status == 0 and "Unchecked" in said and "def predict" in (tmp_path / "mine.py").read_text("utf-8")


@pytest.mark.parametrize(
    ("date_form", "number_form", "marks"),
    [
        ("%d.%m.%Y", "{:,.2f} €", {",": ".", ".": ","}),
        ("%m/%d/%y %H:%M", "${:,.0f}", {}),
        ("%Y/%m/%d %H:%M:%S", "{:,.1f}%", {",": " "}),
    ],
)
def test_scripts_read_cells_as_they_were_written_in_training(date_form, number_form, marks, tmp_path):
    random = np.random.default_rng(0)
    moments = (np.datetime64("1995-01-01T00:00") + random.integers(0, 10**7, 40)).tolist()
    amounts = [number_form.format(each).translate(str.maketrans(marks)) for each in 10 ** random.uniform(0, 7, 40)]
    columns = {"when": [each.strftime(date_form).replace(" 0", " ") for each in moments], "amount": amounts}
    model = lw.train(columns | {"y": random.normal(size=40)}, "y", network=small((2,)), epochs=1, threads=1)
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    predict = runpy.run_path(str(exported(model, "python", tmp_path)))["predict"]
    script = f"console.log(JSON.stringify({json.dumps(rows)}.map(require(process.argv[1]).predict)))"
    printed = subprocess.check_output(["node", "-e", script, exported(model, "javascript", tmp_path)])
    expected = model.predict(columns)["prediction"]
    for answers in (map(predict, rows), json.loads(printed)):
        np.testing.assert_allclose([answer["prediction"] for answer in answers], expected, atol=1e-5)
