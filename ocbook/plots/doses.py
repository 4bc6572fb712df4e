"""The figure of what each dose or strain does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator
from numpy.lib.stride_tricks import sliding_window_view

from ocbook.applied.uncertainty.curves import clock, interpolate_runs, joined_up, side_by_side
from ocbook.core.base import Array, listed
from ocbook.core.data.logarithms import exponential, logarithm
from ocbook.core.data.matching import require_trajectories
from ocbook.core.data.preprocessing import Condition, Preprocessing
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.models.forecaster import Forecaster
from ocbook.plots.canvas import (
    COLOURS,
    LONG,
    TRUTH,
    add_legend,
    choose,
    label_axes,
    panels,
    spaced_indices,
    with_unit,
)
from ocbook.plots.forecasts import forecast_of, styled_models

MARKERS = "osD^vP"


def conditions(
    runs: Trajectories,
    model: Forecaster | None = None,
    *,
    dose: str | None = None,
    channels: Sequence[str] | None = None,
) -> Figure:
    """For each channel: the runs by dose and strain, their end point, and their growth rate.

    Each combination of labels has a colour, which darkens as the dose rises. Points are the means
    of replicates, and bars their standard deviations. The growth rate is the steepest slope of the
    logarithm over an eighth of the run, so subtract any blank first. Noise raises it. Without a
    dose, the labels take its place.

    Args:
        model: Its forecasts at doses between those recorded are drawn as lines. They start from
            ``interpolate_runs``, so a growth rate that peaks before ``model.start`` is not its own.
        dose: The condition to go along the axis. By default, the first quantity that varies.
            Runs are kept whose other quantities have their commonest values, if two doses remain.
        channels: By default, up to four.

    >>> readings = [np.array([1, 2, 4]), np.array([1, 4, 16])]
    >>> wells = oc.Trajectories(readings, conditions={"dose": [0, 10]})
    >>> [ax.get_ylabel() for ax in oc.plots.conditions(wells).axes]
    ['x1', 'x1\\nat the end', 'x1\\ngrowth rate']
    """
    require_trajectories("runs", runs)
    if model is not None:
        styled_models(model, runs)
    runs, axis = _along(runs, dose)
    names = (*runs.state_names, *runs.output_names)
    shown = list(
        dict.fromkeys(names.index(names[j]) for j in choose(names, len(runs.state_names), channels))
    )
    shown = shown if channels else shown[:4]
    times, layout, curves = _laid_out(runs)
    unit = runs.time_unit
    if unit == "s" and np.ptp(times) > LONG * 3600:
        times = times / 3600
        unit = "h"
    labels = [name for name, values in runs.conditions.items() if isinstance(values[0], str)]
    strain, strains = pd.factorize(pd.Series([", ".join(row) for row in layout[labels].to_numpy()]))
    places = layout[axis.name].to_numpy() if axis else strain
    colours = _colours(strain, places if axis else None)
    measures = _Measures.of(runs, times, curves)

    figure, axes = panels(3 * len(shown))
    summaries = [ax for index, ax in enumerate(axes) if index % 3]
    for channel, over_time, end, rate in zip(shown, axes[::3], axes[1::3], axes[2::3], strict=True):
        name = names[channel]
        across = axis.name if axis else ", ".join(labels)
        over_time.set_prop_cycle(color=list(map(tuple, colours)))
        over_time.plot(times, curves[..., channel].T, linewidth=0.9)
        label_axes(over_time, with_unit("time", unit), name)
        label_axes(end, across, f"{name}\nat the end")
        label_axes(rate, across, with_unit(f"{name}\ngrowth rate", unit and f"1/{unit}"))
    for ax in summaries:
        _scale(ax, axis, tuple(strains))

    entries = []
    for index, name in enumerate(strains):
        own = strain == index
        style: dict[str, Any] = {
            "color": _hue(index, len(strains)) if len(strains) > 1 else TRUTH,
            "marker": MARKERS[index % len(MARKERS)],
            "linestyle": "-" if axis and model is None else "",
        }
        for ax, values in zip(summaries, measures(curves[own], shown), strict=True):
            _replicates(ax, places[own], values, colours[own], style)
        if axis and labels and index < 12:
            entries.append((name, Line2D([], [], **style)))
        if axis and model is not None:
            doses, forecasts = _forecasts(model, runs, layout[own], axis)
            for ax, values in zip(summaries, measures(forecasts, shown), strict=True):
                ax.plot(doses, values, color=style["color"])
    if axis and model is not None:
        entries.append(("model", Line2D([], [], color=TRUTH)))
    if entries:
        add_legend(figure, entries)
    return figure


def _replicates(
    ax: Axes, places: Array, values: Array, colours: Array, style: dict[str, Any]
) -> None:
    """The mean and deviation of the values at each place, filled with their runs' colour."""
    replicates = pd.Series(values).groupby(places)
    x, first = np.unique(places, return_index=True)
    mean, spread = replicates.mean().to_numpy(), replicates.std().to_numpy()
    ax.errorbar(x, mean, spread, linewidth=1, markersize=0, **style)
    edge = style["color"]
    ax.scatter(x, mean, s=22, c=colours[first], marker=style["marker"], edgecolors=edge, zorder=3)


