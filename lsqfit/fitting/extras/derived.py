"""--derive: functions of the coefficients, with their errors."""

from lsqfit.errors import UsageError, listing, quoted
from lsqfit.expressions.parse import parse
from lsqfit.expressions.tree import Node, column, leaves, parameter, substituted
from lsqfit.fitting.coefficients import coefficient_table
from lsqfit.fitting.problem import Problem
from lsqfit.fitting.solved import Batch


def with_derived(problem: Problem, batch: Batch) -> Batch:
    known = {parameter(name): node for name, node in batch.coefficients.items()}
    expressions = {name: substituted(node, known) for name, node in derived_expressions(problem, batch).items()}
    return batch.with_figures(derived=coefficient_table(batch, expressions, problem.spec.level))


def derived_expressions(problem: Problem, batch: Batch) -> dict[str, Node]:
    """In terms of the coefficients. Each may use those before it."""
    names = batch.model.names
    meanings = {column(name): parameter(name) for name in names}
    if batch.model.degree == 1:
        meanings.setdefault(column("slope"), parameter(names[-1]))
    found = {}
    for name, text in problem.spec.derive.items():
        found[name] = meanings[column(name)] = substituted(parse(text, "--derive"), meanings)
        if unknown := leaves("column", found[name]):
            raise UsageError(f"--derive: there is no coefficient {quoted(unknown[0])}. There are {listing(names)}.")
    return found
