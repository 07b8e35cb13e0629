"""Options mean the same on the command line and in Python, and none is silently lost."""

import re
import sys

import pytest

import lsqfit
from lsqfit.cli.main import main
from lsqfit.model.named import FORMULAS
from lsqfit.options import Reading, options_of
from tests import keywords
from tests.support import saved, table

LINE = "1 3\n2 5\n3 7\n"


def test_the_typed_keywords_are_made_from_todays_options():
    assert keywords.STUB.read_text(encoding="utf-8") == keywords.stub(), "run python -m tests.keywords"


@pytest.mark.parametrize("keyword", ["degrees", "json", "more_y", "matrix"])
def test_a_keyword_of_another_command_or_of_none_is_refused_with_all_that_there_are(keyword):
    with pytest.raises(lsqfit.UsageError, match=f"Unknown option {keyword}. There are all_x, .* by, .* and ylim"):
        lsqfit.fit([1, 2], [3, 5], **{keyword: 1})


def test_pythons_help_explains_each_keyword():
    assert "\n    degrees: Polynomial degrees" in lsqfit.compare.__doc__
    assert ("sigma_x: " in lsqfit.fit.__doc__, "strict: " in lsqfit.fit.__doc__) == (True, False)


def test_help_lists_every_named_model_and_no_other():
    listed = re.search(r"Or a name: (.*?)\.", options_of("fit")["model"].help)[1]
    assert {"line", "spline", *FORMULAS} == set(re.split(", | or ", listed))


def test_each_where_narrows_the_rows(run):
    path = table(x=range(10), y=[0, 1, 4, 9, 16, 25, 36, 49, 64, 81])
    conditions = ["x < 2 or x > 6", "x > 0"]  # without brackets, the row x = 0 would stay
    assert run("fit", path, "--where", conditions[0], "--where", conditions[1], "--get", "n").stdout == "4\n"
    assert lsqfit.fit(path, where=conditions).n == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--degree", 1, "--degree", 2], "given twice, as '1' and '2'"),
        (["--save", "a.json", "--save", "b.json"], "given twice"),
        (["--header", "--no-header"], "not both"),
        *(
            ([flag, ""], f"{flag} was given an empty")
            for flag in ("--where", "-y", "--sigma", "--save", "--get", "--at")
        ),
        (["--sigma-x", "1"], "needs --sigma"),
        (["--knots", 4], "--model spline"),
        (["--errors", "hc9"], "auto, classical, profile, hc3, correlated"),
        (["--logx"], "--plot"),
    ],
)
def test_what_would_be_ignored_is_a_usage_error(run, arguments, message):
    assert message in run("fit", *arguments, stdin=LINE, status=2).stderr


def test_an_empty_solution_to_check_is_not_taken_for_a_file(run):
    assert "--check was given an empty" in run("solve", "--check", "", stdin="1 2\n", status=2).stderr


def test_the_same_value_twice_is_harmless(run):
    assert run("fit", "--degree", 1, "--degree", 1, "--get", "n", "--strict", "--strict", stdin=LINE).stdout == "3\n"


def test_on_windows_file_patterns_are_expanded_and_formulas_are_not(monkeypatch):
    saved(LINE, "a1.csv"), saved(LINE, "a2.csv"), saved(LINE, "ax")
    monkeypatch.setattr(sys, "platform", "win32")
    given = main.commands["fit"].make_context("fit", ["a*.csv", "none*.csv", "--model", "a*x"]).params
    assert (given["files"], given["model"]) == (("a1.csv", "a2.csv", "none*.csv"), ("a*x",))


def test_settings_take_no_name_that_they_lack():
    with pytest.raises(TypeError, match="has no skips"):
        Reading()._replace(skips=1)