def _along(runs: Trajectories, dose: str | None) -> tuple[Trajectories, Condition | None]:
    """The runs to show, and the quantity that goes along the axis, if there is one."""
    varying = [each for each in Preprocessing.of(runs).conditions if each.rows]
    if not varying:
        raise ValueError("runs has no condition that varies. Give a plate map, or conditions=.")
    doses = tuple(each.name for each in varying if not each.labels)
    if dose is not None and dose not in doses:
        raise ValueError(f"dose is {dose!r}. Choose a quantity that varies: {listed(doses)}.")
    if not doses:
        return runs, None
    dose = dose or doses[0]
    for other in doses:
        values = pd.Series(runs.conditions[other])
        usual = runs[(values == values.mode()[0]).to_numpy()]
        if len(set(usual.conditions[dose])) > 1:
            runs = usual
    return runs, Condition.of(dose, runs.conditions[dose])


def _laid_out(runs: Trajectories) -> tuple[Array, pd.DataFrame, Array]:
    """The times, each whole run's conditions, and its readings as (runs, times, channels)."""
    [steps] = clock(runs)
    grid = np.arange(steps.min(), steps.max() + 1)
    firsts, curves = side_by_side(runs, steps, grid)
    times = min(runs.start_times) + runs.dt * (grid - grid[0])
    channels = len(runs.state_names) + len(runs.output_names)
    return times, pd.DataFrame(runs.conditions).iloc[firsts], joined_up(curves[..., :channels])


@dataclass(frozen=True)
class _Measures:
    """How to sum up a curve. ``ends`` is, by channel, the last time that most runs reach."""

    times: Array
    ends: Array
    knees: Array

    @classmethod
    def of(cls, runs: Trajectories, times: Array, curves: Array) -> _Measures:
        read = np.mean(~np.isnan(curves), axis=0)
        ends = len(times) - 1 - np.argmax(read[::-1] >= read.max(axis=0) / 2, axis=0)
        logs = Preprocessing.of(runs, log=True).logs
        knees = [logs[name] for name in (*runs.state_names, *runs.output_names)]
        # Readings within the noise about zero would give the steepest slopes of all.
        return cls(times, ends, 4 * np.array(knees))

    def __call__(self, curves: Array, shown: list[int]) -> Array:
        """The end points and then the growth rates of each channel shown, (2 · shown, runs)."""
        width = min(max(len(self.times) // 8, 3), len(self.times))
        centred = self.times[:width] - self.times[:width].mean()
        with np.errstate(all="ignore"):  # a forecast may fall below zero
            logs = np.dstack([logarithm(curves[..., j], knee) for j, knee in enumerate(self.knees)])
            slopes = sliding_window_view(logs, width, axis=1) @ centred / (centred @ centred)
        ends = curves[:, self.ends, np.arange(len(self.ends))]
        both = np.dstack([ends, np.fmax.reduce(slopes, axis=1)])
        return both[:, shown].reshape(len(curves), -1).T


def _forecasts(
    model: Forecaster, runs: Trajectories, layout: pd.DataFrame, axis: Condition
) -> tuple[Array, Array]:
    """Doses that span those of one strain, and the model's curve at each."""
    span = layout[axis.name].agg(["min", "max"]).to_numpy()
    doses = np.linspace(span[0], span[1], 25)
    if axis.knee is not None:
        low, high = logarithm(span, axis.knee)
        doses = exponential(np.linspace(low, high, len(doses)), axis.knee).clip(*span)
    new = interpolate_runs(runs, layout.iloc[0].to_dict() | {axis.name: doses})
    curves = np.dstack([new.states, new.outputs])
    for run, curve in enumerate(curves):
        forecast = forecast_of(model, new, run)
        curve[-len(forecast) :] = forecast
    return doses, curves


def _hue(index: int, count: int) -> Any:
    return COLOURS[index] if count <= len(COLOURS) else mpl.colormaps["turbo"](index / (count - 1))


def _colours(strain: Array, doses: Array | None) -> Array:
    """Each run's colour: its strain's, paler at a lower dose. One strain gets a whole scale."""
    hues = mpl.colors.to_rgba_array([_hue(index, strain.max() + 1) for index in strain])[:, :3]
    if doses is None:
        return hues
    ranks = np.unique(doses, return_inverse=True)[1]
    share = ranks / ranks.max()
    if not strain.any():
        return mpl.colormaps["viridis"](0.9 * (1 - share))[:, :3]
    return 1 - (1 - hues) * (0.25 + 0.75 * share[:, None])


def _scale(ax: Axes, axis: Condition | None, strains: tuple[str, ...]) -> None:
    """A dose axis that has room for zero, or else the labels."""
    if axis is None:
        ticks = spaced_indices(len(strains), 16)
        ax.set_xticks(ticks, [strains[j] for j in ticks], rotation=90, parse_math=False)
    elif axis.knee is not None:
        lowest, highest = np.floor(np.log10([axis.knee or axis.low, axis.high]))
        decades = 10 ** np.arange(lowest, highest + 1)
        every = -(-len(decades) // 3)
        ax.set_xscale("symlog", linthresh=decades[0], linscale=0.6 * every)
        ax.xaxis.set_major_locator(FixedLocator([0, *decades[::-every]]))
        ax.xaxis.set_major_formatter("{x:g}")
