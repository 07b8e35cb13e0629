"""Profile intervals for a joint fit.

A few groups are profiled exactly, as one formula with a set of own parameters for each. Of many groups, only a window
is: the group itself or, for what is shared, the groups that say most about it. The others count through their Schur
complement, which is a quadratic in the shared parameters, and so is as good as a few more linear rows.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lsqfit.expressions.tree import ONE, Node, column, minus, parameter, substituted, times, total
from lsqfit.linalg.arrays import Floats, Integers
from lsqfit.linalg.small import symmetric_power
from lsqfit.optimize.multistart import Effort
from lsqfit.optimize.problem import IS_LINEAR_ROW, Objective, SeparableModel, has_data, parameters_in
from lsqfit.optimize.profile import profile_intervals
from lsqfit.optimize.shared import JointFit, PaddedGroups, own_multistart

_MOST_OWN = 16  # parameters of the groups in a window
_FOR_RIVALS = Effort(draws=400, descents=40, steps=10)


class JointProfiles:
    """Methods return what `profile_intervals` does."""

    def __init__(self, fit: JointFit, *, may_split: bool) -> None:
        self._fit, self._problem, self._model, self._may_split = fit, fit.problem, fit.problem.model, may_split
        self.own = [self._model.parameters[place] for place in np.flatnonzero(~fit.problem.is_shared)]
        self._shared = [self._model.parameters[place] for place in np.flatnonzero(fit.problem.is_shared)]
        self._most = max(1, _MOST_OWN // len(self.own))
        # A loose group would stall the refits of any others in its window.
        self._firm = np.flatnonzero(~fit.is_loose)
        # A group that runs off adds to the gradient as it stands, but gives way if the shared parameters move.
        standing = fit.problem.eliminated(fit.minimum.parameters).triangle
        yielding = fit.problem.eliminated(fit.minimum.parameters, np.inf).triangle
        self._products = yielding.mT @ yielding
        self._products[:, :, -1] = (standing.mT @ standing)[:, :, -1]
        self._total = self._products.sum(axis=0)

    def is_common(self, node: Node) -> bool:
        return parameters_in(node).isdisjoint(self.own) and not has_data(node)

    def of_common(self, nodes: Sequence[Node], rises: Floats) -> Floats:
        """For quantities of the shared parameters alone, as if for one group."""
        information = np.diagonal(self._products, axis1=1, axis2=2)[:, :-1]
        order = np.lexsort((-np.nansum(information / information.sum(axis=0), axis=1), self._fit.is_loose))
        return self._in_windows(order[None, : np.clip(len(self._firm), 1, self._most)], nodes, rises)

    def of_groups(self, groups: Integers, nodes: Sequence[Node], rises: Floats) -> Floats:
        found, is_loose = np.empty((*rises.shape, 3)), self._fit.is_loose[groups]
        is_alone = is_loose | (len(self._firm) > self._most)
        if is_alone.any():
            found[is_alone] = self._in_windows(groups[is_alone, None], self.of_member(0, nodes), rises[is_alone])
        if not is_alone.all():
            window = np.concatenate([groups[~is_alone], np.setdiff1d(self._firm, groups)])
            quantities = [node for member in range((~is_alone).sum()) for node in self.of_member(member, nodes)]
            together = self._in_windows(window[None], quantities, rises[~is_alone].reshape(1, -1))
            found[~is_alone] = together.reshape(-1, len(nodes), 3)
        for place in np.flatnonzero(is_loose).tolist():
            self._open_towards_rivals(int(groups[place]), nodes, rises[place], found[place])
        return found

    def of_pairs(self, pairs: Integers, quantities: Sequence[Node], rises: Floats) -> Floats:
        """For quantities of the members 0 and 1, which are each pair's groups. Neither may be loose."""
        others = self._firm if len(self._firm) <= self._most else self._firm[:0]
        windows = np.array([[*pair, *np.setdiff1d(others, pair)] for pair in pairs])
        return self._in_windows(windows, quantities, rises)

    def of_member(self, number: int, nodes: Sequence[Node]) -> list[Node]:
        """In the parameters of one member of a window."""
        return [substituted(node, self._renamed(number)) for node in nodes]

    def _renamed(self, member: int) -> dict[Node, Node]:
        return {each: parameter(f"{each.text}\0{member}") for each in self.own}

    def _open_towards_rivals(self, group: int, nodes: Sequence[Node], rises: Floats, found: Floats) -> None:
        """A profile follows one valley. A flat response has others: EC50 far below the doses, or far above them."""
        rows, (parameters, sse, _) = self._problem.groups[group], self._fit.minimum
        rivals = own_multistart(rows, self._problem.is_shared, parameters[group], _FOR_RIVALS, 0)
        for values, rise, own in zip(self._model.values(nodes, rivals.parameters).T, rises, found, strict=True):
            reached = values[rivals.sse < sse[group] + 0.9 * rise]
            is_beyond = [(reached < own[0]).any(), (reached > own[1]).any()]
            own[:] = *np.where(is_beyond, [-np.inf, np.inf], own[:2]), np.nan

    def _in_windows(self, windows: Integers, quantities: Sequence[Node], rises: Floats) -> Floats:
        """`rises` is by window and quantity."""
        members = list(map(self._renamed, range(windows.shape[1])))
        model = self._window_model(members)
        places = {leaf: (0, self._model.parameters.index(leaf)) for leaf in self._shared}
        for number, renamed in enumerate(members):
            places |= {new: (number, self._model.parameters.index(old)) for old, new in renamed.items()}
        member, place = np.array([places[leaf] for leaf in model.parameters]).T

        def profiled(objective: Objective, optimum: Floats, rises: Floats) -> list[Floats]:
            return [profile_intervals(objective, optimum, quantities, rises, np.full(len(rises), self._may_split))]

        padded = PaddedGroups.of([self._window_rows(model, window) for window in windows])
        optimum = self._fit.minimum.parameters[windows[:, member], place]
        return padded.each(profiled, optimum, rises)[0]

    def _window_model(self, members: Sequence[dict[Node, Node]]) -> SeparableModel:
        def of_the_row(leaf: Node) -> Node:
            terms = (times(renamed[leaf], _is_member(number)) for number, renamed in enumerate(members))
            return total(terms) if members[1:] else members[0][leaf]

        curve = substituted(self._model.formula, {leaf: of_the_row(leaf) for leaf in self.own})
        linear = total(times(leaf, _slope_of(leaf)) for leaf in self._shared)
        bounds = self._model.bounds
        bounds |= {new.text: bounds[old.text] for renamed in members for old, new in renamed.items()}
        model = SeparableModel.of(total([times(curve, minus(ONE, IS_LINEAR_ROW)), linear]), bounds)
        return model if self._model.linear else model.with_linear([])  # in a deviance, none is linear

    def _window_rows(self, model: SeparableModel, window: Integers) -> Objective:
        groups = [self._problem.groups[group] for group in window]
        rows, count = Objective.joined(groups), len(self._shared)
        slopes, residuals = self._as_rows(self._total - self._products[window].sum(axis=0))
        member = np.repeat([*range(len(groups)), 0], [*(each.length for each in groups), count])
        columns = {name: np.append(values, np.full(count, values[0])) for name, values in rows.columns.items()}
        columns |= {_is_member(number): (member == number).astype(float) for number in range(len(groups))}
        for leaf, values in zip(self._shared, slopes.T, strict=True):
            columns[_slope_of(leaf)] = np.append(np.zeros(rows.length), values)
        columns[IS_LINEAR_ROW] = np.append(np.zeros(rows.length), np.ones(count))
        y = np.append(rows.y, slopes @ self._fit.minimum.parameters[0, self._problem.is_shared] + residuals)
        return rows._replace(model=model, columns=columns, y=y, sqrt_weights=np.append(rows.sqrt_weights, [1] * count))

    def _as_rows(self, products: Floats) -> tuple[Floats, Floats]:
        """Slopes and residuals with these inner products, but for the residuals' own."""
        lengths = np.sqrt(self._total.diagonal()[:-1])
        lengths = np.where(lengths > 0, lengths, 1)
        scaled = products[:-1, :-1] / np.outer(lengths, lengths)
        inverse_root = symmetric_power(scaled, -0.5, size=1)
        return inverse_root @ scaled * lengths, inverse_root @ (products[:-1, -1] / lengths)


def _is_member(number: int) -> Node:
    """Names with this mark are none of the user's."""
    return column(f"\0member {number}")


def _slope_of(leaf: Node) -> Node:
    return column(f"\0slope {leaf.text}")
