"""The best fit, from the user's start values and from the search, or an honest failure."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lsqfit.errors import FitError
from lsqfit.fitting.search.explore import explore
from lsqfit.fitting.search.finish import Endpoint, by_trust_region, polished
from lsqfit.fitting.search.objective import Objective, Trials
from lsqfit.fitting.search.signs import conventional
from lsqfit.numerics.arrays import Floats, spread_rows
from lsqfit.options import Progress

AS_GOOD = 3.84  # in residual variances: a rise in SSE that a 5% test would not notice
_TRUST_REGION_ROWS = 20_000


class BestFit(NamedTuple):
    """The minimum that is reported, out of all the endpoints that the search reached."""

    parameters: Floats
    rivals: Floats  # other minima that fit as well
    start_overruled: bool


def find_optimum(objective: Objective, start: Mapping[int, float], progress: Progress | None) -> BestFit:
    """Start values choose among minima that fit alike. They cannot hold the fit at a worse one."""
    started = _from_start(objective, start, progress) if start else None
    trials = explore(objective, {}, progress)
    best, overruled = started, False
    if len(trials.sse) and not (
        started and started.drifting is None and started.sse <= _as_good(objective, trials.sse[0])
    ):
        searched = _first_settled(objective, trials)
        if not started or started.drifting is not None or started.sse > _as_good(objective, searched.sse):
            best, overruled = searched, bool(start)
    if best is None or not np.isfinite(best.sse):
        raise FitError(
            "The formula is undefined or overflows on this data for every set of parameters that was tried. "
            "Check it, give --start values, or shift a large x, as in (t - 1.7e9)."
        )
    if best.drifting is not None:
        name, value = objective.shape.parameters[best.drifting].text, best.parameters[best.drifting]
        raise FitError(
            f"The fit does not converge: it goes on improving as {name} drifts (it reached {value:.3g}), so the data "
            "does not pin this model down. Try a simpler model, or hold a parameter with --fix or --bounds."
        )
    return BestFit(best.parameters, trials.parameters[trials.sse <= _as_good(objective, best.sse)], overruled)


def _as_good(objective: Objective, sse: float) -> float:
    return sse * (1 + AS_GOOD / max(1, len(objective.y) - len(objective.shape.parameters))) + objective.rounding()


def _first_settled(objective: Objective, trials: Trials) -> Endpoint:
    """The lowest minimum. A valley that never ends gives way to a true minimum that fits as well."""
    lowest = finished(objective, conventional(objective, trials.parameters[0], ()))
    if lowest.drifting is not None:
        for parameters in trials.parameters[1:][trials.sse[1:] <= _as_good(objective, lowest.sse)]:
            if (other := polished(objective, conventional(objective, parameters, ()))).drifting is None:
                return other
    return lowest


def finished(objective: Objective, parameters: Floats) -> Endpoint:
    """Gauss–Newton mostly suffices, and spares loading scipy."""
    optimum = polished(objective, parameters)
    if optimum.drifting is None:
        return optimum
    return polished(objective, by_trust_region(objective, optimum.parameters))


def _from_start(objective: Objective, start: Mapping[int, float], progress: Progress | None) -> Endpoint | None:
    shape = objective.shape
    if not start.keys() >= set(shape.nonlinear):
        trials = explore(objective, start, progress)
        return finished(objective, conventional(objective, trials.parameters[0], start)) if len(trials.sse) else None
    parameters = np.array([start.get(place, 0.0) for place in range(len(shape.parameters))])
    sample = objective.take(spread_rows(len(objective.y), _TRUST_REGION_ROWS))
    if len(start) < len(parameters):
        parameters = np.nan_to_num(sample.screened(parameters[None]).parameters[0])
    return finished(objective, by_trust_region(sample, parameters))


Found = BestFit
