"""Response optimisation, against functions whose optima are known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from layerwright import LayerwrightError
from layerwright.workflows.analysis import Infeasible, optimize
from layerwright.workflows.analysis.formulas import read_conditions, read_sum
from tests.analysis.surfaces import known

BOWL = known(lambda a, b: (a - 1) ** 2 + (b + 0.5) ** 2, {"a": (-2, 2), "b": (-2, 2)})
PLANE = known(lambda a, b: a + 2 * b, {"a": (0, 4), "b": (0, 4)})


def values(optimum, *names):
    return [optimum[name] for name in names]


def test_minimum_maximum_and_target():
    assert values(optimize(BOWL, minimize="y"), "a", "b", "y") == approx([1, -0.5, 0], abs=2e-3)
    assert values(optimize(BOWL, maximize="y"), "a", "b") == [-2, 2]
    reached = optimize(BOWL, reach={"y": 3})
    assert reached.reached and (reached["a"] - 1) ** 2 + (reached["b"] + 0.5) ** 2 == approx(3, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_global_minimum_among_many(seed):
    def rastrigin(*x):
        return sum((each - 1) ** 2 + 10 - 10 * np.cos(2 * np.pi * (each - 1)) for each in x)

    found = optimize(known(rastrigin, dict.fromkeys("abcd", (-5, 5)), {"y": (0, 200)}), minimize="y", seed=seed)
    assert values(found, *"abcd") == approx([1] * 4, abs=5e-3)


def test_bounds_and_fixed_values():
    assert values(optimize(BOWL, minimize="y", bounds={"a": (None, 0.25)}, fixed={"b": 1}), "a", "b") == [0.25, 1]
    beyond = optimize(PLANE, maximize="y", bounds={"a": "..6"})
    assert values(beyond, "a", "b") == [6, 4] and "beyond its training range" in beyond.notes[0]
    assert optimize(PLANE, maximize="y", constraints="a <= 6")["a"] == 4


def test_held_at_a_row_of_data():
    rows = {"a": [0.5, 1.5], "b": [1, 2]}
    assert values(optimize(PLANE, maximize="y", like=rows, row=2, vary="b"), "a", "b") == [1.5, 4]
    assert optimize(PLANE, maximize="y", like=rows, vary="b")["a"] == 2


def test_constraints_on_inputs_and_outputs():
    found = optimize(BOWL, minimize="y", constraints="b >= a")
    assert values(found, "a", "b") == approx([0.25, 0.25], abs=2e-3) and found["b"] >= found["a"] - 1e-7
    cheapest = optimize(BOWL, minimize="3a + 4b", constraints="y <= 1")
    assert values(cheapest, "a", "b", "3a + 4b") == approx([0.4, -1.3, -4], abs=5e-3) and cheapest["y"] <= 1 + 1e-6
    level = optimize(PLANE, minimize="a + b", constraints="y = 9")
    assert values(level, "a", "b") == approx([1, 4], abs=0.05)


def test_a_mixture_adds_up_exactly():
    names = [f"part {index}" for index in range(10)]
    wanted = np.array([0.3, 0.3, 0.2, 0.2, 0.2, -1, -1, -1, -1, -1])
    model = known(lambda *x: ((np.transpose(x) - wanted) ** 2).sum(axis=1), dict.fromkeys(names, (0, 1)))
    found = values(optimize(model, minimize="y", constraints=" + ".join(names) + " = 1"), *names)
    assert sum(found) == approx(1, abs=1e-9)
    assert found == approx((wanted - 0.04).clip(0), abs=2e-3)


def test_equalities_that_leave_one_point():
    found = optimize(BOWL, minimize="y", constraints=["a + b = 1", "2a + 2b = 2", "a - b = 0.5"])
    assert values(found, "a", "b") == approx([0.75, 0.25])


def test_whole_numbers_and_categories():
    bonus = np.array([0, 3, 1])
    spans = {"n": range(21), "x": (0, 1), "wood": ["ash", "elm", "oak"]}
    model = known(lambda n, x, wood: bonus[wood] - (n - 6.6) ** 2 / 10 - (x - 0.3) ** 2, spans)
    assert values(optimize(model, maximize="y"), "n", "x", "wood") == [7, approx(0.3, abs=5e-3), "elm"]
    found = optimize(model, maximize="y", bounds={"wood": "ash|OAK"}, continuous="n", whole="x")
    assert values(found, "n", "x", "wood") == [approx(6.6, abs=0.02), 0, "oak"]
    assert optimize(model, maximize="y", constraints="n < 5", fixed={"wood": "ash"})["n"] == 4


def test_a_knapsack_with_an_equality():
    model = known(lambda a, b, c: 4 * a + 7 * b + 9 * c, dict.fromkeys("abc", range(11)), {"y": (0, 200)})
    grid = np.stack(np.meshgrid(*[range(11)] * 3), -1).reshape(-1, 3)
    best = (grid[grid @ [3, 5, 7] == 43] @ [4, 7, 9]).max()
    found = optimize(model, maximize="y", constraints="3a + 5b + 7c = 43")
    assert np.dot(values(found, *"abc"), [3, 5, 7]) == 43 and found["y"] == approx(best, abs=1e-3)


def test_the_probability_of_a_class():
    model = known(lambda x: [0 * x, 1 - (x - 2) ** 2], {"x": (-3, 3)}, {"ok": ["no", "yes"]})
    found = optimize(model, maximize="probability_yes")
    assert values(found, "x", "probability_yes") == approx([2, 1 / (1 + np.exp(-1))], abs=2e-3)


@pytest.mark.parametrize("shape", [np.sqrt, np.square], ids=["convex", "hollow"])
def test_pareto_fronts(shape):
    model = known(
        lambda x, waste: [x, 1 + waste - shape(x.clip(0))], {"x": (0, 1), "waste": (0, 1)}, dict.fromkeys("fg", (0, 2))
    )
    front = optimize(model, minimize=["f", "g"], points=10)
    f, g = np.transpose([[point["f"], point["g"]] for point in front.points])
    assert g == approx(1 - shape(f.clip(0)), abs=2e-3)
    assert len(f) == 10 and f[0] < 0.01 and f[-1] > 0.99 and 0 < np.diff(f).min() <= np.diff(f).max() < 0.25


def test_three_goals_fill_their_front():
    model = known(lambda a, b: a * b, {"a": (0, 2), "b": (1, 2)})
    points = optimize(model, maximize="y", minimize=["a", "b"], points=12).points
    assert len({(round(point["a"], 2), round(point["b"], 2)) for point in points}) == 12


def test_goals_that_agree_give_one_point():
    assert len(optimize(PLANE, maximize=["y", "a"], points=5).points) == 1
    both = known(lambda a, b: [a + b, a - b], {"a": (0, 4), "b": (0, 4)}, {"sum": (0, 8), "gap": (-4, 4)})
    assert values(optimize(both, reach={"sum": 5, "gap": 1}), "a", "b") == approx([3, 2], abs=1e-3)


def test_what_cannot_be_had_is_said():
    with pytest.raises(Infeasible, match=r"'a - b >= 3' within their bounds, together with 'a \+ b <= 2'"):
        optimize(PLANE, maximize="y", constraints=["a + b <= 2", "a - b >= 3", "a >= 0"])
    with pytest.raises(Infeasible, match="miss 'y >= 15' by 3"):
        optimize(PLANE, minimize="a", constraints="y >= 15")
    with pytest.raises(Infeasible, match="stay whole"):
        optimize(PLANE, minimize="y", whole=["a", "b"], constraints="2a + 2b = 3")
    with pytest.raises(Infeasible, match="no value from 5 to 4"):
        optimize(PLANE, minimize="y", bounds={"a": (5, None)})
    with pytest.raises(Infeasible, match="'a >= 2'"):
        optimize(PLANE, minimize="y", fixed={"a": 1}, constraints="a >= 2")
    nearest = optimize(PLANE, reach={"y": 15})
    assert not nearest.reached and nearest["y"] == approx(12) and "doesn't reach 15" in nearest.notes[0]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({}, "Give from 1 to 6 goals"),
        ({"minimize": "z"}, "Unknown name 'z'"),
        ({"minimize": "y", "maximize": "y"}, "same thing"),
        ({"reach": {"y": "nan"}}, "takes a number"),
        ({"minimize": "y", "fixed": {"a": 1, "b": 1}}, "Every input is fixed"),
        ({"minimize": "y", "fixed": {"a": 1}, "bounds": {"a": (0, 1)}}, "both fixed and bounded"),
        ({"minimize": "y", "fixed": {"a": ""}, "constraints": "a <= b"}, "fixed as missing"),
        ({"minimize": "y", "bounds": {"a": 3}}, "a lowest and a highest"),
        ({"minimize": "y", "vary": "a"}, "need the option like"),
        ({"minimize": "y", "constraints": "a * b <= 1"}, "must be linear"),
        ({"minimize": "y", "constraints": "a / 0 <= 1"}, "divides by zero"),
        ({"minimize": "y", "constraints": "a + b"}, "must be a comparison"),
        ({"minimize": "y", "constraints": "a <= 1,5"}, "no meaning here"),
        ({"minimize": "y", "constraints": "abs(a) <= 1"}, "Unknown name 'abs'"),
        ({"minimize": "(" * 3000 + "y" + ")" * 3000}, "signs and brackets"),
    ],
)
def test_bad_requests(request_, message):
    with pytest.raises(LayerwrightError, match=message):
        optimize(PLANE, **request_)


def test_names_with_spaces_signs_and_digits():
    names = ["T (°C)", "a-b", "a", "b", "2nd floor", "2020"]
    formula = read_sum("2 T (°C) - a-b + (a - b) / 4 + 3 * 2nd floor + '2020' + 1e1", names)
    assert (formula.weights.tolist(), formula.constant) == ([2, -1, 0.25, -0.25, 3, 1], 10)
    low, high = read_conditions("1 ≤ A < 2", names)
    assert (low.weights[2], low.constant, low.strict, high.weights[2], high.constant, high.strict) == (
        -1,
        1,
        0,
        1,
        -2,
        1,
    )


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.text("ab12e.+-*/()<>= '^", max_size=12))
def test_any_text_is_read_or_refused(text):
    for read in (read_sum, read_conditions):
        try:
            assert read(text, ["a", "b"])
        except LayerwrightError as error:
            assert str(error).startswith("Can't")
