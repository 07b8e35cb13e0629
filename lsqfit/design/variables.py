"""x and y: as given or by default, and what those two letters then stand for in expressions."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from lsqfit.errors import UsageError, listing, quoted
from lsqfit.expressions.parse import parse
from lsqfit.expressions.tree import Node, column, leaves, substituted
from lsqfit.options import MEASURES, Reading, Spec, split_list
from lsqfit.read.columns import Choice, Chooser, X, Y, as_typed, default_columns, named
from lsqfit.read.dataset import ROW_NUMBER


class Variables(NamedTuple):
    chooser: Chooser
    xs: list[Choice]
    ys: list[Choice]
    is_x_given: bool  # if so, it wins over a column that is called x

    @staticmethod
    def of(
        spec: Spec, chooser: Chooser, mentioned: Sequence[str], groups: Collection[str], weights: Collection[str]
    ) -> "Variables":
        """`mentioned` are the columns in a formula or basis, which needs no x if it names its own."""
        xs = [chooser.value(text, "-x") for text in chooser.listed(spec.x)]
        for given in xs:
            chooser.checked(given.node, "-x", allowed=())
        y_texts = chooser.listed([] if spec.y is None else [spec.y, *spec.more_y])
        ys = list({y.label: y for y in (chooser.value(text, "-y") for text in y_texts)}.values())
        own = [name for name in mentioned if name != "x" or ("x" in chooser.kinds and not xs)]
        needs_x = not (xs or spec.all_x) and (not mentioned or len(own) < len(mentioned))
        # An expression for y, such as y/x, may well use the column that is called x.
        in_y = [name for y in ys for name in leaves("column", y.node) if y.is_column or name.lower() != "x"]
        taken = {*groups, *own, *leaves("column", *(x.node for x in xs)), *in_y}
        words = [name for name, kind in chooser.kinds.items() if kind == "text" and name not in (*taken, *weights)]
        if spec.family == "binomial" and not ys and len(words) == 1 and len(chooser.usable(taken)) == needs_x:
            ys = [named(words[0])]  # no column of numbers is left for it
        try:
            x, y = default_columns(chooser, needs_x=needs_x, needs_y=not ys, taken=taken, weights=weights)
        except UsageError as error:
            if not (own and needs_x and spec.model):
                raise
            advice = f"--model takes {listing(own)} from the table: if a parameter was meant, give it another name."
            raise UsageError(f"{error} {advice}") from None
        ys = ys or [named(y or "")]
        if spec.all_x:
            others = chooser.usable({*groups, *weights, *leaves("column", *(y.node for y in ys))})
            xs = [named(name) for name in others if chooser.kinds[name] == "number"]
            if not xs:
                raise UsageError(f"--all-x finds no other numeric column. {chooser.inventory()}")
        xs = [named(x)] if x else xs or ([named(own[0])] if len(own) == 1 else [])
        found = Variables(chooser, xs, ys, is_x_given=bool(spec.x))
        return found._replace(ys=[y if y.is_column else y._replace(node=found.filled(y.node)) for y in ys])

    def filled(self, node: Node, y: Node | None = None) -> Node:
        """The expression, with x and y replaced by what they stand for."""
        kinds, meanings = self.chooser.kinds, {}
        if self._x_is_an_alias():
            meanings[X] = self.xs[0].node
        if y is not None and "y" not in kinds:
            meanings[Y] = y
        for name in leaves("column", node):
            if name in ("x", "y") and name not in kinds and column(name) not in meanings:
                raise UsageError(f"`{name}` stands for no single column here. Use a name. {self.chooser.inventory()}")
        return substituted(node, meanings)

    def refuse_two_readings(self, formula: Node) -> None:
        """A name in a formula that is also x, or y, may have been meant as a parameter."""
        names = leaves("column", formula)
        roles = dict.fromkeys(leaves("column", self.xs[0].node), "x") if "x" in names and self._x_is_an_alias() else {}
        roles |= {y.label: "y" for y in self.ys if y.is_column}
        for name in names:
            if name in roles and name != "x":
                otherwise = "Write it as x or by its name throughout" if roles[name] == "x" else "Choose another y"
                raise UsageError(
                    f"--model: {quoted(name)} is a column, which is already {roles[name]}. If a parameter was meant, "
                    f"give it another name, such as {name}_0. {otherwise} if the column was meant."
                )

    def refuse_number_or_column(self, text: str | None, option: str) -> None:
        """`--sigma 1` means the first column. If that is x or y, the number 1 is at least as likely."""
        if not text or not text.isdecimal() or text in self.chooser.kinds:
            return
        name = self.chooser.name(text, option)
        if name in leaves("column", *(each.node for each in (*self.xs, *self.ys))):
            raise UsageError(
                f"{option} {text} may be the number, or column {text}, which is being fitted. "
                f"Write {text}.0 for the number, or {as_typed(name)} for the column."
            )

    def _x_is_an_alias(self) -> bool:
        return len(self.xs) == 1 and (self.is_x_given or "x" not in self.chooser.kinds)


def looking_for(reading: Reading, spec: Spec, formulas: Sequence[str] = ()) -> Reading:
    """`formulas` are those of other candidates."""
    ys = [] if spec.y is None else [spec.y, *spec.more_y]
    columns = [*spec.x, *ys, *spec.by, *filter(None, (getattr(spec, name) for name in (*MEASURES, "cluster")))]
    wanted, mentioned = [], []
    for text in columns:
        parts = split_list(text)
        # Only the table can tell whether 'a,b' or 'mass (kg)' is one name, so those are no more than mentioned.
        if len(parts) == 1 and (text.isdecimal() or text.replace(" ", "_").isidentifier()):
            wanted.append(text)
        else:
            mentioned += [text, *parts, *(name for part in parts for name in _names_in(part))]
    for text in filter(None, [spec.model, *formulas, *spec.basis]):
        mentioned += _names_in(text) if not text.isidentifier() else []
    mentioned += _names_in(spec.where, condition=True) if spec.where else []
    stand_ins = ("x", "y", "fit", ROW_NUMBER)
    return reading._replace(
        wanted=tuple(dict.fromkeys(name for name in wanted if name != ROW_NUMBER)),
        mentioned=tuple(dict.fromkeys(name for name in mentioned if name not in stand_ins)),
    )


def _names_in(text: str, *, condition: bool = False) -> tuple[str, ...]:
    try:
        return leaves("column", parse(text, "", condition=condition))
    except UsageError:  # it may be a name; if not, `bind` says what is wrong with it
        return ()
