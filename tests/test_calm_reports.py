"""A report says what matters, and fits a terminal of the usual width."""

import re

import numpy as np
import pytest

import lsqfit
from lsqfit.expressions.roles import places_and_widths
from lsqfit.model.named import written
from tests.support import SAMPLES, table

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("4pl", "c"),
        ("dose-response", "logec50"),
        ("gaussian+lorentzian+line", "mu1 sigma1 x0_2 gamma2"),
        ("voigt", "x0 sigma gamma"),
        ("segmented", "x0"),
        ("biexp", "tau1 tau2"),
        ("michaelis-menten", "km"),
        ("top/(1 + exp((mid - log(x))/scale))", "mid scale"),
        ("a/(1 + exp(h*(log(x) - log(e50))))", "e50"),
        ("a + jump*(x > t)", "t"),
        ("a*exp(-k*x) + x + bias", ""),
        ("1/(a + b*x)", ""),
    ],
)
def test_places_and_widths_are_known_by_their_form(model, expected):
    assert places_and_widths(written(model, ["x"]).formula) == set(expected.split())


def test_only_what_may_be_zero_is_tested_against_it():
    derive = "half=tau*ln(2), rate=1/tau, excess=tau-20, total=A*tau"
    fit = lsqfit.fit(SAMPLES / "decay.csv", y="counts", model="A*exp(-t/tau) + B", derive=derive)
    untested = [each.name for each in (*fit.coefficients, *fit.derived) if each.p is None]
    assert untested == ["tau", "half", "rate"]


@pytest.mark.parametrize("model", ["4pl", "5pl"])
def test_a_table_without_a_p_has_no_column_for_it(model):
    x = np.geomspace(0.01, 100, 25)
    fit = lsqfit.fit(x, 1 / (1 + x) + 0.005 * np.sin(np.arange(25) ** 2), model=model)
    assert re.search(r"^derived .* high$", repr(fit), re.MULTILINE)
    assert fit.coefficients["b"].p < 1e-6


def test_conditioning_is_spoken_of_only_when_it_matters():
    x, z = RNG.normal(size=(2, 40))
    y = x + z + RNG.normal(size=40)
    calm = repr(lsqfit.fit(np.c_[x, z], y))
    assert all(word in calm for word in ("SSE", "rank", "condition number"))
    assert not re.search("(?i)overlap|conditioned", calm + repr(lsqfit.fit(x + 3, y, degree=2)))
    assert "Overlap between terms" in repr(lsqfit.fit(np.c_[x, x + z / 10], y))
    assert "The powers overlap" in repr(lsqfit.fit(x + 300, y, degree=3))


def headers(report):
    lines = report.splitlines()
    return [lines[number - 1].split() for number, line in enumerate(lines) if line.startswith("─")]


def test_a_meaning_stands_beside_its_estimate_where_there_is_room(run):
    arguments = ("fit", SAMPLES / "compounds.csv", "-x", 2, "-y", 3, "--model", "4pl", "--errors", "hc3")
    assert re.search(r"at dose 0\) +-?\d", run(*arguments, env={"COLUMNS": "200"}).stdout)


def test_meanings_move_out_of_a_table_that_has_no_room_for_them(run):
    arguments = ("fit", SAMPLES / "compounds.csv", "-x", 2, "-y", 3, "--model", "4pl", "--errors", "hc3")
    report = run(*arguments, env={"COLUMNS": "80"}).stdout
    assert {"estimate", "textbook", "p"} <= set(headers(report)[0])
    assert "(Hill slope)" in " ".join(report.split())


@pytest.mark.parametrize(("length", "has_textbook", "lines"), [(5, True, 1), (26, False, 1), (60, False, 2)])
def test_long_names_do_not_cut_a_table_in_two(run, length, has_textbook, lines):
    path = table(**{"n" * length: range(9), "y": np.sin(np.arange(9)) / 1000})
    report = run("fit", path, "--errors", "hc3", env={"COLUMNS": "80"}).stdout
    (header,) = headers(report)
    rows = report[report.index("─") : report.index("The errors are")].splitlines()
    assert ("textbook" in header, header[-1], len(rows)) == (has_textbook, "p", 2 + lines)
    assert len(rows[-1]) == len(rows[0]) <= 80


def test_many_inputs_stand_above_their_prediction(run):
    names = ["temperature", "concentration", "stirring_speed"]
    path = table(**dict(zip([*names, "y"], RNG.normal(size=(4, 9)), strict=True)))
    at = ",".join(f"{name}=0.125" for name in names)
    report = run("fit", path, "-y", "y", "--all-x", "--at", at, env={"COLUMNS": "80"}).stdout
    assert (len(headers(report)), report.splitlines()[-2]) == (2, at.replace(",", ", "))


@pytest.mark.parametrize("command", ["fit", "compare", "predict", "solve", "cond"])
def test_brief_help_fits_one_screen(run, command):
    brief = run(command, "-h", env={"COLUMNS": "80"}).stdout
    assert len(brief.splitlines()) < 24
    assert max(map(len, brief.splitlines())) <= 80
    assert ("--format FORMAT" in brief, "--encoding" in brief) == (True, False)
    assert "--encoding" in run(command, "--help").stdout
