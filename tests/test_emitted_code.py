import math
import re
import shutil
import subprocess

import numpy as np
import pytest

import lsqfit
from tests.support import close, saved

X = np.arange(12.0)
Y = [5.1, 6.9, 9.4, 10.8, 14.0, 17.3, 19.1, 25.2, 30.7, 35.9, 44.4, 52.0]
CASES = {
    "line": ({"x": X}, {}),
    "degree 6 on years": ({"year": 2011 + X}, {"degree": 6}),
    "timestamps": ({"u": 1.79e9 + 30 * X}, {"degree": 3}),
    "tiny units": ({"x": 1e-80 * (1 + X)}, {"degree": 5}),
    "exp on years": ({"year": 4000 + X}, {"model": "exp"}),
    "power": ({"double": 1 + X}, {"model": "power"}),
    "functions": ({"x": 1 + X}, {"basis": "1/2*x, -x^2, log2(x), abs(x - 4)/pi, ln(x)^3, 1/x"}),
    "hostile names": ({'*/ a"""\\': X, "lambda": X**2, "2 µ": np.sin(X), "lambda ": X**3}, {"all_x": True}),
    "decay on Unix time": ({"t": 1.79e9 + 100 * X}, {"model": "decay"}),
}


@pytest.fixture(params=CASES)
def case(request):
    """A fit, a point, and the fit's value there."""
    columns, options = CASES[request.param]
    fit = lsqfit.fit({**columns, "y": Y}, **options)
    point = [float(values[3] + values[4]) / 2 for values in columns.values()]
    return fit, point, close(fit.predict([point])["fit"][0], digits=11)


def test_python(case):
    fit, point, expected = case
    scope = {}
    exec(fit.emit("python"), scope)
    assert scope["f"](*point) == expected


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_c(case):
    fit, point, expected = case
    main = f'#include <stdio.h>\nint main(void) {{ printf("%.17g", f({", ".join(map(repr, point))})); }}\n'
    subprocess.run(["cc", "-Wall", "-Werror", saved(fit.emit("c") + main, "f.c"), "-o", "f", "-lm"], check=True)
    assert float(subprocess.check_output(["./f"])) == expected


@pytest.mark.skipif(not shutil.which("gnuplot"), reason="needs gnuplot")
def test_gnuplot(case):
    fit, point, expected = case
    script = f'{fit.emit("gnuplot")}set print "-"\nprint sprintf("%.17g", f({", ".join(map(repr, point))}))\n'
    assert float(subprocess.check_output(["gnuplot", saved(script, "f.gp")])) == expected


def test_excel_uses_neither_its_caret_nor_its_log(case):
    fit, point, expected = case
    formula = fit.emit("excel")
    functions = {
        "POWER": pow,
        "LN": math.log,
        "LOG": lambda x, base: math.log(x, base),
        "EXP": math.exp,
        "ABS": abs,
        "PI": lambda: math.pi,
    }
    assert "^" not in formula
    assert (
        eval(formula.removeprefix("="), functions | dict(zip(["A2", "B2", "C2", "D2"], point, strict=False)))
        == expected
    )


def test_latex_escapes_names_and_writes_exponents():
    fit = lsqfit.fit({"a_b %": X * 1e9, "y": Y}, basis="sqrt(x)/2")
    assert r"\frac" in fit.emit("latex")
    assert r"\sqrt{\textrm{a\_b \%}}" in fit.emit("latex")
    assert re.search(r"\d \\times 10\^\{-9\}", lsqfit.fit(x=X * 1e9, y=Y).emit("latex"))
