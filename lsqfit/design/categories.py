"""Categories as terms: one that is 0 or 1 for each level, and their products with each other and with numbers."""

from __future__ import annotations

import math
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations, pairwise, product
from typing import NamedTuple

import numpy as np

from lsqfit.design import forms
from lsqfit.design.faults import BadRowsError, finite_values
from lsqfit.design.forms import Effect, Linear, refuse_factor
from lsqfit.errors import DataError, UsageError, listing, quoted
from lsqfit.expressions.evaluate import Computed, category_node
from lsqfit.expressions.tree import ONE, Node, call, constant, label, leaves, level, minus, parameter, substituted
from lsqfit.expressions.tree import factors as multipliers
from lsqfit.expressions.write import our_name, write
from lsqfit.options import MAX_TERMS, Spec
from lsqfit.read.columns import Choice
from lsqfit.read.dataset import Table
from lsqfit.read.numbers import is_number
from lsqfit.read.table import Block

_STARTS_AS_A_NUMBER = re.compile(r"\W*\d")


class Category(NamedTuple):
    """A column, or an expression in factor(), that is fitted as a category."""

    name: str  # Computed, for an expression
    is_text: bool  # if not, its levels are numbers, so that 4 and 4.0 are one
    is_declared: bool  # by factor() or by its type; if not, it was only found to hold text

    @property
    def leaf(self) -> Node:
        return label(self.name) if self.is_text else category_node(self.name)

    def indicator(self, text: str) -> Node:
        return level(self.name, text) if self.is_text else call("==", self.leaf, constant(float(text)))


class SeenLevels(NamedTuple):
    """For each category, its levels, with the place of the first row of each."""

    places: Mapping[Category, Mapping[str, int]]

    @staticmethod
    def of(plan: _Categories, block: Block) -> SeenLevels:
        return SeenLevels({category: _first_places(plan, category, block) for category in plan.categories})

    def merged(self, other: SeenLevels) -> SeenLevels:
        return SeenLevels({category: _earliest(mine, other.places[category]) for category, mine in self.places.items()})

    def in_order(self, plan: _Categories, category: Category, rows: int) -> list[str]:
        """The first is the reference."""
        places = self.places[category]
        _refuse_damaged_numbers(category, places, rows)
        plan.refuse_too_many(category, len(places))
        _refuse_rounding(category, places)
        if len(places) == 1:
            raise DataError(
                f"{quoted(category.name)} is {quoted(next(iter(places)))} in every row that is fitted, "
                "so it has no effect to estimate. Leave it out of the model."
            )
        return in_level_order(places)


def in_level_order(levels: Collection[str]) -> list[str]:
    """Sorted, by value if all are numbers."""
    try:
        return sorted(levels, key=lambda text: (float(text), text))
    except ValueError:
        return sorted(levels)


def _first_places(plan: _Categories, category: Category, block: Block) -> dict[str, int]:
    if category.is_text:
        codes, texts = block.labels[category.name]
    else:
        numbers, codes = np.unique(finite_values(category.leaf, block) + 0.0, return_inverse=True)  # -0 + 0 is 0
        plan.refuse_too_many(category, len(numbers))
        texts = [repr(number).removesuffix(".0") for number in numbers.tolist()]
    never = np.iinfo(np.int64).max
    first = np.full(len(texts), never)
    np.minimum.at(first, codes, block.places)
    places = {text: place for text, place in zip(texts, first.tolist(), strict=True) if place != never}
    if len(places) > MAX_TERMS:  # no need to read on
        _refuse_damaged_numbers(category, places, len(codes))
        plan.refuse_too_many(category, len(places))
    return places


def _earliest(one: Mapping[str, int], other: Mapping[str, int]) -> dict[str, int]:
    return {**other, **{text: min(place, other.get(text, place)) for text, place in one.items()}}


def _refuse_rounding(category: Category, levels: Collection[str]) -> None:
    """In float64, 0.1 + 0.2 is not 0.3, and each would be a level."""
    if not isinstance(category.name, Computed):
        return
    values = sorted(map(float, levels))
    for one, other in pairwise(values):
        if other - one < min(1e-12 * max(-values[0], values[-1]), 0.5):
            raise DataError(
                f"{category.name} comes to {one!r} and to {other!r}, which may differ only by rounding. "
                f"Make it a whole number, as in factor(floor(100*({category.name}) + 0.5))."
            )


def _refuse_damaged_numbers(category: Category, places: Mapping[str, int], rows: int) -> None:
    """Text beside numbers, or text such as '12.5 kg' that seldom repeats, may have been meant as numbers."""
    if category.is_declared:
        return
    words = [text for text in places if not is_number(text)]
    are_readings = 2 * len(places) > rows and all(map(_STARTS_AS_A_NUMBER.match, words))
    if words and (len(words) < len(places) or are_readings):
        first = min(words, key=places.__getitem__)
        raise BadRowsError(
            np.array([places[first]]),
            f"{quoted(first)} in column {quoted(category.name)} is not a number. Correct it or, if the column "
            f"holds categories, write factor({our_name(category.name)}).",
        )


