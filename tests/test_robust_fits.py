import numpy as np
import pytest

import lsqfit
from tests.support import close, estimates, table
from tests.test_dask import local_dask

CURVES = {
    "line": lambda x: 1 + 2 * x,
    "exp": lambda x: 30 * np.exp(x / 5),
    "gaussian": lambda x: 1 + 9 * np.exp(-((x - 6) ** 2)),
}


@pytest.mark.parametrize("rows", [40, 9000])
@pytest.mark.parametrize("model", CURVES)
def test_outliers_are_listed_and_the_rest_is_fitted_plainly(model, rows):
    x = np.linspace(0, 10, rows)
    y = CURVES[model](x) + np.random.default_rng(0).normal(0, 0.05, rows) * (
        CURVES[model](x) / 50 if model == "exp" else 1
    )
    bad = [0, 9, 10, 30]
    y[bad] += [20, 15, 9.9e37, 40]
    fit = lsqfit.fit(x=x, y=y, model=model, robust=True)
    assert [each.line - 1 for each in fit.discounted] == bad
    assert estimates(fit) == close(
        estimates(lsqfit.fit(x=np.delete(x, bad), y=np.delete(y, bad), model=model)), digits=7
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_narrow_peak_is_not_taken_for_outliers(seed):
    rng, x = np.random.default_rng(seed), np.linspace(0, 10, 60)
    y, bad = 5 * np.exp(-((x - 4) ** 2) / 0.2) + rng.normal(0, 0.05, 60), [2, 10, 19, 42, 44]
    y[bad] += rng.uniform(2, 8, 5)
    assert [each.line - 1 for each in lsqfit.fit(x=x, y=y, model="gaussian", robust=True).discounted] == bad


def test_a_far_cluster_cannot_pull_the_line_to_itself():
    rng = np.random.default_rng(1)
    x = np.array([*rng.uniform(0, 10, 30), *rng.uniform(50, 52, 6)])
    y = np.where(x < 20, 2 * x, 0) + rng.normal(0, 0.2, 36)
    assert [each.line for each in lsqfit.fit(x=x, y=y, robust=True).discounted] == list(range(31, 37))


@pytest.mark.parametrize("rows", [8, 30])
def test_clean_data_seldom_loses_a_row(rows):
    rng, x = np.random.default_rng(rows), np.arange(rows)
    assert sum(bool(lsqfit.fit(x=x, y=x + rng.normal(size=rows), robust=True).discounted) for _ in range(60)) <= 3


@pytest.mark.parametrize("far", [1e6, 1e20, -9.9e37])
@pytest.mark.parametrize("options", [{}, {"degree": 3}, {"basis": "x, x^2"}, {"model": "a+b*x^c"}])
def test_a_huge_x_is_discounted(options, far):
    x = np.arange(1.0, 21)
    y = 1 + 2 * x + np.random.default_rng(0).normal(0, 0.1, 20)
    x[4] = far
    fit = lsqfit.fit(x=x, y=y, robust=True, **options)
    assert [each.line for each in fit.discounted] == [5]
    assert estimates(fit) == close(estimates(lsqfit.fit(x=np.delete(x, 4), y=np.delete(y, 4), **options)), digits=7)


def test_a_huge_value_of_a_predictor_that_has_no_effect_is_discounted():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 50))
    b[7] = 1e20
    fit = lsqfit.fit({"a": a, "b": b, "y": a + noise}, y="y", all_x=True, robust=True)
    assert [each.line for each in fit.discounted] == [8]


def test_a_far_or_heavy_row_that_agrees_with_the_rest_is_kept():
    x, sigma = np.arange(1.0, 31), np.ones(30)
    x[29], sigma[10] = 1e12, 1e-20
    y = 1 + 2 * x + np.random.default_rng(0).normal(size=30) * sigma
    y[3] += 20
    fit = lsqfit.fit({"x": x, "y": y, "s": sigma}, x="x", y="y", sigma="s", robust=True)
    assert [each.line for each in fit.discounted] == [4]


