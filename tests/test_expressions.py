import numpy as np
import pytest

from lsqfit import UsageError
from lsqfit.expressions.calculus import derivative
from lsqfit.expressions.evaluate import Points, evaluate, exact_columns
from lsqfit.expressions.parse import FUNCTIONS, parse
from lsqfit.expressions.tree import column, leaves
from lsqfit.expressions.write import write
from tests.support import close


def value(node, x):
    return evaluate([node], {column("x"): np.float64(x)})[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("-x^2", -9), ("2^3^2", 512), ("x**-1*6", 2), ("1/2", 0.5), ("ln(exp(x))", 3), ("07 − x×2", 1)],
)
def test_precedence_and_spellings(text, expected):
    assert value(parse(text, "-y"), 3) == close(expected, digits=15)


def test_names_that_python_would_refuse_or_rewrite():
    node = parse("lambda*yield + µ + `mass [kg]` + Sepal.Length + `pi` + pi", "--model")
    assert leaves("column", node) == ("lambda", "yield", "µ", "mass [kg]", "Sepal.Length", "pi")


@pytest.mark.parametrize(
    "text", ["a - (b - c)", "a/(b*c)", "(-a)^2", "-(a + b)*c", "a^(b^c)", "(a^b)^c", "a*(-b)", "`a b` + `c``d`"]
)
def test_what_is_written_reads_back_as_the_same_tree(text):
    node = parse(text, "-y")
    assert parse(write(node), "-y") is node


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "x.real()",
        "x[0]",
        "x if x else x",
        "2x",
        "x < 1",
        "sin(x, x)",
        "",
        "x +",
        "1e999",
        "x // 2",
        "(" * 99 + "x" + ")" * 99,
        "x+" * 3000 + "x",
        "-" * 900 + "x",
    ],
    ids=lambda text: text[:20],
)
def test_anything_else_is_refused(text):
    with pytest.raises(UsageError, match="cannot be read"):
        parse(text, "--basis")


def test_a_long_sum_is_no_deep_nesting():
    node = parse("+".join(["x"] * 900), "--model")
    assert value(node, 1) == value(derivative(node, column("x")), 1) == 900


@pytest.mark.parametrize("text", [*(f"{name}(x/2)" for name in FUNCTIONS), "x^x", "1/(1 - x)^3", "-2^x"])
def test_derivatives_and_wide_values_agree_with_float64(text):
    node = parse(text, "-y")
    assert value(derivative(node, column("x")), 0.7) == close(
        (value(node, 0.70001) - value(node, 0.69999)) / 2e-5, digits=7
    )
    (wide,) = exact_columns([node], Points({"x": np.array([0.7])}))
    assert wide.integers[0] / wide.denominator == close(value(node, 0.7), digits=14)
