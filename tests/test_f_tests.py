"""The overall F, the F tests and AICc of `compare`, nested categories, and the way round too many levels."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lsqfit
from tests.support import SAMPLES, close, codes, saved

RNG = np.random.default_rng(0)
X = np.linspace(1, 10, 40)
DATA = pd.DataFrame({"x": X, "y": 9 * np.exp(-X / 3) + 2 + 0.3 * RNG.normal(size=40), "w": RNG.uniform(1, 3, 40)})
FAN = DATA.assign(y=X + 0.02 * X**3 * RNG.normal(size=40), id=np.arange(40) % 8)


def sse(columns, y, weights=1.0):
    design, target = (np.column_stack(columns).T * np.sqrt(weights)).T, y * np.sqrt(weights)
    return np.sum((target - design @ np.linalg.lstsq(design, target)[0]) ** 2)


@pytest.mark.parametrize(("options", "weights"), [({}, 1.0), ({"weights": "w"}, DATA.w.to_numpy())])
@pytest.mark.parametrize("has_intercept", [True, False])
def test_the_overall_f_is_against_a_constant_or_else_zero(options, weights, has_intercept):
    fit = lsqfit.fit(DATA, degree=2, through_origin=not has_intercept, errors="classical", **options)
    ones, dof = [0 * X + has_intercept], 38 - has_intercept
    f = (sse(ones, DATA.y, weights) / sse([*ones, X, X**2], DATA.y, weights) - 1) * dof / 2
    assert (fit.f, fit.f_p) == close((f, stats.f.sf(f, 2, dof)), digits=9)
    assert list(fit.f_dof) == [2, dof]
    assert f"F(2, {dof}){'' if has_intercept else ' against 0'} " in repr(fit)


def test_known_noise_gives_the_likelihood_ratio():
    fit = lsqfit.fit(DATA, degree=2, sigma="2.0", errors="classical")
    chi2 = (sse([X**0], DATA.y) - sse([X**0, X, X**2], DATA.y)) / 4
    assert (2 * fit.f, fit.f_p) == close((chi2, stats.chi2.sf(chi2, 2)), digits=9)
    last = lsqfit.compare(DATA, degrees=(0, 2), sigma="2.0").candidates[1]
    assert (last.f, last.f_p, last.f_dof) == (close(fit.f, digits=9), close(fit.f_p, digits=9), (2, None))


@pytest.mark.parametrize("options", [{}, {"errors": "hc3"}, {"cluster": "id"}])
def test_the_overall_f_follows_the_errors_in_use(options):
    line = lsqfit.fit(FAN, **options)
    assert line.errors_method != "classical"
    assert line.f_p == close(line.coefficients[1].p, digits=9)
    levels = lsqfit.fit(FAN.assign(part=X // 2.6), x="factor(part)", y="y", **options)
    assert levels.errors_method != "classical"
    assert (levels.f, levels.f_p) == close((levels.factors[0].f, levels.factors[0].p), digits=6)


@pytest.mark.parametrize(("offset", "groups"), [(0, 1), (1e9, 1), (2000, 250)])
def test_a_sandwich_gives_walds_test_at_any_conditioning(offset, groups):
    data = FAN.assign(x=np.arange(40.0))
    fit = lsqfit.fit(data, degree=3, errors="hc3")
    slopes = np.array(list(fit.params.values())[1:])
    wald = slopes @ np.linalg.solve(np.array(fit.covariance)[1:, 1:], slopes) / 3
    far = pd.concat([data.assign(x=data.x + offset, g=each) for each in range(groups)])
    assert lsqfit.fit(far, by="g", degree=3, errors="hc3").groups[0].f == close(wald, digits=6)


def test_a_formulas_f_is_no_surer_than_its_errors():
    textbook, widened = (lsqfit.fit(FAN, model="a + b*x^c", errors=errors) for errors in ("classical", "hc3"))
    assert textbook.f == close((sse([X**0], FAN.y) / textbook.sse - 1) * 37 / 2, digits=9)
    assert widened.f < textbook.f / 2


def test_there_is_no_p_where_f_has_another_distribution():
    peak = lsqfit.fit(DATA.assign(y=np.exp(-((X - 5) ** 2)) + DATA.w / 10), model="gaussian")
    assert (peak.f > 10, peak.f_p) == (True, None)
    assert lsqfit.fit(DATA, fix={"intercept": 3}).f is None
    assert lsqfit.fit(DATA, degree=0).f is None


@pytest.mark.parametrize(
    ("models", "against"),
    [
        ("exp, decay", [None, "exp"]),
        ("decay, exp", ["exp", None]),
        ("origin, power, a + b*x^c", [None, "origin", "power"]),
        ("a + b/x, line, a + b/x + c*x", [None, None, "line"]),
        ("line, log, cubic", [None, None, "line"]),
        ("line, decay", [None, None]),  # which only tends to a line
    ],
)
def test_compare_tests_what_is_nested_and_nothing_else(models, against):
    result = lsqfit.compare(DATA, models=models, weights="w")
    assert [each.f_against for each in result.candidates] == against
    by_name = {each.name: each for each in result.candidates}
    for each in (each for each in result.candidates if each.f_against):
        f = (by_name[each.f_against].sse / each.sse - 1) * each.f_dof[1] / each.f_dof[0]
        assert (each.f, each.f_p) == close((f, stats.f.sf(f, *each.f_dof)), digits=8)


def test_a_break_that_was_searched_for_has_no_p():
    segmented = lsqfit.compare(DATA, models="line, segmented", weights="w").candidates[1]
    assert (segmented.f_against, segmented.f_p) == ("line", None)


def test_aicc_and_the_report():
    result = lsqfit.compare(SAMPLES / "overfit.csv", degrees=(3, 4))
    assert result.candidates[0].aicc == close(result.candidates[0].aic + 2 * 5 * 6 / 6, digits=12)
    assert re.search(r"degree 4 .* degree 3 .* 1, 7", repr(result))
    assert result.to_frame().f_dof_2[1] == 7
    assert "AICc and F tests are left out" in repr(lsqfit.compare(SAMPLES / "growth.csv", models="line,exp"))


def sites():
    site = np.repeat(np.arange(7), [3, 4, 3, 5, 6, 4, 5])
    y = site / 2 + np.random.default_rng(1).normal(size=30)
    columns = {"region": np.array(list("aabbbcc"))[site], "site": [f"s{each}" for each in site]}
    return pd.DataFrame({**columns, "x": X[:30] ** 2 % 7, "y": y, "half": np.arange(30) % 2})


@pytest.mark.parametrize("basis", ["x, region, site", "site, region, x", "x, region, region*site"])
def test_the_outer_category_is_tested_before_the_inner(basis):
    data = sites()
    fit = lsqfit.fit(data, y="y", basis=basis, errors="classical")
    none, outer, inner = (
        sse([data.x, pd.get_dummies(levels, dtype=float)], data.y) for levels in (["a"] * 30, data.region, data.site)
    )
    assert (fit.factors["region"].f, fit.factors["region"].dof) == (close((none - outer) / 2 / inner * 22, digits=9), 2)
    assert (fit.factors["site"].f, fit.factors["site"].dof) == (close((outer - inner) / 4 / inner * 22, digits=9), 4)
    assert all(each.estimate for each in fit.coefficients)
    assert "site is nested in region" in fit.warnings[0].message
    assert "undefined" in codes(fit.predict({"x": [1], "region": ["a"], "site": ["s6"]}))


def test_nesting_may_go_deeper_and_categories_that_coincide_have_no_test():
    data = sites().assign(plot=lambda each: each.site + each.half.astype(str), alias=lambda each: each.region + "!")
    deep = lsqfit.fit(data, y="y", x="region, site, plot", errors="classical")
    assert [each.dof for each in deep.factors] == [2, 4, 7]
    assert [each.f for each in lsqfit.fit(data, y="y", x="region, alias").factors] == [None, None]


@pytest.mark.parametrize(
    "basis", ["x, site", "x, soil, site", "x, site, x*site, factor(soil)", "x*site, soil", "x, soil*site"]
)
def test_the_advice_on_too_many_levels_fits_the_same_model(run, run_json, basis):
    rng, rows = np.random.default_rng(2), np.arange(4 * 501)
    columns = {"site": [f"s{each}" for each in rows // 4], "soil": np.take(["clay", "sand"], rows % 2)}
    data = pd.DataFrame({**columns, "x": rng.uniform(size=len(rows)), "y": rng.normal(size=len(rows))}).round(3)
    refusal = run("fit", saved(data.to_csv(index=False)), "-y", "y", "--basis", basis, status=1).stderr
    advice = shlex.split(re.search(r"(--basis .* --by .* --share .*) fits", " ".join(refusal.split()))[1])
    few = ("fit", saved(data[:40].to_csv(index=False)), "-y", "y", "--errors", "classical")
    assert run_json(*few, *advice)["sse"] == close(run_json(*few, "--basis", basis)["sse"], digits=10)
