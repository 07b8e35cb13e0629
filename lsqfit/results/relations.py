"""Dependent columns, spelled out as equations."""

from collections.abc import Mapping, Sequence

from lsqfit.results.base import Number

_RELATIONS_SHOWN = 6


def spelled_out(names: Sequence[str], vectors: Mapping[int, Sequence[Number]], constant: int | None) -> str:
    """Each null vector as an equation: 'kelvin = 273.15 + celsius'."""
    equations = []
    for dependent, vector in list(vectors.items())[:_RELATIONS_SHOWN]:
        terms = [
            _term(-entry, "" if place == constant else names[place])
            for place, entry in enumerate(vector)
            if entry and place != dependent
        ]
        right = " ".join(terms if len(terms) <= 12 else [*terms[:10], "+ ..."]) or "+ 0"
        left = "1" if dependent == constant else names[dependent]
        equations.append(f"{left} = {right[0].strip('+')}{right[2:]}")
    more = len(vectors) - len(equations)
    return "; ".join(equations) + (f"; and {more:,} more" if more else "")


def _term(weight: Number, name: str) -> str:
    size = f"{abs(weight):.7g}"
    return f"{'-' if weight < 0 else '+'} {name if name and size == '1' else f'{size}*{name}'.removesuffix('*')}"
