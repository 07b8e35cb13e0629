"""How well `--degree auto` and `compare` choose, on data whose true curve is known.

    python benchmarks/degree_choice.py [TRIALS]

`found` is how often the true degree or model is chosen. `wild` is how often the chosen polynomial misses the true
curve, across the range of x, by over five times as much as the best degree's does.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev
from scipy.signal import lfilter

import lsqfit

rng = np.random.default_rng(0)


class Trial(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    truth: Callable
    answer: int | str | None = None  # the true degree or model, if it is among the candidates


def noisy(x, truth, sd, answer=None, *, memory=0.0, relative=False):
    lead = 200
    noise = sd * lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=len(x) + lead))[lead:]
    return Trial(x, truth(x) * np.exp(noise) if relative else truth(x) + noise, truth, answer)


def polynomial(rows, sd=0.1, memory=0.0, highest=4):
    degree = int(rng.integers(1, highest + 1))
    truth = Chebyshev(rng.uniform(0.5, 1.5, degree + 1) * rng.choice([-1, 1], degree + 1))
    return noisy(np.sort(rng.uniform(-1, 1, rows)), truth, sd, degree, memory=memory)


def drifting(x):
    trial = noisy(x, lambda x: 8 * x, 0.5, 1, memory=0.97)
    return trial._replace(y=trial.y + rng.normal(size=len(x)))


def peak(x):
    return 1 / (1 + 25 * (2 * x - 1) ** 2)


def even(rows):
    return np.linspace(0, 1, rows)


STANDARDS = np.repeat([1, 2, 5, 10, 20, 50, 100.0], 2)
DOUBLING = 2.0 ** np.arange(4, 15)
CLUMPS = np.r_[np.linspace(0, 0.15, 6), np.linspace(0.85, 1, 6)]
DEGREES = {
    "a line, 4 rows": lambda: noisy(even(4), lambda x: 1 + 3 * x, 0.1, 1),
    "a parabola, 5 rows": lambda: noisy(even(5), lambda x: 10 * (x - 0.4) ** 2, 0.1, 2),
    "degrees 1 to 3, 7 rows": lambda: polynomial(7, highest=3),
    "degrees 1 to 4, 10 rows": lambda: polynomial(10),
    "degrees 1 to 4, 20 rows": lambda: polynomial(20),
    "degrees 1 to 4, 30 rows, five times the noise": lambda: polynomial(30, 0.5),
    "degrees 1 to 4, 500 rows": lambda: polynomial(500),
    "noise alone, 8 rows": lambda: noisy(even(8), lambda x: 0 * x, 1, 0),
    "14 standards, 3% noise": lambda: noisy(STANDARDS, lambda x: 1 + 2 * x, 0.03, 1, relative=True),
    "a line, memory 0.6, 50 rows": lambda: noisy(even(50), lambda x: 8 * x, 1, 1, memory=0.6),
    "a line, memory 0.8, 100 rows": lambda: noisy(even(100), lambda x: 8 * x, 1, 1, memory=0.8),
    "degrees 1 to 4, memory 0.95, 1,000 rows": lambda: polynomial(1000, memory=0.95),
    "a line, a drift under white noise, 1,000 rows": lambda: drifting(even(1000)),
    "a sine, 12 rows": lambda: noisy(even(12), lambda x: np.sin(7 * x), 0.1),
    "two waves, 60 rows": lambda: noisy(even(60), lambda x: np.sin(13 * x), 0.3),
    "a peak, 15 rows": lambda: noisy(even(15), peak, 0.02),
    "a peak, 200 rows": lambda: noisy(even(200), peak, 0.02),
    "a peak, 3,000 rows, ten times the noise": lambda: noisy(even(3000), peak, 0.2),
    "growth in two clumps of 6 rows": lambda: noisy(CLUMPS, lambda x: np.exp(2 * x), 0.05),
    "a root on doubling sizes, 2% noise": lambda: noisy(DOUBLING, np.sqrt, 0.02, relative=True),
    "a logarithm on doubling sizes": lambda: noisy(DOUBLING, np.log, 0.05),
    "x^1.5 on doubling sizes, 5% noise": lambda: noisy(DOUBLING, lambda x: x**1.5, 0.05, relative=True),
}

MODELS = ["line", "exp", "power", "log"]
STEPS = np.arange(1.0, 13)
SHAPES = {
    "a line, constant noise": lambda: noisy(STEPS, lambda x: 3 + 2 * x, 0.5, "line"),
    "a line, 3% noise": lambda: noisy(STANDARDS, lambda x: 1 + 2 * x, 0.03, "line", relative=True),
    "a decay into constant noise": lambda: noisy(STEPS, lambda x: 20 * np.exp(-x / 3), 0.2, "exp"),
    "growth, 10% noise": lambda: noisy(STEPS, lambda x: np.exp(x / 2), 0.1, "exp", relative=True),
    "a power, constant noise": lambda: noisy(STEPS, lambda x: x**1.5, 0.4, "power"),
}


def degree_outcome(trial):
    x, y, truth, answer = trial
    chosen = lsqfit.fit(x=x, y=y, degree="auto", errors="classical").model.degree
    grid, degrees = np.linspace(x.min(), x.max(), 200), {chosen, *range(min(11, len(set(x)) - 1))}
    misses = {degree: np.linalg.norm(Chebyshev.fit(x, y, degree)(grid) - truth(grid)) for degree in degrees}
    return np.nan if answer is None else chosen == answer, misses[chosen] > 5 * min(misses.values())


def shape_outcome(trial):
    return lsqfit.compare(x=trial.x, y=trial.y, models=MODELS).best.name == trial.answer, np.nan


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 100
    for title, scenes, outcome in (("degree", DEGREES, degree_outcome), (", ".join(MODELS), SHAPES, shape_outcome)):
        print(f"\n| {title} | found | wild |\n|---|---|---|")
        for name, make in scenes.items():
            shares = np.mean([outcome(make()) for _ in range(trials)], axis=0)
            print(
                "|", " | ".join([name, *("" if np.isnan(each) else f"{each:.0%}" for each in shares)]), "|", flush=True
            )