@pytest.mark.parametrize("model", CURVES)
def test_outliers_that_the_sample_lacks_are_found_too(model, monkeypatch):
    monkeypatch.setattr("lsqfit.core.sample.SEARCH_ROWS", 2000)
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 40_000)
    y, bad = CURVES[model](x) * (1 + rng.uniform(-0.002, 0.002, len(x))), np.sort(rng.choice(len(x), 400, False))
    y[bad[1:]] *= rng.uniform(1.3, 2, 399)
    x[bad[0]] = 1e20
    fit = lsqfit.fit({"x": x, "y": y, "s": CURVES[model](x.clip(0, 10))}, y="y", sigma="s", model=model, robust=True)
    assert [each.line - 1 for each in fit.discounted if x[each.line - 1] < 11] == bad[1:].tolist()
    assert fit.n == 39_600


def test_each_series_has_outliers_of_its_own():
    x = np.arange(30.0)
    a, b = x + np.random.default_rng(0).normal(size=(2, 30))
    a[3], b[20] = 90, -70
    groups = lsqfit.fit({"x": x, "a": a, "b": b}, x="x", y="a,b", robust=True).groups
    assert [([row.line for row in each.fit.discounted], each.fit.n) for each in groups] == [([4], 29), ([21], 29)]


def test_counts_are_judged_by_the_weights_of_their_curve():
    x = np.linspace(0, 10, 200)
    counts = np.random.default_rng(0).poisson(5 + 30 * x**2).astype(float)
    counts[5] = 90  # far out for its mean of 7, yet within the noise of the largest counts
    fit = lsqfit.fit(x=x, y=counts, basis="x^2", sigma="sqrt(fit)", robust=True)
    assert [each.line for each in fit.discounted] == [6]


def test_a_level_that_the_sample_lacks_is_not_taken_for_outliers(monkeypatch):
    monkeypatch.setattr("lsqfit.fitting.robust._ENOUGH_ROWS", 300)
    monkeypatch.setattr("lsqfit.core.sample.SEARCH_ROWS", 2000)
    rng = np.random.default_rng(0)
    kind, x = rng.choice(["a", "b"], 20_000), rng.uniform(0, 100, 20_000)
    kind[[700, 9000, 15_000]], x[[700, 9000, 15_000]] = "c", 30
    y = x + 5 * (kind == "b") + 40 * (kind == "c") + rng.uniform(-1, 1, len(x))
    y[123] += 9
    fit = lsqfit.fit({"kind": kind, "x": x, "y": y}, x="x,kind", y="y", robust=True)
    assert [each.line for each in fit.discounted] == [124]
    assert estimates(fit) == pytest.approx([0, 1, 5, 40], abs=1)


def test_dask_finds_the_same_outliers(monkeypatch):
    monkeypatch.setattr("lsqfit.core.sample.SEARCH_ROWS", 2000)
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 9, (2, 3000))
    y = x**2 + rng.uniform(size=x.shape)
    y[:, ::500] += 30
    files = [table(f"{number}.csv", x=x[number], y=y[number]) for number in range(2)]
    with local_dask() as dask:
        for model in ({"degree": 2}, {"model": "a*x^b+c"}):
            fit = lsqfit.fit(files, robust=True, scheduler=dask.scheduler_address, **model)
            assert fit.discounted == tuple((name, line) for name in files for line in range(2, 3000, 500))
            assert estimates(fit) == close(estimates(lsqfit.fit(files, robust=True, **model)), digits=8)


def test_a_rare_level_in_long_data_is_no_outlier():
    x = np.linspace(0, 10, 10_000)
    lot = np.where(np.isin(np.arange(len(x)), np.random.default_rng(0).choice(len(x), 3)), "rare", "usual")
    y = 50 + x + 20 * (lot == "rare") + np.random.default_rng(1).uniform(-1, 1, len(x))
    y[100] += 30
    fit = lsqfit.fit({"x": x, "lot": lot, "y": y}, x=["x", "lot"], robust=True)
    assert [each.line for each in fit.discounted] == [101]


