import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import layerwright as lw
from layerwright.core.errors import PropertyError
from layerwright.layers import Conv2d, Dense, Input
from tests.engine.strategies import quick


def test_keys_and_choices_in_any_letter_case():
    assert Conv2d("Filters=8", "kernel=3,5", "PADDING=SAME", "bias=No") == Conv2d(
        filters=8, kernel=(3, 5), padding="same", bias=False
    )


def test_dimensions_and_lists_print_as_they_are_typed():
    assert Input("shape=28:28:1").to_strings(changed_only=True) == ["shape=28:28:1"]
    assert str(Conv2d(kernel=np.array([3, 5]))) == "conv2d kernel=3,5"


def test_settings_hold_components_as_text_or_json():
    settings = lw.TrainingSettings(optimizer="SGD momentum=0.9 nesterov=true", loss="huber delta=2", patience="none")
    assert settings.optimizer == lw.optimizers.Sgd(momentum=0.9, nesterov=True)
    assert lw.TrainingSettings(**settings.to_json()) == lw.TrainingSettings(*settings.to_strings()) == settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dense unit=3", "Did you mean 'units'.*activation"),
        ("dense activation=rlu", "one of identity, relu, leaky_relu"),
        ("dense units=0", "whole number, at least 1"),
        ("dense units=2.5", "whole number"),
        ("dense dropout=1", "below 1"),
        ("dense dropout=nan", "finite"),
        ("conv2d kernel=3,3,3", "one or two numbers"),
        ("conv2d kernel=", "one or two numbers"),
        ("input shape=1:2:3:4", "1 to 3 dimensions"),
        ("clamp minimum=2 maximum=1", "above maximum"),
        ("dens", "Did you mean 'dense'"),
    ],
)
def test_a_wrong_name_or_value_gets_the_allowed_ones(text, message):
    with pytest.raises(PropertyError, match=message):
        lw.Layer.registry.resolve(text)


def test_a_string_without_a_value_is_refused():
    with pytest.raises(PropertyError, match="key=value"):
        Dense("units")


@quick(200)
@given(st.lists(st.text(min_size=1), max_size=4))
def test_any_names_survive_printing(names):
    layer = Input(variables=names)
    assert Input(*layer.to_strings()) == layer
