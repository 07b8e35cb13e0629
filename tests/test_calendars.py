"""month(), weekday() and hour(), factor() of an expression, and months as a unit and a step."""

import calendar
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import lsqfit
from tests.support import SAMPLES, close, estimates, saved, table

SEASONAL = {"basis": "date, factor(month(date))", "time_unit": "month"}
PARTS = {"month": lambda each: each.month, "weekday": datetime.isoweekday, "hour": lambda each: each.hour}


def months_of(dates):
    """On the clock of a fit to these dates, whose y is the row's number."""
    name = table(date=dates, y=range(len(dates)))
    return lsqfit.fit(name, time_unit="month").predict(name).at["date"].tolist()


@pytest.mark.parametrize("unit", ["second", "hour", "day", "month", "year"])
@pytest.mark.parametrize("rows", [150, 20_000], ids=["exact", "float64"])
def test_parts_are_the_calendars_in_any_unit_even_at_midnight_after_centuries(unit, rows):
    rng = np.random.default_rng(1)
    days, hours = rng.integers(0, 100_000, rows).tolist(), rng.choice([0, 0, 1, 13, 23], rows).tolist()
    dates = [
        datetime(1801, 1, 30, 7),
        *(datetime(1750, 1, 1) + timedelta(d, hours=h) for d, h in zip(days, hours, strict=True)),
    ]
    y = [sum(size * part(each) for size, part in zip((1, 100, 10_000), PARTS.values(), strict=True)) for each in dates]
    fit = lsqfit.fit(table(t=dates, y=y), basis="month(t), weekday(t), hour(t)", time_unit=unit)
    assert estimates(fit) == pytest.approx([0, 1, 100, 10_000], abs=1e-6)
    assert fit.sse < 1e-6