def with_a_small_level(offsets, rows=30):
    """Two large levels on parallel lines, and a level c whose rows lie `offsets` above theirs."""
    rng = np.random.default_rng(0)
    kind = np.array([*"ab" * (rows // 2), *"c" * len(offsets)])
    x = rng.uniform(0, 10, len(kind))
    y = 1 + 2 * x + 3 * (kind == "b") + rng.uniform(-0.3, 0.3, len(kind))
    y[rows:] += offsets
    y[3] += 12
    return {"kind": kind, "x": x, "y": y}


def undecided(fit):
    return [each.message for each in fit.warnings if each.code == "outliers-undecided"]


@pytest.mark.parametrize("offsets", [[0, 15], [15, 0], [0, 15, 40], [0, 15, 0, 15], [0, 0, 0, 15, 15, 15]])
@pytest.mark.parametrize("model", [{"x": "x,kind"}, {"model": 'a + b*x^p + c*(kind=="b") + d*(kind=="c")'}])
def test_a_level_without_a_majority_keeps_all_its_rows(offsets, model):
    fit = lsqfit.fit(with_a_small_level(offsets), y="y", robust=True, errors="classical", **model)
    assert [each.line for each in fit.discounted] == [4]
    (message,) = undecided(fit)
    assert "kind=c" in message


@pytest.mark.parametrize(("offsets", "wrong"), [([0, 15, 0], [32]), ([0, 15, 0, 40, 0], [32, 34]), ([9], [])])
def test_a_small_level_with_a_majority_loses_its_outliers(offsets, wrong):
    fit = lsqfit.fit(with_a_small_level(offsets), x="x,kind", y="y", robust=True)
    assert ([each.line for each in fit.discounted], undecided(fit)) == ([4, *wrong], [])


def test_a_level_with_a_slope_of_its_own_cannot_spare_one_of_three_rows():
    fit = lsqfit.fit(with_a_small_level([0, 15, 0]), basis="x, kind, x*kind", y="y", robust=True)
    assert ([each.line for each in fit.discounted], len(undecided(fit))) == ([4], 1)


def test_two_rows_that_alone_hold_a_parabola_are_both_kept():
    x = np.repeat([0.0, 1, 2], [8, 8, 2])
    y = x**2 + np.random.default_rng(0).uniform(-0.1, 0.1, 18) + 9 * (np.arange(18) == 17)
    fit = lsqfit.fit(x=x, y=y, degree=2, robust=True)
    assert fit.discounted == ()
    assert "x=2" in undecided(fit)[0]


@pytest.mark.parametrize("levels", ["abc", (4, 6, 5)], ids=["text", "numbers"])
@pytest.mark.parametrize(("offsets", "wrong"), [([0, 15], []), ([0, 0, 15, 15], []), ([15, 0, 0], [20_001])])
def test_a_small_level_is_judged_alike_in_a_long_input(offsets, wrong, levels, monkeypatch):
    monkeypatch.setattr("lsqfit.fitting.robust._ENOUGH_ROWS", 300)
    monkeypatch.setattr("lsqfit.core.sample.SEARCH_ROWS", 2000)
    data = with_a_small_level(offsets, 20_000)
    data["kind"] = [levels["abc".index(each)] for each in data["kind"]]
    data["x"][20_000:], data["y"][20_000:] = 5, np.add(11, offsets)  # at no end of a column, and some are equal
    fit = lsqfit.fit(data, x="x,factor(kind)", y="y", robust=True)
    assert ([each.line for each in fit.discounted], bool(undecided(fit))) == ([4, *wrong], not wrong)


def test_outliers_that_are_most_of_the_distinct_rows_are_still_a_minority(monkeypatch):
    monkeypatch.setattr("lsqfit.core.sample.SEARCH_ROWS", 2000)
    rng = np.random.default_rng(0)
    x = rng.integers(0, 30, 40_000).astype(float)
    y = 2 * x + rng.integers(-2, 3, len(x))
    y[:3000] += rng.uniform(50, 60, 3000)
    assert [each.line for each in lsqfit.fit(x=x, y=y, robust=True).discounted] == list(range(1, 3001))


def test_too_few_rows_to_judge_are_all_kept():
    assert lsqfit.fit(x=[1, 2, 3, 4], y=[1, 2, 30, 4], robust=True).discounted == ()


def test_an_outlier_keeps_its_residual_and_has_no_influence(run):
    x = np.arange(20.0)
    y = x + np.random.default_rng(0).uniform(-0.1, 0.1, 20) + 9 * (x == 5)
    run("fit", table(x=x, y=y), "--robust", "--residuals", "rows.csv")
    rows = np.genfromtxt("rows.csv", delimiter=",", names=True)
    assert rows["residual"][5] == pytest.approx(9, abs=0.2)
    assert np.flatnonzero(np.isnan(rows["leverage"])).tolist() == [5]
