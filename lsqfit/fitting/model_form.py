"""Which form the options ask for."""

from lsqfit.data.columns import Choice
from lsqfit.errors import UsageError
from lsqfit.expressions.tree import Node
from lsqfit.fitting import forms
from lsqfit.fitting.forms import Formula, Linear
from lsqfit.fitting.named_forms import is_named, named_model, own_model, plainly_spelled
from lsqfit.options import Spec


def model_form(
    spec: Spec, xs: list[Choice], terms: list[Choice], formula: Node | None, columns: object = ()
) -> Linear | Formula:
    spec = plainly_spelled(spec)
    if len(xs) > 1 and (spec.degree is not None or is_named(spec)):
        raise UsageError("This model takes one x. For several, write the terms out with --basis, as in 'a, b, a*b'.")
    if formula is not None:
        return own_model(spec, formula, xs)
    if terms:
        return forms.combination("basis", terms, spec)
    if is_named(spec):
        return named_model(spec, xs[0])
    return forms.polynomial(spec, xs[0]) if len(xs) == 1 else forms.combination("multiple", xs, spec)
