"""The results of `solve` and `cond`."""

import math
import warnings
from collections.abc import Sequence
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np
from flint import arb, fmpq

from lsqfit.errors import DataError, counted
from lsqfit.linalg.arrays import Floats
from lsqfit.linalg.conditioning import ILL_CONDITIONED, ScaledCondition
from lsqfit.linalg.exact import Exact
from lsqfit.linalg.gram import MOST_GRAM_COLUMNS
from lsqfit.linalg.precision import Precision, defined, number, snapped
from lsqfit.options import NORMS, SystemSpec
from lsqfit.read.matrix import Matrix, check_size
from lsqfit.results.base import Notice, Number
from lsqfit.show.systems import Conditioning, Method, Solution
from lsqfit.systems import verdict
from lsqfit.systems.bounds import Norms, error_bounds, vector_norm
from lsqfit.systems.engines import FEW_DIGITS, Engine, digits_left, engine_for, leading_digits, x_digits
from lsqfit.systems.equations import Equations

_SHORT = 10_000  # the largest denominator that is shown


def solve_system(equations: Equations, spec: SystemSpec, check: Matrix | None, *, methods: bool) -> Solution:
    # A tall pipe is kept only if something will look at its rows again.
    if check or methods or spec.norm != "2" or spec.b_error is not None:
        equations.expect_another_pass()
    engine = engine_for(equations, spec._replace(exact=spec.exact or methods))
    given = _checked_solution(check, len(engine.x)) if check else None
    with Precision(engine.bits):
        tried = [arb(fmpq(top, given.denominator)) for top in given.integers] if given else None
        relations, norms = engine.relations(), Norms(engine, tried)
        shared = _common_fields(equations, engine, norms, spec, relations, None, has_check=bool(given))
        errors = tried and vector_norm([snapped(a - b) for a, b in zip(tried, engine.x, strict=True)], spec.norm)
        return Solution(
            **shared,
            x=tuple(map(number, engine.x)),
            kind="minimum-norm" if relations else "unique" if engine.consistent else "least-squares",
            consistent=engine.consistent,
            residual_norm=number(engine.residual),
            null_space=tuple(map(_readable, relations.values())),
            check_error=defined(errors / vector_norm(engine.x, spec.norm)) if tried else None,
            methods=_methods(equations, engine) if methods else (),
            fractions=tuple(_fraction(value, engine) for value in engine.x),
            x_digits=x_digits(engine),
            residual_digits=digits_left(engine.residual, engine.residual_error),
        )


def condition_of(equations: Equations, spec: SystemSpec, *, inverse: bool) -> Conditioning:
    equations.expect_another_pass()
    engine = engine_for(equations, spec)
    size = min(engine.rows, len(engine.x))
    is_singular = engine.rank < size
    with Precision(engine.bits):
        norms, scaled = Norms(engine, None), None if is_singular else engine.scaled()
        entries = []
        if inverse:
            check_size("The inverse", engine.rows, len(engine.x))
            entries = [
                [snapped(arb(value)) for value in row]
                for row in np.hstack([each.inverse for each in engine.blocks()]).tolist()
            ]
        relations = engine.relations() if is_singular else {}
        return Conditioning(
            **_common_fields(equations, engine, norms, spec, relations, scaled, has_check=False),
            condition_numbers={name: None if is_singular else defined(norms.condition(name)) for name in NORMS},
            matrix_norm=number(norms.matrix(spec.norm)),
            inverse_norm=None if is_singular else defined(norms.inverse(spec.norm)),
            scaled_condition_number=scaled and defined(scaled.number),
            singular_values=(*map(defined, engine.singular_values()), *[0.0] * (size - engine.rank)),
            digits_lost=None if is_singular else max(0.0, float(norms.condition(spec.norm).log()) / math.log(10)),
            inverse=tuple(tuple(map(number, row)) for row in entries) if inverse else None,
            fractions=tuple(tuple(_fraction(value, engine) for value in row) for row in entries),
        )