class _WrittenTerm(NamedTuple):
    """As the user wrote it: a product of categories and numbers."""

    written: Choice
    categories: Mapping[Category, Node]  # each with the node that stands for it
    numbers: frozenset[tuple[int, Node]]  # the other multipliers

    @staticmethod
    def of(written: Choice, categories: Mapping[Node, Category]) -> _WrittenTerm:
        parts = multipliers(written.node)
        numbers = frozenset((exponent, node) for exponent, node in parts if exponent != 1 or node not in categories)
        for _, node in numbers:
            refuse_factor(node, categories)
        return _WrittenTerm(written, {categories[node]: node for _, node in parts if node in categories}, numbers)

    def at(self, levels: Mapping[Category, str]) -> Choice:
        if not levels:
            return self.written
        names = {self.categories[each]: parameter(f"{each.name}={text}") for each, text in levels.items()}
        indicators = {self.categories[each]: each.indicator(text) for each, text in levels.items()}
        node = self.written.node
        return Choice(write(substituted(node, names), name=str), substituted(node, indicators))


class _Cell(NamedTuple):
    """One column of the design: a term, at one level of each of its categories."""

    term: _WrittenTerm
    levels: Mapping[Category, str]
    column: Choice


def categories_in(terms: Sequence[Choice], table: Table) -> dict[Node, Category]:
    """Each text column or factor() that a term is multiplied by. `lot` and `factor(lot)` are the same category."""
    nodes = [node for term in terms for exponent, node in multipliers(term.node) if exponent == 1]
    names = {node: _name_of(node) for node in nodes if node.op in ("column", "factor")}
    declared = {name for node, name in names.items() if node.op == "factor"}
    declared |= {each.name for each in table.columns if each.is_category}
    kinds = {each.name: each.kind for each in table.columns}

    def is_text(name: str) -> bool:
        """A column such as 'control, 10, 20' counts as numbers elsewhere."""
        if isinstance(name, Computed):
            return False
        return kinds.get(name) in ("text", "date") or table.conventions.has_labels(name)

    return {
        node: Category(name, is_text(name), is_declared=name in declared)
        for node, name in names.items()
        if node.op == "factor" or kinds.get(name) == "text"
    }


def with_categories(kind: str, terms: Sequence[Choice], categories: Mapping[Node, Category], spec: Spec) -> Linear:
    split = [_WrittenTerm.of(term, categories) for term in terms]
    reads = [
        substituted(term.written.node, {node: each.leaf for each, node in term.categories.items()}) for term in split
    ]
    return forms.planned(kind, reads, _Categories(kind, split, list(dict.fromkeys(categories.values())), spec))


def _name_of(node: Node) -> str:
    inner = node.args[0] if node.op == "factor" else node
    if inner.op == "column":
        return inner.text
    refuse_factor(inner)
    if not (leaves("column", inner) or leaves("label", inner)):
        raise UsageError(f"{quoted(write(node))} reads no column, so it has one level. Leave it out of the model.")
    return Computed.of(write(inner), inner)


