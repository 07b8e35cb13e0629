"""What a row of table.py is: an attribute of a settings class that also describes its command-line option."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

from lsqfit.options.values import Converter, as_given, text


class Option(NamedTuple):
    commands: tuple[str, ...]
    section: str  # of --help
    metavar: str | None  # None for a switch
    help: str
    convert: Converter
    default: Any
    repeats: bool


def option(
    commands: tuple[str, ...],
    section: str,
    metavar: str,
    help: str,
    convert: Converter = text,
    default: Any = None,
    *,
    repeats: bool = False,
) -> Any:
    """Typed as Any, since Settings puts the value in the row's place."""
    return Option(commands, section, metavar, help, convert, default, repeats)


def switch(commands: tuple[str, ...], section: str, help: str, default: bool | None = False) -> Any:
    """One whose default is None has a --no- form too."""
    return Option(commands, section, None, help, as_given, default, repeats=False)


def flag_of(name: str) -> str:
    return "-" + name if len(name) == 1 else "--" + name.replace("_", "-")


class Settings:
    """Checked values as attributes. These are not dataclasses, which would take 5 ms of every run to define."""

    rows: ClassVar[dict[str, Option]] = {}

    def __init_subclass__(cls) -> None:
        cls.rows = cls.rows | {name: row for name, row in vars(cls).items() if isinstance(row, Option)}
        for name, row in cls.rows.items():
            setattr(cls, name, row.default)

    def __init__(self, **values: Any) -> None:
        if unknown := [name for name in values if not hasattr(self, name)]:
            raise TypeError(f"{type(self).__name__} has no {unknown[0]}")
        vars(self).update(values)

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """The keywords that belong to this class, each checked by its converter."""
        given = {name: value for name, value in keywords.items() if value is not None and hasattr(cls, name)}
        checked = {name: row.convert(given[name], flag_of(name)) for name, row in cls.rows.items() if name in given}
        return cls(**given | checked)

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**vars(self) | changes)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"
