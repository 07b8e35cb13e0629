"""What a row of table.py is: a field of a settings class that also describes its command-line option."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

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
    return _field(Option(commands, section, metavar, help, convert, default, repeats))


def switch(commands: tuple[str, ...], section: str, help: str, default: bool | None = False) -> Any:
    """One whose default is None has a --no- form too."""
    return _field(Option(commands, section, None, help, as_given, default, repeats=False))


def _field(row: Option) -> Any:
    return dataclasses.field(default_factory=lambda: row.default, metadata={"row": row})


def flag_of(name: str) -> str:
    return "-" + name if len(name) == 1 else "--" + name.replace("_", "-")


@dataclasses.dataclass(frozen=True)
class Settings:
    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """The keywords that are fields of this class, each checked by its converter."""
        values = {}
        for field in dataclasses.fields(cls):
            if (value := keywords.get(field.name)) is not None:
                row = field.metadata.get("row")
                values[field.name] = row.convert(value, flag_of(field.name)) if row else value
        return cls(**values)

    def _replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)