def _common_fields(
    equations: Equations,
    engine: Engine,
    norms: Norms,
    spec: SystemSpec,
    relations: dict[int, Sequence[Number]],
    scaled: ScaledCondition | None,
    *,
    has_check: bool,
) -> dict[str, Any]:
    """Those that the results of both commands have."""
    names = equations.columns
    is_singular = engine.rank < min(engine.rows, len(names))
    if is_singular:
        judged = verdict.singular(engine, names, relations)
    else:
        scaled = scaled or (engine.scaled() if norms.condition("2") > ILL_CONDITIONED else None)
        judged = verdict.non_singular(engine, names, norms, scaled)
    bounds, notices = error_bounds(engine, norms, spec, has_b=equations.has_b, has_check=has_check)
    if (digits := leading_digits(engine)) < FEW_DIGITS:
        way_out = " --exact gives them all." if len(names) <= MOST_GRAM_COLUMNS else ""
        notices.append(Notice("few-digits", f"float64 can vouch for only {counted(digits, 'digit')} of x.{way_out}"))
    source = equations.matrix.describe()
    if equations.b_is_last:
        source = source._replace(notes=(*source.notes, "b is the last column"))
        if engine.rows == len(names) + 1:
            text = "The table is square, yet its last column was taken as b. If it is all A, give b too."
            notices.append(Notice("b-from-last-column", text))
    return {
        "shape": (engine.rows, len(names)),
        "columns": names,
        "rank": engine.rank,
        "norm": spec.norm,
        "condition_number": None if is_singular else defined(norms.condition(spec.norm)),
        # Some unit combination of unit columns is shorter than their rounding, which is at most rounding·√n.
        "condition_at_least": 10.0 ** math.floor(-math.log10(2 * engine.rounding * math.sqrt(len(names))))
        if engine.rounding
        else None,
        "bounds": bounds,
        "arithmetic": engine.arithmetic,
        "input": source,
        "warnings": (*judged.notices, *notices),
        "verdict": judged.word,
        "explanation": judged.explanation,
        "error_growth": judged.growth,
        "sensitive_columns": judged.columns,
        "sure_digits": engine.sure_digits(),
    }


def _checked_solution(check: Matrix, unknowns: int) -> Exact:
    block = check.vector(exact=True)
    if len(block.places) != unknowns:
        raise DataError(
            f"--check has {counted(len(block.places), 'value')}, but the system has {counted(unknowns, 'unknown')}."
        )
    return Exact.of_text(block.numbers["b"], block.literals.get("b"))


def _methods(equations: Equations, engine: Engine) -> tuple[Method, ...]:
    """What the textbook's methods make of the system in float32 and float64, and how many digits each gets right."""
    augmented, truth, found = equations.dense(), np.array(list(map(float, engine.x))), []
    assert augmented is not None
    for precision, name in product(("float32", "float64"), ("normal equations", "QR", "SVD")):
        try:
            with warnings.catch_warnings(action="ignore"):
                rounded = augmented.astype(precision)
                x = np.asarray_chkfinite(_solved_by(name, rounded[:, :-1], rounded[:, -1]), float)
        except ValueError:  # singular at this precision, or out of its range
            found.append(Method(name, precision, None, 0.0))
            continue
        error = np.abs(x - truth).max() / (np.abs(truth).max() or 1)
        digits = min(max(-np.log10(max(error, 1e-17)), 0), 16 if precision == "float64" else 7.2)
        found.append(Method(name, precision, tuple(x.tolist()), round(float(digits), 1) + 0.0))
    return tuple(found)


def _solved_by(method: str, a: Floats, b: Floats) -> Any:
    from scipy import linalg  # numpy would quietly do float32 in float64

    is_tall = len(a) >= a.shape[1]
    if method == "normal equations":
        return linalg.solve(a.T @ a, a.T @ b) if is_tall else a.T @ linalg.solve(a @ a.T, b)
    if method == "QR":
        q, r = linalg.qr(a if is_tall else a.T, mode="economic")
        return linalg.solve_triangular(r, q.T @ b) if is_tall else q @ linalg.solve_triangular(r, b, trans="T")
    return linalg.lstsq(a, b)[0]


def _fraction(value: arb, engine: Engine) -> str | None:
    if engine.arithmetic != "exact" or not abs(value) < 1e6:
        return None
    near = Fraction(float(value)).limit_denominator(_SHORT)
    is_exact = abs(value * near.denominator - near.numerator) < abs(value) * 1e-40
    return str(near) if is_exact and near.denominator > 1 else None


def _readable(vector: Sequence[Number]) -> tuple[Number, ...]:
    """Small whole numbers if the vector has such a multiple, and a positive first entry."""
    sign = 1 if next(entry for entry in vector if entry) > 0 else -1
    multiple = 1
    for entry in filter(None, vector):
        near = Fraction(entry).limit_denominator(_SHORT)
        multiple = math.lcm(multiple, near.denominator)
        if multiple > _SHORT or abs(near) > 1e9 or not math.isclose(near, entry, rel_tol=1e-13):
            return tuple(entry * sign if entry else 0.0 for entry in vector)
    return tuple(float(round(entry * multiple) * sign) for entry in vector)
