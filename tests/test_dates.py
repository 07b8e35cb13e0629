import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import lsqfit
from lsqfit.arrow import strings
from lsqfit.read.dates import DateStyle, instants
from tests.support import ENVIRONMENT, close, estimates, in_process, saved, table

DAYS = [0, 1, 3, 16, 45]
MOMENTS = [datetime(2024, 5, 2, 13, 30) + timedelta(days) for days in DAYS]
Y = [1.0, 2.5, 2.0, 7.0, 11.5]
EXPECTED = estimates(lsqfit.fit(x=DAYS, y=Y))
FORMATS = [
    "%Y-%m-%d",
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y/%m/%d %H:%M",
    "%d/%m/%Y",
    "%m/%d/%Y %I:%M %p",
    "%d.%m.%y",
    "%d %b %Y",
    "%B %d, %Y",
    "%d-%b-%y",
    "%d. %m. %Y",
    "%a %b %d %H:%M:%S %Y",
    "%Y%m%dT%H%M%S",
    "%d/%b/%Y:%H:%M:%S +0100",
    "%d.%m.%Y %H:%M:%S,000 CET",
    "%Y-%b-%d",
]


@pytest.mark.parametrize("separator", [";", "\t"])
@pytest.mark.parametrize("pattern", FORMATS)
def test_dates_count_days_from_the_first_row(pattern, separator):
    rows = [f"{moment:{pattern}}{separator}{y}\n" for moment, y in zip(MOMENTS, Y, strict=True)]
    fit = lsqfit.fit(saved(f"when{separator}y\n" + "".join(rows)))
    assert estimates(fit) == EXPECTED
    assert fit.input.time_origin.startswith("2024-05-02")


def test_a_date_and_its_time_stay_together_between_spaces():
    assert (
        estimates(lsqfit.fit(saved("".join(f"{moment} {y}\n" for moment, y in zip(MOMENTS, Y, strict=True)))))
        == EXPECTED
    )


def test_day_first_or_month_first_is_never_guessed():
    path = saved("d,y\n01/02/2024,1\n01/03/2024,2\n02/04/2024,4\n")
    with pytest.raises(lsqfit.DataError, match="--date-format '%d/%m/%Y'"):
        lsqfit.fit(path)
    assert estimates(lsqfit.fit(path, date_format="%d/%m/%Y")) == estimates(lsqfit.fit(x=[0, 29, 61], y=[1, 2, 4]))


@pytest.mark.parametrize(
    "dates",
    [["24-01-30", "24-01-31", "24-02-01"], ["31/12/65", "31/12/70", "31/12/75"], ["Jan-24", "Jan-25", "Jan-26"]],
)
def test_nor_is_a_short_year(dates):
    with pytest.raises(lsqfit.DataError, match="--date-format"):
        lsqfit.fit(table(t=dates, y=[1, 2, 4]))


@pytest.mark.parametrize(
    ("dates", "days"), [(["Jan-31", "Feb-01", "Feb-02"], [0, 1, 2]), (["Jan 28", "Feb 04", "Feb 11"], [0, 7, 14])]
)
def test_nor_is_a_day_of_the_month_taken_for_a_year(dates, days):
    path, as_days = table(t=dates, y=[1, 2, 4]), f"%b{dates[0][3]}%d"
    with pytest.raises(lsqfit.DataError, match=f"%y' or --date-format '{as_days}'"):
        lsqfit.fit(path)
    assert estimates(lsqfit.fit(path, date_format=as_days)) == estimates(lsqfit.fit(x=days, y=[1, 2, 4]))


@pytest.mark.parametrize(
    ("dates", "days"), [(["Dec-23", "Jan-24", "Feb-24"], [0, 31, 62]), (["Jan-97", "Feb-98", "Mar-99"], [0, 396, 789])]
)
def test_months_with_a_short_year_need_no_format(dates, days):
    assert estimates(lsqfit.fit(table(t=dates, y=[1, 2, 4]))) == estimates(lsqfit.fit(x=days, y=[1, 2, 4]))


