"""`solve` and `cond`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from lsqfit.errors import UsageError
from lsqfit.options import Reading, SystemSpec, given_to, with_keyword_help
from lsqfit.read.matrix import Matrix
from lsqfit.read.numbers import is_number
from lsqfit.read.threads import blas_threads, core_count
from lsqfit.results.base import MadeBy
from lsqfit.show.systems import Conditioning, Solution
from lsqfit.systems.equations import Equations
from lsqfit.systems.solve import condition_of, solve_system

if TYPE_CHECKING:
    from lsqfit.options.keywords import CondKeywords, SolveKeywords


@with_keyword_help
def solve(A: Any, b: Any = None, **keywords: Unpack[SolveKeywords]) -> Solution:
    """Solve Ax = b in any shape, with the options of `lsqfit solve` as keywords.

    `A`, `b` and `check` are paths, arrays, nested lists or DataFrames. Without `b`, it is the last column of `A`.
    """
    given = given_to("solve", keywords)
    spec = SystemSpec.of(given)
    check = spec.check
    if isinstance(check, str) and not os.path.exists(check):
        cells = check.replace(",", " ").split()
        check = cells if cells and all(is_number(cell, fractions=True) for cell in cells) else check
    with _matrices(Reading.of(given), {"A": A, "b": b, "--check": check}) as (matrix, vector, tried):
        assert matrix is not None
        equations = Equations(matrix, vector, b_is_last=b is None)
        return replace(solve_system(equations, spec, tried, methods=spec.methods), made_by=MadeBy.of("solve", given))


@with_keyword_help
def cond(A: Any, **keywords: Unpack[CondKeywords]) -> Conditioning:
    """The condition number of a matrix and what it means, with the options of `lsqfit cond` as keywords."""
    given = given_to("cond", keywords)
    spec = SystemSpec.of(given)
    with _matrices(Reading.of(given), {"A": A}) as (matrix,):
        assert matrix is not None
        equations = Equations(matrix, None, b_is_last=False)
        return replace(condition_of(equations, spec, inverse=spec.inverse), made_by=MadeBy.of("cond", given))


@contextmanager
def _matrices(reading: Reading, inputs: dict[str, Any]) -> Iterator[list[Matrix | None]]:
    if sum(isinstance(data, str) and data == "-" for data in inputs.values()) > 1:
        raise UsageError("Standard input ('-') can be read only once.")
    with ExitStack() as stack:
        opened: list[Matrix | None] = []
        for label, data in inputs.items():
            # The overrides that tell where a table lies are about A's file.
            own = reading if label == "A" else reading._replace(skip=0, header=None, sheet=None, delimiter=None)
            matrix = Matrix(data, own, label) if data is not None or label == "A" else None
            opened.append(matrix)
            if matrix:
                stack.enter_context(matrix.dataset)
        if reading.jobs:
            stack.enter_context(blas_threads(core_count(reading.jobs)))
        stack.enter_context(np.errstate(all="ignore"))
        yield opened
