"""Synthetic non-linear problems in awkward units, fitted without start values.

A problem counts as solved if the SSE is at most that of a fit started from the true parameters.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

import lsqfit

UNIX = 1.79e9


class Problem(NamedTuple):
    name: str
    formula: str
    truth: str
    low: float
    high: float
    rows: int = 200
    noise: float = 0.01  # a share of y's range
    spacing: str = "even"


PEAK = "exp(-(x-m{0})^2/(2*s{0}^2))"
PROBLEMS = [
    Problem("decay in picoamperes", "a*exp(-x/tau)+c", "a=3e-12 tau=2e-6 c=4e-13", 0, 1e-5),
    Problem("fast decay, long record", "a*exp(-k*x)+c", "a=5 k=0.8 c=1", 0, 400, 3000),
    Problem("decay on Unix time", f"a*exp(-(x-{UNIX})/tau)+c", "a=20 tau=900 c=18", UNIX, UNIX + 5000),
    Problem("two decays", "a*exp(-x/t1)+b*exp(-x/t2)", "a=10 t1=3e-9 b=2 t2=4e-8", 0, 2e-7, 400, 0.002),
    Problem(
        "three decays",
        "a*exp(-x/t1)+b*exp(-x/t2)+c*exp(-x/t3)",
        "a=5 t1=1 b=3 t2=12 c=1 t3=150",
        0.05,
        600,
        200,
        0.001,
        "log",
    ),
    Problem("stretched exponential", "a*exp(-(x/tau)^beta)", "a=7e5 tau=3e-4 beta=0.6", 1e-6, 5e-3, 80, 0.005, "log"),
    Problem("Weibull rate", "a*(1-exp(-k*x^n))", "a=1 k=2e-9 n=2.7", 10, 4000),
    Problem("absorption", "a*ka/(ka-ke)*(exp(-ke*x)-exp(-ka*x))", "a=40 ka=1.3 ke=0.11", 0.1, 36, 30),
    Problem("Arrhenius", "a*exp(-E/(8.314*x))", "a=4e11 E=85000", 290, 370, 20),
    Problem("diode", "i0*(exp(x/(n*0.02585))-1)", "i0=2e-12 n=1.6", 0.3, 0.75, 40),
    Problem("Planck", "a/(x^5*(exp(0.014388/(x*T))-1))", "a=1e-20 T=5200", 2e-7, 3e-6),
    Problem("power with offset", "a*x^b+c", "a=3e-7 b=1.8 c=12", 100, 1e5, 60),
    Problem("critical exponent", "a*(tc-x)^b", "a=2 tc=631 b=0.36", 500, 629, 60, 0.003),
    Problem("shifted logarithm", "a*log(x-x0)+c", "a=3 x0=1987 c=1", 1990, 2025, 36),
    Problem(
        "narrow peak at gigahertz",
        "a*" + PEAK.format("") + "+c",
        "a=2e-9 m=9.1926e9 s=4e3 c=1e-10",
        9.192e9,
        9.193e9,
        2000,
    ),
    Problem("needle in 200,000 rows", "a*" + PEAK.format("") + "+c", "a=1 m=71234 s=9 c=5", 0, 1e5, 200_000, 0.05),
    Problem("faint peak", "a*" + PEAK.format("") + "+c", "a=1 m=660 s=6 c=50", 400, 800, 4000, 0.7),
    Problem("dip on a slope", "b*x+c-a*" + PEAK.format(""), "a=4 m=1550.2 s=0.03 b=2 c=-3000", 1549, 1552, 600),
    Problem("peak on Unix time", "a*" + PEAK.format(""), f"a=300 m={UNIX + 4e4} s=1500", UNIX, UNIX + 86400),
    Problem(
        "two overlapping peaks", f"a*{PEAK.format(1)}+b*{PEAK.format(2)}", "a=5 m1=510 s1=8 b=3 m2=528 s2=11", 450, 600
    ),
    Problem(
        "four peaks",
        "+".join(f"a{n}*{PEAK.format(n)}" for n in "1234") + "+c",
        "a1=9 m1=120 s1=4 a2=3 m2=300 s2=15 a3=6 m3=340 s3=7 a4=1.5 m4=800 s4=30 c=1",
        0,
        1000,
        1000,
    ),
    Problem("Lorentzian dip", "c-a*g^2/((x-x0)^2+g^2)", "c=1 a=0.03 g=3e6 x0=2.87e9", 2.7e9, 3e9, 600, 0.05),
    Problem(
        "two Lorentzians", "a/(1+((x-m)/g)^2)+b/(1+((x-n)/h)^2)", "a=1 m=1350 g=40 b=2 n=1582 h=12", 1000, 2000, 500
    ),
    Problem(
        "pseudo-Voigt", "a*(e/(1+((x-m)/w)^2)+(1-e)*exp(-0.693*((x-m)/w)^2))", "a=900 e=0.4 m=28.44 w=0.06", 27, 30, 400
    ),
    Problem("Fano line", "a*(q+(x-e)/g)^2/(1+((x-e)/g)^2)+c", "a=1 q=2.5 e=60.15 g=0.02 c=3", 59.8, 60.5, 300),
    Problem("log-normal", "a/x*exp(-(log(x)-m)^2/(2*s^2))", "a=1e-3 m=-15 s=0.5", 2e-8, 5e-6, 100, 0.01, "log"),
    Problem("resonance", "a/sqrt((w^2-x^2)^2+(g*x)^2)", "a=1e9 w=32768 g=150", 30000, 36000, 300),
    Problem("sine, 60 cycles", "a*sin(w*x+p)+c", "a=2 w=37.7 p=1 c=5", 0, 10, 500, 0.1),
    Problem("sine at gigahertz", "a*sin(2*pi*f*x+p)", "a=1e-3 f=2.4e9 p=-2", 0, 2e-8, 1000, 0.1),
    Problem(
        "daily cycle on Unix time",
        "a*sin(2*pi*x/T+p)+c",
        "a=6 T=86400 p=0.5 c=14",
        UNIX,
        UNIX + 1.2e6,
        700,
        0.1,
        "random",
    ),
    Problem(
        "delayed cosine on Unix time", "a*cos(w*(x-t0))+c", f"a=1 w=0.0123 t0={UNIX + 100} c=0", UNIX, UNIX + 9000, 400
    ),
    Problem("fast sine on sparse samples", "a*sin(w*x+p)+c", "a=1 w=3.1 p=0 c=0", 0, 1000, 80, 0.03, "random"),
    Problem("mains hum, 100,000 rows", "a*sin(2*pi*f*x+p)+c", "a=1 f=50.02 p=1 c=0", 0, 100, 100_000, 0.3),
    Problem("sine on a trend", "a*sin(w*x+p)+b*x+c", "a=3 w=6.283 p=0.3 b=2 c=-3600", 1960, 2020, 720),
    Problem("damped oscillation", "a*exp(-x/tau)*cos(w*x+p)+c", "a=1 tau=3e-6 w=2e7 p=0.7 c=0.2", 0, 1.5e-5, 800, 0.02),
    Problem("damped, by its constants", "a*exp(-z*w*x)*sin(w*sqrt(1-z^2)*x+p)", "a=4 z=0.06 w=310 p=1", 0, 0.3, 400),
    Problem("beats", "a*sin(w*x+p)+b*sin(v*x+q)", "a=1 w=2764 p=0 b=0.8 v=2790 q=2", 0, 0.6, 3000, 0.03),
    Problem("beats as a product", "a*cos(w*x+p)*cos(v*x+q)", "a=2 w=50 p=1 v=2.2 q=0.4", 0, 8, 800, 0.03),
    Problem("fast beats", "a*sin(w*x+p)*sin(v*x+q)+c", "a=2 w=310 p=1 v=41 q=0.4 c=3", 0, 3, 900, 0.03),
    Problem(
        "three tones", "a*sin(u*x+p)+b*sin(v*x+q)+c*sin(w*x+r)", "a=3 u=2 p=1 b=1 v=17 q=2 c=0.4 w=41 r=3", 0, 20, 900
    ),
    Problem("Rabi flops", "a*sin(w*x/2)^2*exp(-x/T)+c", "a=0.9 w=6e7 T=8e-7 c=0.05", 0, 1e-6, 250, 0.03),
    Problem("chirp", "a*sin(w*x+k*x^2+p)", "a=1 w=20 k=3 p=0.5", 0, 4, 600, 0.03),
    Problem("single slit", "a*(sin(k*(x-m))/(k*(x-m)))^2+c", "a=1 k=900 m=0.01231 c=0.02", 0, 0.03, 300),
    Problem("wave packet", "a*" + PEAK.format("") + "*cos(w*x+p)", "a=1 m=4e-13 s=5e-14 w=4e14 p=1", 0, 1e-12, 1000),
    Problem("logistic on years", "L/(1+exp(b-k*x))", "L=8e9 b=160.4 k=0.08", 1950, 2060, 56),
    Problem("step on Unix time", "a*erf((x-m)/w)+c", f"a=5 m={UNIX + 700} w=12 c=20", UNIX, UNIX + 3600, 1000),
    Problem("two steps", "a*tanh((x-m)/w)+b*tanh((x-n)/v)+c", "a=1 m=310 w=4 b=0.5 n=355 v=2 c=0", 280, 380, 300),
    Problem("Gompertz", "a*exp(-b*exp(-k*x))", "a=2e9 b=9 k=0.35", 0, 24, 25),
    Problem("Hill in nanomoles", "v*x^n/(k^n+x^n)", "v=100 k=4e-8 n=1.7", 1e-10, 1e-5, 24, 0.02, "log"),
    Problem("dose on a log scale", "lo+(hi-lo)/(1+10^((e-x)*h))", "lo=5 hi=95 e=-7.3 h=-1.2", -10, -4, 24, 0.02),
    Problem(
        "five-parameter logistic", "d+(a-d)/(1+(x/c)^b)^g", "a=0.05 d=3 c=80 b=1.3 g=0.6", 0.5, 5000, 32, 0.003, "log"
    ),
    Problem("substrate inhibition", "v*x/(k+x+x^2/ki)", "v=3e-6 k=2e-4 ki=8e-3", 1e-5, 0.05, 24, 0.01, "log"),
    Problem("low-pass filter", "g/sqrt(1+(x/f)^2)", "g=10 f=1.6e5", 100, 1e8, 50, 0.01, "log"),
    Problem("Lennard-Jones", "4*e*((s/x)^12-(s/x)^6)", "e=1.65e-21 s=3.4e-10", 3.2e-10, 9e-10, 50),
    Problem("Morse", "d*(1-exp(-a*(x-r)))^2+c", "d=4.7 a=1.9e10 r=7.4e-11 c=-4.7", 4e-11, 4e-10, 60),
]


FUNCTIONS = {
    **vars(np),
    **{name: getattr(special, name) for name in ("erf", "erfc", "j1")},
    "min": np.minimum,
    "max": np.maximum,
    "voigt": special.voigt_profile,
}


def true_values(problem: Problem) -> Any:
    return np.array([pair.split("=")[1] for pair in problem.truth.split()], float)


def curve_of(problem: Problem, x: Any) -> Callable[[Any], Any]:
    """Our own formula as a function of its parameters, through numpy alone."""
    names = [pair.split("=")[0] for pair in problem.truth.split()]
    code = compile(problem.formula.replace("^", "**"), problem.name, "eval")
    return lambda parameters: eval(code, FUNCTIONS, {"x": x, **dict(zip(names, parameters, strict=True))})


def is_solved(sse: float, target: float) -> bool:
    return sse <= target * (1 + 1e-6)


def sample(problem: Problem, seed: int) -> tuple[Any, Any, float]:
    """x, y, and the SSE that is to be reached."""
    rng, ends = np.random.default_rng(seed), (problem.low, problem.high, problem.rows)
    x = (
        np.sort(rng.uniform(*ends))
        if problem.spacing == "random"
        else (np.geomspace if problem.spacing == "log" else np.linspace)(*ends)
    )
    truth, curve = true_values(problem), curve_of(problem, x)
    sd = problem.noise * np.ptp(curve(truth))
    y = curve(truth) + rng.normal(0, sd, len(x))
    scales = np.where(truth == 0, sd, np.abs(truth))
    with np.errstate(all="ignore"):
        best = optimize.least_squares(lambda steps: (curve(truth + steps * scales) - y) / sd, 0 * truth, x_scale="jac")
    return x, y, 2 * best.cost * sd**2


def outcomes(problems: list[Problem], seeds: range) -> Iterator[tuple[Problem, str, float]]:
    for problem in problems:
        for seed in seeds:
            x, y, target = sample(problem, seed)
            started = time.perf_counter()
            try:
                fit = lsqfit.fit({"x": x, "y": y}, model=problem.formula, errors="classical")
                outcome = "solved" if is_solved(fit.sse, target) else f"a worse minimum ({fit.sse / target:.3g}x)"
            except lsqfit.FitError:
                outcome = "refused"
            yield problem, outcome, time.perf_counter() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="noise samples for each problem")
    results = list(outcomes(PROBLEMS, range(parser.parse_args().seeds)))
    for failed, outcome, _ in results:
        if outcome != "solved":
            print(f"{failed.name}: {outcome}")
    seconds = [each for _, _, each in results]
    solved = sum(outcome == "solved" for _, outcome, _ in results)
    print(
        f"{solved} of {len(results)} solved ({len(PROBLEMS)} problems); "
        f"median {np.median(seconds):.2f} s, slowest {max(seconds):.2f} s"
    )
