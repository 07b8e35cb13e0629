"""Groups that are solved together, as arrays, get the answers that they would get alone."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest

import lsqfit
from lsqfit.read.groups import Sorting
from tests.support import close, codes, estimates

FIGURES = [
    "n", "dropped", "rank", "dof", "sse", "residual_sd", "r2", "adjusted_r2", "log_likelihood", "aic", "bic",
    "condition_number", "scaled_condition_number", "errors", "equation",
]  # fmt: skip


def experiment(seed, groups, rows=30_000, offset=0.0):
    """Too many rows for exact arithmetic, in groups of very unequal size."""
    rng = np.random.default_rng(seed)
    shares = np.geomspace(1, 40, groups)
    group = rng.choice(groups, rows, p=shares / shares.sum())
    x, z, s = rng.uniform(1, 9, rows), rng.normal(size=rows), rng.uniform(0.5, 2, rows)
    y = 3 + group % 7 + 2 * x - 0.3 * x**2 + z + s * rng.normal(size=rows)
    frame = pd.DataFrame({"g": [f"k{each}" for each in group], "x": x + offset, "z": z, "s": s, "y": y})
    frame.loc[rng.random(rows) < 0.01, "y"] = np.nan
    return frame


def assert_as_alone(frame, groups, options, every=1):
    assert [each.name for each in groups.groups] == frame["g"].unique().tolist()
    for each in groups.groups[::every]:
        alone = lsqfit.fit(frame[frame["g"] == each.name], **options)
        assert codes(each.fit) == codes(alone)
        for name in FIGURES:
            ours, theirs = getattr(each.fit, name), getattr(alone, name)
            assert ours == (close(theirs, digits=7) if isinstance(theirs, float) else theirs), name
        for ours, theirs in zip(each.fit.coefficients, alone.coefficients, strict=True):
            assert [value or 0 for value in ours._replace(p=0)[1:]] == close(
                [value or 0 for value in theirs._replace(p=0)[1:]], digits=7
            )
            assert ours.p == pytest.approx(theirs.p, rel=1e-4, abs=1e-290)
        for ours, theirs in zip(each.fit.predictions, alone.predictions, strict=True):
            assert ours[1:5] == close(theirs[1:5], digits=7)


@pytest.mark.parametrize(
    "options",
    [
        {"x": "x"},
        {"x": "x", "degree": 4, "sigma": "s", "at": 5},
        {"x": "x,z", "weights": "1/s^2", "derive": "ratio=x/z"},
        {"x": "x", "through_origin": True},
        {"model": "a*log(x) + b + c*z", "at": "x=3,z=1"},
        {"basis": "x^2, -z, x*z"},
    ],
    ids=str,
)
def test_each_group_gets_what_it_would_alone(options):
    frame, options = experiment(0, groups=150), {"y": "y", "errors": "classical", **options}
    assert_as_alone(frame, lsqfit.fit(frame, by="g", **options), options, every=9)


@pytest.mark.parametrize("errors", ["auto", "hc3", "correlated"])
def test_the_checks_and_wider_errors_are_those_of_each_group_alone(errors):
    frame, options = experiment(5, groups=150), {"x": "x", "y": "y", "errors": errors, "at": 5}
    groups = lsqfit.fit(frame, by="g", **options)
    assert {each.errors for each in groups.groups} - {"classical"}
    assert_as_alone(frame, groups, options, every=9)


@pytest.mark.parametrize("degree", [1, 5])
def test_timestamps(degree):
    frame, options = (
        experiment(1, groups=100, offset=1.7e9),
        {"x": "x", "y": "y", "degree": degree, "errors": "classical"},
    )
    frame["x"] = frame["x"].round()
    assert_as_alone(frame, lsqfit.fit(frame, by="g", **options), options, every=11)


def test_groups_that_float64_cannot_settle_and_groups_that_fail():
    frame, options = experiment(2, groups=100), {"x": "x,z", "y": "y", "sigma": "s", "errors": "classical"}
    rows = {
        name: frame["g"] == f"k{number}"
        for number, name in enumerate(["twice", "perfect", "heavy", "huge", "bad", "empty"], 50)
    }
    frame.loc[rows["twice"], "z"] = 2 * frame["x"]
    frame.loc[rows["perfect"], "y"] = 4.0
    frame.loc[rows["heavy"].idxmax(), "s"] = 1e-20
    frame.loc[rows["huge"], "y"] *= 1e200
    frame.loc[rows["bad"].idxmax(), "s"] = 0
    frame.loc[rows["empty"], "y"] = np.nan
    groups = lsqfit.fit(frame, by="g", **options)
    assert {each.name for each in groups.groups if each.error} == {"k54", "k55"}
    assert "rank-deficient" in codes(groups.groups["k50"].fit)
    for name in ("k50", "k51", "k52", "k53", "k56"):
        alone = lsqfit.fit(frame[frame["g"] == name], **options)
        assert estimates(groups.groups[name].fit) == pytest.approx(estimates(alone), rel=1e-8, abs=1e-12)


def test_more_rows_than_are_held_in_memory(monkeypatch):
    frame = experiment(3, groups=700, rows=200_000)
    frame.loc[frame.index % 10 == 9, "g"] = "long"
    options = {"x": "x", "y": "y,z", "by": "g"}
    held = lsqfit.fit(frame, **options).to_frame()
    monkeypatch.setattr("lsqfit.read.groups._LOOK_AHEAD", 100_000)
    monkeypatch.setattr("lsqfit.read.groups._SHARE_ROWS", 30_000)
    monkeypatch.setattr("lsqfit.read.spill._IN_MEMORY", 100_000)
    pd.testing.assert_frame_equal(lsqfit.fit(frame, **options).to_frame(), held, rtol=1e-9)


def test_the_table_json_csv_and_python_agree(run, run_json):
    experiment(4, groups=300).to_csv("data.csv", index=False)
    arguments = ("fit", "data.csv", "-x", "x", "-y", "y", "--by", "g")
    groups = lsqfit.fit("data.csv", x="x", y="y", by="g")
    fits = [each.fit for each in groups.groups]
    rows = pd.read_csv(io.StringIO(run(*arguments, "--format", "csv").stdout), dtype=str)
    assert [each["coefficients"][1]["estimate"] for each in run_json(*arguments)["groups"]] == list(
        map(float, rows["x"])
    )
    assert list(map(float, rows["x_high"])) == [fit.coefficients["x"].high for fit in fits]
    assert rows["warnings"].fillna("").tolist() == [" ".join(codes(fit)) for fit in fits]
    assert run(*arguments, "--get", "slope").stdout.split() == [str(fit.coefficients[1].estimate) for fit in fits]
    assert f"{fits[-1].coefficients[1].estimate:.5g}" in run(*arguments).stdout
    assert pickle.loads(pickle.dumps(groups)).to_dict() == groups.to_dict()


def test_rows_are_sorted_into_more_groups_than_16_bits_can_number():
    codes = np.random.default_rng(0).integers(0, 70_000, 100_000)
    assert np.array_equal(Sorting.of(codes, 70_000).order, np.argsort(codes, kind="stable"))
