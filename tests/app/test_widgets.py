"""Forms, plots, the storage panel and advice, each on its own."""

import csv
from datetime import UTC, datetime
from typing import get_args
from xml.etree import ElementTree

import numpy as np
import pytest
from PySide6.QtGui import QImage

from layerwright.layers import Layer
from layerwright.network.storage import Storage, StorageState
from layerwright.training import History, TrainingSettings
from layerwright.workflows import Run
from layerwright.workflows.advice import advise
from layerwright_app.widgets.forms import RecordForm
from layerwright_app.widgets.plots import CurvePlot, Series
from layerwright_app.widgets.storage import STATES, StoragePanel
from tests.app.user import pick, type_into


def test_every_layer_gets_a_form_with_all_its_properties(shown):
    form = shown(RecordForm(with_help=True))
    for kind in Layer.registry:
        layer = Layer.registry.create(kind)
        form.show_record(layer)
        assert list(form.editors) == list(layer.properties())


def test_a_component_is_chosen_and_edited_in_a_nested_form(shown):
    form, edits = shown(RecordForm()), []
    form.edited.connect(lambda record, _: (edits.append(record), form.show_record(record)))
    form.show_record(TrainingSettings())
    pick(form.editors["optimizer"], "sgd")
    nested = form.subforms["optimizer"]
    nested.editors["nesterov"].click()
    assert "needs a momentum" in nested.errors["nesterov"].text() and not nested.editors["nesterov"].isChecked()
    type_into(nested.editors["momentum"], "0.9")
    pick(form.editors["optimizer"], "sgd")
    assert edits == [TrainingSettings(optimizer="sgd"), TrainingSettings(optimizer="sgd momentum=0.9")]


def test_a_long_curve_with_zero_nan_and_infinity_stays_visible_on_a_log_axis(shown):
    values = np.geomspace(10, 1e-3, 100_000)
    values[[5, 500, 5000, 50_000]] = [0, np.nan, np.inf, -1]
    plot = shown(CurvePlot("Curves", "Loss"))
    plot.set_logarithmic(True)
    plot.show_series([Series.by_epoch("Training", values, 0)])
    plot.grab()
    x, y = plot.curves[0].getData()
    assert np.isfinite(y).all() and x[-1] > 99_000
    assert len(x) <= 5 * plot.width(), "only about as many points as there are pixels are drawn"
    low, high = plot.viewRange()[1]
    assert -4 < low < -2.99 and 0.99 < high < 2


def test_a_plot_reads_out_the_epoch_under_the_pointer_and_is_saved_in_three_formats(shown, tmp_path):
    plot, readouts = shown(CurvePlot("Curves", "Loss")), []
    plot.hovered.connect(readouts.append)
    plot.show_series([Series.by_epoch("Training", [4.0, 2.0, 1.5], 0)])
    for suffix in ("png", "svg", "csv"):
        plot.save(tmp_path / f"plot.{suffix}")
    assert QImage(str(tmp_path / "plot.png")).size() == plot.size()
    assert "Training" in "".join(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext())
    assert list(csv.reader((tmp_path / "plot.csv").read_text().splitlines()))[2] == ["Training", "2", "2.0"]
    box = plot.getViewBox()
    plot.scene().sigMouseMoved.emit(box.sceneBoundingRect().center())
    assert readouts[-1] == "Epoch 2  ·  Training 2"


def test_the_storage_panel_lights_each_state_in_its_own_place_and_accounts_for_every_layer(shown):
    panel, pictures = shown(StoragePanel()), set()
    layers = {f"layer_{number}": number for number in range(40)}
    for state in get_args(StorageState):
        panel.show_storage(Storage(state, 3, {"master": 780}, layers), {})
        pictures.add(bytes(panel.diagram.grab().toImage().copy().constBits()))
    assert len(pictures) == len(STATES)
    assert len(panel.layers.sizes) < 20 and sum(panel.layers.sizes.values()) == 780


@pytest.mark.parametrize(
    ("held_out", "advice"),
    [
        ([1, 0.5, 0.3, 0.4, 0.5, 0.6], "overfits after epoch 3"),
        ([1, 0.8, 0.6, 0.5, 0.4, 0.3], "still falling"),
        ([1, 0.5, 0.3, 0.3, 0.31, 0.3], None),
    ],
)
def test_advice_follows_the_curves(tmp_path, held_out, advice):
    history = History([1, 0.5, 0.3, 0.2, 0.1, 0.05], held_out, best_epoch=int(np.argmin(held_out)) + 1)
    given = advise(Run(tmp_path, datetime.now(UTC), "regression", ("y",), TrainingSettings(), 1, "", history))
    assert [advice in each for each in given] == ([True] if advice else [])
