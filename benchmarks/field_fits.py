"""Non-linear formulas from many fields, piecewise ones among them, beside lmfit and curve_fit.

lsqfit gets no start values. Its peers get their default of 1, and then values within a factor of 2 of the true ones.
"""

import argparse
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from benchmarks.hard_fits import Problem, curve_of, is_solved, outcomes, sample, true_values

_LOADING = "(1-exp(-x/{0}))/(x/{0})"

# fmt: off
PIECEWISE = [
    Problem("yield with a plateau", "min(a+b*x, top)", "a=3100 b=22 top=6400", 0, 280, 24, 0.04),
    Problem("quadratic plateau", "top-b*min(x-k, 0)^2", "top=9.4 b=2e-4 k=165", 0, 300, 28, 0.03),
    Problem("three-phase growth", "min(low+mu*max(x-lag, 0), high)", "low=3 mu=0.45 lag=5.5 high=9", 0, 30, 31, 0.02),
    Problem("two limiting rates", "min(v*x/(x+k), j*x/(x+80))-r", "v=95 k=700 j=36 r=1.5", 40, 1500, 24, 0.005),
    Problem("heating and cooling load", "c+h*max(t1-x, 0)+k*max(x-t2, 0)", "c=12 h=1.9 t1=14 k=2.6 t2=22", -8, 36, 365,
            0.05, "random"),
    Problem("spherical variogram", "n+s*(1.5*min(x/r, 1)-0.5*min(x/r, 1)^3)", "n=0.05 s=0.6 r=900", 50, 1600, 20, 0.03),
    Problem("trapezoid transit", "f-d*min(1, max(0, (w-abs(x-m))/g))", "f=1 d=0.011 w=0.06 m=2459000.31 g=0.015",
            2459000.1, 2459000.5, 300, 0.06),
    Problem("broken power law", "a*((x<k)*(x/k)^p+(x>=k)*(x/k)^q)", "a=3e-11 k=4e4 p=-0.3 q=-1.4", 3e3, 1e6, 60, 0.004,
            "log"),
    Problem("process with dead time", "c+g*(1-exp(-max(x-d, 0)/tau))", "c=21 g=14 d=37 tau=120", 0, 600, 200, 0.02),
    Problem("level shift on a trend", "a+b*x+d*(x>k)", "a=-300 b=0.2 d=-6 k=1987.5", 1950, 2020, 71, 0.08),
    Problem("pulse", "c+h*(x>on)*(x<off)", "c=0.2 h=1.5 on=3.1e-6 off=4.4e-6", 0, 1e-5, 500, 0.15),
    Problem("inversion recovery", "abs(a-b*exp(-x/t1))", "a=820 b=1590 t1=950", 50, 5000, 14, 0.02, "log"),
    Problem("absorption edge", "a*sqrt(max(x-gap, 0))+c", "a=3e4 gap=3.21 c=500", 2.8, 3.8, 120, 0.01),
    Problem("insect development", "a*x*max(x-t0, 0)*sqrt(max(tm-x, 0))", "a=4e-5 t0=9.5 tm=36.3", 5, 40, 36, 0.03),
]
SMOOTH = [
    Problem("soil water retention", "r+(s-r)/(1+(a*x)^n)^(1-1/n)", "r=0.07 s=0.43 a=0.036 n=1.56", 1, 15000, 16, 0.01,
            "log"),
    Problem("Carreau-Yasuda viscosity", "b+a*(1+(t*x)^p)^((n-1)/p)", "b=2 a=1800 t=0.7 p=1.4 n=0.3", 0.01, 1e4, 40,
            0.002, "log"),
    Problem("stress relaxation in decades", "log10(g+a*exp(-x/t1)+b*exp(-x/t2)+c*exp(-x/t3))",
            "g=2e4 a=1e9 t1=0.01 b=3e7 t2=1 c=8e5 t3=90", 1e-3, 1e3, 60, 0.004, "log"),
    Problem("Svensson yield curve", f"a+b*{_LOADING.format('t')}+c*({_LOADING.format('t')}-exp(-x/t))"
            f"+d*({_LOADING.format('u')}-exp(-x/u))", "a=4 b=-2 t=0.9 c=-3 d=4 u=8", 0.25, 30, 30, 0.003, "log"),
    Problem("volatility smile", "sqrt(a+b*(r*(x-m)+sqrt((x-m)^2+s^2)))", "a=0.02 b=0.2 r=-0.5 m=0.05 s=0.15",
            -0.8, 0.6, 30, 0.005),
    Problem("Bass diffusion", "m*(1-exp(-(p+q)*x))/(1+q/p*exp(-(p+q)*x))", "m=4e7 p=0.008 q=0.42", 1, 20, 20),
    Problem("galaxy in magnitudes", "-2.5*log10(a*exp(-(x/r)^(1/n))+b*exp(-x/h))", "a=4e-6 r=0.05 n=2.5 b=6e-9 h=25",
            0.5, 120, 60, 0.003, "log"),
    Problem("supernova light curve", "a*exp(-(x-t0)/fall)/(1+exp(-(x-t0)/rise))+c", "a=900 t0=59310 fall=28 rise=3 c=4",
            59270, 59420, 50, 0.02, "random"),
    Problem("aftershock rate", "k/(x+c)^p+b", "k=240 c=0.06 p=1.15 b=2", 0.01, 300, 50, 0.002, "log"),
    Problem("seasonal fish growth", "L*(1-exp(-k*(x-t0)-c*k/(2*pi)*sin(2*pi*(x-s))))",
            "L=62 k=0.35 t0=-0.3 c=0.8 s=0.2", 0.2, 7, 150, 0.01, "random"),
    Problem("psychometric function", "g+(1-g-lapse)*erfc(-(x-m)/(s*sqrt(2)))/2", "g=0.5 lapse=0.03 m=-1.8 s=0.2", -2.6,
            -1, 15, 0.03),
    Problem("Antoine vapour pressure", "10^(a-b/(x+c))", "a=8.07 b=1730 c=233", 1, 100, 25, 0.001),
    Problem("equation of state", "e+9*v*b/16*(((v/x)^(2/3)-1)^3*p+((v/x)^(2/3)-1)^2*(6-4*(v/x)^(2/3)))",
            "e=-10.8 v=40.9 b=0.55 p=4.3", 33, 50, 13, 0.002),
    Problem("thermistor", "1/(a+b*log(x)+c*log(x)^3)", "a=1.13e-3 b=2.34e-4 c=8.8e-8", 300, 3e5, 20, 0.0005, "log"),
    Problem("Tafel plot", "log10(i*exp(a*x)+j*exp(-b*x)+leak)", "i=1e-8 a=22 j=3e-7 b=14 leak=2e-6", -0.6, 0.6, 80),
    Problem("dielectric loss", "d*(x*t)^a*sin(a*pi/2)/(1+2*(x*t)^a*cos(a*pi/2)+(x*t)^(2*a))+s/x",
            "d=40 t=3e-6 a=0.8 s=900", 1e2, 1e9, 70, 0.01, "log"),
    Problem("fluorescence correlation", "(1+f*exp(-x/t))/(n*(1+x/d)*sqrt(1+x/(25*d)))+c",
            "f=0.25 t=3e-6 n=4 d=2e-4 c=1", 2e-7, 1, 150, 0.01, "log"),
    Problem("tight binding", "f+d*(p+x+k-sqrt((p+x+k)^2-4*p*x))/(2*p)", "f=60 d=140 p=5e-8 k=8e-9", 1e-9, 1e-6, 24,
            0.005, "log"),
    Problem("protein unfolding", "(a+b*x+(c+d*x)*exp(h*(1/m-1/x)))/(1+exp(h*(1/m-1/x)))",
            "a=-30 b=0.03 c=2 d=-0.02 h=4.5e4 m=331", 290, 365, 76),
    Problem("tyre force", "d*sin(c*atan(b*x-e*(b*x-atan(b*x))))", "d=4200 c=1.6 b=11 e=0.5", -0.5, 0.5, 80),
    Problem("Airy pattern", "a*(2*j1(k*(x-m))/(k*(x-m)))^2+c", "a=4e4 k=0.31 m=251.37 c=300", 180, 330, 151),
    Problem("Voigt doublet", "a*voigt(x-m, s, g)+b*voigt(x-n, s, g)+c", "a=900 m=84 s=0.3 g=0.17 b=680 n=87.7 c=40", 80,
            92, 240),
    Problem("transmission through two bands", "i*exp(-a/(1+((x-m)/g)^2)-b/(1+((x-n)/h)^2))",
            "i=95 a=3 m=1715 g=9 b=0.8 n=1640 h=20", 1500, 1850, 350),
    Problem("tailing chromatographic peak", "a/t*exp(s^2/(2*t^2)-(x-m)/t)*erfc((s/t-(x-m)/s)/sqrt(2))+c",
            "a=50 t=0.12 s=0.04 m=7.3 c=3", 6.5, 9, 250),
    Problem("human height", "h-2*(h-g)/(exp(p*(x-t))+exp(q*(x-t)))", "h=175 g=163 p=0.11 t=14.6 q=1.2",
            2, 20, 37, 0.004),
    Problem("mortality by age", "log(a*exp(-b*x)+c+d*exp(-((x-m)/w)^2)+g*exp(h*x))",
            "a=5e-3 b=1.5 c=1e-4 d=7e-4 m=22 w=5 g=2e-5 h=0.1", 0, 95, 96, 0.005),
]
# fmt: on
PROBLEMS = PIECEWISE + SMOOTH


