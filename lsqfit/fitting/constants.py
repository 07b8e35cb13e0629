"""The columns that --derive uses, such as a subject's dose, each of which must have one value in a group."""

from collections.abc import Sequence

import numpy as np
from flint import arb

from lsqfit.core.passes import Passes
from lsqfit.core.solution import Batch, Solved
from lsqfit.errors import DataError, quoted
from lsqfit.expressions.tree import column, leaves
from lsqfit.inference.derived import derived_expressions
from lsqfit.linalg.arrays import Floats
from lsqfit.read.groups import Grouper
from lsqfit.results.base import Key, Notice, group_label


def with_constants(passes: Passes, solved: Solved) -> Solved:
    problem = passes.problem
    names = leaves("column", *(node for each in solved.batches for node in derived_expressions(problem, each).values()))
    if not names:
        return solved
    by_group = _constants(passes, names)

    def with_own(batch: Batch) -> Batch:
        values = np.array([by_group[key[: len(problem.group_columns)]] for key in batch.keys])
        notices = {place: [_no_value(names[which])] for place, which in np.argwhere(np.isnan(values)).tolist()}
        if batch.parameters.values.dtype == object:  # from the decimals that were typed
            values = np.array([[arb(repr(value)) for value in row] for row in values.tolist()])
        constants = dict(zip(map(column, names), values.T, strict=True))
        return batch._replace(parameters=batch.parameters._replace(constants=constants)).with_notices(notices)

    return solved.each(with_own)


def _no_value(name: str) -> Notice:
    return Notice("undefined", f"--derive: {quoted(name)} is missing in every row, so what uses it is undefined.")


def _constants(passes: Passes, names: Sequence[str]) -> dict[Key, Floats]:
    """One pass. Blank cells are passed over, since a value is often written only in its group's first row."""
    problem = passes.problem
    by = problem.group_columns
    request = problem.request._replace(numbers=tuple(dict.fromkeys([*problem.request.numbers, *names])))
    grouper = Grouper(by)
    known = np.empty((0, len(names)))  # by group and name; NaN until a value is met
    for block in passes.for_problem(problem._replace(request=request)).blocks():
        groups = grouper.codes(block) if by else np.zeros(len(block.places), int)
        known = np.pad(known, ((0, max(len(grouper), 1) - len(known)), (0, 0)), constant_values=np.nan)
        for name, own in zip(names, known.T, strict=True):
            values = block.numbers[name]
            is_given = ~np.isnan(values)
            new = np.flatnonzero(is_given & np.isnan(own[groups]))
            unseen, firsts = np.unique(groups[new], return_index=True)
            own[unseen] = values[new[firsts]]
            if len(others := np.flatnonzero(is_given & (values != own[groups]))):
                row = int(others[0])
                group = f" of {group_label(by, grouper.met()[groups[row]])}" if by else ""
                raise DataError(
                    f"{passes.dataset.cell(block, row, name)}: this is {values[row]:.15g}, and an earlier row{group} "
                    f"has {own[groups[row]]:.15g}. --derive takes a column only if it is constant in each --by group."
                )
    return dict(zip(grouper.met() if by else [()], known, strict=False))
