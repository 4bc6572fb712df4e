"""The report's paragraphs, tables and figures. Whatever the user named stays plain text."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable
from html import escape
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import Image, display
from matplotlib.figure import Figure
from matplotlib.ticker import MultipleLocator

from ocbook import plots
from ocbook.applied.report.assessment import Assessment
from ocbook.applied.report.comparison import MODEL, Comparison
from ocbook.applied.report.wording import POOR_FIT, figures, r2_text, run_word, with_powers
from ocbook.core.base import Array
from ocbook.core.models.choices import Choices
from ocbook.core.models.forecaster import Forecaster
from ocbook.plots.canvas import COLOURS, LONG, add_legend, choose
from ocbook.plots.forecasts import DASHES, error_panels

ROUNDING = re.compile(r"\b\d(\.\d+)?e-(1[3-9]|[2-9]\d)\b")


def _show(html: str, text: str) -> None:
    # These classes keep Jupyter from typesetting whatever stands between two dollar signs.
    html = f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
    display({"text/html": html, "text/plain": text}, raw=True)


def say(*texts: str, tag: str = "p") -> None:
    """Show each text as an element of this kind."""
    if texts:
        html = "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
        html = html.replace(f"“{POOR_FIT}”", f'“<a href="#poor-fit">{POOR_FIT}</a>”')
        html = html.replace(f"<h2>{POOR_FIT}", f'<h2 id="poor-fit">{POOR_FIT}')
        _show(f"<ul>{html}</ul>" if tag == "li" else html, "\n".join(texts))


def table(frame: pd.DataFrame, header: bool = True, unit: float = 0) -> None:
    """Show every row of a table. Figures far below their natural ``unit`` are only rounding."""
    frame = frame.map(
        lambda cell: 0.0 if isinstance(cell, float) and abs(cell) < 1e-7 * unit else cell
    )
    with pd.option_context("display.max_colwidth", None):
        html = frame.to_html(border=0, header=header, na_rep="", float_format=figures)
        _show(html, repr(frame))


def picture(figure: Figure, description: str) -> None:
    """Show a figure, with long times in hours, and a description for those who cannot see it."""
    for ax in figure.axes:
        if ax.get_xlabel().endswith("(s)") and (hours := np.ptp(ax.get_xlim()) / 3600) > LONG:
            ax.xaxis.set_major_locator(MultipleLocator(3600 * np.ceil(hours / 5)))
            ax.xaxis.set_major_formatter(lambda time, _: f"{time / 3600:z.0f}")
            ax.set_xlabel(ax.get_xlabel().replace("(s)", "(h)"))
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=200, bbox_inches="tight")
    plt.close(figure)
    display(Image(png.getvalue(), width=round(100 * figure.get_figwidth()), alt=description))


def decisions(choices: Choices) -> None:
    """Show each decision and its outcome, which unfold to the evidence."""
    form = "<details><summary>{}: <b>{}</b></summary><small>{}.</small></details>"
    rows = (map(escape, (each.decision, each.outcome, each.reason)) for each in choices)
    html = ROUNDING.sub("0", "".join(form.format(*row) for row in rows))
    _show(with_powers(html), repr(choices))


def snippet(
    model: Forecaster, found: Assessment, path: str, reader: str, source: object, reading: Any
) -> str:
    """Python that loads this saved model, reads the table again and forecasts its longest run."""
    options = "".join(f"    {name}={value!r},\n" for name, value in reading.items())
    usable = np.flatnonzero(np.array(found.data.lengths) >= model.delays)
    windows = model.windows(found.data[usable])
    row = windows.firsts[np.argmax(windows.remaining[windows.firsts])]
    run = usable[np.sum(windows.position[: row + 1] == 0) - 1]
    start = windows.position[row]
    steps = min(found.horizon, windows.remaining[row])
    names = found.data.run_names
    unit = found.data.time_unit
    # Only the first piece of a cut run can be found by its name.
    which = f"runs.run_names.index({names[run]!r})" if names.index(names[run]) == run else run
    times = f"table.index + run.time()[{start}]"
    if unit == "s" and np.ptp(found.data.time(run)) > LONG * 3600:
        times = f"({times}) / 3600"
        unit = "h"
    label = f"time ({unit})" if unit else "time"
    return (
        f"import ocbook as oc\n\nmodel = oc.load({path!r})\n"
        f"runs = oc.{reader}(\n    {source!r},\n{options})\n"
        f"run = runs[{which}]\n"
        f"forecast = model.predict_from(\n    run, start={start}, steps={steps}\n)\n"
        f"table = forecast.to_frame().loc[0]\ntable.index = {times}\n"
        f"print(run.run_names[0], run.conditions or '')\nprint(table.rename_axis({label!r}))"
    )


def channel_scores(comparison: Comparison) -> pd.DataFrame:
    """Each channel's r², worst first, and two root-mean-square errors in the user's units."""
    scores = comparison.by_channel().sort_values(MODEL)
    truth = comparison.in_user_units(comparison.values[comparison.rows])
    columns = {comparison.names[j]: j for js in comparison.groups.values() for j in js}

    def error(method: str, name: str) -> float:
        forecast = comparison.model.preprocessing.unlogged(
            comparison.predicted[method][:, [columns[name]]], [name]
        )
        misses = np.clip(forecast - truth[:, [columns[name]]], -1e100, 1e100)
        typical = np.sqrt(np.nanmean(misses**2))
        return float(typical) if typical > 1e-9 * np.nanstd(truth[:, columns[name]]) else 0.0

    rivals = scores.head(20).drop(columns=[MODEL, comparison.linear]).idxmax(axis=1).items()
    rows = {
        name: (r2_text(scores[MODEL][name]), error(MODEL, name), error(rival, name))
        for name, rival in rivals
    }
    return pd.DataFrame(rows.values(), rows, ["r²", "typical error", "simple baseline's"])


def ranked_forecasts(comparison: Comparison) -> dict[str, int]:
    """The model's best, typical and worst test forecast, as far as those are different ones."""
    steps = np.bincount(comparison.stretch)
    squares = np.nan_to_num(comparison.squares(MODEL)).sum(axis=1)
    errors = np.bincount(comparison.stretch, squares) / steps
    order = [j for j in np.argsort(errors) if steps[j] >= np.median(steps)]
    ranks = {order[len(order) // 2]: "typical"} | {order[0]: "best"} | {order[-1]: "worst"}
    return {ranks[stretch]: stretch for stretch in order if stretch in ranks}


def forecasts(comparison: Comparison, rank: str = "worst") -> Figure:
    """One of the ``ranked_forecasts``, with the leading baselines."""
    data = comparison.test
    stretch = ranked_forecasts(comparison)[rank]
    steps = np.sum(comparison.stretch == stretch)
    run, start = comparison.place(stretch)
    piece = data.pieces([(run, max(start - steps, 0), start + steps + 1)])
    names = tuple(dict.fromkeys(comparison.names))
    shown = [names[j] for j in choose(names, len(data.state_names), None)]
    figure = plots.forecast({}, piece, channels=shown)
    for ax, name in zip(figure.axes, shown, strict=True):
        ax.set_ylim(ax.get_ylim() + np.ptp(ax.get_ylim()) * np.array([-0.15, 0.15]))
        for method, style in _styles(comparison):
            values = comparison.predicted[method][comparison.stretch == stretch]
            curve = comparison.in_user_units(values)[:, comparison.names.index(name)]
            marker = "+" if len(curve) == 1 else ""
            ax.plot(piece.time()[-len(curve) :], curve.clip(-1e100, 1e100), marker=marker, **style)
    figure.legends.clear()
    labels = [
        f"{rank} {run_word(data)}: {data.run_names[run][:9]}",
        *(m for m, _ in _styles(comparison)),
    ]
    add_legend(figure, list(zip(labels, ax.lines, strict=True)))
    return figure


def error_by_horizon(comparison: Comparison) -> Figure:
    """The root-mean-square error of the model and the leading baselines, against time ahead."""
    groups = comparison.groups or {"states": np.arange(len(comparison.model.state_names))}

    def curves(columns: Array) -> Iterable[tuple[str, pd.Series, dict[str, Any]]]:
        for method, style in _styles(comparison):
            squares = pd.DataFrame(comparison.squares(method)[:, columns]).mean(axis=1)
            yield method, squares.groupby(comparison.ahead * comparison.test.dt).mean(), style

    errors = {group[:-1]: [*curves(columns)] for group, columns in groups.items()}
    return error_panels(errors, comparison.test.time_unit)


def _styles(comparison: Comparison) -> Iterable[tuple[str, dict[str, Any]]]:
    """The model, the linear baseline and the best simple one."""
    rival = min(comparison.simple, key=lambda method: np.nansum(comparison.squares(method)))
    methods = MODEL, comparison.linear, rival
    for method, colour, dashes in zip(methods, COLOURS, DASHES, strict=False):
        weight = dict(lw=1.8, zorder=3) if method == MODEL else dict(lw=1.1, zorder=2.5)
        yield method, dict(label=method, color=colour, ls=dashes, **weight)
