"""From the options to a family: which one, the rows' sizes, and the checks that y holds counts."""

import re
import shlex
from collections import Counter

import numpy as np

from lsqfit.design.faults import BadRowsError, finite_values
from lsqfit.design.problem import Problem
from lsqfit.errors import DataError, listing, quoted
from lsqfit.expressions.evaluate import evaluate, leaf_values
from lsqfit.expressions.tree import leaves, level
from lsqfit.expressions.write import write
from lsqfit.linalg.arrays import Floats, Mask
from lsqfit.model.families import FAMILIES
from lsqfit.read.columns import Choice
from lsqfit.read.dataset import Dataset
from lsqfit.read.labels import missing_levels
from lsqfit.read.table import Block, Request
from lsqfit.results.base import Clock

_MOST_WORDS = 100


def with_family(problem: Problem, dataset: Dataset) -> Problem:
    """Terms are on the scale of the link. A formula is the mean itself, and so is any model under sqrt(fit)."""
    spec, model = problem.spec, problem.model
    columns = [each.name for each in dataset.table().columns]
    if spec.family is None and "fit" in columns:  # --sigma is then about that column
        return problem
    family = FAMILIES[spec.family or "poisson"](has_link=bool(spec.family) and model.text is None)
    return problem._replace(model=model._replace(response=family), weighting=problem.weighting if spec.family else None)


def with_words_counted(problem: Problem, dataset: Dataset, clock: Clock | None) -> Problem:
    """For each y that is a column of text, which takes a pass."""
    texts = {each.name for each in dataset.table().columns if each.kind == "text"}
    ys = [
        _as_0_and_1(problem, dataset, y, _words(problem, dataset, y.label, clock)) if y.label in texts else y
        for y in problem.series or [problem.y]
    ]
    return problem._replace(series=tuple(ys)) if problem.series else problem._replace(y=ys[0])


def _words(problem: Problem, dataset: Dataset, name: str, clock: Clock | None) -> list[str]:
    """In the rows that --where keeps, the commonest first. The count stops once there are clearly more than two."""
    where = problem.where
    counts = Counter[str]()
    numbers = leaves("column", where)
    dated = tuple(each.name for each in dataset.table().columns if each.kind == "date" and each.name in numbers)
    labels = tuple(dict.fromkeys([name, *leaves("label", where)]))
    dataset.expect_another_pass()
    request = Request(numbers, labels, clock._replace(columns=dated) if clock and dated else None)
    for block in dataset.map(request, lambda block: block):
        if where:
            block = block.take(np.broadcast_to(evaluate([where], leaf_values(block))[0], block.places.shape))
        counts.update(block.labels[name].counts())
        if len(+counts) > _MOST_WORDS:  # of the words that some row has
            break
    missing = missing_levels(dataset.reading)
    return [word for word, rows in counts.most_common() if rows and word not in missing]


def _as_0_and_1(problem: Problem, dataset: Dataset, y: Choice, words: list[str]) -> Choice:
    """Of two words, the later in the alphabet is 1, as in R: yes, true, pass and dead."""
    spec, file = problem.spec, dataset.table().name
    listed = listing([*map(quoted, words[:6]), "more"] if len(words) > 6 else list(map(quoted, words)))
    are_two = len(set(map(str.casefold, words))) == len(words) == 2
    if spec.family == "binomial" and not spec.trials:
        if are_two:
            one = max(words, key=str.casefold)
            return Choice(f"P({y.label} = {one})", level(y.label, one))
        example = write(level(y.label, words[0] if words else "yes"))[1:-1]  # without its brackets
        raise DataError(
            f"{file}: --family binomial takes a y of two words, and {quoted(y.label)} has {listed or 'none'}. "
            f"Correct it, or say what counts as 1, as in -y {shlex.quote(example)}."
        )
    if are_two and not spec.family and not re.search(r"\d", listed):
        instead = " in place of --model logistic" if spec.model == "logistic" else ""
        raise DataError(
            f"{file}: {quoted(y.label)} holds text, {listed}, where numbers are needed. For logistic regression, "
            f"give --family binomial{instead}."
        )
    return y  # the fit names the first cell that is no number


def rows_of_counts(problem: Problem, block: Block) -> tuple[Block, Floats, Floats | None]:
    """The rows that have a size, each count over its size, and the root of that."""
    family, node = problem.family, problem.weighting.node if problem.weighting else None
    assert family
    counts, sizes = finite_values(problem.y.node, block), finite_values(node, block) if node else None

    def refuse(is_bad: Mask, complaint: str) -> None:
        if is_bad.any():
            raise BadRowsError(block.places[is_bad], complaint)

    refuse(counts < 0, f"{quoted(problem.y.label)} is negative, which no count can be. Correct it, or use --where.")
    if node and sizes is not None:
        refuse(sizes < 0, f"--{family.size_option} {write(node)} is negative. Correct it, or use --where.")
    for is_bad, complaint in family.faults(counts, sizes) if problem.spec.family else ():
        refuse(is_bad, f"{quoted(problem.y.label)} {complaint}")
    if sizes is None:
        return block, counts, None
    if not sizes.all():
        block, counts, sizes = block.take(sizes > 0), counts[sizes > 0], sizes[sizes > 0]
    return block, np.minimum(np.rint(counts) / sizes, family.top), np.sqrt(sizes)
