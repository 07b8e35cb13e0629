"""A rank-deficient fit answers only where every equally good fit gives the same answer."""

import numpy as np
import pytest

import lsqfit
from tests.support import close, codes

NOISE = np.random.default_rng(0).normal(0, 0.1, 24)
STEPS = np.arange(24.0)


def cycle(*values):
    return np.resize(values, 24)


def noisy(**columns):
    return {**columns, "y": 5 + cycle(1, 3) + NOISE}


# The data, the options, a point that the data determines, and one that it does not.
CASES = {
    "empty cell": (
        noisy(a=cycle("p", "p", "q"), b=cycle("u", "v", "u")),
        {"basis": "a, b, a*b"},
        {"a": "q", "b": "u"},
        {"a": "q", "b": "v"},
    ),
    "two lines": (
        noisy(p=cycle(8000000.1, 8000000.2), t=STEPS),
        {"x": "p,t", "degree": 2},
        {"p": 8000000.2, "t": 3.5},
        {"p": 8000000.15, "t": 3.5},
    ),
    "parabola": (noisy(x=cycle(0.1, 0.7)), {"degree": 2}, {"x": 0.7}, {"x": 0.4}),
    "parabola in time": (noisy(x=1.7e9 + cycle(0, 60)), {"degree": 2}, {"x": 1.7e9}, {"x": 1.7e9 + 1}),
    "uneven x": (noisy(x=cycle(0, 0.001, 1, 1000)), {"degree": 5}, {"x": 0.001}, {"x": 0.5}),
    "one time": (noisy(x=STEPS, t=cycle(1.7e9)), {"x": "x,t"}, {"x": 99, "t": 1.7e9}, {"x": 1, "t": 1.7e9 + 60}),
    "rounded relation": (
        noisy(x=STEPS / 7, z=STEPS / 7 * 1.8 + 32),
        {"x": "x,z"},
        {"x": 100, "z": 212},
        {"x": 1, "z": 33.9},
    ),
    "one x at the reference level": (
        noisy(x=cycle(1, 0) + cycle(0, 1) * STEPS * 1e6, g=cycle("a", "b")),
        {"basis": "x, g, x*g"},
        {"x": 1, "g": "a"},
        {"x": 2, "g": "a"},
    ),
    "unseen wave": (noisy(x=STEPS), {"basis": "x, sin(2*pi*x)"}, {"x": 7}, {"x": 7.25}),
    "formula": (noisy(x=cycle(1, 4)), {"model": "a*exp(b*x) + c*x"}, {"x": 4}, {"x": 2}),
}


def at(point):
    return ",".join(f"{name}={value}" for name, value in point.items())


@pytest.mark.parametrize("case", CASES)
def test_only_determined_points_are_predicted_also_after_saving(case):
    data, options, known, unknown = CASES[case]
    fit = lsqfit.fit(data, y="y", at=[at(known), at(unknown)], save="m.json", errors="classical", **options)
    for result in (fit, lsqfit.load("m.json").predict(at=[at(known), at(unknown)])):
        good, bad = result.predictions
        assert 0 < good.std_error < 30
        assert (bad.fit, bad.std_error) == (None, None)
        (warning,) = [each.message for each in result.warnings if each.code == "undefined"]
        assert "does not determine" in warning


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("repeats", [1, 1000])
def test_every_row_of_the_data_is_determined(case, repeats):
    data, options, *_ = CASES[case]
    data = {name: np.tile(values, repeats) for name, values in data.items()}
    found = lsqfit.fit(data, y="y", errors="classical", **options).predict(data)
    assert np.isfinite(found["std_error"]).all()
    assert np.mean(found["fit"]) == close(np.mean(data["y"]), digits=3)


@pytest.mark.parametrize("case", CASES)
def test_emitted_code_gives_no_number_where_predict_gives_none(case):
    data, options, known, unknown = CASES[case]
    fit, namespace = lsqfit.fit(data, y="y", **options), {}
    exec(fit.emit("python"), namespace)
    assert namespace["f"](**known) == close(fit.predict(at=at(known)).predictions[0].fit, digits=6)
    with pytest.raises(ZeroDivisionError):
        namespace["f"](**unknown)


def test_a_determined_prediction_has_the_error_of_its_cell_s_mean():
    data, options, known, _ = CASES["empty cell"]
    fit = lsqfit.fit(data, y="y", at=at(known), errors="classical", **options)
    assert fit.predictions[0][1:3] == close((data["y"][2::3].mean(), fit.residual_sd / 8**0.5), digits=12)


@pytest.mark.parametrize("case", ["parabola", "formula"])
@pytest.mark.parametrize("y", [7, 100, -100])
def test_no_x_is_read_off_a_curve_that_the_data_does_not_determine(case, y):
    data, options, *_ = CASES[case]
    fit = lsqfit.fit(data, at_y=y, **options)
    assert [each.x for each in fit.inverse] == [None]
    assert {"undefined", "no-solution"} & set(codes(fit)) == {"undefined"}


def test_x_is_read_where_the_curve_is_determined():
    fit = lsqfit.fit(x=STEPS, y=STEPS + NOISE, basis="x, max(x - 50, 0)", at_y=[10, 70])
    assert [each.x for each in fit.inverse] == [close(10, digits=2), None]


def test_parameters_that_always_act_as_one_leave_every_prediction_determined():
    fit = lsqfit.fit(x=STEPS, y=np.exp(STEPS / 9) + NOISE, model="a*exp(b*x + c)", at=[2.5, 40])
    assert all(each.std_error > 0 for each in fit.predictions)


@pytest.mark.parametrize("case", ["parabola", "formula"])
def test_a_plot_draws_no_curve_between_the_points_that_determine_it(case):
    data, options, _, unknown = CASES[case]
    fit = lsqfit.fit(data, plot=True, plot_file="plot.svg", at=at(unknown), at_y=7, **options)
    across, values = fit.picture.lines[0][1:3]
    assert np.abs(across[np.isfinite(values), None] - data["x"]).min(axis=1).max() < 1e-4


def test_a_shared_level_stands_in_only_for_itself():
    """The name t= is the end of the name lot=."""
    rows = {
        "g": cycle("one", "two"),
        "t": np.where(cycle(0, 1), np.repeat(cycle("p", "q"), 2)[:24], np.repeat(cycle("p", "q", "r"), 2)[:24]),
        "lot": np.where(cycle(0, 1), "u", np.repeat(cycle("u", "v"), 6)[:24]),
        "y": NOISE,
    }
    rows["lot"][1] = "v"
    fit = lsqfit.fit(rows, x="t,lot", y="y", by="g", share="lot=v", at=["t=r,lot=u", "t=q,lot=v"])
    found = [[each.fit is None for each in group.predictions] for group in fit.groups]
    assert found == [[False, False], [True, False]]
