"""Whatever is typed or saved for a property is accepted or refused with a message."""

from hypothesis import given, settings
from hypothesis import strategies as st

from layerwright.core.devices import ComputeSettings
from layerwright.core.errors import PropertyError
from layerwright.data import Column, ReadOptions, SplitSettings
from layerwright.layers import Layer
from layerwright.training import TrainingSettings
from tests.model.documents import fuzz

RECORDS = [Column, ComputeSettings, ReadOptions, SplitSettings, TrainingSettings]
RECORDS += [Layer.registry[kind] for kind in Layer.registry]
PIECES = [*"0123456789-+.,:=\"'()[] e\0é", "none", "nan", "inf", "true", "adam ", "rate=", "kind=", "9" * 30]


@settings(fuzz, max_examples=1500)
@given(st.data())
def test_a_property_is_set_or_refused(chooser):
    record = chooser.draw(st.sampled_from([record for record in RECORDS if record.properties()]))
    name = chooser.draw(st.sampled_from(list(record.properties())))
    text = "".join(chooser.draw(st.lists(st.sampled_from(PIECES), max_size=5)))
    try:
        parsed = record(f"{name}={text}")
    except PropertyError as error:
        assert str(error)
    else:
        assert record(**{key: value for key, value in parsed.to_json().items() if key in record.properties()}) == parsed
