"""Figures of runs and of forecasts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ocbook.applied.uncertainty.bands import Bands
from ocbook.core.analysis import scores
from ocbook.core.base import Array
from ocbook.core.data.labels import order_of
from ocbook.core.data.matching import require_trajectories
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.models.forecaster import Forecaster
from ocbook.plots.canvas import (
    COLOURS,
    TRUTH,
    add_legend,
    choose,
    choose_pair,
    label_axes,
    panels,
    single_panel,
    spaced_indices,
    with_unit,
)

DASHES = ("-", "--", "-.", ":")
MOST_RUNS = 30

Models = Forecaster | Mapping[str, Forecaster]


def runs(data: Trajectories, *, channels: Sequence[str] | None = None) -> Figure:
    """Up to 30 runs against time, with a panel for each of ``channels``: by default, six at most.

    A few runs each have their own colour. Many are coloured by the kind of channel.

    >>> len(oc.plots.runs(oc.systems.Mems().simulate(5)).axes)
    3
    """
    require_trajectories("data", data)
    kinds = data.state_names, data.output_names, data.input_names
    names = sum(kinds, ())
    kind_of = [kind for kind, members in enumerate(kinds) for _ in members]
    shown = choose(names, len(data.state_names), channels)
    few = len(data) <= len(COLOURS)
    figure, axes = panels(len(shown))
    for run in spaced_indices(len(data), MOST_RUNS):
        values = np.hstack([data.states[run], data.outputs[run], data.inputs[run]])
        for ax, channel in zip(axes, shown, strict=True):
            present = ~np.isnan(values[:, channel])
            ax.plot(
                data.time(run)[present],
                values[present, channel],
                color=COLOURS[run if few else kind_of[channel]],
                alpha=1 if few else 0.45,
                linewidth=1,
                marker="." if present.sum() == 1 else "",
                drawstyle="steps-post" if kind_of[channel] == 2 else "default",  # inputs are held
            )
            label_axes(ax, with_unit("time", data.time_unit), names[channel])
    return figure


def forecast(
    models: Models,
    data: Trajectories,
    run: int = 0,
    *,
    bands: Bands | None = None,
    channels: Sequence[str] | None = None,
) -> Figure:
    """One run of ``data``, and each model's forecast of it from its first window alone.

    ``bands``, from ``forecast_bands``, are drawn around their own model's forecast. The axes
    keep to the range of the data, so a diverged forecast leaves the frame.

    >>> data = oc.systems.Mems().simulate(5)
    >>> model = oc.fit_direct(data, oc.Polynomial(2))
    >>> [ax.get_ylabel() for ax in oc.plots.forecast(model, data).axes]
    ['displacement', 'velocity', 'voltage']
    """
    predicted = [
        (name, forecast_of(m, data, run), style) for name, m, style in styled_models(models, data)
    ]
    names = (*data.state_names, *data.output_names)
    shown = choose(names, len(data.state_names), channels)
    time = data.time(run)
    truth = _measured(data, run)
    edges = [] if bands is None else _edges(bands, data, run)
    figure, axes = panels(len(shown))
    entries: list[Any]
    for ax, channel in zip(axes, shown, strict=True):
        entries = [("data", *ax.plot(time, truth[:, channel], ".", color=TRUTH, markersize=4))]
        for name, values, style in predicted:
            entries.append((name, *ax.plot(time[-len(values) :], values[:, channel], **style)))
        if bands is not None and edges:
            # matplotlib would leave an infinite band out, as if the forecast were certain.
            reach = np.array(ax.get_ylim()) + np.ptp(ax.get_ylim()) * np.array([-10, 10])
            low, high = (edge[:, channel].clip(*reach) for edge in edges[1:])
            area = ax.fill_between(edges[0], low, high, color=COLOURS[0], alpha=0.2, lw=0)
            entries.append((f"{100 * bands.level:g} % band", area))
        ax.set_ylim(_near(truth[:, channel], ax.get_ylim()))
        label_axes(ax, with_unit("time", data.time_unit), names[channel])
    add_legend(figure, entries)
    return figure


def phase_portrait(
    models: Models,
    data: Trajectories,
    *,
    channels: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Up to six runs and their forecasts in the plane of two channels, by default the first two.

    Circles mark where the runs start. Give ``{}`` for ``models`` to draw the data alone.

    >>> data = oc.systems.Mems().simulate(5)
    >>> model = oc.fit_direct(data, oc.Polynomial(2))
    >>> oc.plots.phase_portrait(model, data).axes[0].get_xlabel()
    'displacement'
    """
    styled = styled_models(models, data)
    names = (*data.state_names, *data.output_names)
    pair = choose_pair(names, channels)
    figure, ax = single_panel(ax)
    chosen = spaced_indices(len(data), 6)
    truths = [_measured(data, run)[:, pair] for run in chosen]
    look: dict[str, Any] = {"color": "#b0b0b0", "linewidth": 2.2} if styled else {"linewidth": 1}
    for truth in truths:
        (line,) = ax.plot(*truth.T, marker="." if np.isnan(truth).any() else "", **look)
        ax.plot(*truth[0], "o", color=TRUTH, markersize=4, zorder=3)
    entries = [("data", line)]
    for name, model, style in styled:
        for run in chosen:
            (line,) = ax.plot(*forecast_of(model, data, run)[:, pair].T, linewidth=1.1, **style)
        entries.append((name, line))
    across, up = np.concatenate(truths).T
    ax.set(xlim=_near(across, ax.get_xlim()), ylim=_near(up, ax.get_ylim()))
    label_axes(ax, *(names[channel] for channel in pair))
    if styled:
        add_legend(ax, entries)
    return figure


