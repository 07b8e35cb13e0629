"""Move a formula's origin to the data, where an amplitude or a phase can absorb the move.

On Unix time, A in A·exp(-t/tau) is beyond float64, and phi in sin(w·t + phi) is all but a multiple of w. Fitted
about a point within the data both are tame, and wide arithmetic carries them back to the user's origin.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from flint import arb

from lsqfit.models.calculus import derivative
from lsqfit.models.tree import (
    Node,
    call,
    constant,
    factors,
    fold,
    in_order,
    leaves,
    minus,
    over,
    plus,
    power,
    substituted,
    summands,
    times,
)


class Moved(NamedTuple):
    formula: Node
    back: dict[str, Node]  # the user's parameters, in terms of the moved ones
    phases: frozenset[str] = frozenset()  # those that matter only up to whole turns

    def wrapped(self, name: str, value: arb) -> arb:
        """A phase within ±π. Call this at a wide precision."""
        turn = 2 * arb.pi()
        return value - turn * (value / turn + 0.5).mid().floor() if name in self.phases else value


def moved(formula: Node, x: Node, origin: float, held: Collection[str]) -> Moved:
    """`held` parameters keep their meaning, because they have bounds."""
    uses: Counter[Node] = fold(
        formula, lambda node, below: sum(below, Counter([node] if node.args or node.op == "parameter" else []))
    )
    spare = {node for node, count in uses.items() if node.op == "parameter" and count == 1 and node.text not in held}
    start, changes, back, phases = constant(origin), {}, {}, set()

    def slope_of(argument: Node) -> Node | None:
        slope = derivative(argument, x)
        return slope if x in in_order(argument) and x not in in_order(slope) else None

    for node in in_order(formula):
        slope = slope_of(node.args[0]) if len(node.args) == 1 and node.op != "neg" else None
        for sign, term in summands(node.args[0]) if slope else ():
            if slope and term in spare and node not in changes:
                spare.remove(term)
                shift = times(constant(sign), substituted(node.args[0], {x: start, term: constant(0)}))
                changes[node] = call(node.op, plus(times(slope, minus(x, start)), times(constant(sign), term)))
                back[term.text] = minus(term, shift)
                phases |= {term.text} if node.op in ("sin", "cos") else set()

    for _, term in summands(formula):
        parts = factors(term)
        amplitude = next((factor for order, factor in parts if order == 1 and factor in spare), None)
        for order, factor in parts if amplitude else ():
            if amplitude is None or factor in changes or uses[factor] > 1:
                continue
            if factor.op == "exp" and (slope := slope_of(factor.args[0])):
                changes[factor] = call("exp", times(slope, minus(x, start)))
            elif factor.op == "^" and factor.args[0] is x and factor.args[1].op != "number" and origin > 0:
                if x in in_order(factor.args[1]):
                    continue
                changes[factor] = power(over(x, start), factor.args[1])
            else:
                continue
            undo = over if order == 1 else times
            back[amplitude.text] = undo(back.get(amplitude.text, amplitude), substituted(factor, {x: start}))

    result = substituted(formula, changes)
    # A parameter that dropped out, as t0 does from A·exp(-(t - t0)/tau), cannot be told from the amplitude.
    if set(leaves("parameter", result)) != set(leaves("parameter", formula)):
        return Moved(formula, {})
    return Moved(result, back, frozenset(phases))
