"""Adding up the rows of each level first gives the fit that a column for each level does."""

import numpy as np
import pandas as pd
import pytest

import lsqfit
from lsqfit.fitting import cells
from tests.support import close, codes


def survey(rows=20_000):
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(20, 0, -1) ** 2  # the reference level is the rarest
    site, x, batch = rng.choice(20, rows, p=shares / shares.sum()), rng.uniform(1, 9, rows), rng.integers(0, 3, rows)
    y = 5 + site % 7 + (2 + site / 10) * x + batch + rng.normal(size=rows)
    labels = [f"s{each:02}" for each in site]
    return pd.DataFrame({"site": labels, "batch": batch, "x": x, "s": rng.uniform(0.5, 2, rows), "y": y})


def assert_same_fit(frame, options, monkeypatch):
    """Returns whether the cells were used."""
    used, gram_by_cell = [], cells.gram_by_cell
    monkeypatch.setattr(cells, "gram_by_cell", lambda *given: used.append(gram_by_cell(*given)) or used[-1])
    ours = lsqfit.fit(frame, y="y", errors="classical", **options)
    monkeypatch.setattr("lsqfit.fitting.linear._MANY_LEVELS", 10_000)
    theirs = lsqfit.fit(frame, y="y", errors="classical", **options)
    assert (ours.n, ours.rank, codes(ours)) == (theirs.n, theirs.rank, codes(theirs))
    assert [ours.sse, ours.r2, ours.log_likelihood] == close([theirs.sse, theirs.r2, theirs.log_likelihood], digits=10)
    for one, other in zip(ours.coefficients, theirs.coefficients, strict=True):
        assert [one.estimate, one.std_error or 0] == close([other.estimate, other.std_error or 0], digits=9)
    return any(used)


@pytest.mark.parametrize(
    "options",
    [{"x": "site"}, {"x": "x,site", "sigma": "s"}, {"x": "x,site,x*site"}, {"x": "log(x),x^2,site,factor(batch)"}],
    ids=str,
)
def test_the_fit_is_the_same(options, monkeypatch):
    assert assert_same_fit(survey(), options, monkeypatch)


@pytest.mark.parametrize("trouble", ["far x", "typo in x", "heavy row", "huge y", "tiny y", "x follows the site"])
def test_no_digit_is_lost(trouble, monkeypatch):
    frame = survey()
    changes = {
        "far x": {"x": frame["x"].round() + 1.7e9},
        "typo in x": {"x": frame["x"].mask(frame.index == 7, 1e14)},
        "heavy row": {"s": frame["s"].mask(frame.index == 7, 1e-12)},
        "huge y": {"y": frame["y"] * 1e140},
        "tiny y": {"y": frame["y"] * 1e-140},
        "x follows the site": {"x": frame["site"].str[1:].astype(int) ** 2 / 10},
    }
    assert_same_fit(frame.assign(**changes[trouble]), {"x": "x,site", "sigma": "s"}, monkeypatch)


@pytest.mark.parametrize("errors", ["classical", "hc3"])
@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1.7e9, 1), (0, 1e-200)])
def test_the_f_test_of_many_levels_is_that_of_wide_arithmetic(errors, offset, unit, monkeypatch):
    rng = np.random.default_rng(0)
    site, x = rng.integers(0, 40, 2000), rng.integers(0, 100, 2000)
    data = {"site": [f"s{each}" for each in site], "x": x + offset, "y": (site / 50 + rng.normal(size=2000)) * unit}
    options = {"x": "x,site", "y": "y", "errors": errors}
    (quick,) = lsqfit.fit(data, **options).factors
    monkeypatch.setattr("lsqfit.inference.significance.MANY_COLUMNS", 1000)
    (wide,) = lsqfit.fit(data, **options).factors
    assert quick.f == close(wide.f, digits=10)
