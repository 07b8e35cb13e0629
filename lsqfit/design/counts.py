"""From the options to a family: which one, the rows' sizes, and the checks that y holds counts."""

from collections import Counter

import numpy as np

from lsqfit.design.faults import BadRowsError, finite_values
from lsqfit.design.problem import Problem
from lsqfit.errors import DataError, listing, quoted
from lsqfit.expressions.tree import level
from lsqfit.expressions.write import write
from lsqfit.linalg.arrays import Floats, Mask
from lsqfit.model.families import FAMILIES
from lsqfit.read.columns import Choice
from lsqfit.read.dataset import Dataset
from lsqfit.read.groups import missing_levels
from lsqfit.read.table import Block, Request


def with_family(problem: Problem, dataset: Dataset) -> Problem:
    """Terms are on the scale of the link. A formula is the mean itself, and so is any model under sqrt(fit)."""
    spec, model, kinds = problem.spec, problem.model, {each.name: each.kind for each in dataset.table().columns}
    if spec.family is None and "fit" in kinds:  # --sigma is then about that column
        return problem
    family = FAMILIES[spec.family or "poisson"](has_link=bool(spec.family) and model.text is None)
    problem = problem._replace(
        model=model._replace(response=family), weighting=problem.weighting if spec.family else None
    )
    has_words = spec.family == "binomial" and not spec.trials and kinds.get(problem.y.label) == "text"
    return _with_words_counted(problem, dataset) if has_words and not problem.series else problem


def _with_words_counted(problem: Problem, dataset: Dataset) -> Problem:
    """For a y of two words, which takes a pass. The later in the alphabet is 1, as in R: yes, true, pass and dead."""
    name, missing, counts = problem.y.label, missing_levels(dataset.reading), Counter[str]()
    dataset.expect_another_pass()
    for codes, texts in dataset.map(Request((), (name,)), lambda block: block.labels[name]):
        counts.update(dict(zip(texts, np.bincount(codes, minlength=len(texts)).tolist(), strict=True)))
    words = [word for word, rows in counts.most_common() if rows and word not in missing]
    if len({word.casefold() for word in words}) != 2 or len(words) != 2:
        first = quoted(words[0] if words else "yes").replace("'", '"')
        raise DataError(
            f"{dataset.table().name}: --family binomial takes a y of two words, and {quoted(name)} has "
            f"{listing(list(map(quoted, words)), most=6) or 'none'}. Correct it, or say what counts as 1, as in "
            f"-y '{write(level(name, '').args[0])} == {first}'."
        )
    one = max(words, key=str.casefold)
    return problem._replace(y=Choice(f"P({name} = {one})", level(name, one)), rival_texts=(name,))


def counted(problem: Problem, block: Block) -> tuple[Block, Floats, Floats | None]:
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
