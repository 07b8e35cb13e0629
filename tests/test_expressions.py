import math

import numpy as np
import pytest

from lsqfit import UsageError
from lsqfit.expressions.calculus import derivative, linear_parameters
from lsqfit.expressions.evaluate import Points, evaluate, exact_columns, float_columns
from lsqfit.expressions.functions import FUNCTIONS, PUBLIC
from lsqfit.expressions.parse import parse
from lsqfit.expressions.tree import call, column, label, leaves, level, parameter, substituted
from lsqfit.expressions.write import write
from lsqfit.read.table import Labels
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
    "text",
    [
        "a - (b - c)",
        "a/(b*c)",
        "(-a)^2",
        "-(a + b)*c",
        "a^(b^c)",
        "(a^b)^c",
        "a*(-b)",
        "`a b` + `c``d`",
        "a*(0 < x <= b + 1)",
        "max(a, -b, 2)^2",
        "gamma*gamma(a)",
    ],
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
        "y = 2*x",
        "x, 1",
        "max(x)",
        "max(*x, 1)",
        "_hyp0f1(1, x)",
        "factor(2, x)",
        "x - 1990-01-01",
        "x + 'a'",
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


CALLS = [f"{name}({', '.join(['x/2', 'x^2', '1 - x'][: FUNCTIONS[name].arity])})" for name in PUBLIC]
AWKWARD = ["x^x", "1/(1 - x)^3", "-2^x", "lgamma(-x)", "voigt(x, -x, -x)", "voigt(x, x/1e5, x^2)", "x*(x > 0.5)"]
AWKWARD += ["(3/(1 + x))^x", "(x/(1 + x))^x"]


@pytest.mark.parametrize("text", CALLS + AWKWARD)
def test_derivatives_and_wide_values_agree_with_float64(text):
    node = parse(text, "-y")
    for _ in range(2):
        slope = derivative(node, column("x"))
        assert value(slope, 0.7) == close((value(node, 0.70001) - value(node, 0.69999)) / 2e-5, digits=7)
        (wide,) = exact_columns([node], Points({"x": np.array([0.7])}))
        assert int(wide.integers[0]) / wide.denominator == close(value(node, 0.7), digits=13)
        node = slope


@pytest.mark.parametrize(
    ("text", "x", "expected", "slope"),
    [
        ("sinc(x)", 0, 1, 0),
        ("sinc(x)", 1e-9, 1, -1e-9 / 3),
        ("j1(x)", 0, 0, 0.5),
        ("(0/x)^(1/2)", 2, 0, 0),
        ("gamma(x)", 1, 1, -np.euler_gamma),
        ("atan2(x, -1)", 0, math.pi, -1),
        ("voigt(x, 0, 2)", 2, 1 / (4 * math.pi), -1 / (8 * math.pi)),
        ("voigt(x, 1, 0)", 1, math.exp(-0.5) / math.sqrt(math.tau), -math.exp(-0.5) / math.sqrt(math.tau)),
    ],
)
def test_known_values_and_slopes(text, x, expected, slope):
    node = parse(text, "-y")
    assert [value(node, x), value(derivative(node, column("x")), x)] == close([expected, slope], digits=13)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("x > 0.1", [0, 0, 1]), ("x >= 0.1", [0, 1, 1]), ("0 < x < 0.3", [0, 1, 0]), ("floor(x*10)", [0, 1, 3])],
)
def test_steps_fall_where_the_decimals_say_in_both_arithmetics(text, expected):
    node, points = parse(text, "-y"), Points({"x": np.array([0, 0.1, 0.3])})
    (wide,) = exact_columns([node], points)
    assert float_columns([node], points)[0].tolist() == [top / wide.denominator for top in wide.integers] == expected


def test_a_comparison_with_a_missing_value_is_missing():
    assert math.isnan(value(parse("2*(x > 1)", "-y"), math.nan))


def test_the_place_of_a_step_is_no_linear_parameter():
    a, b, c = map(parameter, "abc")
    formula = substituted(parse("a + b*(x > c)", "--model"), {column(each.text): each for each in (a, b, c)})
    assert linear_parameters(formula, [c, a, b]) == [a, b]


def test_text_is_compared_and_survives_being_written():
    odd = """5" o'clock ("""
    points = Points({}, labels={"a": Labels.of(["u", odd, "v"]), "b": Labels.of(["v", odd, "v"])})
    nodes = [level("a", odd), call("==", label("a"), label("b"))]
    assert [parse(write(node), "", is_ours=True) for node in nodes] == nodes
    assert np.array(float_columns(nodes, points)).tolist() == [[0, 1, 0], [0, 1, 1]]
    assert [[top / each.denominator for top in each.integers] for each in exact_columns(nodes, points)] == [
        [0, 1, 0],
        [0, 1, 1],
    ]


@pytest.mark.parametrize("date", ["1990-01-01", "1990-01-01T12:30", "1990-01-01 12:30:05.5+01:00"])
def test_a_bare_date_is_no_subtraction(date):
    bare, in_quotes = (parse(f"t >= {text} and t < 3", "--where", condition=True) for text in (date, repr(date)))
    assert bare is in_quotes
