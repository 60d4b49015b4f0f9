"""Splits, and variables fitted on training rows."""

import numpy as np
import pytest

from layerwright.core.errors import DataError, PropertyError
from layerwright.data import Column, SplitSettings, read_table, split_rows
from layerwright.data.variables import MAX_LEVELS, encode_rows, fit_variable, read_variables


def fitted(cells, kind="number"):
    notes = []
    return fit_variable(read_table({"x": cells}), Column(name="x", kind=kind), np.arange(len(cells)), notes), notes


def encoded(variable, cells, notes=None):
    raw = read_variables(read_table({"x": cells}), [variable], [] if notes is None else notes)
    return encode_rows([variable], raw, slice(None))


def test_rows_sorted_by_class_are_split_alike():
    strata = np.repeat([0, 1, 2], [900, 99, 1])
    split = split_rows(np.arange(1000), SplitSettings(validation=0.2, test=0.1), 0, strata)
    assert np.bincount(strata[split.training]).tolist() == [630, 69, 1]
    assert np.bincount(strata[split.validation]).tolist() == [180, 20]
    assert sorted([*split.training, *split.validation, *split.test]) == list(range(1000))


def test_the_seed_decides_the_split():
    first, again, other = (split_rows(np.arange(100), SplitSettings(), seed).validation.tolist() for seed in (1, 1, 2))
    assert first == again != other
    with pytest.raises(PropertyError, match="for training"):
        SplitSettings(validation=0.6, test=0.6)


def test_numbers_are_centred_in_float64():
    cells = (1e12 + np.arange(100) / 100).tolist()
    assert len(np.unique(encoded(fitted(cells)[0], cells))) == 100


def test_outliers_are_bounded_and_missing_values_flagged():
    variable, _ = fitted([1, 2, 3, None])
    np.testing.assert_allclose(encoded(variable, [2, 1e300, None]), [[0, 0], [3, 0], [0, 1]], atol=1e-6)


@pytest.mark.parametrize(("cells", "kind"), [([0.1] * 7, "number"), (["a"] * 7, "category")])
def test_a_constant_column_is_reported_and_harmless(cells, kind):
    variable, notes = fitted(cells, kind)
    assert "constant" in notes[0]
    assert not encoded(variable, [cells[0], 1e9]).any()


def test_categories_match_other_spellings_and_unseen_ones_are_counted():
    variable, _ = fitted(["060", "020", "Red", "NA"], "category")
    notes = []
    features = encoded(variable, ["60", "20.0", " RED", None, "green", "green"], notes)
    assert [variable.levels[index] for index in features[:4].argmax(axis=1)] == ["060", "020", "Red", "NA"]
    assert not features[4:].any()
    assert "2 rows (first 'green' in data row 5)" in notes[0]


def test_common_spellings_that_differ_in_case_stay_apart():
    assert fitted(["AA", "Aa", "aa"] * 5, "category")[0].levels == ("AA", "Aa", "aa")


def test_only_the_commonest_categories_get_features():
    variable, notes = fitted([f"c{index}" for index in range(MAX_LEVELS + 50)] + ["zz"] * 3, "category")
    assert (variable.width, variable.levels[-1]) == (MAX_LEVELS, "zz")
    assert "commonest" in notes[0]


def test_words_where_numbers_were_trained_are_refused():
    with pytest.raises(DataError, match="'x' should hold numbers, but has cells such as 'red' in data row 2"):
        encoded(fitted([1, 2, 3])[0], [None, "red", "blue"])


def test_a_short_file_takes_its_date_order_from_training():
    variable, _ = fitted(["12/25/2020", "01/02/2020", "06/30/2020"], "date")
    features = encoded(variable, ["01/02/2020", "2020-01-02", "43832"])
    np.testing.assert_array_equal(features, features[[1, 1, 1]])
