"""How often a default 95% interval holds the truth, beside statsmodels' default, HC3 and Newey–West errors.

    python benchmarks/intervals.py [PART OF A SCENE'S NAME ...]

`width` is lsqfit's median half-width over the one that would hold exactly 95%, and `changed` is the share of fits whose
errors are not the textbook's. statsmodels is left out of the non-linear scenes.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import statsmodels.api as sm
from scipy.signal import lfilter

import lsqfit

TRIALS, LONG_TRIALS = 400, 100
STANDARDS = np.array([0.5, 1, 2, 5, 10, 20, 50, 200])


class Trial(NamedTuple):
    """The truth is the last coefficient; or a new reading `at` an x; or, with `reading`, that x itself."""

    inputs: dict[str, np.ndarray]
    y: np.ndarray
    truth: float
    options: dict = {}  # noqa: RUF012
    at: float | None = None
    reading: float | None = None
    beside: dict[str, np.ndarray] = {}  # noqa: RUF012


def memory(rng, rows, share):
    """AR(1) noise of SD 1."""
    lead = int(8 / (1 - share))
    return lfilter([np.sqrt(1 - share**2)], [1, -share], rng.normal(size=rows + lead))[lead:]


def flicker(rng, rows):
    waves = rng.normal(size=(2 * rows, 2)) @ [1, 1j] / np.sqrt(np.arange(1, 2 * rows + 1))
    return np.fft.irfft(waves)[:rows] * rows


def line(x, noise, **options):
    return Trial({"x": x}, 3 + 0.5 * x + noise, 0.5, options)


def trend(noise):
    return line(np.arange(1.0, len(noise) + 1), noise)


def shuffled(rng, trial):
    order = rng.permutation(len(trial.y))
    return trial._replace(inputs={name: each[order] for name, each in trial.inputs.items()}, y=trial.y[order])


def forecast(noise, ahead):
    whole, rows = trend(noise), len(noise) - ahead
    return Trial({"x": whole.inputs["x"][:rows]}, whole.y[:rows], whole.y[-1], at=len(noise))


def calibration(rng, sd, unknown, copies=2, **options):
    x = np.append(np.tile(STANDARDS, copies), unknown)
    y = 2 + 40 * x + sd(x) * rng.normal(size=len(x))
    return Trial({"x": x[:-1]}, y[:-1], unknown, options, unknown, y[-1])


def cubic(noise):
    x = np.linspace(-1, 1, len(noise))
    return Trial({"x": x}, 1 + x - x**2 + 2 * x**3 + 0.2 * noise, 2, {"degree": 3})


def several(columns, noise):
    return Trial({f"x{number}": each for number, each in enumerate(columns)}, np.sum(columns, axis=0) + noise, 1)


def batches(rng, count, size, within=0.0, *, is_told=True):
    x = np.repeat(rng.normal(size=count), size) + within * rng.normal(size=count * size)
    told = {"cluster": "batch"} if is_told else {}
    return line(x, np.repeat(rng.normal(size=count), size) + rng.normal(size=count * size), **told)._replace(
        beside={"batch": np.repeat(np.arange(count), size)}
    )


def spreading(rng, x, sd, **options):
    return line(x, sd(x) * rng.normal(size=len(x)), **options)


def uneven_inputs(rng):
    columns = rng.normal(size=(4, 80))
    return several(columns, np.exp(0.7 * columns[-1]) * rng.normal(size=80))


def saturation(noise):
    x = np.linspace(0.3, 20, len(noise))
    curve = 10 * x / (3 + x)
    return Trial({"x": x}, curve * (1 + 0.04 * noise), 3, {"model": "michaelis-menten"})


def growth(noise):
    x = np.linspace(0, 4, len(noise))
    return Trial({"x": x}, 2 * np.exp(0.8 * x) + 0.25 * noise, 0.8, {"model": "exp"})


def counts(rng, x, mean, clumping=1.0):
    return Trial({"x": x}, rng.poisson(mean * np.exp(0.5 * x) * clumping), 0.5, {"family": "poisson"})


def outcomes(rng, x):
    return Trial({"x": x}, rng.binomial(1, 1 / (1 + np.exp(0.5 - x))), 1, {"family": "binomial"})


def histogram(rng):
    x = np.arange(40.0)
    y = rng.poisson(12 * np.exp(-((x - 17.4) ** 2) / 18) + 0.1)
    return Trial({"x": x}, y, 0.1, {"family": "poisson", "model": "gaussian"})


SCENES: dict[str, Callable[[np.random.Generator], Trial]] = {
    "clean, 10 rows": lambda rng: trend(rng.normal(size=10)),
    "clean, 6 levels in triplicate": lambda rng: line(np.repeat(np.arange(6.0), 3), rng.normal(size=18)),
    "clean cubic, 60 rows": lambda rng: cubic(rng.normal(size=60)),
    "clean, 5 predictors": lambda rng: several(rng.normal(size=(5, 120)), rng.normal(size=120)),
    "clean, 50,000 rows": lambda rng: line(rng.normal(size=50_000), rng.normal(size=50_000)),
    "skewed noise": lambda rng: trend(rng.exponential(size=80) - 1),
    "memory 0.5, 20 rows": lambda rng: trend(memory(rng, 20, 0.5)),
    "memory 0.8, 40 rows": lambda rng: trend(memory(rng, 40, 0.8)),
    "memory 0.3, 200 rows": lambda rng: trend(memory(rng, 200, 0.3)),
    "a random walk": lambda rng: trend(rng.normal(size=150).cumsum()),
    "flicker noise": lambda rng: trend(flicker(rng, 300)),
    "a faint slow drift": lambda rng: trend(0.3 * memory(rng, 500, 0.97) + rng.normal(size=500)),
    "a cubic with memory": lambda rng: cubic(memory(rng, 120, 0.7)),
    "three drifting predictors, and a time": lambda rng: several(
        [memory(rng, 150, 0.8) for _ in range(3)], memory(rng, 150, 0.8)
    )._replace(beside={"time": np.arange(150)}),
    "a cycle in the noise": lambda rng: trend(lfilter([1], [1, -1.7, 0.9], rng.normal(size=400))[200:]),
    "12 batches of 5 replicates, without `--cluster`": lambda rng: batches(rng, 12, 5, is_told=False),
    "12 clusters of 5 replicates": lambda rng: batches(rng, 12, 5),
    "20 clusters, x varies within": lambda rng: batches(rng, 20, 8, within=0.5),
    "noise grows with x": lambda rng: spreading(rng, rng.exponential(size=40), lambda x: 0.1 + x),
    "noise jumps near the end": lambda rng: spreading(rng, np.arange(100.0), lambda x: 1 + 3 * (x > 80)),
    "noise follows one of 4 predictors": uneven_inputs,
    "weights that are too steep": lambda rng: line(np.geomspace(1, 50, 30), rng.normal(size=30), weights="1/x^2"),
    "noise that grows and drifts": lambda rng: trend(np.arange(1, 151) * memory(rng, 150, 0.7)),
    "σ 1.7 times too small": lambda rng: line(np.arange(25.0), 1.7 * rng.normal(size=25), sigma="1+0*x"),
    "a log fit under constant noise": lambda rng: growth(rng.normal(size=30)),
    "saturation, 4% noise with memory": lambda rng: saturation(memory(rng, 60, 0.6)),
    "yes or no, 100 rows": lambda rng: outcomes(rng, rng.normal(size=100)),
    "counts of about 2": lambda rng: counts(rng, np.linspace(-2, 2, 40), 2),
    "counts in clumps": lambda rng: counts(rng, rng.normal(size=80), 6, rng.gamma(2, 0.5, 80)),
    "rare counts in clumps": lambda rng: counts(rng, rng.normal(size=400), 0.3, rng.exponential(size=400)),
    "counts with memory": lambda rng: counts(rng, np.linspace(-2, 2, 200), 5, np.exp(0.4 * memory(rng, 200, 0.8))),
    "a histogram's faint background": histogram,
    "forecast, memory 0.8": lambda rng: forecast(memory(rng, 100, 0.8), ahead=20),
    "forecast, a random walk": lambda rng: forecast(rng.normal(size=120).cumsum(), ahead=20),
    "forecast, growing noise": lambda rng: forecast(np.arange(1, 81) * rng.normal(size=80), ahead=20),
    "calibration, 3% noise, high": lambda rng: calibration(rng, lambda x: 1.2 * x, 150),
    "calibration, 3% noise, low": lambda rng: calibration(rng, lambda x: 1.2 * x, 2),
    "calibration, counting noise": lambda rng: calibration(rng, lambda x: np.sqrt(2 + 40 * x), 100, copies=3),
    "memory 0.4, 200,000 rows": lambda rng: trend(memory(rng, 200_000, 0.4)),
    "memory 0.9, shuffled, 100,000 rows": lambda rng: shuffled(rng, trend(memory(rng, 100_000, 0.9))),
    "a faint drift, 2,000,000 rows": lambda rng: trend(
        0.03 * np.repeat(memory(rng, 2000, 0.9), 1000) + rng.normal(size=2_000_000)
    ),
    "noise grows with x, 300,000 rows": lambda rng: spreading(rng, rng.exponential(size=300_000), lambda x: 0.1 + x),
}


def ours(trial: Trial) -> tuple[float, float, float, bool]:
    """The value, the ends of its interval, and whether the errors were changed."""
    table = trial.inputs | {"y": trial.y} | trial.beside
    fit = lsqfit.fit(table, x=list(trial.inputs), y="y", **trial.options)
    if trial.reading is not None:
        found = fit.predict(at_y=trial.reading).to_dict()["inverse"][0]
        value, low, high = found["x"], found["low"], found["high"]
    elif trial.at is not None:
        found = fit.predict(at=trial.at).to_dict()["predictions"][0]
        value, low, high = found["fit"], found["prediction_low"], found["prediction_high"]
    else:
        last = fit.coefficients[-1]
        value, low, high = last.estimate, last.low, last.high
    return value, -np.inf if low is None else low, np.inf if high is None else high, fit.errors != "classical"


def theirs(trial: Trial) -> list[float]:
    """Whether each of the three intervals holds. For a reading, that is whether the band at its x holds it."""
    options, rows = trial.options, len(trial.y)
    if options.get("model") not in (None, "exp"):
        return [np.nan] * 3
    if "family" in options:
        family = sm.families.Binomial() if options["family"] == "binomial" else sm.families.Poisson()
        low, high = sm.GLM(trial.y, sm.add_constant(trial.inputs["x"]), family).fit().conf_int()[-1]
        return [low <= trial.truth <= high, np.nan, np.nan]
    powers = [each**order for each in trial.inputs.values() for order in range(1, options.get("degree", 1) + 1)]
    y = np.log(trial.y) if "model" in options else trial.y
    weights = trial.inputs["x"] ** -2 if "weights" in options else 1.0
    model = sm.WLS(y, np.column_stack([np.ones(rows), *powers]), weights)
    lags = {"maxlags": int(4 * (rows / 100) ** (2 / 9))}  # statsmodels' own rule
    holds = []
    for fit in (model.fit(), model.fit(cov_type="HC3"), model.fit(cov_type="HAC", cov_kwds=lags)):
        if trial.at is None:
            low, high = fit.conf_int()[-1]
        else:
            ((low, high),) = fit.get_prediction([1, trial.at]).conf_int(obs=True)
        holds.append(low <= (trial.truth if trial.reading is None else trial.reading) <= high)
    return holds


def table_row(name: str) -> str:
    rng, results = np.random.default_rng(list(name.encode())), []
    while len(results) < (LONG_TRIALS if ",000" in name else TRIALS):
        trial = SCENES[name](rng)
        value, low, high, is_changed = ours(trial)
        results.append(
            [abs(value - trial.truth), (high - low) / 2, low <= trial.truth <= high, is_changed, *theirs(trial)]
        )
    misses, half_widths, *shares = np.array(results, float).T
    holds, changed, *peers = ("" if np.isnan(each).any() else f"{each.mean():.0%}" for each in shares)
    width = np.median(half_widths) / np.quantile(misses, 0.95)
    return f"| {' | '.join([name, holds, f'{width:.1f}', changed, *peers])} |"


if __name__ == "__main__":
    print("| scene | lsqfit | width | changed | statsmodels | HC3 | Newey–West |\n|---|---|---|---|---|---|---|")
    for scene in SCENES:
        if any(part in scene for part in sys.argv[1:] or [""]):
            print(table_row(scene), flush=True)