@pytest.mark.parametrize(("date", "pattern"), [("", "%H:%M"), ("3/25/2025 ", "%m/%d/%Y %H:%M")])
def test_a_12_hour_clock_needs_its_am_and_pm(date, pattern):
    path = table(t=[date + time for time in ("11:30", "12:30", "1:30", "2:30")], y=[1, 2, 3, 4])
    with pytest.raises(lsqfit.DataError, match=f"line 4.*AM and PM.*--date-format '{pattern}'"):
        lsqfit.fit(path)
    assert lsqfit.fit(path, date_format=pattern).n == 4


def test_it_does_so_even_if_noon_comes_after_thousands_of_rows():
    seconds = pd.date_range("2025-03-25 09:00", periods=20_000, freq="s")
    with pytest.raises(lsqfit.DataError, match="AM and PM"):
        lsqfit.fit(table(t=seconds.strftime("%m/%d/%Y %I:%M:%S"), y=range(20_000)))
    assert lsqfit.fit(table(t=seconds.strftime("%m/%d/%Y %H:%M:%S"), y=range(20_000))).n == 20_000


def test_runs_that_start_again_are_no_12_hour_clock():
    assert lsqfit.fit(table(t=["1:00", "5:00", "9:00"] * 2, y=[1, 2, 3, 2, 3, 4])).n == 6


def test_nor_is_the_order_when_the_first_rows_read_alike_both_ways():
    minutes = pd.date_range("2024-03-03", periods=4000, freq="min")
    with pytest.raises(lsqfit.DataError, match="--date-format"):
        lsqfit.fit(table(t=minutes.strftime("%d/%m/%Y %H:%M"), y=range(4000)))


def test_midnight_may_lack_its_time_and_the_first_file_settles_the_next():
    first, second = saved("t,y\n1/30/2024,0\n1/30/2024 12:00,1\n", "a.csv"), saved("t,y\n2/1/2024,4\n", "b.csv")
    assert estimates(lsqfit.fit([first, second])) == [0, 2]


def test_a_late_row_can_settle_the_order():
    hours = pd.date_range("2024-03-01", periods=400, freq="h")
    fit = lsqfit.fit(table(t=hours.strftime("%d/%m/%Y %H:%M"), y=range(400)), time_unit="hour")
    assert estimates(fit) == [0, 1]


def test_so_can_one_in_the_third_megabyte():
    rows = "01/03/2024 10:00,0\n" * 130_000 + "13/03/2024 10:00,24\n"
    assert estimates(lsqfit.fit(saved("t,y\n" + rows), errors="classical"))[1] == close(2, digits=9)


def test_zones_are_honoured_and_never_mixed():
    rows = "t,y\n2024-03-31T01:00+01:00,0\n2024-03-31T03:00+02:00,1\n2024-03-31T02:00Z,2\n"
    assert estimates(lsqfit.fit(saved(rows), time_unit="hour")) == [0, 1]
    with pytest.raises(lsqfit.DataError, match=r"line 5.*with a time zone"):
        lsqfit.fit(saved(rows + "2024-03-31T05:00,3\n"))


@pytest.mark.parametrize("repeats", [1, 20_000])
def test_nanoseconds_are_kept(repeats):
    path = table(repeats=repeats, t=[f"2024-01-01T00:00:00.00000000{tick}" for tick in (1, 2, 4)], y=[0, 1, 3])
    assert estimates(lsqfit.fit(path, time_unit="second"))[1] == close(1e9, digits=12)


def test_nanoseconds_may_span_centuries():
    years = np.arange(1700, 2021, 40).astype(str).astype("datetime64[ns]")
    assert lsqfit.fit({"t": years, "y": range(9)}).r2 == close(1, digits=8)


def test_a_piped_file_of_dates_alone_is_read_once():
    minutes = np.datetime64("2024-01-01T00:00") + np.arange(150_000).astype("timedelta64[m]")
    text = "a\tb\tnote\n" + "".join(f"{minute}\t{minute}\tv.1\n" for minute in minutes).replace("T00:00\t", "T00:01\t")
    done = in_process("fit", "-x", "a", "-y", "b", "--residuals", "rows.csv", "--get", "n", input=text.encode())
    assert done.stdout == b"150000\n"


