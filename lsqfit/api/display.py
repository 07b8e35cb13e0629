"""What every public result can do: show itself, and become a DataFrame. Each method loads only what it needs."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, Any, Self

from lsqfit.results.base import Record

if TYPE_CHECKING:
    from pandas import DataFrame

    from lsqfit.render.terminal import Report

_WIDTH = 100


class Displayed(Record):
    @classmethod
    def _of(cls, record: Record, **more: Any) -> Self:
        """The same values as `record`, with this class's methods."""
        return cls(**vars(record) | more)

    def to_frame(self) -> DataFrame:
        """What `--format csv` prints."""
        import pandas as pd

        from lsqfit.render.columns import columns_of

        return pd.DataFrame(columns_of(self))

    def __rich__(self) -> Report:
        from lsqfit.render.terminal import report

        return report(self, with_warnings=True)

    def __repr__(self) -> str:
        from lsqfit.render.layout import Page

        return self.__rich__().plain(Page(_WIDTH)).rstrip("\n")

    def _repr_html_(self) -> str:
        from rich.console import Console

        console = Console(file=io.StringIO(), record=True, width=_WIDTH, force_jupyter=False)
        console.print(self.__rich__(), crop=False)
        return console.export_html(inline_styles=True, code_format='<pre style="line-height:1.25">{code}</pre>')
