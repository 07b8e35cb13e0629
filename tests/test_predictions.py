import csv
import io
import json
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import lsqfit
from tests.support import SAMPLES, close, codes, decimals, dot, oracle, powers, saved, table


@pytest.mark.parametrize("rows", [1, 5000])
def test_degree_6_on_calendar_years_keeps_its_digits(rows):
    years, y = range(2011, 2025), decimals(np.random.default_rng(0).normal(50, 5, 14), 1)
    coefficients, sse, inverse = oracle(powers(years, 6), y)
    point = [Fraction("2017.5") ** order for order in range(7)]
    fit, leverage = float(dot(coefficients, point)), dot(point, [dot(row, point) for row in inverse])
    found = lsqfit.fit(table(year=years, y=y), degree=6).predict([2017.5] * rows).predictions[-1]
    assert [found.fit, found.std_error] == close([fit, math.sqrt(sse / 7 * leverage)], digits=12)
    assert found.prediction_high == close(fit + stats.t.ppf(0.975, 7) * math.sqrt(sse / 7 * (1 + leverage)), digits=12)


def test_extrapolation_is_flagged():
    fit = lsqfit.fit(SAMPLES / "line.csv", at=[0.5, 10, 10.01])
    assert [each.extrapolated for each in fit.predictions] == [False, False, True]
    assert codes(fit) == ["extrapolation"]


def test_the_prediction_interval_needs_the_sigma_of_the_new_row():
    fit = lsqfit.fit(SAMPLES / "decay.csv", sigma="err", model="decay", at=["t=20", "t=20,err=30"])
    unknown, known = fit.predictions
    assert unknown.prediction_low is None
    assert known.prediction_high == close(known.fit + 1.959963984540054 * math.hypot(30, known.std_error), digits=12)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"degree": 2},
        {"model": "power", "weights": None},
        {"model": "michaelis-menten", "fix": "km=5000"},
        {"model": "a*conc^b + c"},
    ],
)
def test_calibration_inverts_the_prediction_band(options):
    fit = lsqfit.fit(SAMPLES / "standards.csv", at_y=[2488, 12900], **{"weights": "1/conc^2"} | options)
    inside, outside = fit.inverse
    forward = fit.predict([inside.x, inside.low, inside.high])
    assert [forward["fit"][0], forward["prediction_high"][1], forward["prediction_low"][2]] == close(
        [2488] * 3, digits=11
    )
    assert (inside.extrapolated, outside.extrapolated) == (False, True)


def test_several_solutions_are_all_listed_and_none_is_said():
    fit = lsqfit.fit(x=[-3, -1, 0, 2, 3], y=[9, 1, 0, 4, 9], degree=2, at_y=[4, 1e-6, 9, 25, -1])
    assert [each.x for each in fit.inverse[:6]] == close([-2, 2, -1e-3, 1e-3, -3, 3], digits=9)
    assert (abs(fit.inverse[6].x), fit.inverse[7].x, len(fit.inverse)) == (close(5, digits=12), None, 8)
    assert codes(fit) == ["extrapolation", "no-solution"]


@pytest.mark.parametrize("degree", [2, 3])
def test_a_flat_point_is_one_solution(degree):
    x = np.arange(-3, 5)
    assert [each.x for each in lsqfit.fit(x=x, y=x**degree, degree=degree, at_y=0).inverse] == pytest.approx(
        [0], abs=1e-4
    )


def test_a_large_offset_in_y_does_not_look_flat():
    fit = lsqfit.fit(table(x=range(10), y=[f"9192631770.0{x}" for x in range(10)]), at_y=9192631770.045)
    assert [each.x for each in fit.inverse] == close([4.5], digits=3)


def test_a_pole_is_no_solution():
    fit = lsqfit.fit(x=[-2, -1, 1.3, 2.5], y=[-0.5, -1, 1 / 1.3, 0.4], basis="1/x", through_origin=True, at_y=0.5)
    assert [each.x for each in fit.inverse] == close([2], digits=9)


def test_an_insignificant_slope_gives_an_open_interval():
    (found,) = lsqfit.fit(x=[1, 2, 3, 4, 5], y=[1, 3, 0, 3, 2], at_y=1.8).inverse
    assert (found.x, found.low, found.high) == (close(3, digits=12), None, None)


@pytest.mark.parametrize("repeats", [1, 2500])
def test_new_rows_keep_all_their_columns(run, repeats):
    run("fit", "--save", "m.json", stdin="x,y\n1,2\n2,4\n3,6\n")
    name = "a,b" * 100  # so that few rows fill several blocks
    new = saved("name,x,fit\n" + f'=cmd(),2.5,-1\n"{name}",,+x\n' * repeats)
    header, first, second, *rest = csv.reader(io.StringIO(run("predict", "m.json", new, "--format", "csv").stdout))
    assert (header[:5], header[-1], len(rest)) == (
        ["name", "x", "fit", "fit_2", "std_error"],
        "extrapolated",
        2 * repeats - 2,
    )
    assert (first[:3], float(first[3])) == (["'=cmd()", "2.5", "-1"], close(5, digits=14))
    assert second[:5] == [name, "", "'+x", "", ""]
    listed = json.loads(run("predict", "m.json", new, "--json").stdout)
    assert (len(listed["predictions"]), listed["warnings"][0]["code"]) == (2 * repeats, "rows-dropped")


def test_a_last_row_without_a_reading_is_kept():
    fit = lsqfit.fit(SAMPLES / "standards.csv")
    assert len(fit.predict(saved("sample,area\nA1,500\nA2,700\nA3,\n"), inverse=True).inverse) == 3


def test_rows_are_answered_by_their_own_group(run):
    run("fit", SAMPLES / "disks.csv", "--by", "host", "--save", "m.json")
    found = lsqfit.load("m.json").predict(saved("host,date\ndb,2025-03-11\nnew,2025-03-11\nweb,2025-03-11\n"))
    assert found["fit"][[0, 2]] == pytest.approx([475, 128], abs=1.5)
    assert np.isnan(found["fit"][1])
    assert "line 3" in found.warnings[0].message