def test_an_answer_is_given_as_a_date_too():
    (found,) = lsqfit.fit(saved("t,y\n2024-01-01,0\n2024-01-03,2\n2024-01-05,4\n"), at_y=2.5).inverse
    assert found.date == "2024-01-03 12:00:00"


def test_times_without_dates_may_not_wrap_round_midnight():
    assert estimates(lsqfit.fit(saved("t,y\n22:00,0\n22:30,1\n23:30,3\n"), time_unit="hour")) == [0, 2]
    with pytest.raises(lsqfit.DataError, match=r"line 4.*midnight"):
        lsqfit.fit(saved("t,y\n22:00,0\n23:30,1\n00:30,3\n"))


def test_dates_serve_in_where_at_and_data_frames():
    fit = lsqfit.fit(pd.DataFrame({"t": MOMENTS, "y": Y}), where='t < "2024-05-10"', at="2024-05-04T13:30")
    assert (fit.n, fit.predictions[0].at) == (3, {"t": 2})


def test_a_date_that_stands_for_missing_is_left_out_of_typed_columns():
    days = np.array(["1970-01-01", "2024-01-20", "2024-01-21", "2024-01-23"], "datetime64[ns]")
    fit = lsqfit.fit(x=days, y=[50, 1, 3, 7], missing=["1970-01-01", "9999-12-31"])
    assert fit.dropped == 1
    assert [each.estimate for each in fit.coefficients] == [1, 2]


@pytest.mark.parametrize(
    ("dates", "pattern", "cause"),
    [
        (["1/6/67", "1/6/68", "1/6/69"], "%d/%m/%y", "century"),
        (["1/6/70", "1/6/69", "1/6/68"], "%d/%m/%y", "century"),
        (["Dec 30", "Dec 31", "Jan 01"], "%b %d", "another year"),
        (["Jan 03", "Jan 02", "Jan 01", "Dec 31"], "%b %d", "another year"),
        (["2358", "2359", "0000"], "%H%M", "midnight"),
    ],
)
def test_a_format_does_not_let_dates_come_round(dates, pattern, cause):
    with pytest.raises(lsqfit.DataError, match=f"line {len(dates) + 1}.*{cause}"):
        lsqfit.fit(table(t=dates, y=range(len(dates))), date_format=pattern)


@pytest.mark.parametrize("pattern", ["%Q", "%d/%d"])
def test_a_format_that_cannot_be_used_is_named(pattern):
    with pytest.raises(lsqfit.UsageError, match=f"--date-format '{pattern}'"):
        lsqfit.fit(table(t=["1/2", "1/3", "1/5"], y=[1, 2, 4]), date_format=pattern)


def test_a_time_may_not_come_round_between_two_blocks(monkeypatch):
    monkeypatch.setattr("lsqfit.read.frames.batch_rows", lambda _: 2)
    with pytest.raises(lsqfit.DataError, match=r"row 3.*midnight"):
        lsqfit.fit({"t": ["22:00", "23:00", "00:00", "01:00"], "y": [0, 1, 2, 3]})


@pytest.mark.parametrize("repeats", [1, 10_000])
@pytest.mark.parametrize(
    "times",
    [
        ["2020-01-31 23:00", "2020-01-31 24:00", "2020-02-01 01:00"],
        ["31/01/2020 23:00:00", "31/01/2020 24:00:00", "01/02/2020 01:00:00"],
        ["23:00", "24:00"],
        ["23:30:00", "24:30:00", "25:30:00"],
        ["2020123123", "2021010100", "2021010101"],
    ],
)
def test_the_hours_around_midnight(times, repeats):
    fit = lsqfit.fit(table(repeats=repeats, t=times, y=range(len(times))), time_unit="hour")
    assert estimates(fit)[1] == close(1, digits=12)


