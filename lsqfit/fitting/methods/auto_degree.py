"""--degree auto: one pass serves every degree, and the best is kept."""

from __future__ import annotations

from typing import NamedTuple

from lsqfit.fitting.choice import best_of, polynomials
from lsqfit.fitting.observations import Observations
from lsqfit.fitting.passes import Passes
from lsqfit.fitting.solved import Batch, Solved
from lsqfit.fitting.summary import Summary, summarise
from lsqfit.fitting.uncertainty.evidence import Sample
from lsqfit.results.base import Key


class _Kept(NamedTuple):
    summary: Summary
    sample: Sample

    def merged(self, other: _Kept) -> _Kept:
        return _Kept(self.summary.merged(other.summary), self.sample.merged(other.sample))


def fit_best_degree(passes: Passes) -> Solved:
    problem = passes.problem

    def kept(_key: Key, observations: Observations) -> _Kept:
        return _Kept(summarise(problem, problem.linear, observations), Sample.of(observations).bounded())

    def best(key: Key, found: _Kept) -> Batch:
        return best_of(polynomials(problem, key, found.summary), found.sample)

    return Solved.of(passes.each_group(passes.fold(kept), best))
