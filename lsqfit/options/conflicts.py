"""The options of a fit that do not go together."""

from lsqfit.errors import UsageError
from lsqfit.options.table import Spec


def refuse_conflicts(spec: Spec) -> None:
    conflicts = [
        (spec.sigma and spec.weights, "Give --sigma or --weights, not both."),
        (spec.scale_errors and not spec.sigma, "--scale-errors applies to --sigma; other errors are always scaled."),
        (spec.sigma_x and not spec.sigma, "--sigma-x needs --sigma: the fit weighs errors in x against those in y."),
        (spec.all_x and spec.x, "Give -x or --all-x, not both."),
        (spec.basis and spec.degree is not None, "Give --basis or --degree; powers of x can go into the basis."),
        (spec.basis and spec.model, "Give --basis or --model, not both."),
        (spec.degree is not None and spec.model not in (None, "poly", "origin"), "--degree is for polynomials only."),
        (spec.model == "poly" and spec.degree is None, "--model poly needs --degree N or --degree auto."),
        (spec.knots is not None and spec.model != "spline", "--knots applies to --model spline."),
        (spec.direct and spec.model not in ("exp", "power"), "--direct applies to --model exp and --model power."),
        (spec.degree == "auto" and spec.fix, "--fix needs a known --degree, not auto."),
        (spec.degree == "auto" and spec.robust, "--robust needs a known --degree, not auto."),
        (spec.degree == "auto" and spec.share, "--share needs a known --degree, not auto."),
        (spec.fix.keys() & {*spec.start, *spec.bounds}, "A parameter under --fix takes no --start or --bounds."),
    ]
    for present, message in conflicts:
        if present:
            raise UsageError(message)
