"""Where several sets of parameters give one curve, the same one is reported every time."""

import re

import numpy as np
import pytest

import lsqfit
from tests.support import close, codes, estimates

X = np.linspace(0, 20, 100)
NOISE = np.random.default_rng(0).normal(0, 1e-3, len(X))
DECAYS = 3 * np.exp(-X / 8) + 5 * np.exp(-X)
ABSORPTION = "4*ka/(V*(ka-ke))*(exp(-ke*x)-exp(-ka*x))"


def peak(middle, width):
    return np.exp(-(((X - middle) / width) ** 2))


def absorbed(ka, volume, ke):
    return 4 * ka / (volume * (ka - ke)) * (np.exp(-ke * X) - np.exp(-ka * X))


def fitted(model, y, **options):
    return lsqfit.fit(x=X, y=y + NOISE, model=model, errors="classical", **options)


@pytest.mark.parametrize(
    ("model", "y", "expected"),
    [
        ("a*exp(-k*x) + b*exp(-l*x)", DECAYS, [5, 1, 3, 1 / 8]),
        ("a*exp(-x/s) + exp(-x/t)*b", DECAYS, [5, 1, 8, 3]),
        ("a*(f*exp(-x/s) + (1-f)*exp(-x/t))", DECAYS, [8, 5 / 8, 1, 8]),
        ("sqrt(a*exp(-k*x) + b*exp(-l*x))", np.sqrt(DECAYS), [5, 1, 3, 1 / 8]),
        ("a*exp(-((x-m)/s)^2) + b*exp(-((x-n)/t)^2)", peak(2, 5) + 3 * peak(3, 1), [1, 2, 5, 3, 3, 1]),
        ("a*tanh(x-m) + b*tanh(x-n)", np.tanh(X - 5) - 2 * np.tanh(X - 13), [1, 5, -2, 13]),
        ("a*abs(x-m) + b*abs(x-n)", abs(X - 5) + 2 * abs(X - 13), [1, 5, 2, 13]),
        ("a*sin(w*x+p) + b*sin(v*x+q)", 3 * np.sin(3 * X + 2) + np.sin(X - 1), [1, 1, -1, 3, 3, 2]),
        ("a*(x-r)*(x-s)*(x-t)", (X - 3) * (X - 9) * (X - 12), [1, 3, 9, 12]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_interchangeable_terms_come_in_their_order_along_x(model, y, expected):
    fit = fitted(model, y)
    assert (estimates(fit), codes(fit)) == (close(expected, digits=2), [])


def test_a_twin_that_means_something_else_is_named():
    fit = fitted(ABSORPTION, absorbed(1.5, 0.5, 0.1))
    assert (estimates(fit), codes(fit)) == (close([1.5, 0.5, 0.1], digits=2), ["rival-minimum"])
    twin = list(map(float, re.findall(r"= ([\d.]+\d)", fit.warnings[0].message)))
    assert twin == close([0.1, 0.5 / 15, 1.5], digits=2)
    assert codes(fitted(ABSORPTION, absorbed(1.5, 0.5, 0.1), bounds="ke=0:1")) == []


def test_every_group_gets_the_same_twin():
    rates = np.random.default_rng(1).uniform([0.8, 0.3, 0.05], [3, 0.7, 0.2], (8, 3))
    y = np.concatenate([absorbed(*each) + NOISE for each in rates])
    fits = lsqfit.fit({"g": np.repeat(range(8), len(X)), "x": np.tile(X, 8), "y": y}, by="g", model=ABSORPTION)
    assert np.array([estimates(each.fit) for each in fits.groups]) == close(rates, digits=2)


@pytest.mark.parametrize("start", ["k=0.1", "l=2", "a=3", "k=0.01,l=0.02", "a=1,k=0.3,b=1,l=4"])
def test_a_start_chooses_the_order(start):
    fit = fitted("a*exp(-k*x) + b*exp(-l*x)", DECAYS, start=start)
    assert (estimates(fit), codes(fit)) == (close([3, 1 / 8, 5, 1], digits=2), [])


@pytest.mark.parametrize("slope", [1.3, -1.3])
def test_top_stays_above_bottom(slope):
    y = 5 + 90 / (1 + 10 ** ((8 - X) * slope))
    assert estimates(fitted("bottom + (top-bottom)/(1 + 10^((e-x)*h))", y)) == close([5, 95, 8, slope], digits=3)


@pytest.mark.parametrize("hour", [0.5, 3, 5.5])
def test_a_delay_lies_within_the_first_period(hour):
    fit = fitted("a*cos(2*pi*(x-t)/6)", np.cos(2 * np.pi * (X - hour) / 6))
    assert estimates(fit) == close([1, hour], digits=2)


@pytest.mark.parametrize("scale", [0.01, 0.3, 50])
def test_the_sign_of_a_logarithm_does_not_sway_the_choice(scale):
    fit = fitted("exp(s)*ka/(ka-ke)*(exp(-ke*x)-exp(-ka*x))", absorbed(1.5, 4 / scale, 0.1))
    assert (estimates(fit)[1:], codes(fit)) == (close([1.5, 0.1], digits=0.5), ["rival-minimum"])


FALLING = -3 + 100 / (1 + (X / 5) ** 2)


@pytest.mark.parametrize(
    ("model", "y", "floor"),
    [("4pl", FALLING, "d"), ("4pl", 94 - FALLING, "a"), ("dose-response", 47 - 50 * np.tanh(X / 3 - 3), "bottom")],
)
def test_a_mirror_image_is_no_way_round_a_bound(model, y, floor):
    bounded = fitted(model, y, bounds=f"{floor}=0:")
    assert (bounded.coefficients[floor].estimate, codes(bounded)) == (0, ["bound-active"])
    assert bounded.sse == close(
        fitted(model, y, fix=f"{floor}=0", start="c=5" if model == "4pl" else None).sse, digits=7
    )


def test_no_group_gets_round_a_bound_by_its_mirror_image():
    data = {"x": np.tile(X, 40), "y": np.tile(FALLING + NOISE, 40), "well": np.repeat(np.arange(40), len(X))}
    fits = lsqfit.fit(data, x="x", y="y", by="well", model="4pl", bounds="d=0:", errors="classical")
    assert not any(each["d"] for each in fits.params.values())


@pytest.mark.parametrize(
    ("y", "floor", "options"),
    [
        (FALLING + NOISE, 0, {"sigma_x": 0.01, "sigma": 0.5}),
        (FALLING + NOISE, 0, {"by": "run", "share": "a,b,c,d"}),
        (FALLING + NOISE, 0, {"by": "run", "share": "c"}),
        (np.round(FALLING + 10), 15, {"family": "poisson"}),
    ],
    ids=["errors in x", "all shared", "one shared", "counts"],
)
def test_no_other_kind_of_fit_gets_round_a_bound_by_its_mirror_image(y, floor, options):
    data = {"x": X, "y": y, "run": np.arange(len(X)) % 2}
    result = lsqfit.fit(data, x="x", y="y", model="4pl", bounds=f"d={floor}:", errors="classical", **options)
    for each in result.params.values() if "by" in options else [result.params]:
        assert (each["d"], each["b"] > 0) == (floor, True)


@pytest.mark.parametrize("options", [{"sigma_x": 0.01, "sigma": 0.5}, {"by": "run", "share": "m"}], ids=str)
def test_a_start_holds_no_kind_of_fit_at_a_worse_minimum(options):
    data = {"x": X, "y": 5 * peak(5, 1) + 3 * peak(14, 1) + NOISE, "run": np.arange(len(X)) % 2}
    model, start = "a*exp(-((x-m)/s)^2)", "m=14,s=1,a=3"
    result = lsqfit.fit(data, x="x", y="y", model=model, start=start, errors="classical", **options)
    middle = result.shared["m"].estimate if "by" in options else result.params["m"]
    assert middle == close(5, digits=2)
    assert "start-overruled" in codes(result)


def test_bounds_that_only_the_mirror_image_comes_near_choose_it():
    assert estimates(fitted("4pl", FALLING, bounds="a=-10:10"))[:2] == close([97, -3], digits=3)
    assert estimates(fitted("a*tanh(k*(x-9)) + b*x", 2 * X - np.tanh(X - 9), bounds="a=0:")) == close(
        [1, -1, 2], digits=2
    )
