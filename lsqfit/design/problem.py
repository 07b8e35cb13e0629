"""A problem: the options, bound to a table's columns."""

from collections.abc import Mapping
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

from lsqfit.design.forms import Formula, Linear
from lsqfit.expressions.tree import ZERO, Node, call, factors, in_order, leaves, over, times
from lsqfit.expressions.write import write
from lsqfit.linalg.gram import Gram
from lsqfit.model.predictor import FittedModel, Predictor, Weighting
from lsqfit.options import Spec
from lsqfit.read.columns import Choice
from lsqfit.read.table import Request
from lsqfit.results.base import Key, Notice

if TYPE_CHECKING:
    from lsqfit.model.families import Family

FITTED = Node("parameter", text="fit")  # in a weighting, the value of the fitted curve


class Problem(NamedTuple):
    spec: Spec
    model: Linear | Formula
    y: Choice  # with several y, a stand-in column that holds each of the `series` in turn
    xs: tuple[Choice, ...]  # as the report and plots name them
    inputs: tuple[str, ...]  # the columns that the model reads
    weighting: Weighting | None
    where: Node | None
    group_columns: tuple[str, ...]
    series: tuple[Choice, ...]  # if there are several y
    request: Request  # the columns to read, and in which arithmetic
    sigma_x: Node | None = None
    cluster: str | None = None  # the column whose values mark rows that may share noise
    times: tuple[str, ...] = ()  # the table's time columns, in the model or not
    missing_texts: frozenset[str] = frozenset()  # the cells that leave a text input without a value
    notices: tuple[Notice, ...] = ()  # about the choice of columns
    derive_columns: tuple[str, ...] = ()  # those that --derive names, unless a coefficient turns out to be meant
    rival_texts: tuple[str, ...] = ()  # in `compare`, the text that other candidates read, which a row must have too
    weightings: Mapping[Key, Weighting | None] = {}  # each group's own, if the weighting uses its fitted curve
    complements: Mapping[Key, Gram] = {}  # with --share, what the other groups add to each Gram (fitting/shared.py)

    @property
    def by(self) -> tuple[str, ...]:
        """What the parts of a group's key are called."""
        return (*self.group_columns, self.y.label) if self.series else self.group_columns

    @property
    def y_nodes(self) -> list[Node]:
        """Of each y, whether there is one or several."""
        return [y.node for y in self.series or [self.y]]

    @property
    def x_labels(self) -> tuple[str, ...]:
        return tuple(x.label for x in self.xs)

    @property
    def y_label(self) -> str:
        """What the curve gives. For counts, that is a share of the trials or a rate."""
        if self.family and self.weighting:
            return write(over(self.y.node, self.weighting.node)).replace("`", "")
        return self.y.label

    @property
    def family(self) -> "Family | None":
        return self.model.response.family

    @property
    def has_absolute_errors(self) -> bool:
        """Whether the size of the noise is known, and so is not estimated from the residuals."""
        return bool(self.spec.sigma or self.spec.family) and not self.spec.scale_errors

    @property
    def weighs_by_fit(self) -> bool:
        return self.weighting is not None and FITTED in in_order(self.weighting.node)

    @property
    def weighting_before_fit(self) -> Weighting | None:
        """For use while there is no curve. Of `--weights w/fit`, it is already known that rows with w = 0 are out."""
        if self.weighting is None or not self.weighs_by_fit:
            return self.weighting
        known = [each for order, each in factors(self.weighting.node) if order > 0 and FITTED not in in_order(each)]
        if self.weighting.kind == "sigma" or not (leaves("column", *known) or leaves("label", *known)):
            return None
        return Weighting("weights", call("!=", reduce(times, known), ZERO))

    @property
    def shares_all(self) -> bool:
        """To name every parameter of a formula is to share all, since the joint search needs one that is not shared."""
        is_each_named = isinstance(self.model, Formula) and {*self.spec.share, *self.spec.fix} >= {*self.model.names}
        return "all" in self.spec.share or is_each_named

    @property
    def shares_some(self) -> bool:
        return bool(self.spec.share) and not self.shares_all

    @property
    def linear(self) -> Linear:
        """The model, for the steps that are chosen only for linear ones."""
        assert isinstance(self.model, Linear)
        return self.model

    @property
    def expressions(self) -> tuple[Node, ...]:
        """All that is worked out for each row of a group."""
        others = (self.y.node, self.weighting and self.weighting.node, self.sigma_x)
        return (*terms_of(self.model), *filter(None, others))

    @property
    def text_inputs(self) -> tuple[str, ...]:
        """The columns that the model, or a single y, reads as text."""
        return tuple(dict.fromkeys([*leaves("label", *terms_of(self.model), self.y.node), *self.rival_texts]))

    @property
    def categories(self) -> tuple[str, ...]:
        """The columns that have levels, whether of text or of numbers."""
        return (*self.text_inputs, *self.request.levels)

    @property
    def row_labels(self) -> tuple[str, ...]:
        """The text that a row needs once its group is known."""
        names = leaves("label", *self.expressions, *self.y_nodes)
        return (*names, self.cluster) if self.cluster else names

    def before_fit(self) -> "Problem":
        """With the weights that are known while there is no curve."""
        return self._replace(weighting=self.weighting_before_fit)

    def unchecked(self) -> "Problem":
        """For a fit whose errors nobody will see, and which so need keep no rows for the checks."""
        return self._replace(spec=self.spec._replace(errors="classical"))

    def with_arithmetic(self, *, exact: bool) -> "Problem":
        return self._replace(request=self.request._replace(exact=exact))

    def with_complement(self, key: Key, gram: Gram) -> Gram:
        """A complement may be mere rounding, so row equilibration must not raise it to the size of the other rows."""
        return gram.merged(self.complements[key])._replace(parts=()) if key in self.complements else gram

    def weighting_of(self, key: Key) -> Weighting | None:
        return self.weightings.get(key, self.weighting)

    def on_fitted_scale(self) -> "Problem":
        """For rows that have been taken to that scale: its y is the expression that they hold."""
        return self._replace(y=self.y._replace(node=self.model.response.link_expression(self.y.node)))

    def model_of(self, predictors: Mapping[Key, Predictor], *, by: tuple[str, ...]) -> FittedModel:
        return FittedModel(self.y_label, self.spec.level, self.request.clock, by, predictors, self.spec.time_unit)


def terms_of(model: Linear | Formula) -> tuple[Node, ...]:
    return model.design.terms if isinstance(model, Linear) else (model.formula,)
