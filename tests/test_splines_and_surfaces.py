"""Natural splines, and polynomials in several inputs."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

import lsqfit
from tests.support import close, codes, estimates, oracle, std_errors, table


def natural_columns(x, knots):
    """A column for each knot: the natural spline that is 1 there and 0 at the others, straight beyond the ends."""
    splines, inside = CubicSpline(knots, np.eye(len(knots)), bc_type="natural"), np.clip(x, knots[0], knots[-1])
    return splines(inside) + splines(inside, 1) * (x - inside)[:, None]


def spline(x, y, **keywords):
    return lsqfit.fit(x=x, y=y, model="spline", errors="classical", **keywords)


def wave(rows, seed=0):
    random = np.random.default_rng(seed)
    x = random.uniform(0, 10, rows)
    return x, np.sin(x) + random.normal(0, 0.1, rows)


@pytest.mark.parametrize("rows", [100, 12_000])
@pytest.mark.parametrize(
    "placed", [lambda x: x, lambda x: 10**x, lambda x: 2**30 + np.round(x * 1024)], ids=["even", "decades", "offset"]
)
def test_the_coefficients_are_the_values_at_the_knots_however_x_is_spread(rows, placed):
    x, y = wave(rows)
    fit = spline(placed(x), y, knots=20)
    influence = np.linalg.pinv(natural_columns(placed(x), fit.knots))
    assert estimates(fit) == pytest.approx(influence @ y, abs=1e-11)
    assert std_errors(fit) == close(fit.residual_sd * np.linalg.norm(influence, axis=1), digits=10)
    assert fit.arithmetic == ("exact" if rows == 100 else "float64")
    assert codes(fit) == []


def test_knots_are_short_numbers_at_even_quantiles():
    x, y = wave(200)
    fit = spline(x, y, knots=5)
    assert fit.knots == pytest.approx(np.quantile(x, [0, 0.25, 0.5, 0.75, 1]), abs=0.025)
    assert [each.name for each in fit.coefficients] == [f"at x={knot:.3g}" for knot in fit.knots]


def test_the_knots_of_long_input_reach_its_ends_whatever_the_order_of_its_rows():
    x, y = wave(300_000)
    x[1000] = 30
    order = np.argsort(x)
    knots = spline(x, y, knots=5).knots
    assert knots == spline(x[order], y[order], knots=5).knots == pytest.approx([0, 2.5, 5, 7.5, 30], abs=0.15)


def test_a_gap_in_x_raises_no_false_warning():
    x, y = wave(100)
    assert codes(spline(x + 1e7 * (x > 5), y, knots=8)) == []


def test_a_spline_does_not_depend_on_the_unit_of_x():
    x, y = wave(5000)
    for unit in (1e-200, 1e150):
        assert estimates(spline(x * unit, y, knots=6)) == close(estimates(spline(x, y, knots=6)), digits=10)


def test_predictions_and_the_printed_equation_run_straight_beyond_the_ends():
    fit, at = spline(*wave(100), knots=7), np.linspace(-5, 15, 21)
    expected = natural_columns(at, fit.knots) @ estimates(fit)
    printed = eval(fit.equation.replace("^", "**"), {"x": at, "max": np.maximum})
    assert fit.predict(at)["fit"] == pytest.approx(expected, abs=1e-12)
    assert printed == pytest.approx(expected, abs=0.02)


def test_there_are_as_many_knots_as_the_data_supports():
    x, y = wave(300)
    fit = spline(x, y)
    assert 6 <= len(fit.knots) <= 12
    assert fit.predict(x)["fit"] == pytest.approx(np.sin(x), abs=0.15)
    assert len(spline(x, y - np.sin(x) + x).knots) == 2


def test_a_narrow_peak_is_not_taken_for_noise():
    x = np.linspace(0, 1, 100)
    y = np.exp(-(((x - 0.4) / 0.04) ** 2)) + np.random.default_rng(2).normal(0, 0.1, 100)
    assert spline(x, y).predict([0.4])["fit"] > 0.7


def test_each_group_has_knots_on_its_own_range(run):
    x, y = wave(120)
    data = table(x=x + 100 * (np.arange(120) % 2), y=y, run=["near", "far"] * 60)
    near, far = lsqfit.fit(data, model="spline", knots=6, by="run").groups
    assert max(near.knots) < 11 < 99 < min(far.knots)
    assert "knots" in run("fit", data, "--model", "spline", "--by", "run").stdout


def test_compare_takes_a_spline():
    x, y = wave(200)
    assert lsqfit.compare(x=x, y=y, models="line,spline").best.name == "spline"


@pytest.mark.parametrize(
    ("keywords", "advice"),
    [({"knots": 5}, "--knots 4 or fewer"), ({"robust": True}, "--knots N"), ({"through_origin": True}, "--degree")],
)
def test_what_a_spline_cannot_do_is_refused_with_advice(keywords, advice):
    with pytest.raises(lsqfit.LsqfitError, match=advice):
        spline([1, 2, 3, 4] * 3, np.arange(12), **keywords)


def counts(rows=40):
    """Two raw readings near 8e6, and a cubic in them."""
    random = np.random.default_rng(1)
    a, b = 8_000_000 + random.integers(0, 4000, (2, rows))
    u, v = (a - 8_002_000) / 2000, (b - 8_002_000) / 2000
    return {"a": a.tolist(), "b": b.tolist(), "y": (20 + u + u * v - v**3 + random.normal(0, 0.01, rows)).round(4)}


def monomials(data, degree):
    pairs = list(zip(data["a"], data["b"], strict=True))
    return [[a ** (total - k) * b**k for a, b in pairs] for total in range(degree + 1) for k in range(total + 1)]


@pytest.mark.parametrize(("repeats", "arithmetic", "digits"), [(1, "exact", 15), (200, "float64", 10)])
def test_a_surface_in_raw_counts_keeps_its_digits_and_raises_no_warning(repeats, arithmetic, digits):
    data = counts()
    fit = lsqfit.fit(table(repeats=repeats, **data), x="a,b", y="y", degree=3, errors="classical")
    expected, sse, inverse = oracle(monomials(data, 3), map(str, data["y"]))
    variances = [float(inverse[place][place] * sse / (40 * repeats - 10)) for place in range(10)]
    assert " ".join(each.name for each in fit.coefficients) == "intercept a b a^2 a*b b^2 a^3 a^2*b a*b^2 b^3"
    assert estimates(fit) == close(list(map(float, expected)), digits=digits)
    assert std_errors(fit) == close(np.sqrt(variances), digits=digits - 1)
    assert (fit.arithmetic, codes(fit)) == (arithmetic, [])
    printed = eval(fit.equation.replace("^", "**"), {name: np.array(data[name], float) for name in "ab"})
    assert printed == pytest.approx(fit.predict(data)["fit"], abs=fit.residual_sd / 100)


@pytest.mark.parametrize(("name", "place"), [("intercept", 0), ("a", 1), ("a*b", 4)])
def test_fix_holds_a_coefficient_of_the_raw_inputs(name, place):
    data = counts()
    columns = monomials(data, 2)
    rest = [Fraction(str(y)) - Fraction("1e-7") * held for y, held in zip(data["y"], columns.pop(place), strict=True)]
    expected = list(map(float, oracle(columns, rest)[0]))
    expected.insert(place, 1e-7)
    assert estimates(lsqfit.fit(data, x="a,b", y="y", degree=2, fix={name: 1e-7})) == close(expected, digits=14)


def test_a_surface_is_centred_on_all_rows_of_long_sorted_input():
    a = np.arange(8e6, 8.4e6)
    b, noise = np.random.default_rng(2).uniform(size=(2, len(a)))
    fit = lsqfit.fit({"a": a, "b": b, "y": ((a - 8.2e6) / 1e3) ** 3 + noise / 1e3}, x="a,b", y="y", degree=3)
    assert "(a - 8200000)^3" in fit.equation


def test_a_perfect_surface_has_exact_zeros():
    a, b = np.random.default_rng(2).integers(0, 300, (2, 30))
    fit = lsqfit.fit({"a": a / 100, "b": b / 100, "y": (10_000 + a * b) / 10_000}, x="a,b", y="y", degree=2)
    assert (fit.equation, estimates(fit)) == ("1 + a*b", [1, 0, 0, 0, 1, 0])


def test_the_degree_of_a_surface_can_be_chosen():
    assert lsqfit.fit(counts(100), x="a,b", y="y", degree="auto").model.degree == 3


def test_a_surface_of_too_many_terms_is_refused():
    with pytest.raises(lsqfit.UsageError, match="Lower --degree"):
        lsqfit.fit(counts(), x="a,b", y="y", degree=40)


@pytest.mark.parametrize(
    ("rows", "width", "noise", "centres"),
    [
        (40, 1.2, 0.1, [20]),
        (40, 1.2, 1, [17]),
        (1000, 3, 0.3, [430]),
        (500, 3, 0.2, [50, 222, 400]),
        (30_000, 40, 1, [9e3]),
    ],
)
def test_a_spline_finds_peaks_that_are_narrower_than_its_even_knots(rows, width, noise, centres):
    x = np.arange(rows)
    truth = sum(10 * np.exp(-(((x - centre) / width) ** 2) / 2) for centre in centres)
    fit = lsqfit.fit(x=x, y=truth + np.random.default_rng(0).normal(0, noise, rows), model="spline", errors="classical")
    assert np.abs(fit.predict(x)["fit"] - truth).max() < 3 * noise


@pytest.mark.parametrize("noise", ["outlier", "growing", "wandering"])
def test_a_spline_seldom_adds_knots_for_mere_noise(noise):
    x, uneven = np.arange(100), 0
    for draws in np.random.default_rng(0).normal(0, 0.2, (8, 100)):
        kinds = {"outlier": draws + 30 * (x == 33), "growing": draws * np.exp(x / 20 - 3), "wandering": draws.cumsum()}
        knots = lsqfit.fit(x=x, y=np.sin(x / 15) + kinds[noise], model="spline", errors="classical").knots
        uneven += np.diff(knots).max() > 1.5 * np.diff(knots).min()
    assert uneven <= 1


@pytest.mark.parametrize("points", [30, 1000, 10**9])
def test_knots_are_tried_on_the_same_rows_in_any_order(points, monkeypatch):
    from lsqfit.fitting import terms

    tried, select = [], terms.select

    def recorded(problem, batches, sample, refitter):
        tried.append((np.sort(sample.y), [each.residual_sd()[0] for each in batches]))
        return select(problem, batches, sample, refitter)

    monkeypatch.setattr(terms, "select", recorded)
    monkeypatch.setattr(terms, "_JUDGED_ROWS", 10_000)
    random = np.random.default_rng(0)
    x = random.integers(0, points, 40_000) / points
    y = np.round(np.sin(9 * x) + random.normal(0, 0.5, len(x)), 2)
    one, other = (
        lsqfit.fit(x=x[order], y=y[order], model="spline", errors="classical")
        for order in (np.argsort(y), np.argsort(x))
    )
    assert one.knots == other.knots
    assert 6 <= len(one.knots) <= 15
    np.testing.assert_array_equal(tried[0][0], tried[-1][0])
    assert tried[0][1] == close(tried[-1][1], digits=10)
    assert tried[0][1][-1] == pytest.approx(0.5, rel=0.02)


def test_values_that_differ_only_by_rounding_are_one_place_for_a_knot():
    x = np.array([0.1, 0.3, 0.1 + 0.2, 0.6, 0.2 * 3] * 8)
    with pytest.raises(lsqfit.DataError, match="3 distinct values"):
        lsqfit.fit(x=x, y=x + np.cos(np.arange(40)), model="spline", knots=4)


def test_a_spline_does_not_depend_on_how_far_x_is_from_zero():
    x = np.arange(400.0) % 4
    y = np.sin(2 * x) + np.random.default_rng(0).normal(0, 0.1, 400)
    near, far = (lsqfit.fit(x=x + offset, y=y, model="spline") for offset in (0, 1e14))
    assert (far.rank, far.warnings) == (4, ())
    assert far.sse == pytest.approx(near.sse, rel=1e-9)
