"""Which model the options ask for: a polynomial, a list of terms, a named model or a formula of the user's own."""

import math
import re
from collections.abc import Sequence

from lsqfit.design import forms
from lsqfit.design.forms import Formula, Linear, from_formula, linear_form, refuse_factor
from lsqfit.errors import UsageError, listing, quoted
from lsqfit.expressions.functions import COMPARISONS
from lsqfit.expressions.tree import ZERO, Node, call, in_order, leaves, parameter, substituted
from lsqfit.expressions.write import write
from lsqfit.model import named
from lsqfit.model.curves import Design
from lsqfit.model.named import POLYNOMIAL
from lsqfit.model.response import LogResponse
from lsqfit.options import Spec
from lsqfit.read.columns import Choice, Chooser, X
from lsqfit.read.dataset import Table

_LOOKS_LOGGED = r"(?i)(?:log|ln)(?:10|2)?(?:\b|_|dose|conc)"


def with_slope_named(spec: Spec, xs: Sequence[Choice]) -> Spec:
    """--fix takes `slope` for a line's coefficient, as --get and --derive do. The model calls that after its x."""
    plain = plainly_spelled(spec)
    is_line = len(xs) == 1 and not spec.basis and plain.degree in (None, 1) and plain.model in (None, *POLYNOMIAL)
    if not is_line or "slope" not in spec.fix or xs[0].label in spec.fix:
        return spec
    return spec._replace(fix={xs[0].label if name == "slope" else name: value for name, value in spec.fix.items()})


def model_form(
    spec: Spec, xs: list[Choice], terms: list[Choice], formula: Node | None, table: Table
) -> Linear | Formula:
    """`terms` are those of --basis. Categories, splines and surfaces are loaded on need."""
    spec = plainly_spelled(spec)
    if formula is not None:
        refuse_factor(formula)
        return own_model(spec, formula, xs)
    texts = {each.name for each in table.columns if each.kind == "text"}
    nodes = in_order(*(term.node for term in terms or xs))
    if any(node.op == "factor" or (node.op == "column" and node.text in texts) for node in nodes):
        from lsqfit.design.categories import categories_in, with_categories

        if categories := categories_in(terms or xs, table):
            _check_takes_categories(spec, quoted(next(iter(categories.values())).name))
            return with_categories("basis" if terms else "multiple", terms or xs, categories, spec)
        for term in terms or xs:
            refuse_factor(term.node)
    return forms.combination("basis", terms, spec) if terms else _curve_of(xs, spec)


def _check_takes_categories(spec: Spec, name: str) -> None:
    if _takes_one_x(spec) or spec.degree not in (None, 1):
        raise UsageError(
            f"This model needs numbers, and {name} is text or a category. "
            f"For a curve for each level, use lsqfit fit --by {name}; or list the terms with --basis."
        )
    if spec.sigma_x:
        raise UsageError(f"--sigma-x needs a model of one number. Fit each level on its own, with --by {name}.")


def _curve_of(xs: list[Choice], spec: Spec) -> Linear | Formula:
    if len(xs) > 1 and (_takes_one_x(spec) or spec.degree == 0):
        raise UsageError("This model takes one x. For several, give --degree 2 or more, or --basis 'a, b, a*b'.")
    if spec.model == "spline":
        from lsqfit.design.splines import spline

        return spline(xs[0], spec)
    if is_named(spec):
        return named_model(spec, xs[0])
    if len(xs) == 1:
        return forms.polynomial(spec, xs[0])
    if spec.degree in (None, 1):
        return forms.combination("multiple", xs, spec)
    from lsqfit.design.surfaces import surface

    return surface(xs, spec)


def _takes_one_x(spec: Spec) -> bool:
    return is_named(spec) or spec.model == "spline"


def is_of_counts(spec: Spec) -> bool:
    """Whether the options ask for the likelihood of counts, as --sigma 'sqrt(fit)' does."""
    is_poisson = re.fullmatch(r"sqrt\(fit\)|fit(\^|\*\*)0?\.5", (spec.sigma or "").replace(" ", ""))
    return bool(spec.family or (is_poisson and not spec.sigma_x))


def is_named(spec: Spec) -> bool:
    """Whether --model names a curve of one x, other than a polynomial."""
    return spec.model in named.FORMULAS


