"""Figures of runs and of forecasts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ocbook._base import Array
from ocbook.analysis import scores
from ocbook.analysis.bands import Bands
from ocbook.data.trajectories import Trajectories
from ocbook.data.windows import Windows
from ocbook.forecast import Forecaster
from ocbook.plots.canvas import (
    COLOURS,
    TRUTH,
    add_legend,
    choose,
    choose_pair,
    evenly,
    label_axes,
    panels,
    single_panel,
    with_unit,
)

DASHES = ("-", "--", "-.", ":")
MOST_RUNS = 30

Models = Forecaster | Mapping[str, Forecaster]


def runs(data: Trajectories, *, channels: Sequence[str] | None = None) -> Figure:
    """Up to 30 runs against time, with a panel for each of ``channels``: by default, six at most.

    >>> len(oc.plots.runs(oc.systems.Mems().simulate(5)).axes)
    3
    """
    names = (*data.state_names, *data.output_names, *data.input_names)
    shown = choose(names, len(data.state_names), channels)
    figure, axes = panels(len(shown))
    kinds = data.state_names, data.output_names, data.input_names
    colours = [colour for colour, kind in zip(COLOURS, kinds, strict=False) for _ in kind]
    first_input = len(names) - len(data.input_names)
    for run in evenly(len(data), MOST_RUNS):
        values = np.hstack([data.states[run], data.outputs[run], data.inputs[run]])
        for ax, channel in zip(axes, shown, strict=True):
            present = ~np.isnan(values[:, channel])
            ax.plot(
                data.time(run)[present],
                values[present, channel],
                color=colours[channel],
                linewidth=0.9,
                drawstyle="steps-post" if channel >= first_input else "default",
                alpha=max(0.45, 1 / len(data)),
            )
    for ax, channel in zip(axes, shown, strict=True):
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

    ``bands``, from ``forecast_bands``, are drawn around the first model's forecast. The axes
    keep to the range of the data, so a diverged forecast leaves the frame.

    >>> data = oc.systems.Mems().simulate(5)
    >>> model = oc.fit_direct(data, oc.Polynomial(2))
    >>> [ax.get_ylabel() for ax in oc.plots.forecast(model, data).axes]
    ['displacement', 'velocity', 'voltage']
    """
    names = (*data.state_names, *data.output_names)
    shown = choose(names, len(data.state_names), channels)
    figure, axes = panels(len(shown))
    time, truth = data.time(run), np.hstack([data.states[run], data.outputs[run]])
    for ax, channel in zip(axes, shown, strict=True):
        (dots,) = ax.plot(time, truth[:, channel], ".", color=TRUTH, markersize=4)
        label_axes(ax, with_unit("time", data.time_unit), names[channel])
    entries: list[tuple[str, Any]] = [("data", dots)]
    for index, (name, model, style) in enumerate(_styled(models, "forecast")):
        values, start = _predict(model, data, run), model.delays - 1
        for ax, channel in zip(axes, shown, strict=True):
            (line,) = ax.plot(time[start:], values[:, channel], **style)
        entries.append((name, line))
        if bands is not None and index == 0:
            reach = np.hstack([bands.states, bands.outputs])[: len(values)]
            for ax, channel in zip(axes, shown, strict=True):
                if channel < reach.shape[1]:
                    centre, half = values[: len(reach), channel], reach[:, channel]
                    area = ax.fill_between(
                        time[start:][: len(reach)],
                        centre - half,
                        centre + half,
                        color=style["color"],
                        alpha=0.2,
                        lw=0,
                    )
                    entries[2:] = [(f"{100 * bands.level:g} % band", area)]
    for ax, channel in zip(axes, shown, strict=True):
        ax.set_ylim(_near(truth[:, channel], ax.get_ylim()))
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
    names = (*data.state_names, *data.output_names)
    pair = choose_pair(names, channels)
    figure, ax = single_panel(ax)
    chosen = evenly(len(data), 6)
    truths = [np.hstack([data.states[run], data.outputs[run]])[:, pair] for run in chosen]
    for truth in truths:
        (line,) = ax.plot(*truth.T, color="#b0b0b0", linewidth=2.2)
        ax.plot(*truth[0], "o", color=TRUTH, markersize=4, zorder=3)
    entries = [("data", line)]
    for name, model, style in _styled(models, "forecast"):
        for run in chosen:
            (line,) = ax.plot(*_predict(model, data, run)[:, pair].T, linewidth=1.1, **style)
        entries.append((name, line))
    across, up = np.concatenate(truths).T
    ax.set(xlim=_near(across, ax.get_xlim()), ylim=_near(up, ax.get_ylim()))
    label_axes(ax, *(names[channel] for channel in pair))
    add_legend(ax, entries)
    return figure


def error_by_horizon(models: Models, data: Trajectories) -> Figure:
    """Root-mean-square forecast error against time ahead, for the states and for the outputs.

    >>> data = oc.systems.Mems().simulate(5)
    >>> model = oc.fit_direct(data, oc.Polynomial(2))
    >>> len(oc.plots.error_by_horizon({"quadratic": model}, data).axes)
    2
    """
    n = len(data.state_names)
    parts = {"state": np.s_[:n], "output": np.s_[n:]}
    figure, axes = panels(2 if data.output_names else 1)
    entries = []
    for name, model, style in _styled(models, "forecast"):
        table = scores.error_by_horizon(model, data).clip(upper=1e100)
        for ax, (kind, part) in zip(axes, parts.items(), strict=False):
            error = np.sqrt((table.iloc[:, part] ** 2).mean(axis=1)).clip(1e-16, 1e9)
            (line,) = ax.semilogy(table.index, error, **style)
            label_axes(ax, with_unit("time ahead", data.time_unit), f"{kind} error (deviations)")
        entries.append((name, line))
    for ax in axes:
        low, high = ax.get_ylim()
        ax.set_ylim(min(low, 10), min(high, 100))
    add_legend(figure, entries)
    return figure


def _styled(models: Models, default: str) -> list[tuple[str, Forecaster, dict[str, Any]]]:
    named = models if isinstance(models, Mapping) else {default: models}
    return [
        (str(name), model, {"color": colour, "linestyle": dashes})
        for (name, model), colour, dashes in zip(named.items(), cycle(COLOURS), cycle(DASHES))
    ]


def _predict(model: Forecaster, data: Trajectories, run: int) -> Array:
    """States and outputs side by side from the run's first window, NaN where there are none."""
    model.require_match(data)
    windows = Windows.of(data[run], model.delays)
    x, y = model.rollout(windows.states(windows.rows[:1]), windows.u[None, windows.rows[:-1]])
    if y.shape[-1] != len(data.output_names):
        y = np.full((*x.shape[:2], len(data.output_names)), np.nan)
    values = np.hstack([x[0], y[0]])
    return np.where(np.abs(values) < 1e100, values, np.nan)


def _near(truth: Array, limits: tuple[float, float]) -> tuple[float, float]:
    """Axis limits, drawn in to within one span of the data."""
    if np.isnan(truth).all():
        return limits
    low, high = np.nanmin(truth), np.nanmax(truth)
    span = high - low or abs(high) or 1
    if limits[1] - limits[0] < 3 * span:
        return limits
    return low - span / 2, high + span / 2