class _Categories(NamedTuple):
    kind: str
    terms: Sequence[_WrittenTerm]
    categories: Sequence[Category]
    spec: Spec

    @property
    def offers_a_choice(self) -> bool:
        return False

    def survey(self, block: Block) -> SeenLevels:
        return SeenLevels.of(self, block)

    def models(self, seen: SeenLevels, rows: int) -> list[Linear]:
        levels = {category: seen.in_order(self, category, rows) for category in self.categories}
        cells = self._cells(levels)
        model = forms.combination(self.kind, [cell.column for cell in cells], self.spec)
        terms = {
            term.written.label: tuple(cell.column.label for cell in cells if cell.term is term) for term in self.terms
        }
        return [model._replace(effects=tuple(self._effects(cells, levels)), terms=terms)]

    def _cells(self, levels: Mapping[Category, Sequence[str]]) -> list[_Cell]:
        """A category leaves out its first level wherever the rest of the model already stands for that level.

        So `dose, dose*supp` gives a slope and a difference in slope, and `dose*supp` alone gives two slopes.
        """
        # What the model spans so far: products of some numbers with all levels of some categories.
        spanned: set[object] = {(frozenset(), frozenset())} if forms.has_intercept(self.spec) else set()
        cells: dict[int, list[_Cell]] = {}
        for place, term in sorted(enumerate(self.terms), key=lambda entry: len(entry[1].categories)):
            categories = frozenset(term.categories)
            if categories and (term.numbers, categories) in spanned:
                raise UsageError(f"The term {quoted(term.written.label)} is in the model twice. Give it once.")
            complete = [each for each in term.categories if (term.numbers, categories - {each}) not in spanned]
            kept = [levels[each] if each in complete else levels[each][1:] for each in term.categories]
            self._check_size(sum(map(len, cells.values())) + math.prod(map(len, kept)), levels)
            choices = [dict(zip(term.categories, texts, strict=True)) for texts in product(*kept)]
            if len(complete) == len(categories) > 1 and (term.numbers, frozenset()) in spanned:
                del choices[0]  # the cells of a*b add up to the intercept
            cells[place] = [_Cell(term, choice, term.at(choice)) for choice in choices]
            for count in range(len(complete) + 1):
                spanned |= {(term.numbers, categories - set(gone)) for gone in combinations(complete, count)}
        return [cell for place in sorted(cells) for cell in cells[place]]

    def _check_size(self, terms: int, levels: Mapping[Category, Sequence[str]]) -> None:
        if terms > MAX_TERMS:
            sizes = listing([f"{len(texts)} of {quoted(category.name)}" for category, texts in levels.items()])
            largest = max(levels, key=lambda category: len(levels[category]))
            raise DataError(
                f"The levels ({sizes}) multiply out to more than the limit of {MAX_TERMS} terms. "
                + self._as_groups(largest)
            )

    def refuse_too_many(self, category: Category, levels: int) -> None:
        if levels > MAX_TERMS:
            raise DataError(
                f"{quoted(category.name)} has more than {MAX_TERMS} levels, which is the limit for a category. "
                + self._as_groups(category)
            )

    def _as_groups(self, category: Category) -> str:
        """How to fit the same model with the category's levels as groups."""
        if isinstance(category.name, Computed):
            return "Make the levels coarser, or put them in a column of the file and give that to --by, with --share."
        own = [term for term in self.terms if category in term.categories]
        # A term cannot be shared if each level has one that includes it, as x*site includes x.
        is_shared = {
            term.written.node: not any(_includes(each, term) and each.numbers == term.numbers for each in own)
            for term in self.terms
            if term not in own
        }
        is_shared |= {substituted(term.written.node, {term.categories[category]: ONE}): False for term in own}
        texts = {node: write(node) for node in is_shared if node is not ONE}
        by = f"--by {quoted(category.name)}"
        if not texts:
            return (
                f"Groups have no such limit: in place of these terms, -x row --degree 0 {by} gives each level's mean, "
                "and --share all then tests whether they differ."
            )
        has_own_intercept = not all(term.numbers for term in own)
        shared = ["intercept"] if forms.has_intercept(self.spec) and not has_own_intercept else []
        shared += [text for node, text in texts.items() if is_shared[node]]
        replaced = (
            "these terms and --through-origin" if self.spec.through_origin and has_own_intercept else "these terms"
        )
        options = [f"--basis {shlex.quote(', '.join(texts.values()))}", by]
        options += [f"--share {shlex.quote(', '.join(shared))}"] if shared else []
        return f"Groups have no such limit: in place of {replaced}, {' '.join(options)} fits the same model."

    def _effects(self, cells: Sequence[_Cell], levels: Mapping[Category, Sequence[str]]) -> Iterator[Effect]:
        """Each category, with all the terms that it takes part in; then each interaction, likewise."""
        for category, texts in levels.items():
            own = [cell for cell in cells if category in cell.levels]
            contrasts = _differences(own, category, len(texts))
            with_first = [cell.term for cell in own if cell.levels[category] == texts[0]]
            has_reference = any(cell.term not in with_first for cell in own)
            yield Effect(category.name, tuple(texts), texts[0] if has_reference else None, contrasts)
        for term in self.terms:
            wider = [cell for cell in cells if _includes(cell.term, term)]
            is_interaction = len(term.categories) > 1 or (term.categories and term.numbers)
            # With a term for every level it holds the plain effects too, and would test more than its name says.
            if is_interaction and all(text != levels[each][0] for cell in wider for each, text in cell.levels.items()):
                yield Effect(term.written.label, (), None, tuple(parameter(cell.column.label) for cell in wider))


def _includes(wider: _WrittenTerm, term: _WrittenTerm) -> bool:
    return wider.categories.keys() >= term.categories.keys() and wider.numbers >= term.numbers


def _differences(cells: Sequence[_Cell], category: Category, level_count: int) -> tuple[Node, ...]:
    """What is 0 if the category's level makes no difference.

    Where the first level has no term, the others' coefficients are their differences from it already.
    """
    families: dict[Node, list[Node]] = defaultdict(list)  # of columns that differ only in this category's level
    for cell in cells:
        rest = substituted(cell.column.node, {category.indicator(cell.levels[category]): ONE})
        families[rest].append(parameter(cell.column.label))
    found: list[Node] = []
    for family in families.values():
        found += [minus(each, family[0]) for each in family[1:]] if len(family) == level_count else family
    return tuple(found)
