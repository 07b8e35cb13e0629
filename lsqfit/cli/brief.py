"""What -h shows: the options that most people need, a line for each, on a screen of 80 by 24."""

import inspect

import click

from lsqfit.options import flag_of, options_of

_EXAMPLES = 2
_FORMAT = {"format": "table, markdown, json or csv."}
_GET = {"get": "Print one bare number."}
_COLUMNS = {"x": "The input column, or several with commas.", "y": "The response column."}
_POINTS = {"at": "Predict y here.", "at_y": "Find the x that gives this y."}
_SIGMA = {"sigma": "Standard deviations of y."}
_WHERE = {"where": "Use only these rows: 't > 5'."}
_PLOTS = {"plot": "Draw in the terminal.", "plot_file": "Draw a figure, as .png, .svg or .pdf."}
_SYSTEM = {
    "norm": "1, 2 (the default), inf or fro.",
    "b_error": "Bound the error in x, from this relative error in b.",
    "a_error": "The same for a relative error in A.",
}
_MOST_USED = {
    "fit": {
        **_COLUMNS,
        "degree": "A polynomial, or auto. The default is a line.",
        "model": "A formula, or a name such as exp, 4pl or gaussian.",
        **_SIGMA,
        "family": "binomial for yes-or-no data, poisson for counts.",
        "by": "Fit each group of rows on its own.",
        **_WHERE,
        **_POINTS,
        **_PLOTS,
        "save": "Write the model to a file, for lsqfit predict.",
        **_FORMAT,
    },
    "compare": {
        **_COLUMNS,
        "degrees": "Polynomial degrees. The default is 0-10.",
        "models": "Named models or formulas.",
        **_SIGMA,
        **_WHERE,
        **_PLOTS,
        **_FORMAT,
    },
    "predict": {**_POINTS, "inverse": "Read y from the rows, and find x.", **_FORMAT, **_GET},
    "solve": {
        **_SYSTEM,
        "check": "Judge a solution from elsewhere.",
        "methods": "Set normal equations, QR and SVD side by side.",
        **_FORMAT,
        **_GET,
    },
    "cond": {**_SYSTEM, "inverse": "Print the inverse, or the pseudo-inverse.", **_FORMAT, **_GET},
}


def brief_help(ctx: click.Context) -> str:
    command, page = ctx.command, ctx.make_formatter()
    rows = options_of(command.name or "")
    summary, *description = inspect.cleandoc(command.help or "").splitlines()
    first = description.index("Examples:") + 1
    command.format_usage(ctx, page)
    page.write("\n".join([summary, "", *description[first : first + _EXAMPLES], ""]))
    with page.section("Most used"):
        lines = _MOST_USED[command.name or ""].items()
        page.write_dl([(f"{flag_of(name)} {rows[name].metavar or ''}".strip(), text) for name, text in lines])
    return f"{page.getvalue()}\n{ctx.command_path} --help shows all {len(rows)} options."
