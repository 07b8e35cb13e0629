"""A plain verdict on a matrix: how much errors can grow, where, and why."""

from collections.abc import Mapping, Sequence
from decimal import ROUND_UP, Context
from typing import NamedTuple

import numpy as np
from flint import arb

from lsqfit.errors import listing
from lsqfit.linalg.conditioning import ILL_CONDITIONED, ScaledCondition
from lsqfit.linalg.precision import defined, number
from lsqfit.results.base import Notice, Number
from lsqfit.results.relations import spelled_out
from lsqfit.systems.bounds import Norms, vector_norm
from lsqfit.systems.engines import Engine

_HARMLESS = 10  # growth that costs less than a digit


class Verdict(NamedTuple):
    word: str
    explanation: str
    growth: Number | None  # the most that a small relative error in the data is multiplied on its way to x
    columns: tuple[str, ...]  # whose unknowns move most
    notices: tuple[Notice, ...] = ()


def singular(engine: Engine, names: Sequence[str], relations: Mapping[int, Sequence[Number]]) -> Verdict:
    by_rounding = "" if engine.rounding is None else ", to within the rounding of its entries"
    free = tuple(name for name, *entries in zip(names, *relations.values(), strict=True) if any(entries))
    text = f"The matrix is singular{by_rounding}: its rank is {engine.rank}. No equation settles x in {_columns(free)}."
    dependence = f"The columns depend on each other: {spelled_out(names, relations, None)}."
    return Verdict("singular", text, None, free, (Notice("rank-deficient", dependence),))


def non_singular(engine: Engine, names: Sequence[str], norms: Norms, scaled: ScaledCondition | None) -> Verdict:
    """`scaled` may be left out where κ is small."""
    condition = growth = norms.condition("2")
    is_tall, size = engine.rows > len(names), vector_norm(engine.x, "2")
    if is_tall and size > 0:  # in least squares, the residual adds to the effect of an error
        growth *= 1 + norms.inverse("2") * engine.residual / size
    source = "b" if engine.rows < len(names) else "A or b"
    amount = f"can grow up to {_rounded_up(growth)} times" if growth > 1.0001 else "does not grow"
    text = f"A relative error in {source} {amount} on its way to x"
    moved: tuple[str, ...] = ()
    if growth > _HARMLESS:
        moved = _most_moved(engine, names) if condition > _HARMLESS else ()
        text += f", most of all in {_columns(moved)}" if moved else ""
        text += f". So an error of {number(100 / growth):.2g}% can change x by its own size"
    if is_tall and not size > 0:
        text += ". A b that leaves a residual makes that worse"
    verdict = Verdict("fine", f"{text}.", defined(growth), moved)
    return verdict if scaled is None or not condition > ILL_CONDITIONED else _with_cause(verdict, engine, names, scaled)


def _with_cause(verdict: Verdict, engine: Engine, names: Sequence[str], scaled: ScaledCondition) -> Verdict:
    which, least = (
        ("rows", _balanced_condition(engine)) if scaled.number > ILL_CONDITIONED else ("columns", scaled.number)
    )
    if least is not None and not least > ILL_CONDITIONED:
        cause = f"Units are the cause: with its {which} in better ones, the matrix has κ ≤ {_rounded_up(least)}."
        return verdict._replace(word="badly scaled", explanation=f"{verdict.explanation} {cause}")
    involved = (
        f"Columns {listing([names[place] for place in scaled.culprits], most=12)}" if scaled.culprits else "The rows"
    )
    cause = f"{involved} are nearly dependent"
    warning = f"{cause} (scaled condition number {number(scaled.number):.3g}): small errors can move x a lot."
    return verdict._replace(
        word="nearly dependent",
        explanation=f"{verdict.explanation} {cause}, even when all columns are scaled alike.",
        notices=(Notice("ill-conditioned", warning),),
    )


def _most_moved(engine: Engine, names: Sequence[str]) -> tuple[str, ...]:
    """The columns that make up the weakest direction, the largest part first."""
    parts = np.abs(engine.weakest_direction()).round(9)
    return tuple(names[place] for place in np.argsort(-parts, kind="stable") if parts[place] > 0.3 * parts.max())


def _columns(names: Sequence[str]) -> str:
    return f"{'columns' if names[1:] else 'column'} {listing(names, most=6)}"


def _rounded_up(bound: arb) -> str:
    value = Context(prec=4 if bound > 1000 else 3, rounding=ROUND_UP).create_decimal(f"{number(bound):.9g}").normalize()
    return f"{value:,f}" if value < 10**7 else f"{value:e}"


def _balanced_condition(engine: Engine) -> arb | None:
    """A bound on κ once the rows are scaled too, going by κ₂² ≤ κ₁·κ∞. In least squares, that would change x."""
    if engine.rows > len(engine.x):
        return None
    blocks = list(engine.blocks())
    row_sizes = np.concatenate([np.abs(block.transpose).max(axis=0) for block in blocks])
    if row_sizes.max() < 10 * row_sizes.min():
        return None
    transpose, inverse = (np.abs(np.hstack([block[part] for block in blocks])) for part in (0, 2))
    # With more unknowns than equations, so would scaling the columns.
    column_sizes = (transpose / row_sizes).max(axis=1)[:, None] if engine.rows == len(engine.x) else 1
    balanced = (transpose / row_sizes / column_sizes, inverse * row_sizes * column_sizes)
    return arb(np.prod([each.sum(axis=axis).max() for each in balanced for axis in (0, 1)])).sqrt()