@pytest.mark.parametrize("day", [1, 15, 30, 31])
def test_whole_months_count_one_each(day):
    months = [(2023 + number // 12, number % 12 + 1) for number in range(15)]
    dates = [f"{year}-{month:02}-{min(day, calendar.monthrange(year, month)[1]):02}" for year, month in months]
    assert months_of(dates) == list(range(15))


def test_months_from_a_months_last_day_end_with_each_month_and_parts_go_by_its_length():
    assert months_of(["2024-02-29", "2024-03-31", "2024-04-30", "2024-01-31"]) == [0, 1, 2, -1]
    assert months_of(["2023-01-01", "2023-02-15", "2024-02-15"]) == close([0, 1.5, 13 + 14 / 29], digits=15)


def test_typed_dates_count_in_calendar_months_and_durations_in_mean_ones():
    dates = pd.date_range("2020-01-31", periods=30, freq="ME")
    assert estimates(lsqfit.fit(pd.DataFrame({"t": dates, "y": range(30)}), time_unit="month")) == [0, 1]
    spans = pd.DataFrame({"t": pd.to_timedelta([0, 365.25, 730.5], "D"), "y": [0, 12, 24]})
    assert estimates(lsqfit.fit(spans, time_unit="month")) == [0, 1]


@pytest.mark.parametrize(
    ("at", "dates"),
    [
        ("2025-01:2025-04:1", ["2025-01-01", "2025-02-01", "2025-03-01", "2025-04-01"]),
        ("12:14:1", ["2025-01-20", "2025-02-20", "2025-03-20"]),
        ("2025-01-15:2025-07-14:3", ["2025-01-15", "2025-04-15"]),
        ("2025-03-31:2025-01-31:-1", ["2025-03-31", "2025-02-28", "2025-01-31"]),
    ],
)
def test_steps_of_a_month_keep_their_day_wherever_the_clock_starts(at, dates):
    name = table(date=["2024-01-20", "2024-02-20", "2024-05-20"], y=[1, 2, 5])
    assert [each.date for each in lsqfit.fit(name, time_unit="month", at=at).predictions] == dates


def test_steps_from_a_short_months_end_go_back_to_the_day_of_the_data():
    name = table(date=["2024-01-30", "2024-03-30", "2024-05-30"], y=[1, 3, 5])
    fit = lsqfit.fit(name, time_unit="month", at="2025-02-28:2025-03-31:1")
    assert [each.date for each in fit.predictions] == ["2025-02-28", "2025-03-30"]


def test_a_date_is_read_off_a_trend_in_months():
    name = table(date=["2024-01", "2024-02", "2024-03"], y=[0, 1, 2])
    assert lsqfit.fit(name, time_unit="month", at_y=13.5).inverse[0].date == "2025-02-15"


@pytest.mark.parametrize("errors", ["classical", "auto"])
def test_a_trend_with_a_season_is_the_fit_to_columns_made_by_hand_also_when_saved(errors, run_json):
    rows = pd.read_csv(SAMPLES / "visitors.csv").assign(t=range(48), m=list(range(1, 13)) * 4)
    by_hand = lsqfit.fit(rows, y="visitors", basis="t, factor(m)", errors=errors)
    fit = lsqfit.fit(
        SAMPLES / "visitors.csv", **SEASONAL, errors=errors, save="m.json", plot_file="p.svg", at="2026-03"
    )
    assert estimates(fit) == close(estimates(by_hand), digits=12)
    assert (fit.coefficients[2].name, fit.factors[0].name) == ("month(date)=2", "month(date)")
    (expected,) = by_hand.predict(at="t=62,m=3").predictions
    assert fit.predictions[0][1:7] == close(expected[1:7], digits=9)
    for points in (["--at", "2026-03"], [saved("date\n2026-03-01\n")]):
        (found,) = run_json("predict", "m.json", *points)["predictions"]
        assert (found["fit"], found["prediction_low"]) == close((expected.fit, expected.prediction_low), digits=9)


def test_a_season_in_long_input_by_group_and_under_a_condition():
    dates = pd.date_range("2020-01-01", periods=40_000, freq="h")
    shop = np.arange(len(dates)) % 5 % 2
    y = (
        (1 + shop) * dates.day_of_week
        + np.where(dates.hour < 8, 1000, 0)
        + np.random.default_rng(0).normal(0, 0.01, 40_000)
    )
    name = table(t=dates, shop=shop, y=y)
    fits = lsqfit.fit(name, basis="factor(weekday(t))", by="shop", where="hour(t) >= 8")
    for key, size in (("0", 1), ("1", 2)):
        assert estimates(fits.groups[key]) == pytest.approx(size * np.arange(7), abs=0.002)


@pytest.mark.parametrize("rows", [70, 30_000], ids=["exact", "float64"])
def test_groups_may_be_a_part_of_the_date_also_in_a_saved_model(rows, run_json):
    dates = pd.date_range("2024-01-03", periods=rows)
    x = np.arange(rows) % 10
    name = table(date=dates, x=x, y=x * (dates.day_of_week.to_numpy() + 1))
    found = run_json("fit", name, "-x", "x", "-y", "y", "--by", "weekday(date)", "--save", "m.json")["groups"]
    slopes = {each["group"]["weekday(date)"]: each["coefficients"][1]["estimate"] for each in found}
    assert slopes == pytest.approx({str(day): day for day in range(1, 8)})
    (sunday,) = run_json("predict", "m.json", saved("date,x\n2031-01-05,2\n", "new.csv"))["predictions"]
    assert (sunday["fit"], sunday["group"]) == (pytest.approx(14), {"weekday(date)": "7"})


def test_a_month_that_the_rows_lacked_is_refused_and_never_passes_for_the_first():
    fit = lsqfit.fit(SAMPLES / "visitors.csv", **SEASONAL, where="month(date) < 12", save="m.json")
    with pytest.raises(lsqfit.UsageError, match=r"'12' is not a level of month\(date\)"):
        fit.predict(at="2025-12")
    with pytest.raises(lsqfit.DataError, match=r"data.csv, line 3, column 'date': '12' is not a level"):
        lsqfit.load("m.json").predict(saved("date\n2025-11\n2025-12\n"))


def test_code_takes_a_part_of_a_date_as_an_argument_and_excel_takes_it_from_the_cell():
    fit, scope = lsqfit.fit(SAMPLES / "visitors.csv", **SEASONAL), {}
    exec(fit.emit("python"), scope)
    assert scope["f"](date=50, month_date=3) == close(fit.predict(at="2025-03")["fit"][0], digits=13)
    with pytest.raises(ZeroDivisionError):
        scope["f"](50, 0)
    assert "double f(double date, double month_date)" in fit.emit("c")
    assert "(12*(YEAR(A2)-2021)+MONTH(A2)-1+" in fit.emit("excel")
    assert "IF(MONTH(A2)=3,1,0)" in fit.emit("excel")
    assert "def f(hour)" in lsqfit.fit(SAMPLES / "growth.csv").emit("python")


@pytest.mark.parametrize("rows", [60, 30_000], ids=["exact", "float64"])
@pytest.mark.parametrize(
    ("expression", "levels"),
    [
        ("x/3", lambda x, _: x / 3),
        ("floor(100*x)", lambda x, _: np.floor(100 * x)),
        ("-log10(x)", lambda x, _: -np.log10(x)),
        ("x > 0.2", lambda x, _: x > 0.2),
        ('site == "a"', lambda _, site: site == "a"),
    ],
)
def test_each_level_of_an_expression_gets_its_own_mean(expression, levels, rows):
    rng = np.random.default_rng(2)
    x, site, y = rng.choice([0.1, 0.29, 0.57], rows), rng.choice(["a", "b"], rows), rng.normal(size=rows).round(3)
    name = table(x=x, site=site, y=y)
    lsqfit.fit(name, y="y", basis=f"factor({expression})", save="m.json")
    means = pd.Series(y).groupby(levels(x, site)).transform("mean")
    assert lsqfit.load("m.json").predict(name)["fit"] == pytest.approx(means, abs=1e-12)


@pytest.mark.parametrize(
    ("rows", "term", "complaint"),
    [
        ("t,y\n1,1\n2,2\n", "month(t)", r"month\(\) takes one column of dates"),
        ("t,y\n2024-01-01,1\n", "hour(t, 2)", "hour takes 1 argument"),
        ("t,y\n10:00,1\n11:00,2\n", "weekday(t)", "does not tell the weekday"),
        ("t,y\n2024-01-01T00:30+02:00,1\n", "hour(t)", r"the local one or UTC's.*hour\(t \+ 0\)"),
        ("a,b,y\n0.1,0.2,1\n0.3,0,2\n1,0,3\n", "factor(a + b)", "may differ only by rounding"),
        ("t,y\n1,1\n0,2\n2,3\n", "factor(log(t))", r"line 3: log\(t\) is undefined"),
    ],
)
def test_what_has_no_clear_part_or_level_is_refused(rows, term, complaint):
    with pytest.raises(lsqfit.LsqfitError, match=complaint):
        lsqfit.fit(saved(rows), y="y", basis=term)


@pytest.mark.parametrize(("zone", "term", "first"), [("Z", "hour(t)", 10), ("+02:00", "hour(t + 0)", 8)])
def test_hours_are_utcs_where_the_file_or_the_user_says_so(zone, term, first):
    name = table(t=[f"2024-01-01T{hour}:00{zone}" for hour in (10, 11, 13)], y=[first, first + 1, first + 3])
    assert estimates(lsqfit.fit(name, basis=term)) == [0, 1]


def test_a_weekday_that_is_fitted_as_a_number_is_pointed_out():
    days = {"date": np.datetime64("2025-01-01") + np.arange(28), "y": np.sin(np.arange(28) ** 2)}
    (warning,) = lsqfit.fit(days, y="y", basis="date, weekday(date)", errors="classical").warnings
    assert "write factor(weekday(date))" in warning.message
    assert not lsqfit.fit(days, y="y", basis="date, factor(weekday(date))", errors="classical").warnings
