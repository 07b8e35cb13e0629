"""Groups that are solved together, as arrays, get the answers that they would get alone."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest

import lsqfit
from lsqfit.core.solution import Batch
from lsqfit.read.groups import Sorting, regrouped
from lsqfit.read.table import Block, Labels
from tests.support import close, codes, estimates, std_errors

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
    monkeypatch.setattr("lsqfit.fitting.grouped._SHARE_ROWS", 30_000)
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


@pytest.mark.parametrize("options", [{"x": "x"}, {"x": "x,z"}], ids=str)
def test_offsets_send_no_group_to_the_slow_path(options, monkeypatch):
    frame, options = experiment(6, groups=40, offset=1.7e6), {"y": "y", **options}
    frame[["x", "y"]] = (64 * frame[["x", "y"]]).round() / 64 + [0, 1e7]
    with monkeypatch.context() as patched:
        patched.delattr("lsqfit.fitting.linear.solve_linear")
        groups = lsqfit.fit(frame, by="g", **options)
    assert_as_alone(frame, groups, options, every=7)


def troubled(groups, size, seed=0):
    """Of unequal sizes. Some have an x on a grid or with ties, and some have each thing that the checks look for."""
    rng, frames = np.random.default_rng(seed), []
    for group in range(groups):
        steps = np.arange(int(size * rng.uniform(1, 1.4)))
        x = (rng.uniform(0, 10, len(steps)), steps * 10 / len(steps), steps % 7.0)[group % 3]
        noise = rng.normal(size=len(steps))
        troubles = [noise * (1 + x), noise + x * x / 5, noise + np.roll(noise, 1), noise + 15 * (steps == 3)]
        frames.append(pd.DataFrame({"g": f"k{group}", "x": x, "y": 30 + x + [*troubles, *[noise] * 7][group % 11]}))
    return pd.concat(frames)


@pytest.mark.parametrize(
    ("groups", "size", "options"),
    [(300, 12, {}), (300, 100, {}), (33, 60, {"model": "exp"}), (33, 60, {"share": "slope"}), (22, 17_000, {})],
    ids=str,
)
def test_the_screen_changes_no_figure_and_no_warning(groups, size, options, monkeypatch):
    frame, options = troubled(groups, size), {"x": "x", "y": "y", "by": "g", **options}
    screened = lsqfit.fit(frame, **options)
    monkeypatch.setattr("lsqfit.inference.screening.screens", lambda _: False)
    in_full = lsqfit.fit(frame, **options)
    assert any(each.errors != "classical" for each in in_full.groups)
    pd.testing.assert_frame_equal(screened.to_frame(), in_full.to_frame(), rtol=1e-9)
    for ours, theirs in zip(screened.groups, in_full.groups, strict=True):
        assert ours.warnings == theirs.warnings
    checks = [pd.json_normalize([each.checks for each in result.groups]) for result in (screened, in_full)]
    pd.testing.assert_frame_equal(*checks, rtol=1e-6)


def test_long_groups_that_wait_in_a_file_get_the_errors_of_those_that_are_streamed(monkeypatch):
    frame, options = troubled(9, 17_000), {"x": "x", "y": "y", "by": "g"}
    streamed = lsqfit.fit(frame, **options).to_frame()
    monkeypatch.setattr("lsqfit.fitting.grouped._MOST_STREAMED", 8)
    monkeypatch.setattr("lsqfit.fitting.grouped._ROWS_AT_ONCE", 50_000)
    monkeypatch.setattr("lsqfit.read.spill._IN_MEMORY", 1)
    pd.testing.assert_frame_equal(lsqfit.fit(frame, **options).to_frame(), streamed, rtol=1e-9)


def test_a_group_that_fails_a_check_takes_no_degree_of_freedom_from_the_others():
    result = lsqfit.fit(troubled(300, 100), x="x", y="y", by="g", sigma=1.0)
    passed = [each for each in result.groups if each.errors == "classical"]
    assert 0 < len(passed) < 300
    assert {coefficient.dof for each in passed for coefficient in each.coefficients} == {None}


@pytest.mark.parametrize(
    "options",
    [
        {"model": "exp"},
        {"model": "power", "sigma": "s"},
        {"model": "exp", "sigma": "0.03*fit"},
        {"weights": "1/fit^2", "degree": 2},
        {"weights": "w/fit"},
        {"sigma": "0.01*fit + s"},
        {"y": "y,2*y", "sigma": "0.01*abs(fit) + s"},
        {"model": "a*x^b + c", "weights": "1/fit^2"},
        {"robust": True},
    ],
    ids=str,
)
def test_logarithms_weights_from_the_fit_and_outliers_are_as_in_the_ordinary_method(options, monkeypatch):
    frame = troubled(16, 30)
    frame = frame.assign(
        x=frame["x"] + 1, y=frame["y"] + 4 * frame["x"], s=1 + frame["x"] / 20, w=(frame.index != 4) * 1
    )
    frame.loc[frame["g"] == "k5", "y"] *= -1
    frame.loc[frame["g"] == "k6", "y"] -= 50  # so that it crosses zero
    frame.to_csv("data.csv", index=False)
    options, solved_singly = {"x": "x", "y": "y", "by": "g", "at": 5, **options}, set()
    single = Batch.single
    monkeypatch.setattr(Batch, "single", lambda *given: solved_singly.add(given[1]) or single(*given))
    monkeypatch.setattr("lsqfit.fitting.grouped._LEAST_EXACT_GROUPS", 8)
    stacked = lsqfit.fit("data.csv", residuals="stacked.csv", **options)
    assert len(solved_singly) < 8
    monkeypatch.setattr("lsqfit.fitting.grouped._LEAST_EXACT_GROUPS", 100)
    singly = lsqfit.fit("data.csv", residuals="singly.csv", **options)
    assert stacked.warnings == singly.warnings
    for ours, theirs in zip(stacked.groups, singly.groups, strict=True):
        assert ours.error == theirs.error
        if ours.fit:
            assert [*estimates(ours.fit), *std_errors(ours.fit), ours.sse, ours.r2, ours.aic] == close(
                [*estimates(theirs.fit), *std_errors(theirs.fit), theirs.sse, theirs.r2, theirs.aic], digits=5
            )
            assert ours.fit.log_scale == (theirs.fit.log_scale and close(theirs.fit.log_scale, digits=5))
            assert ours.fit.predictions[0][1:5] == close(theirs.fit.predictions[0][1:5], digits=5)
            assert "fit" in str(options) or ours.equation == theirs.equation
    pd.testing.assert_frame_equal(pd.read_csv("stacked.csv"), pd.read_csv("singly.csv"), rtol=1e-4, atol=1e-5)


def test_rounding_does_not_decide_whether_sigma_is_known():
    frame = troubled(300, 100)
    options = {"x": "x", "y": "y", "by": "g", "sigma": "s", "degree": 2}
    one, other = (lsqfit.fit(frame.assign(y=frame["y"] * unit, s=8 * unit), **options) for unit in (1, 0.3))
    dofs = [[each.dof or 0 for group in result.groups for each in group.coefficients] for result in (one, other)]
    assert dofs[0] == pytest.approx(dofs[1], rel=1e-6)


@pytest.mark.parametrize(
    ("groups", "size", "options"),
    [(600, 20, {}), (200, 85, {}), (200, 85, {"degree": 13}), (33, 1300, {}), (200, 85, {"errors": "correlated"})],
    ids=str,
)
def test_padding_changes_no_verdict(groups, size, options):
    """The sizes lie on both sides of 24, 100 and 1,500 rows, where the checks change their method."""
    frame, options = troubled(groups, size), {"x": "x", "y": "y", "at": 5, **options}
    frame["x"] = (frame["x"] + frame.index // 7 % 3 / 10).round(2)  # ties, and not as many in each group
    together = lsqfit.fit(frame, by="g", **options)
    assert len({each.errors for each in together.groups}) > 1 or "errors" in options
    for each in together.groups[:33]:
        alone = lsqfit.fit(frame, where=f"g == '{each.name}'", **options)
        assert (each.errors, each.warnings) == (alone.errors, alone.warnings)
        assert std_errors(each.fit) == close(std_errors(alone), digits=6)
        assert each.fit.predictions[0].prediction_high == close(alone.predictions[0].prediction_high, digits=7)


@pytest.mark.parametrize("held", [1000, 60_000, 10**9])
def test_streamed_groups_come_whole_and_in_order_however_few_rows_are_held(held, monkeypatch):
    monkeypatch.setattr("lsqfit.read.groups._HELD_NUMBERS", held)
    monkeypatch.setattr("lsqfit.read.groups._SHORTEST_RUN", 1)
    rows = np.arange(100_000)
    names = np.random.default_rng(0).integers(0, 1 + rows // 1000).astype(str)  # new groups appear to the end
    blocks = [Block(part, {}, labels={"g": Labels.of(names[part].tolist())}) for part in np.split(rows, 20)]
    found = {}
    for stretches in regrouped(blocks, ["g"], ()):
        for (name,), block in stretches.groups:
            found.setdefault(name, []).extend(block.places.tolist())
    assert list(found.items()) == [(name, rows[names == name].tolist()) for name in dict.fromkeys(names.tolist())]
