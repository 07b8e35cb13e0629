"""Options that cannot be met get one error, which says why."""

import numpy as np
import pytest

import lsqfit
from tests.support import saved, table

X = np.arange(1.0, 13)
MANY = range(600)


@pytest.fixture(autouse=True)
def _data(_in_scratch_folder):
    table(x=X, z=X**2 % 7, y=X + np.sin(X), lot=["a", "b", "c"] * 4, day=[f"2024-01-{day:02}" for day in range(1, 13)])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["-x", "y"], "both y and an input"),
        (["--basis", "2, 3"], "uses no column"),
        (["--basis", "x, factor(2)"], "reads no column"),
        (["--basis", ",".join(f"x + {each}" for each in MANY)], "terms are more than the limit"),
        (["-x", "x,lot", "--sigma", "z + 1", "--sigma-x", "0.1"], "--sigma-x needs a model of one number"),
        (["-x", "x,z", "--model", "exp"], "takes one x"),
        (["-x", "x", "--model", "a + b"], "neither a named model nor a formula"),
        (["-x", "x", "--model", "exp", "--through-origin"], "--fix a=1"),
        (["-x", "x", "--model", "exp", "--fix", "a=0"], "leaves nothing to fit"),
        (["-x", "x", "--model", "a*x^b", "--through-origin"], "is for linear models"),
        (["-x", "x", "--model", "a*x", "--fix", "a=1"], "no parameter left"),
        (["-x", "x", "--model", "a*x^b + c*x", "--fix", "a=0"], "takes b out of the formula"),
        (["-x", "x", "--model", "+".join(f"sin(k{each}*x)" for each in range(51))], "at most 50 parameters"),
        (["-x", "x", "--through-origin", "--fix", "x=1"], "no coefficient left"),
        (["-x", "x", "--where", "x + 1"], "must compare something"),
        (["-x", "x", "--at", "z=1"], "does not read 'z'"),
        (["-x", "x,z", "--at", "z=1"], "a value for each input"),
        (["-x", "x,z", "--at-y", "1"], "as in --at z=1"),
        (["-x", "day", "--logx", "--plot"], "does not apply to dates"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_options_that_do_not_go_together(run, options, reason):
    assert reason in " ".join(run("fit", "data.csv", "-y", "y", *options, status=2).stderr.split())


@pytest.mark.parametrize(
    "options",
    [
        ["-x", "x", "--share", "all"],
        ["-x", "x", "--share", "x"],
        ["-x", "x", "--share", "b", "--model", "a*x^b"],
    ],
    ids=" ".join,
)
def test_a_joint_fit_whose_groups_all_fail_names_the_cause(run, options):
    result = run("fit", "data.csv", "-y", "y", "--by", "lot", "--weights", "-x", *options, status=1)
    assert "is negative" in result.stderr


def test_an_amplitude_cannot_be_held_at_the_other_sign(run):
    options = ["-x", "x", "-y", "y", "--model", "exp", "--fix", "a=-1"]
    assert "opposite sign" in run("fit", "data.csv", *options, status=1).stderr


def test_there_is_no_model_to_save_if_every_group_fails():
    failed = lsqfit.fit("data.csv", x="x", y="y", by="lot", weights="-x")
    with pytest.raises(lsqfit.FitError, match="there is no model"):
        failed.save("m.json")


def test_compare_takes_one_y_and_names_a_candidate_that_fails(run, run_json):
    assert "takes one y" in run("compare", "data.csv", "-x", "x", "-y", "y,z", status=2).stderr
    options = ["compare", "data.csv", "-x", "x - 5", "-y", "y", "--models"]
    assert [each["code"] for each in run_json(*options, "line,log")["warnings"]] == ["candidate-failed"]
    assert "undefined" in run(*options, "log", status=1).stderr


@pytest.mark.parametrize(
    ("points", "options", "advice"),
    [
        ("y\n1\n", [], "give --inverse"),
        ("p,q\n1,2\n", [], "give that with -x"),
        ("p,q\n1,2\n", ["-x", "p,q"], "must name one column"),
    ],
)
def test_points_that_lack_the_input(run, points, options, advice):
    run("fit", "data.csv", "-x", "x", "-y", "y", "--save", "m.json")
    assert advice in " ".join(run("predict", "m.json", saved(points, "p.csv"), *options, status=2).stderr.split())


def test_systems_of_the_wrong_shape(run):
    assert "single column" in run("solve", saved("1\n2\n"), status=1).stderr
    assert "has 2 unknowns" in run("solve", saved("1,0,1\n0,1,2\n"), "--check", "1,2,3", status=1).stderr
