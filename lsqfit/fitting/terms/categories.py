"""Categories as terms: one that is 0 or 1 for each level, and their products with each other and with numbers."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

from lsqfit.data.columns import Choice
from lsqfit.data.table import Block, Column
from lsqfit.errors import DataError, UsageError, listing, quoted
from lsqfit.expressions.tree import ONE, Node, in_order, minus, parameter, substituted
from lsqfit.expressions.tree import factors as multipliers
from lsqfit.expressions.write import write
from lsqfit.fitting import forms
from lsqfit.fitting.forms import Effect, Linear
from lsqfit.fitting.terms.levels import Category, SeenLevels
from lsqfit.options import MAX_TERMS, Spec


class _Term(NamedTuple):
    """As the user wrote it: a product of factors and numbers."""

    written: Choice
    factors: Mapping[Category, Node]  # each with the node that stands for it
    numbers: frozenset[tuple[int, Node]]  # the other multipliers

    def at(self, levels: Mapping[Category, str]) -> Choice:
        if not levels:
            return self.written
        names = {self.factors[each]: parameter(f"{each.name}={text}") for each, text in levels.items()}
        indicators = {self.factors[each]: each.indicator(text) for each, text in levels.items()}
        node = self.written.node
        return Choice(write(substituted(node, names), name=str), substituted(node, indicators))


class _Cell(NamedTuple):
    """One column of the design: a term, at one level of each of its factors."""

    term: _Term
    levels: Mapping[Category, str]
    column: Choice


def categories_in(terms: Sequence[Choice], columns: Sequence[Column]) -> list[Category]:
    by_name = {each.name: each for each in columns}
    return list(dict.fromkeys(factor for term in terms for factor in _term(term, by_name).factors))


def with_categories(kind: str, terms: Sequence[Choice], columns: Sequence[Column], spec: Spec) -> Linear:
    by_name = {each.name: each for each in columns}
    plan = _Categories(kind, [_term(term, by_name) for term in terms], categories_in(terms, columns), spec)
    reads = [
        substituted(term.written.node, {node: factor.leaf for factor, node in term.factors.items()})
        for term in plan.terms
    ]
    return forms.planned(kind, reads, plan)


def refuse_factor(node: Node) -> None:
    if any(part.op == "factor" for part in in_order(node)):
        raise UsageError(
            f"{quoted(write(node))} computes with a category. It can only be a term of --basis, or multiply one, "
            "as in --basis 'x, factor(lot), x*factor(lot)'. For a curve of its own for each level, give --by."
        )


def _term(written: Choice, columns: Mapping[str, Column]) -> _Term:
    factors, numbers = {}, []
    for exponent, node in multipliers(written.node):
        if exponent == 1 and (factor := _as_factor(node, columns)):
            factors[factor] = node
        else:
            refuse_factor(node)
            numbers.append((exponent, node))
    return _Term(written, factors, frozenset(numbers))


def _as_factor(node: Node, columns: Mapping[str, Column]) -> Category | None:
    if node.op == "factor":
        if (leaf := node.args[0]).op not in ("column", "label"):
            raise UsageError(f"factor takes the name of one column, not {quoted(write(leaf))}.")
        is_text = leaf.text in columns and columns[leaf.text].kind in ("text", "date")
        return Category(leaf.text, is_text, is_declared=True)
    if node.op == "column" and node.text in columns and columns[node.text].kind == "text":
        return Category(node.text, is_text=True, is_declared=columns[node.text].is_category)
    return None


class _Categories(NamedTuple):
    kind: str
    terms: Sequence[_Term]
    factors: Sequence[Category]
    spec: Spec

    def survey(self, block: Block) -> SeenLevels:
        return SeenLevels.of(self.factors, block)

    def models(self, seen: SeenLevels, rows: int) -> list[Linear]:
        levels = {factor: seen.in_order(factor, rows) for factor in self.factors}
        cells = self._cells(levels)
        model = forms.combination(self.kind, [cell.column for cell in cells], self.spec)
        return [model._replace(effects=tuple(self._effects(cells, levels)))]

    def _cells(self, levels: Mapping[Category, Sequence[str]]) -> list[_Cell]:
        """A factor leaves out its first level wherever the rest of the model already stands for that level.

        So `dose, dose*supp` gives a slope and a difference in slope, and `dose*supp` alone gives two slopes.
        """
        # What the model spans so far: products of some numbers with all levels of some factors.
        spanned: set[object] = {(frozenset(), frozenset())} if forms.has_intercept(self.spec) else set()
        cells: dict[int, list[_Cell]] = {}
        for place, term in sorted(enumerate(self.terms), key=lambda entry: len(entry[1].factors)):
            factors = frozenset(term.factors)
            if factors and (term.numbers, factors) in spanned:
                raise UsageError(f"The term {quoted(term.written.label)} is in the model twice. Give it once.")
            complete = [each for each in term.factors if (term.numbers, factors - {each}) not in spanned]
            kept = [levels[each] if each in complete else levels[each][1:] for each in term.factors]
            self._check_size(sum(map(len, cells.values())) + math.prod(map(len, kept)), levels)
            choices = [dict(zip(term.factors, texts, strict=True)) for texts in product(*kept)]
            if len(complete) == len(factors) > 1 and (term.numbers, frozenset()) in spanned:
                del choices[0]  # the cells of a*b add up to the intercept
            cells[place] = [_Cell(term, choice, term.at(choice)) for choice in choices]
            for count in range(len(complete) + 1):
                spanned |= {(term.numbers, factors - set(gone)) for gone in combinations(complete, count)}
        return [cell for place in sorted(cells) for cell in cells[place]]

    def _check_size(self, terms: int, levels: Mapping[Category, Sequence[str]]) -> None:
        if terms > MAX_TERMS:
            sizes = listing([f"{len(texts)} of {quoted(factor.name)}" for factor, texts in levels.items()])
            largest = max(levels, key=lambda factor: len(levels[factor]))
            raise DataError(
                f"The levels ({sizes}) multiply out to more than the limit of {MAX_TERMS} terms. "
                f"To fit each level on its own, give --by {quoted(largest.name)}."
            )

    def _effects(self, cells: Sequence[_Cell], levels: Mapping[Category, Sequence[str]]) -> Iterator[Effect]:
        """Each factor, with all the terms that it takes part in; then each interaction, likewise."""
        for factor, texts in levels.items():
            own = [cell for cell in cells if factor in cell.levels]
            contrasts = _differences(own, factor, len(texts))
            with_first = [cell.term for cell in own if cell.levels[factor] == texts[0]]
            has_reference = any(cell.term not in with_first for cell in own)
            yield Effect(factor.name, tuple(texts), texts[0] if has_reference else None, contrasts)
        for term in self.terms:
            wider = [cell for cell in cells if _includes(cell.term, term)]
            is_interaction = len(term.factors) > 1 or (term.factors and term.numbers)
            # With a term for every level it holds the plain effects too, and would test more than its name says.
            if is_interaction and all(text != levels[each][0] for cell in wider for each, text in cell.levels.items()):
                yield Effect(term.written.label, (), None, tuple(parameter(cell.column.label) for cell in wider))


def _includes(wider: _Term, term: _Term) -> bool:
    return wider.factors.keys() >= term.factors.keys() and wider.numbers >= term.numbers


def _differences(cells: Sequence[_Cell], factor: Category, level_count: int) -> tuple[Node, ...]:
    """What is 0 if the factor's level makes no difference.

    Where the first level has no term, the others' coefficients are their differences from it already.
    """
    families: dict[Node, list[Node]] = defaultdict(list)  # of columns that differ only in this factor's level
    for cell in cells:
        rest = substituted(cell.column.node, {factor.indicator(cell.levels[factor]): ONE})
        families[rest].append(parameter(cell.column.label))
    found: list[Node] = []
    for family in families.values():
        found += [minus(each, family[0]) for each in family[1:]] if len(family) == level_count else family
    return tuple(found)
