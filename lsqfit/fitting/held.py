"""Rows kept in memory, for the fits that go over them many times."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsqfit.data.table import Block
from lsqfit.fitting.observations import Observations
from lsqfit.results.base import Key


class Held(NamedTuple):
    parts: list[Observations]

    @staticmethod
    def of(_key: Key, observations: Observations) -> Held:
        return Held([observations._replace(block=Block(observations.block.places, observations.block.numbers))])

    def merged(self, other: Held) -> Held:
        return Held(self.parts + other.parts)

    def whole(self) -> Observations:
        """The parts as one. They are let go, so that the rows are not held twice."""
        if len(self.parts) > 1:
            blocks, ys, roots = zip(*self.parts, strict=True)
            self.parts[:] = [
                Observations(
                    Block.joined(blocks), np.concatenate(ys), None if roots[0] is None else np.concatenate(roots)
                )
            ]
        return self.parts[0]
