"""--share: groups with parameters in common, checked against one large fit that has a column for each parameter."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import optimize, stats

import lsqfit
from tests.support import close, codes, decimals, oracle, saved, table


def lines(groups=3, rows=8, seed=0, slopes=0.0, noise=0.3):
    rng = np.random.default_rng(seed)
    g, x = np.repeat(np.arange(groups), rows), rng.uniform(1, 9, groups * rows).round(2)
    y = 3 + g + (2 + slopes * rng.normal(size=groups)[g]) * x + noise * rng.normal(size=len(x))
    return {"g": [f"g{each}" for each in g], "x": x, "y": y.round(3)}


def indicators(data):
    return [(np.array(data["g"]) == name).astype(int) for name in dict.fromkeys(data["g"])]


def fit(data, **options):
    return lsqfit.fit(data, **{"x": "x", "y": "y", "by": "g", **options})


def hill(x, a, d, c, b):
    return d + (a - d) / (1 + (x / c) ** b)


def plate(midpoints, seed=0):
    rng, doses = np.random.default_rng(seed), np.geomspace(0.01, 100, 10)
    y = np.concatenate([hill(doses, 5, 100, each, 1.2) for each in midpoints])
    g = [f"g{number}" for number in range(len(midpoints)) for _ in doses]
    return {"g": g, "x": np.tile(doses, len(midpoints)), "y": y + rng.normal(0, 2, len(y))}


def hill_misfit(data):
    g = np.argmax(indicators(data), axis=0)
    return lambda p: hill(data["x"], p[0], p[1], p[2::2][g], p[3::2][g]) - data["y"]


def joint_values(result):
    return [result.shared["a"].estimate, result.shared["d"].estimate] + [
        group.params[name] for group in result.groups for name in "cb"
    ]


def least_squares(misfit, start):
    return optimize.least_squares(misfit, start, jac="3-point", xtol=1e-14, ftol=1e-14, gtol=1e-14, x_scale="jac")


def test_a_shared_slope_is_exact_even_far_from_zero():
    data = lines()
    x, y = decimals(data["x"] + 1e9, 2), decimals(data["y"])
    weights = [1, 4] * 12
    result = fit(table(g=data["g"], x=x, y=y, w=weights), share="x", weights="w", errors="classical")
    ones = [each.tolist() for each in indicators(data)]
    values, sse, inverse = oracle([*ones, x], y, weights)
    assert (result.sse, result.dof) == (close(float(sse), digits=15), 20)
    for place, group in enumerate(result.groups):
        assert list(group.params.values()) == close([float(values[place]), float(values[3])], digits=15)
        expected = [[float(inverse[i][j] * sse / 20) for j in (place, 3)] for i in (place, 3)]
        assert np.array(group.covariance) == close(np.array(expected), digits=14)
    apart = oracle([*ones, *([Fraction(a) * b for a, b in zip(x, each, strict=True)] for each in ones)], y, weights)[1]
    f = float((sse - apart) / 2 / (apart / 18))
    assert result.share_test == close((f, stats.f.sf(f, 2, 18)), digits=12)


def test_the_groups_own_figures_add_up_to_the_joint_ones():
    result = fit(lines(), share="slope", sigma=0.3)
    assert [group.n for group in result.groups] == [8, 8, 8]
    assert sum(group.dof for group in result.groups) == close(result.dof, digits=8)
    assert sum(group.chi2 for group in result.groups) == close(result.sse, digits=12)


def test_a_perfect_joint_fit_has_no_error():
    result = fit({"g": list("aaabbb"), "x": [1, 2, 4, 1, 3, 4], "y": [1.3, 1.6, 2.2, 0.3, 0.9, 1.2]}, share="x")
    assert result.params == {"a": {"intercept": 1, "x": 0.3}, "b": {"intercept": 0, "x": 0.3}}
    assert (result.sse, result.shared[0].std_error, result.share_test) == (0, 0, (None, None))


def test_a_group_of_one_row_borrows_its_slope():
    data = {name: values[:17] for name, values in lines().items()}
    result = fit(data, share="x")
    assert result.groups["g2"].params["intercept"] == close(
        data["y"][16] - result.shared[0].estimate * data["x"][16], digits=12
    )
    assert result.groups["g2"].coefficients[0].std_error > 0


def test_residuals_predictions_and_hc3_are_those_of_the_large_fit():
    data = lines()
    options = {"errors": "hc3"}
    result, large = fit(data, share="x", **options), lsqfit.fit(data, y="y", x=["x", "g"], **options)
    assert result.shared["x"][1:6] == close(large.coefficients["x"][1:6], digits=9)
    columns = ["fitted", "leverage", "studentized", "cooks"]
    assert result.residuals()[columns].to_numpy() == close(large.residuals()[columns].to_numpy(), digits=9)
    ours, theirs = (
        fit(data, share="x", at=20, **options),
        lsqfit.fit(data, y="y", x=["x", "g"], at="x=20,g=g1", **options),
    )
    assert ours.groups["g1"].predictions[0].std_error == close(theirs.predictions[0].std_error, digits=9)
    assert result.groups[0].aic == close(large.aic, digits=12)


def test_a_shared_rate_of_a_log_fit():
    data = lines()
    result = fit(data, model="exp", share="b", errors="classical")
    values, *_ = np.linalg.lstsq(np.column_stack([*indicators(data), data["x"]]), np.log(data["y"]))
    assert list(result.groups["g1"].params.values()) == close([np.exp(values[1]), values[3]], digits=11)
    fitted = np.exp(np.column_stack([*indicators(data), data["x"]]) @ values)
    assert result.sse == close(np.sum((data["y"] - fitted) ** 2), digits=9)


def test_a_shared_category_and_a_fixed_coefficient():
    data = lines() | {"lot": ["p", "q"] * 12}
    result = fit(data, x=["x", "lot"], share="lot=q", fix={"intercept": 1})
    columns = [*(each * data["x"] for each in indicators(data)), np.array(data["lot"]) == "q"]
    assert result.shared[0].estimate == close(np.linalg.lstsq(np.column_stack(columns), data["y"] - 1)[0][3], digits=11)


def test_a_group_borrows_a_level_that_it_lacks():
    data = lines() | {"lot": ["p", "q"] * 8 + ["q"] * 8}
    result = fit(data, x=["x", "lot"], share="lot=q,x", at="x=2,lot=p")
    large = lsqfit.fit(data, y="y", x=["x", "lot", "g"], at="x=2,lot=p,g=g2")
    assert result.groups["g2"].predictions[0][1:3] == close(large.predictions[0][1:3], digits=12)
    assert result.groups["g2"].factors["lot"].f == close(large.factors["lot"].f, digits=12)


@pytest.mark.parametrize("model", ["a+b*x", "a*x^b"])
def test_naming_each_parameter_shares_all(model):
    named, everything = (fit(lines(), model=model, share=share, errors="classical") for share in ("b,a", "all"))
    assert (named.shared, named.share_test) == (everything.shared, everything.share_test)


@pytest.mark.parametrize(
    "options",
    [
        {"degree": 2},
        {"model": "power"},
        {"model": "spline", "knots": 3},
        {"model": "a*x/(k+x)+c", "fix": {"k": 30}, "bounds": {"c": (0, 9)}},
        {"sigma": "sqrt(fit)"},
        {"sigma": 0.9, "sigma_x": 0.2},
    ],
    ids=str,
)
def test_sharing_all_is_one_fit_to_all_rows(options):
    data = lines()
    result = fit(data, share="all", errors="classical", **options)
    single = lsqfit.fit(data, x="x", y="y", errors="classical", **options)
    for ours, theirs in zip(result.shared, [each for each in single.coefficients if each.std_error], strict=True):
        assert ours[1:3] == close(theirs[1:3], digits=6)
    assert (result.sse, result.dof) == (close(single.sse, digits=6), single.dof)
    assert sum(group.sse for group in result.groups) == close(single.sse, digits=6)
    assert result.groups[0].aic == close(single.aic, digits=6)


def test_replicates_side_by_side_come_through_a_pipe(run_json):
    text = "x,a,b\n1,2,3.1\n2,4,5.8\n3,6,\n4,8,12.2\n"
    result = run_json("fit", "-x", "x", "-y", "a,b", "--share", "all", stdin=text)
    values, sse, _ = oracle([[1] * 7, [1, 2, 3, 4, 1, 2, 4]], [2, 4, 6, 8, "3.1", "5.8", "12.2"])
    assert [each["estimate"] for each in result["shared"]] == close(list(map(float, values)), digits=15)
    assert (result["sse"], [group["n"] for group in result["groups"]]) == (close(float(sse), digits=15), [4, 3])


def test_shared_plateaus_match_one_large_nonlinear_fit():
    data = plate([0.1, 1, 30])
    result = fit(data, model="4pl", share="a,d", errors="classical")
    peer = least_squares(hill_misfit(data), [5, 100, 0.1, 1, 1, 1, 30, 1])
    assert joint_values(result) == close(peer.x.tolist(), digits=7)
    errors = np.sqrt(np.linalg.inv(peer.jac.T @ peer.jac).diagonal() * 2 * peer.cost / 22)
    ours = [result.shared["d"].std_error, result.groups["g2"].coefficients["c"].std_error]
    assert ours == close([errors[1], errors[6]], digits=6)
    apart = sum(group.sse for group in fit(data, model="4pl", errors="classical").groups)
    assert result.share_test.f == close((2 * peer.cost - apart) / 4 / (apart / 18), digits=7)


@pytest.mark.parametrize(("groups", "tolerance"), [(3, 1e-4), (12, 0.02)])
def test_at_the_ends_of_an_interval_the_joint_sse_has_risen_by_t_squared(groups, tolerance):
    data = plate(np.geomspace(0.1, 30, groups), seed=4)
    result, misfit = fit(data, model="4pl", share="a,d"), hill_misfit(data)
    assert result.groups[-1].errors == "classical"
    best = np.array(joint_values(result))
    for place, (*_, low, high, _, _, _) in (
        (1, result.shared["d"]),
        (len(best) - 2, result.groups[-1].coefficients["c"]),
    ):
        for end in (low, high):
            held = least_squares(lambda p, at=place, end=end: misfit(np.insert(p, at, end)), np.delete(best, place))
            rise = (2 * held.cost / result.sse - 1) * result.dof
            assert rise == pytest.approx(stats.t.ppf(0.975, result.dof) ** 2, rel=tolerance)


def test_an_inactive_compound_and_a_short_series_spoil_no_other_group():
    data = plate([0.1, 1e9, 1, 10, 3], seed=2)
    kept = np.r_[0:40, 43, 45, 47]
    result = fit({name: np.array(values)[kept] for name, values in data.items()}, model="4pl", share="a,d")
    for group, truth in zip(result.groups, [0.1, 1e9, 1, 10, 3], strict=True):
        midpoint = group.coefficients["c"]
        assert (midpoint.low or 0) <= truth <= (midpoint.high or np.inf)
        assert ("loose-parameters" in codes(group)) == (truth == 1e9)
    assert result.share_test.p > 0.01


def test_each_group_finds_its_own_frequency_and_a_far_origin_costs_nothing():
    rng, t = np.random.default_rng(0), np.linspace(0, 10, 60)
    y = np.concatenate([2 * np.sin(w * t + 1) + rng.normal(0, 0.1, 60) for w in (1.1, 4.2, 9.5)])
    data = {"g": np.repeat(list("abc"), 60), "x": np.tile(t, 3) + 1000, "y": y}
    result = fit(data, model="a*sin(w*x+phi)", share="a", errors="classical")
    assert [group.params["w"] for group in result.groups] == close([1.1, 4.2, 9.5], digits=2)
    assert result.shared[0].estimate == close(2, digits=2)


def test_a_bound_holds_a_shared_parameter_like_a_fixed_one():
    data = plate([0.3, 3])
    bounded = fit(data, model="4pl", share="d", bounds={"d": (50, 90)}, errors="classical")
    fixed = fit(data, model="4pl", fix={"d": 90}, errors="classical")
    assert bounded.params["g1"] == close(fixed.params["g1"], digits=6)
    assert bounded.sse == close(sum(group.sse for group in fixed.groups), digits=9)


def test_counts_with_a_shared_rate_reach_poissons_maximum_likelihood():
    x = np.tile(np.arange(12.0), 2)
    y = np.random.default_rng(0).poisson(np.repeat([80, 30], 12) * np.exp(-x / 5))
    result = fit(
        {"g": np.repeat(["a", "b"], 12), "x": x, "y": y}, model="n*exp(-x/tau)", share="tau", sigma="sqrt(fit)"
    )
    misfit = result.residuals()["residual"].to_numpy()
    assert [misfit[:12].sum(), misfit[12:].sum(), misfit @ x] == pytest.approx([0, 0, 0], abs=1e-4)


@pytest.mark.parametrize("share", ["x", "all"])
def test_robust_leaves_outliers_out_of_the_joint_fit(share):
    data = lines(rows=15)
    data["y"][20] += 50
    result, cleaned = fit(data, share=share, robust=True), fit(data, share=share, where=f"y != {data['y'][20]}")
    assert (result.shared, result.share_test) == (cleaned.shared, cleaned.share_test)


def test_a_saved_model_predicts_as_the_fit_did(run, run_json):
    name = table(**plate([0.3, 3]))
    options = ("-x", "x", "-y", "y", "--by", "g", "--model", "4pl", "--share", "a,d")
    result = run_json("fit", name, *options, "--at", 2, "--at-y", 50, "--save", "m.json", "--plot-file", "p.svg")
    predicted = run("predict", "m.json", saved("g,x\ng1,2\n", "new.csv"), "--format", "csv").stdout.splitlines()
    row = dict(zip(*(line.split(",") for line in predicted), strict=True))
    assert float(row["prediction_low"]) == close(result["groups"][1]["predictions"][0]["prediction_low"], digits=12)
    assert float(run("fit", name, *options, "--get", "share_test.p").stdout) == result["share_test"]["p"]


@pytest.mark.parametrize("groups", [3, 100])
def test_clean_groups_keep_the_textbooks_errors(groups):
    result = fit(lines(groups, rows=20, seed=1), share="x")
    assert (codes(result), result.shared[0].std_error) == ([], result.shared[0].classical_std_error)


def test_a_noisy_group_gets_the_errors_of_its_own_noise():
    data = lines(groups=4, rows=30, noise=np.repeat([3, 0.1, 0.1, 0.1], 30))
    result = fit(data, share="x")
    assert result.groups["g0"].residual_sd > 2
    design = np.column_stack([*indicators(data), data["x"]])
    influence = np.linalg.pinv(design)
    variances = np.repeat([max(group.residual_sd**2, result.sse / result.dof) for group in result.groups], 30)
    expected = np.sqrt(influence**2 @ variances)
    ours = [result.groups["g0"].coefficients[0].std_error, result.shared[0].std_error]
    assert ours == close([expected[0], expected[4]], digits=9)
    assert [group.coefficients["x"].low for group in result.groups] == close([result.shared[0].low] * 4, digits=12)
    assert codes(result) == ["errors-widened"]


def test_correlated_noise_within_groups_widens_the_shared_error():
    rng, x = np.random.default_rng(0), np.arange(200.0)
    y = np.concatenate([0.1 * x + np.convolve(rng.normal(size=209), np.ones(10), "valid") for _ in range(2)])
    (slope,) = fit({"g": np.repeat(["a", "b"], 200), "x": np.tile(x, 2), "y": y}, share="x").shared
    assert 2 < slope.std_error / slope.classical_std_error < 8  # √10 in theory


@pytest.mark.parametrize("share", ["x", "all"])
def test_groups_that_differ_are_reported_and_as_clusters_their_scatter_sets_the_error(share):
    data = lines(groups=12)
    data["x"] = np.tile(np.arange(8.0), 12)  # alike in all groups, so that the shared slope is the mean of theirs
    rng = np.random.default_rng(1)
    data["y"] = np.repeat(rng.normal(2, 0.3, 12), 8) * data["x"] + rng.normal(0, 0.3, 96)
    result = fit(data, share=share)
    slopes = [group.params["x"] for group in fit(data).groups]
    assert result.warnings[0].code == "groups-differ"
    assert "--cluster g " in result.warnings[0].message
    assert result.shared["x"].std_error < (1.001 if share == "x" else 1.5) * result.shared["x"].classical_std_error
    slope = fit(data, share=share, cluster="g").shared["x"]
    assert (slope.std_error, slope.dof) == close((stats.sem(slopes), 11), digits=9)


def test_scatter_beyond_sigma_widens_the_errors_though_no_group_can_show_it():
    data = lines(groups=30, rows=2)
    result, scaled = fit(data, share="x", sigma=0.03), fit(data, share="x", sigma=0.03, scale_errors=True)
    assert result.shared[0].std_error == close(scaled.shared[0].classical_std_error, digits=9)
    assert {"errors-widened", "poor-fit"} <= set(codes(result))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"by": None, "share": "x"}, "needs groups"),
        ({"share": "km"}, "no parameter 'km'. It has intercept and x"),
        ({"share": "all,km"}, "no parameter 'km'"),
        ({"share": "x", "fix": {"x": 1}}, "Leave it out of --share"),
        ({"share": "x", "sigma": 0.5, "sigma_x": 0.5}, "--share all"),
        ({"share": "x", "model": "spline"}, "--share all"),
        ({"share": "b", "model": "a+b*(x>c)"}, "--fix it"),
    ],
)
def test_refusals_say_what_to_do(options, words):
    with pytest.raises(lsqfit.UsageError, match=words):
        fit(lines(), **options)


def test_a_slope_that_no_group_shows_is_an_error():
    with pytest.raises(lsqfit.FitError, match="does not determine the shared x"):
        fit({"g": list("aabb"), "x": [1, 1, 2, 2], "y": [1, 2, 3, 5]}, share="x")


def test_parameters_that_cannot_be_told_apart_may_be_own_but_not_shared():
    data, model = plate([0.3, 3]), "a*b*x/(k+x)"
    (ours,), (plain,) = fit(data, model=model, share="k").shared, fit(data, model="a*x/(k+x)", share="k").shared
    assert ours[1:3] == close(plain[1:3], digits=6)
    with pytest.raises(lsqfit.FitError, match="does not determine the shared a"):
        fit(data, model=model, share="a")


def test_replicates_that_tell_nothing_about_the_curve_get_a_warning():
    groups = lsqfit.fit({"x": [0], "u": [1], "v": [2]}, y="u,v", model="a*x^b", share="all")
    assert "rank-deficient" in [each.code for each in groups.warnings]


@pytest.mark.parametrize("model", ["a + b*x", "a*x^b"])
def test_groups_that_span_several_blocks_give_the_same_fit_in_any_order(model):
    rng = np.random.default_rng(0)
    x, run = rng.uniform(1, 5, 300_000), np.arange(300_000) % 2
    data = {"x": x, "run": run, "y": (1 + run / 100) * x + rng.normal(size=len(x))}
    one, other = (
        lsqfit.fit(rows, x="x", y="y", model=model, by="run", share="b", errors="classical")
        for rows in (data, {name: values[np.argsort(x)] for name, values in data.items()})
    )
    assert one.sse == pytest.approx(other.sse, rel=1e-10)
    assert [each.fit.n for each in one.groups] == [150_000, 150_000]
    assert sum(each.fit.sse for each in one.groups) == pytest.approx(one.sse, rel=1e-10)


def test_a_formula_is_checked_along_a_time_that_it_does_not_use():
    data, options = lines(), {"model": "a*x^b + c", "share": "b,c"}
    timed = data | {"date": [f"2024-03-{day:02}" for day in range(1, 25)]}
    assert fit(timed, **options).shared["b"].estimate == fit(data, **options).shared["b"].estimate


def kinked(seed):
    rng = np.random.default_rng(seed)
    g, x = np.repeat(np.arange(3), 15), rng.uniform(0, 10, 45).round(2)
    y = g + 0.5 * x + (0.6 + 0.2 * g) * np.maximum(x - 5, 0) + rng.normal(0, 0.6, len(x))
    return {"g": [f"g{each}" for each in g], "x": x, "y": y}


def least_sse_with_one_kink(data):
    x, y = data["x"], data["y"]
    sums = []
    for kink in np.union1d(x, np.linspace(x.min(), x.max(), 1000)):
        design = np.transpose([own * term for own in indicators(data) for term in (1, x, np.maximum(x - kink, 0))])
        sums.append(np.sum((y - design @ np.linalg.lstsq(design, y)[0]) ** 2))
    return min(sums)


@pytest.mark.parametrize("seed", [26, 28, 40])
def test_a_shared_kink_is_found_in_the_best_gap(seed):
    result = fit(data := kinked(seed), model="segmented", share="x0", errors="classical")
    assert sum(group.sse for group in result.groups) <= least_sse_with_one_kink(data) * (1 + 1e-7)


@pytest.mark.parametrize("seed", [0, 2, 28])
def test_a_kink_that_rests_on_a_row_is_not_called_loose(seed):
    assert "loose-parameters" not in codes(fit(kinked(seed), model="segmented", share="b1", errors="classical"))


def test_a_derived_value_that_equals_a_parameter_does_not_replace_it():
    g, x = np.repeat([1, 2], 12), np.tile(range(12), 2)
    data = {"g": g, "x": x, "y": g + 5 * np.exp(-x / 3) + np.random.default_rng(0).normal(0, 0.05, 24)}
    report = str(fit(data, model="decay", share="tau", derive="q=abs(c)"))
    assert any(line.split()[:5] == ["g", "n", "a", "±", "c"] for line in report.splitlines())
