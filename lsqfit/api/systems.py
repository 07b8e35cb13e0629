"""`solve` and `cond`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from lsqfit.errors import DataError, UsageError
from lsqfit.options import Reading, SystemSpec, given_to, with_keyword_help
from lsqfit.read.matrix import Matrix
from lsqfit.read.numbers import is_number
from lsqfit.read.source import Source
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
    reading, check = Reading.of(given), spec.check
    if isinstance(check, str) and not os.path.exists(check):
        cells = check.replace(";" if reading.decimal == "," else ",", " ").split()
        check = cells if cells and all(is_number(cell, fractions=True) for cell in cells) else check
    with _matrices(reading, {"A": A, "b": b, "--check": check}) as (matrix, vector, tried):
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
        stack.enter_context(_without_advice_for_a([data for label, data in inputs.items() if label != "A"]))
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


@contextmanager
def _without_advice_for_a(others: list[Any]) -> Iterator[None]:
    """An error in one of the other files must not suggest an option that reaches only A's."""
    paths = [os.fspath(each) for each in others if isinstance(each, str | os.PathLike)]
    try:
        yield
    except DataError as error:
        sentences = re.split(r"(?<=[.,]) (?=[A-Z])", str(error))
        kept = [each for each in sentences if not re.search("--(skip|(no-)?header|sheet|delimiter)", each)]
        if kept == sentences or not str(error).startswith(tuple(f"{Source(path).name}," for path in paths)):
            raise
        raise DataError(" ".join([*kept, "Leave nothing but the vector in this file."])) from None
