"""What --model means: a named model, or a formula of the user's own."""

import math

from lsqfit.data.columns import Choice, Chooser, X
from lsqfit.errors import UsageError, listing, quoted
from lsqfit.expressions.parse import parse
from lsqfit.expressions.tree import ZERO, Node, call, column, leaves, parameter, substituted
from lsqfit.expressions.write import write
from lsqfit.fitting.forms import Formula, Linear, from_formula, linear_form
from lsqfit.models import named
from lsqfit.models.curves import Design
from lsqfit.models.named import FORMULAS, POLYNOMIAL
from lsqfit.options import Spec


def is_named(spec: Spec) -> bool:
    """Whether --model names a curve of one x, other than a polynomial."""
    return spec.model in FORMULAS


def named_model(spec: Spec, x: Choice) -> Linear | Formula:
    assert spec.model is not None
    written = parse(named.FORMULAS[spec.model], "--model")
    formula = substituted(written, {column(name): parameter(name) for name in leaves("column", written)} | {X: x.node})
    if spec.model == "log" and spec.through_origin:
        return from_formula("log", substituted(formula, {parameter("a"): ZERO}), spec._replace(through_origin=False))
    if spec.model not in named.LOG_TRANSFORMED or spec.direct:
        return from_formula(spec.model, formula, spec)
    if spec.through_origin:
        raise UsageError(f"--through-origin does not apply to --model {spec.model}. To hold a at 1, give --fix a=1.")
    if spec.fix.get("a") == 0:
        raise UsageError("--fix a=0 leaves nothing to fit.")
    on_log_scale = {name: math.log(abs(value)) if name == "a" else value for name, value in spec.fix.items()}
    design = Design((x.node if spec.model == "exp" else call("log", x.node),), 1)
    line = linear_form(spec.model, design, [("a", 0), ("b", 1)], spec._replace(fix=on_log_scale))
    return line._replace(text=write(formula), logged=("a",))


def own_formula(spec: Spec, chooser: Chooser) -> Node | None:
    if spec.model is None or spec.model in FORMULAS or spec.model in POLYNOMIAL:
        return None
    known = f"The named models are {listing([*POLYNOMIAL, *FORMULAS])}."
    written = parse(spec.model, "--model")
    names = [name for name in leaves("column", written) if name not in chooser.kinds and name != "x"]
    formula = substituted(written, {column(name): parameter(name) for name in names})
    if not leaves("column", formula):
        raise UsageError(
            f"--model {quoted(spec.model)} is neither a named model nor a formula that uses a column. "
            f"In a formula, x stands for the -x column. {known} {chooser.inventory()}"
        )
    return formula