def error_by_horizon(models: Models, data: Trajectories) -> Figure:
    """Root-mean-square forecast error against time ahead, for the states and for the outputs.

    >>> data = oc.systems.Mems().simulate(5)
    >>> model = oc.fit_direct(data, oc.Polynomial(2))
    >>> len(oc.plots.error_by_horizon({"quadratic": model}, data).axes)
    2
    """
    styled = styled_models(models, data)
    n = len(data.state_names)
    tables = [scores.error_by_horizon(model, data).clip(upper=1e100) for _, model, _ in styled]
    parts = {"state": np.s_[:n]} | ({"output": np.s_[n:]} if data.output_names else {})
    squares = {
        kind: [
            (name, (table.iloc[:, part] ** 2).mean(axis=1), style)
            for (name, _, style), table in zip(styled, tables, strict=True)
        ]
        for kind, part in parts.items()
    }
    return error_panels(squares, data.time_unit)


def error_panels(squares: Mapping[str, Sequence[tuple[str, Any, Any]]], unit: str) -> Figure:
    """A panel per kind of channel, from (label, mean squared error by time ahead, line style)."""
    figure, axes = panels(len(squares))
    for ax, (kind, curves) in zip(axes, squares.items(), strict=True):
        for _, series, style in curves:
            error = np.sqrt(series.dropna()).clip(1e-16, 1e9)
            ax.semilogy(error.index, error, marker="." if len(error) < 20 else "", **style)
        low, high = ax.get_ylim()
        ax.set_ylim(min(low, 10), min(high, 100))
        label_axes(ax, with_unit("time ahead", unit), f"{kind} error (deviations)")
    add_legend(figure, [(curve[0], line) for curve, line in zip(curves, ax.lines, strict=True)])
    return figure


def styled_models(
    models: Models, data: Trajectories
) -> list[tuple[str, Forecaster, dict[str, Any]]]:
    """Each model's label and line style, after checking that it can forecast the data."""
    require_trajectories("data", data)
    named = models if isinstance(models, Mapping) else {"forecast": models}
    for model in named.values():
        if not isinstance(model, Forecaster):
            raise TypeError(
                f"models holds a {type(model).__name__}. Give a fitted model, or a dict such as "
                "{'cubic': model}."
            )
        model.matched(data)
    return [
        (str(name), model, {"color": colour, "linestyle": dashes})
        for (name, model), colour, dashes in zip(named.items(), cycle(COLOURS), cycle(DASHES))
    ]


def _measured(data: Trajectories, run: int) -> Array:
    return np.hstack([data.states[run], data.outputs[run]])


def forecast_of(model: Forecaster, data: Trajectories, run: int) -> Array:
    """States and outputs side by side from the run's first window, NaN where there are none."""
    windows = model.windows(data[run])
    if not len(windows.rows):
        return np.full((1, len(data.state_names + data.output_names)), np.nan)
    x, y = model.rollout(windows.states(windows.rows[:1]), windows.u[None, windows.rows[0] :])
    x, y = map(model.preprocessing.unlogged, (x[0], y[0]), (model.state_names, model.output_names))
    values = _as_in(data, model, x, y)
    return np.where(np.abs(values) < 1e100, values, np.nan)


def _as_in(data: Trajectories, model: Forecaster, x: Array, y: Array) -> Array:
    """A model's states and outputs side by side, in the order of the data's."""
    x = x[:, order_of(model.state_names, data.state_names, "The states")]
    if not (model.output_names and data.output_names):
        return np.hstack([x, np.full((len(x), len(data.output_names)), np.nan)])
    return np.hstack([x, y[:, order_of(model.output_names, data.output_names, "The outputs")]])


def _edges(bands: Bands, data: Trajectories, run: int) -> list[Array]:
    """The times and both edges of the band, as far as it reaches. Empty if there is no start."""
    model = bands.model
    if not len(rows := (windows := model.windows(data[run])).rows[:1]):
        return []
    reached = slice(rows[0], rows[0] + len(bands.time))
    origin = windows.states(rows), windows.u[None, reached]
    x, y = model.rollout(*origin)
    edges = bands.around(model.as_forecast(x[0], y[0], origin))
    return [data.time(run)[reached], *(_as_in(data, model, e.states, e.outputs) for e in edges)]


def _near(truth: Array, limits: tuple[float, float]) -> tuple[float, float]:
    """Axis limits, drawn in to within one span of the data."""
    if np.isnan(truth).all():
        return limits
    low, high = np.nanmin(truth), np.nanmax(truth)
    span = high - low or abs(high) or 1
    if limits[1] - limits[0] < 3 * span:
        return limits
    return low - span / 2, high + span / 2
