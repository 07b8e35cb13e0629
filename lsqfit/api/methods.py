"""What the convenience methods of results do. Each loads only what it needs."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lsqfit import options
from lsqfit.api.outputs import Outputs, Path
from lsqfit.results.base import Result

if TYPE_CHECKING:
    from lsqfit.models.predictor import Fitted
    from lsqfit.render.terminal import Report
    from lsqfit.results.predictions import Predictions

_WIDTH = 100


def predict(fitted: Fitted, data: Any, **keywords: Any) -> Predictions:
    from lsqfit.api import predicting

    return predicting.predict(fitted, data, **keywords)


def save(fitted: Fitted, path: Path, inputs: Sequence[str]) -> None:
    from lsqfit.models.saved import to_json

    with Outputs([path], inputs) as outputs:
        outputs.write(path, lambda stream: stream.write(to_json(fitted).encode()))


def emit(fitted: Fitted, language: str) -> str:
    from lsqfit.models import emit

    return emit.emit(fitted, options.choice(language, "--emit", options.LANGUAGES))


def frame(result: Result) -> Any:
    import pandas as pd

    from lsqfit.render.columns import columns_of

    return pd.DataFrame(columns_of(result))


def renderable(result: Result) -> Report:
    from lsqfit.render.terminal import report

    return report(result, with_warnings=True)


def text(result: Result) -> str:
    from lsqfit.render.layout import Page

    return renderable(result).plain(Page(_WIDTH)).rstrip("\n")


def html(result: Result) -> str:
    from rich.console import Console

    console = Console(file=io.StringIO(), record=True, width=_WIDTH, force_jupyter=False)
    console.print(renderable(result), crop=False)
    return console.export_html(inline_styles=True, code_format='<pre style="line-height:1.25">{code}</pre>')
