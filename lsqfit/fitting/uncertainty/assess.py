"""Check some fits of one size. Every fit gets the quick tests, and only the suspects are modelled."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lsqfit.fitting.uncertainty import checks, unequal
from lsqfit.fitting.uncertainty.battery import Battery, Layout
from lsqfit.fitting.uncertainty.residuals import Residuals, beside, dot
from lsqfit.fitting.uncertainty.unequal import Unequal
from lsqfit.numerics.arrays import Floats, Integers, Mask

if TYPE_CHECKING:
    from lsqfit.fitting.uncertainty.modelling import Modelled

_CURVE_DESPITE_NOISE = 1e-4  # strict, because the noise has been fitted to the same residuals


class Assessment(NamedTuple):
    layout: Layout
    battery: Battery
    unequal_p: Floats
    modelled: Modelled | None


def assess(residuals: Residuals, layout: Layout, has_noise: Mask, demanded: str) -> Assessment:
    """`demanded` is the --errors option: hc3 and correlated call for their model even if no check fails."""
    battery, trend_p = Battery.of(residuals, layout), unequal.trend_p(residuals)
    is_suspect = (battery.failed & has_noise) | (demanded == "correlated")
    is_worth_a_look = (unequal.worth_a_look(residuals, trend_p) | battery.curved) & has_noise
    uneven, patterns, modelled = np.flatnonzero(is_worth_a_look | (demanded == "hc3")), None, None
    if len(uneven):
        patterns = unequal.most_likely(residuals.take(uneven), trend_p[uneven])
        if (is_curved := battery.curved[uneven]).any():
            fits = uneven[is_curved]
            is_real, about_it = _beside_the_curve(
                residuals.take(fits), layout.take(fits), battery.curve.term[fits], trend_p[fits]
            )
            patterns.put(np.flatnonzero(is_curved)[is_real], about_it.take(is_real))
        is_kept = (patterns.log_odds(1.0) > unequal.convincing_log_odds(residuals, layout)) | (demanded == "hc3")
        uneven, patterns = uneven[is_kept], patterns.take(is_kept)
        is_suspect[uneven] = True
    if len(fits := np.flatnonzero(is_suspect)):
        from lsqfit.fitting.uncertainty.modelling import Modelling

        modelling = Modelling(residuals.take(fits), layout.take(fits), demanded)
        if patterns and len(uneven):
            modelling.allow_for_unequal_noise(np.searchsorted(fits, uneven), patterns)
        modelled = modelling.allow_for_shared_noise(fits)
    return Assessment(layout, battery, unequal.overall_p(trend_p), modelled)


def _beside_the_curve(residuals: Residuals, layout: Layout, terms: Integers, trend_p: Floats) -> tuple[Mask, Unequal]:
    """A missed curve and unequal noise can each pass for the other, so here both are fitted at once.

    Returns whether the curve still stands out, and the patterns of the noise about it.
    """
    column = layout.trial_columns[np.arange(len(terms)), terms] * residuals.roots
    new = beside(residuals.basis, column[:, None])
    wider = np.concatenate([residuals.basis, new / np.sqrt(dot(new, new))[..., None]], axis=1)
    patterns = unequal.most_likely(Residuals.of(wider, residuals.values, *residuals[2:5]), trend_p)
    levelled = residuals.levelled(patterns.variances())
    return checks.curve(levelled, layout.trial_columns).p < _CURVE_DESPITE_NOISE, patterns