def by_curve_fit(curve: Callable[[Any], Any], y: Any, start: Any) -> Any:
    return optimize.curve_fit(lambda _, *values: curve(values), np.arange(len(y)), y, start)[0]


def by_lmfit(curve: Callable[[Any], Any], y: Any, start: Any) -> Any:
    import lmfit

    parameters = lmfit.create_params(**{f"p{place}": value for place, value in enumerate(start)})
    found = lmfit.minimize(lambda each: curve(np.array(each)) - y, parameters)
    return np.array(found.params)


def peer_solves(peer: Callable[..., Any], problem: Problem, seed: int, *, is_told: bool) -> bool:
    (x, y, target), truth = sample(problem, seed), true_values(problem)
    curve = curve_of(problem, x)
    factors = 2 ** np.random.default_rng(seed).uniform(-1, 1, len(truth))
    # Someone who has seen the plot does not put a peak outside it.
    is_place = (problem.low < truth) & (truth < problem.high)
    guess = np.where(is_place, np.clip(truth * factors, *(truth + np.ptp(x) / 10 * np.c_[[-1, 1]])), truth * factors)
    try:
        found = peer(curve, y, guess if is_told else np.ones(len(truth)))
    except (RuntimeError, ValueError):
        return False
    return is_solved(float(((curve(found) - y) ** 2).sum()), target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="noise samples for each problem")
    seeds = range(parser.parse_args().seeds)
    warnings.simplefilter("ignore")
    results = list(outcomes(PROBLEMS, seeds))
    for problem, outcome, _ in results:
        if outcome != "solved":
            print(f"{problem.name}: {outcome}")
    table = {"lsqfit, no starts": [outcome == "solved" for _, outcome, _ in results]}
    for is_told, starts in ((False, "starts of 1"), (True, "rough starts")):
        for name, peer in (("lmfit", by_lmfit), ("curve_fit", by_curve_fit)):
            table[f"{name}, {starts}"] = [
                peer_solves(peer, problem, seed, is_told=is_told) for problem in PROBLEMS for seed in seeds
            ]
    piecewise = len(PIECEWISE) * len(seeds)
    print(f"\n| solved | {len(PIECEWISE)} piecewise | {len(SMOOTH)} smooth | all |\n|---|---|---|---|")
    for name, solved in table.items():
        shares = (np.mean(part) for part in (solved[:piecewise], solved[piecewise:], solved))
        print(f"| {name} | {' | '.join(f'{share:.0%}' for share in shares)} |")


if __name__ == "__main__":
    main()
