"""Ranges in --at, dates in messages, and readings that have no solution."""

import numpy as np
import pytest

import lsqfit
from tests.support import saved

LINE = "x,y\n0,1\n1,3\n4,9\n"
DATED = "day,y\n2026-01-01,10\n2026-01-02,12\n2026-01-04,16\n"


def fitted(result):
    return [each.fit for each in result.predictions]


@pytest.mark.parametrize(
    ("at", "x"),
    [
        ("0:0.3:0.1", [0, 0.1, 0.2, 0.3]),  # in float64, three steps of 0.1 would overshoot the end
        ("0:1:0.4", [0, 0.4, 0.8]),
        ("2:-2:-2", [2, 0, -2]),
        ("x=1:1:5", [1]),
        ("3,0:1:1/2", [3, 0, 0.5, 1]),
    ],
)
def test_a_range_has_both_ends(at, x):
    result = lsqfit.fit(saved(LINE), at=at)
    assert [each.at["x"] for each in result.predictions] == x
    assert fitted(result) == pytest.approx([1 + 2 * each for each in x])


def test_ranges_of_several_inputs_give_every_combination():
    plane = lsqfit.fit({"a": [0, 1, 0, 1], "b": [0, 0, 1, 1], "y": [0, 10, 1, 11]}, x="a,b", y="y")
    assert plane.predict(at="a=1:2:1,b=0:2:1")["fit"] == pytest.approx([10, 11, 12, 20, 21, 22])


@pytest.mark.parametrize(
    ("at", "unit", "expected"),
    [
        ("2026-01-05:2026-01-09:2", "day", [18, 22, 26]),
        ("2026-01-02T06:00:2026-01-02T18:00:6", "hour", [12.5, 13, 13.5]),
        ("10:20:10", "day", [30, 50]),
        ("0:2000:2000", "day", [10, 4010]),
        ("2026.0", "day", [4062]),
    ],
)
def test_dates_step_in_the_time_unit(at, unit, expected):
    assert fitted(lsqfit.fit(saved(DATED), at=at, time_unit=unit)) == pytest.approx(expected)


def test_among_times_of_day_two_colons_make_a_time():
    assert fitted(lsqfit.fit(saved("t,y\n10:00:00,0\n10:01:00,60\n"), at="10:20:10")) == pytest.approx([1210])


@pytest.mark.parametrize(
    ("at", "message"),
    [
        ("0:1", "FROM:TO:STEP"),
        ("0:1:0", "never reaches"),
        ("5:1:1", "step below 0"),
        ("0:1e300:1e-300", "more than 100,000"),
        ("2026-01-05:2026-01-09:2d", "number of days"),
        ("2027", "2027-01-01 for the date, or 2027.0"),
        ("2027:2030:1", "2027-01-01"),
        ("20270315", "2027-03-15"),
    ],
)
def test_what_is_unclear_or_endless_is_refused(at, message):
    with pytest.raises(lsqfit.UsageError, match=message):
        lsqfit.fit(saved(DATED), at=at)


def test_messages_give_dates_as_dates():
    (warning,) = lsqfit.fit(saved(DATED), at="2026-01-03:2026-01-06:3").warnings
    assert warning.message.startswith(
        "day = 2026-01-06: outside the range of the data (day from 2026-01-01 to 2026-01-04)"
    )


def test_a_date_in_where_does_not_make_x_a_date():
    path = saved("day,x,y\n2026-01-01,0,1\n2026-01-02,1,3\n2026-01-04,4,9\n")
    result = lsqfit.fit(path, x="x", y="y", where='day > "2025-01-01"', at=2000, at_y=5)
    assert (fitted(result), result.inverse[0].date) == (pytest.approx([4001]), None)


def test_a_reading_without_solution_is_above_or_below_the_curve():
    x = np.linspace(-6, 6, 25)
    model = lsqfit.fit(x=x, y=10 / (1 + np.exp(x)), model="logistic")
    messages = [each.message for each in model.predict(at_y=[11, 5, -1]).warnings]
    assert [message.split(" the whole curve")[0] for message in messages] == ["y = 11: above", "y = -1: below"]


def test_a_forecast_carries_its_dates(run_json):
    result = run_json("fit", saved(DATED), "--at", "2026-01-05:2026-01-06:1")
    assert [each["date"] for each in result["predictions"]] == ["2026-01-05", "2026-01-06"]


def test_a_level_is_given_as_text_and_an_unknown_one_lists_the_others():
    fit = lsqfit.fit({"g": ["low", "low", "a=b, c", "a=b, c"], "y": [1, 3, 10, 20]}, x="g", y="y")
    assert fit.predict(at=["low", 'g="a=b, c"'])["fit"] == pytest.approx([2, 15])
    with pytest.raises(lsqfit.UsageError, match=r"'high' is not a level of g.*'low'"):
        fit.predict(at="low,high")
    with pytest.raises(lsqfit.UsageError, match="jumps with each level of g"):
        fit.predict(at_y=2)


def test_a_model_of_several_y_answers_each_row_once_for_each(run):
    fit = lsqfit.fit(saved("t,a,b\n0,1,10\n1,3,9\n4,9,6\n"), x="t", y="a,b", save="m.json")
    assert str(fit).startswith("a and b against t\n")
    forward = fit.predict([2, 3])
    assert (list(forward.groups["y"]), list(forward["fit"])) == (["a", "b", "a", "b"], [5, 8, 7, 7])
    assert fit.predict({"b": [8], "a": [7]}, inverse=True)["x"] == pytest.approx([3, 2])
    assert fit.predict([7], inverse=True)["x"] == pytest.approx([3, 3])
    lines = run("predict", "m.json", "--format", "csv", stdin="id,t\nk,2\n").stdout.splitlines()
    assert [line.split(",")[:4] for line in lines] == [
        ["id", "t", "series", "fit"],
        ["k", "2", "a", "5.0"],
        ["k", "2", "b", "8.0"],
    ]


def test_a_date_that_is_fitted_as_y_is_predicted_as_a_date():
    assert "2026-01-11 *" in str(lsqfit.fit(saved(DATED), x="y", y="day", at=30))
