"""Where a command or a file can be read two ways, lsqfit stops and names both."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

import lsqfit
from tests.support import close, codes, estimates, oracle, saved, table

DAYS = "day,used\n1989-12-30,10\n1989-12-31,12\n1990-01-01,14\n1990-01-02,17\n1990-01-04,20\n"
SITES = "site,x,y\nOslo,1,2\nOslo,2,4\nOslo,3,7\nMünchen,1,9\nMünchen,2,7\nrun1,5,5\n"


def test_x_may_be_the_weight_too():
    x, y = [10, 20, 40, 80], [21, 40, 81, 160]
    expected = list(map(float, oracle([[1] * 4, x], y, x)[0]))
    assert estimates(lsqfit.fit(table(x=x, y=y), weights="x")) == close(expected, digits=13)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("conc,area\n1,3\n2,5\n4,9\n", ["--weights", "conc"]),
        ("v,err\n3,1\n5,1\n8,2\n", ["--sigma", "err"]),
        ("g,v\na,1\na,2\na,4\n", ["--by", "g"]),
        ("load,stretch\n1,\n2,\n4,\n", []),
    ],
)
def test_the_row_number_is_x_only_if_asked_for_and_the_advice_works(run, text, options):
    message = " ".join(run("fit", saved(text), *options, status=2).stderr.split())
    for advice in re.findall(r"-x \S+ -y \w+", message):
        run("fit", "data.csv", *options, *shlex.split(advice))
    assert "-x row" in message


def test_a_single_column_goes_against_the_row_number():
    assert estimates(lsqfit.fit(saved("v\n3\n5\n7\n"))) == [1, 2]


@pytest.mark.parametrize(
    "options",
    [
        {"model": "m*x+c"},
        {"model": "m*x+c", "x": "c", "y": "A"},
        {"model": "m*x+c", "x": "log(c)", "y": "A"},
        {"model": "A*exp(-x/tau)", "x": "c", "y": "A"},
    ],
    ids=str,
)
def test_a_name_that_may_be_a_column_or_a_parameter(options):
    with pytest.raises(lsqfit.UsageError, match="another name"):
        lsqfit.fit(saved("c,A\n1,0.105\n2,0.198\n3,0.31\n4,0.40\n"), **options)


def test_a_date_or_an_index_is_x_wherever_it_stands():
    assert lsqfit.fit(saved("used,on\n10,2026-01-01\n12,2026-01-02\n16,2026-01-04\n")).model.x == ("on",)
    frame = pd.DataFrame({"sales": [1.0, 3, 5], "cost": [1, 1, 2]}, pd.Index([2000, 2005, 2010], name="year"))
    assert estimates(lsqfit.fit(frame[["sales"]]))[1] == estimates(lsqfit.fit(frame, y="sales"))[1] == 0.4


@pytest.mark.parametrize("where", ["day >= 1990-01-01", 'day >= "1990-01-01"', "1989-12-31 < day", "day >= 2"])
def test_dates_in_where(where):
    assert lsqfit.fit(saved(DAYS), where=where).n == 3


@pytest.mark.parametrize("limit", ["1990", "19900101", "1990-01", "1990/1/1", "1/1/1990"])
def test_a_number_that_may_be_a_date(limit):
    with pytest.raises(lsqfit.UsageError, match=r"\d{4}-01-[03]1"):
        lsqfit.fit(saved(DAYS), where=f"day >= {limit}")


def test_numbers_are_not_ordered_as_text():
    with pytest.raises(lsqfit.UsageError, match="plain numbers"):
        lsqfit.fit(saved(SITES), where='x > "10"')


@pytest.mark.parametrize(("typed", "meant"), [("Olso", "Oslo"), ("oslo", "Oslo"), ("MÃ¼nchen", "München")])
def test_text_that_is_nearly_a_value_stops_the_fit(typed, meant):
    with pytest.raises(lsqfit.DataError, match=f"{typed}.*{meant}"):
        lsqfit.fit(saved(SITES), where=f'site != "{typed}"')


@pytest.mark.parametrize("text", ["failed", "run3"])
def test_other_text_that_no_row_holds_is_a_warning(text):
    fit = lsqfit.fit(saved(SITES), where=f'site != "{text}"', errors="classical")
    assert (fit.n, codes(fit)) == (6, ["where-unmatched"])


def test_text_that_only_a_late_row_holds_is_found():
    saved("site,x,y\n" + "Oslo,1,2\nOslo,2,4.5\n" * 100_000 + "Olso,3,1\n")
    assert lsqfit.fit("data.csv", where='site != "Olso"', errors="classical").warnings == ()


def test_long_whole_numbers_in_where():
    first = 2**53
    table(id=[first, first + 1, first + 1, first + 1, first + 900], x=[1, 1, 2, 3, 4], y=[1, 2, 4, 6, 0])
    assert lsqfit.fit("data.csv", where=f"id == {first + 1}").n == 3
    assert lsqfit.fit("data.csv", where=f"id < {first + 100}").n == 4
    with pytest.raises(lsqfit.DataError, match=r"2\^53"):
        lsqfit.fit("data.csv", where=f"id > {first}")


def test_long_whole_numbers_keep_their_digits_in_a_long_file(run):
    table(x=[17 * 10**17 + 100 * k for k in range(4)], y=[1, 3, 5, 7], repeats=20_000)
    assert estimates(lsqfit.fit("data.csv"))[1] == 0.02
    with open("data.csv", "rb") as stream:
        piped = stream.read()
    assert "--exact" in run("fit", stdin=piped, status=1).stderr
    assert run("fit", "--exact", "--get", "slope", stdin=piped).stdout == "0.02\n"


@pytest.mark.parametrize("repeats", [1, 30_000])
@pytest.mark.parametrize(
    "code", ["-999", "-999.0", "-9999", "-99.99", "9999.9", "9.96921e36", "-32768", "-3.4028235e38"]
)
def test_a_code_for_missing_stops_the_fit_and_both_ways_out_work(run, run_json, code, repeats):
    saved("x,y\n" + "1,20.2\n2,20.4\n3,20.5\n4,20.9\n" * repeats + f"5,{code}\n")
    message = " ".join(run("fit", "data.csv", status=1).stderr.split())
    assert f"line {4 * repeats + 2}" in message
    missing, real = re.findall(r"--(?:not-)?missing=\S+", message)
    assert [run_json("fit", "data.csv", advice)["n"] for advice in (missing, real)] == [4 * repeats, 4 * repeats + 1]


@pytest.mark.parametrize(
    "y",
    [[2000, 4100, 5900, 8100, 9999], [1013, 1011, 1012, 1010, 999], [-700, -800, -850, -920, -999], [1, 2, 3, 4, 99]],
)
def test_a_value_of_its_columns_size_is_no_code(y):
    assert lsqfit.fit(x=range(5), y=y).n == 5


def test_a_code_that_is_not_fitted_does_no_harm():
    table(x=range(8), y=[20.1, 20.2, 20.4, -999, 20.5, 20.7, 20.8, 21])
    assert lsqfit.fit("data.csv", where="y > -100").n == lsqfit.fit("data.csv", robust=True).n == 7


def test_series_are_not_paired_against_their_indexes():
    values = pd.Series([1.0, 2, 4])
    with pytest.raises(lsqfit.LsqfitError, match="index"):
        lsqfit.fit(x=values, y=(2 * values)[::-1])


def test_predictors_keep_their_values_whatever_they_are_called():
    k = np.arange(6.0)
    fit = lsqfit.fit(x=pd.DataFrame({"y": k, "sigma": k**2 + 1}), y=4 + 2 * k + 3 * k**2, sigma=1 + k % 2)
    assert estimates(fit) == close([1, 2, 3], digits=13)
    with pytest.raises(lsqfit.UsageError, match="two columns called 'a'"):
        lsqfit.fit(x=pd.DataFrame(np.c_[k, k**2], columns=["a", "a"]), y=k)


def test_e_as_the_base_of_a_power_is_not_fitted_unasked():
    data = {"x": [0, 1, 2, 3], "y": [3, 6, 12, 24]}
    with pytest.raises(lsqfit.UsageError, match=r"write exp\(...\)"):
        lsqfit.fit(data, model="a*e^(b*x)")
    assert lsqfit.fit(data, model="a*e^x", start={"e": 3}).params == pytest.approx({"a": 3, "e": 2})


@pytest.mark.parametrize(("where", "advice"), [("x > 0 && x < 3", "Write 'and'"), ("x in (1, 2)", "Write it out")])
def test_a_condition_in_another_language_is_told_how_to_be_written(where, advice):
    with pytest.raises(lsqfit.UsageError, match=advice):
        lsqfit.fit({"x": [0, 1, 2], "y": [3, 6, 12]}, where=where)


@pytest.mark.parametrize("option", ["sigma", "weights"])
def test_a_whole_number_as_sigma_is_not_taken_for_a_column_that_is_being_fitted(option):
    data = {"x": [1, 2, 3], "y": [3, 6, 12], "u": [1, 1, 1]}
    with pytest.raises(lsqfit.UsageError, match=r"Write 1\.0 for the number, or x for the column"):
        lsqfit.fit(data, **{option: "1"})
    assert lsqfit.fit(data, **{option: "1.0"}).params == lsqfit.fit(data, **{option: "3"}).params


def test_the_example_for_a_missing_y_shows_which_x_would_be_taken():
    with pytest.raises(lsqfit.UsageError, match="as in -x day -y used"):
        lsqfit.fit({"used": [1, 3], "free": [9, 7], "day": ["2026-01-01", "2026-01-02"]})
