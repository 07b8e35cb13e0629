import csv
import io

import numpy as np
import pandas as pd
import pytest

import lsqfit
from tests.support import SAMPLES, close, estimates, saved, table


def residuals(data, **options):
    lsqfit.fit(data, residuals="rows.csv", **options)
    return pd.read_csv("rows.csv")


@pytest.mark.parametrize("rows", [300, 150_000])
def test_each_group_is_fitted_as_if_alone(rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "g": rng.choice(["NA", "01", "1"], rows),
            "h": rng.integers(0, 2, rows),
            "x": rng.normal(size=rows),
            "y": rng.normal(size=rows),
        }
    )
    frame.to_csv("data.csv", index=False)
    result = lsqfit.fit("data.csv", by=["g", "h"], degree=2)
    for found, ((g, h), alone) in zip(result.groups, frame.groupby(["g", "h"], sort=False), strict=True):
        assert found.group == {"g": g, "h": str(h)}
        assert estimates(found.fit) == close(estimates(lsqfit.fit(alone, degree=2)), digits=10)


def test_a_failed_group_does_not_stop_the_others(run, run_json):
    path = saved("g,x,y\na,1,2\nb,1,1\n=c,1,\na,2,4\nb,2,-1\na,3,9\nb,3,5\n")
    a, b, c = run_json("fit", path, "--by", "g", "--model", "exp", "--save", "m.json", status=3)["groups"]
    assert (a["n"], "line 6" in b["error"], "missing" in c["error"]) == (3, True, True)
    rows = list(
        csv.DictReader(io.StringIO(run("fit", path, "--by", "g", "--model", "exp", "--format", "csv", status=3).stdout))
    )
    assert [(row["g"], bool(row["b"]), bool(row["error"])) for row in rows] == [
        ("a", True, False),
        ("b", False, True),
        ("'=c", False, True),
    ]


@pytest.mark.parametrize("groups", [2, 300])
def test_rows_with_no_label_and_nothing_to_fit_are_no_group(run_json, groups):
    rows = "".join(f"g{group},{x},{2 * x + x % 2}\n" for group in range(groups) for x in range(5))
    found = run_json("fit", saved(f"g,x,y\n{rows},#N/A,#N/A\n,6,\n"), "--by", "g")
    assert [each["group"]["g"] for each in found["groups"]] == [f"g{group}" for group in range(groups)]
    (warning,) = found["warnings"]
    assert warning["code"] == "rows-dropped"
    assert f"lines {5 * groups + 2} and {5 * groups + 3}" in warning["message"]


@pytest.mark.parametrize("options", [{"degree": 3}, {"weights": "1/(1 + x)"}, {"through_origin": True}])
def test_residual_figures_equal_those_from_refitting(options):
    data = pd.read_csv(SAMPLES / "overfit.csv")
    fit, rows = lsqfit.fit(data, **options), residuals(data, **options)
    weights = 1 / (1 + data.x) if "weights" in options else 1 + 0 * data.x
    assert rows.leverage.sum() == close(fit.rank, digits=12)
    assert (rows.residual * weights * data.x).sum() == pytest.approx(0, abs=1e-11)
    without = lsqfit.fit(data.drop(4), **options)
    moved = without.predict(data)["fit"] - rows.fitted
    assert rows.cooks[4] == close((weights * moved**2).sum() / (fit.rank * fit.residual_sd**2), digits=10)
    assert rows.studentized[4] == close(
        rows.residual[4] * np.sqrt(weights[4] / (1 - rows.leverage[4])) / without.residual_sd, digits=10
    )


@pytest.mark.parametrize("repeats", [1, 20_000])
def test_every_input_row_is_written_and_reads_back(repeats):
    path = saved("g;x;y\n" + "@a;1,5;-2\n@a;2,5;\nb;1;1\n@a;3,5;4\n@a;4;7\nb;2;3\nb;9;9\n" * repeats)
    rows = residuals(path, by="g", where="x < 5")
    assert (len(rows), list(rows.g[:3]), list(rows.x[:2]), rows.y[0]) == (
        7 * repeats,
        ["'@a", "'@a", "b"],
        [1.5, 2.5],
        -2,
    )
    assert list(rows.fitted.isna()[:7]) == [False, True, False, False, False, False, True]
    assert rows.leverage.sum() == close(4, digits=9)


def test_plain_lines_pass_through_in_the_first_files_order():
    first, second = (
        table("a.csv", 30_000, x=["1.50", "-2e0"], y=[1, 2]),
        table("b.csv", 30_000, y=[3, 4], x=["+3", "4.0"]),
    )
    lsqfit.fit([first, second], residuals="rows.csv")
    rows = pd.read_csv("rows.csv", dtype=str)
    assert rows.iloc[[0, 1, -2, -1], :2].values.tolist() == [["1.50", "1"], ["-2e0", "2"], ["+3", "3"], ["4.0", "4"]]