def plainly_spelled(spec: Spec) -> Spec:
    """--model quadratic as --degree 2, and so on."""
    degree = named.DEGREES.get(spec.model or "")
    return spec if degree is None else spec._replace(model=None, degree=None if degree == 1 else degree)


def named_model(spec: Spec, x: Choice) -> Linear | Formula:
    assert spec.model is not None
    shape = named.single(spec.model)
    formula = substituted(shape.formula, {X: x.node})
    if spec.model == "log" and spec.through_origin:
        return from_formula("log", substituted(formula, {parameter("a"): ZERO}), spec._replace(through_origin=False))
    if spec.model in named.LOG_TRANSFORMED and not (spec.direct or is_of_counts(spec)):
        line = _line_in_logarithms(spec.model, spec, x)
        return line._replace(text=write(formula), response=LogResponse(), figures=shape.figures)
    return _described(from_formula(spec.model, formula, spec), shape, [x])


def own_formula(spec: Spec, chooser: Chooser) -> Node | None:
    """The formula that --model gives, unless it is just a name."""
    if spec.model is None or spec.model in named.NAMES:
        return None
    is_a_word = re.fullmatch(r"\w+(?:[- ]\w{2,})?", spec.model.strip()) is not None
    if is_a_word and not any(word == "x" or word in chooser.kinds for word in re.findall(r"\w+", spec.model)):
        raise _neither(spec.model, chooser)
    formula = named.written(spec.model, chooser.kinds).formula
    if not leaves("column", formula):
        raise _neither(spec.model, chooser)
    if formula.op in COMPARISONS:
        raise UsageError(
            f"--model {quoted(spec.model)} is a comparison as a whole. Give the right-hand side alone, "
            "with any comparison in brackets, as in 'a + b*(x > x0)'."
        )
    if "e" not in {*spec.fix, *spec.start, *spec.bounds} and _reads_as_exponential(formula):
        raise UsageError(
            "--model: e would be a parameter here. For the exponential, write exp(...) in place of e^(...). "
            "For a base to be fitted, give it another name."
        )
    return formula


def _reads_as_exponential(formula: Node) -> bool:
    """As a*e^(b*x) does. In a + e^2*x, e is plainly a parameter."""
    powers = (node.args for node in in_order(formula) if node.op == "^")
    return any(base == parameter("e") and leaves("column", exponent) for base, exponent in powers)


def own_model(spec: Spec, formula: Node, xs: Sequence[Choice]) -> Linear | Formula:
    """`formula` is `own_formula`, bound to the table."""
    shape = named.written(spec.model or "", {*leaves("column", formula), *leaves("label", formula)})
    return _described(from_formula("formula", formula, spec), shape, xs)


def _described(model: Linear | Formula, shape: named.Named, xs: Sequence[Choice]) -> Linear | Formula:
    model = model._replace(meanings=shape.meanings, figures=shape.figures)
    of_doses = next((name for name in shape.shapes if name in named.OF_DOSES), None)
    if of_doses is None or not xs:
        return model
    if re.match(_LOOKS_LOGGED, xs[0].label):
        raise UsageError(
            f"{of_doses} takes doses as they are, and {quoted(xs[0].label)} looks like their logarithm. "
            f"For log10 doses, use --model dose-response. If they are plain, use --model '{named.FORMULAS[of_doses]}'."
        )
    return model._replace(doses=xs[0].node) if isinstance(model, Formula) else model


def _line_in_logarithms(kind: str, spec: Spec, x: Choice) -> Linear:
    if spec.through_origin:
        raise UsageError(f"--through-origin does not apply to --model {kind}. To hold a at 1, give --fix a=1.")
    if spec.fix.get("a") == 0:
        raise UsageError("--fix a=0 leaves nothing to fit.")
    on_log_scale = {name: math.log(abs(value)) if name == "a" else value for name, value in spec.fix.items()}
    design = Design((x.node if kind == "exp" else call("log", x.node),), 1)
    return linear_form(kind, design, [("a", 0), ("b", 1)], spec._replace(fix=on_log_scale))


def _neither(text: str, chooser: Chooser) -> UsageError:
    meant = named.nearest(text)
    advice = f"Did you mean {meant}?" if meant else f"In a formula, x stands for the -x column. {chooser.inventory()}"
    return UsageError(
        f"--model {quoted(text)} is neither a named model nor a formula that uses a column. {advice} "
        f"The named models are {listing(named.NAMES)}."
    )