def test_dates_of_only_digits():
    path = table(t=[20201230, 20201231, 20210102], y=[0, 1, 3])
    fit = lsqfit.fit(path)
    assert (estimates(fit), fit.input.notes[0]) == ([0, 1], "dates as %Y%m%d")
    as_numbers = lsqfit.fit(path, date_format="none")
    assert estimates(as_numbers) == estimates(lsqfit.fit(x=[20201230, 20201231, 20210102], y=[0, 1, 3]))
    assert as_numbers.predict(path).at["t"][0] == 20201230
    assert lsqfit.fit(table(t=[20201230, 20201231, 20201232], y=[0, 1, 2])).input.time_origin is None
    assert [
        lsqfit.fit(table(**{name: [202011, 202012, 202101]}, y=[0, 1, 2])).input.time_origin
        for name in ("month", "price")
    ] == ["2020-11-01", None]


@pytest.mark.parametrize("pattern", ["%d/%m/%Y %H:%M:%S", "%d-%b-%y %I:%M %p", "%H:%M:%S.%f", "%Y/%m/%d %H:%M %z"])
def test_many_dates_are_read_as_few_are(pattern):
    rng = random.Random(pattern)
    texts = []
    for _ in range(2000):
        text = datetime.fromtimestamp(rng.uniform(0, 3e9), UTC).strftime(pattern)
        place = rng.randrange(len(text))
        texts.append(text[:place] + rng.choice([text[place]] * 9 + ["", *"01369 -é"]) + text[place + 1 :])
    texts += ["30/02/2021 10:00:00", "31/04/2021 10:00:00", "29-Feb-21 01:00 AM", "01/04/2021 10:00:61"]
    style = DateStyle(pattern, "%z" in pattern)
    (few, is_read), (many, is_read_in_bulk) = instants(texts, style), instants(strings(texts), style)
    assert 1000 < is_read.sum() < 2000
    assert (is_read_in_bulk.tolist(), many[is_read].tolist()) == (is_read.tolist(), few[is_read].tolist())


def test_a_few_dates_load_neither_pandas_nor_arrow():
    path = table(t=["30/01/2024", "31/01/2024", "02/02/2024"], y=[1, 2, 4])
    script = f"import lsqfit, sys; lsqfit.fit({path!r}); print({{'pandas', 'pyarrow'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], env=ENVIRONMENT).strip() == b"set()"


@pytest.mark.parametrize("rows", [2, 3, 100])
def test_a_jump_in_a_row_that_is_left_out_is_no_error_wherever_a_block_ends(monkeypatch, rows):
    monkeypatch.setattr("lsqfit.read.frames.batch_rows", lambda _: rows)
    data = {"t": ["21:00", "22:00", "23:00", "00:00", "01:00"], "y": [0, 1, 2, 9, 9]}
    assert lsqfit.fit(data, where="y < 9").n == 3


def test_times_that_run_backwards_may_not_come_round_between_two_blocks(monkeypatch):
    monkeypatch.setattr("lsqfit.read.frames.batch_rows", lambda _: 3)
    with pytest.raises(lsqfit.DataError, match=r"row 4.*midnight"):
        lsqfit.fit({"t": ["02:00", "01:00", "00:00", "23:00", "22:00", "21:00"], "y": range(6)})


def test_dates_must_be_of_the_kind_that_was_fitted():
    days = ["2024-01-01", "2024-01-02", "2024-01-04"]
    on_dates, on_numbers = (lsqfit.fit({"t": t, "y": [1, 2, 5]}) for t in (days, [1, 2, 3]))
    with pytest.raises(lsqfit.DataError, match="with a time zone"):
        on_dates.predict({"t": ["2024-01-05T10:00Z"]})
    with pytest.raises(lsqfit.UsageError, match="has a time zone"):
        on_dates.predict(at="2024-01-05T10:00Z")
    with pytest.raises(lsqfit.UsageError, match="as an ISO date"):
        on_dates.predict(at="03/04/2024")
    with pytest.raises(lsqfit.DataError, match="holds dates, where plain numbers were fitted"):
        on_numbers.predict({"t": days})
    with pytest.raises(lsqfit.DataError, match="holds dates in only one"):
        lsqfit.fit([table("a.csv", t=days, y=[1, 2, 5]), table("b.csv", t=[1, 2, 3], y=[1, 2, 5])])
    assert on_dates.predict(at="Jan 5, 2024").at["t"].tolist() == [4]
