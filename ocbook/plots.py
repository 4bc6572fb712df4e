"""Figures of runs, forecasts and spectra. Each function returns its matplotlib figure.

Where a function takes ``models``, give one model, or a mapping from legend label to model.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, TypeVar, cast

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ocbook._base import Array, listed
from ocbook.analysis import scores
from ocbook.analysis.bands import Bands
from ocbook.analysis.modes import Spectrum
from ocbook.data.trajectories import Trajectories
from ocbook.data.windows import Windows
from ocbook.forecast import Forecaster

__all__ = [
    "eigenfunctions",
    "error_by_horizon",
    "forecast",
    "phase_portrait",
    "runs",
    "spectrum",
    "use_style",
]

# Okabe and Ito's palette, without the yellow that is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
TRUTH = "#444444"
DASHES = ("-", "--", "-.", ":")
MOST_PANELS = 6
MOST_RUNS = 30

T = TypeVar("T")
Models = Forecaster | Mapping[str, Forecaster]


def use_style() -> None:
    """Give later figures the book's look: colour-blind-safe, and on white whatever the page."""
    mpl.rcParams.update(
        {
            "axes.prop_cycle": mpl.rcsetup.cycler(color=COLOURS),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.grid": True,
            "axes.axisbelow": True,
            "axes.titlesize": "medium",
            "axes.facecolor": "white",
            "figure.facecolor": "white",
            "figure.figsize": (7, 3.4),
            "figure.dpi": 120,
            "figure.constrained_layout.use": True,
            "grid.color": "#e8e8e8",
            "legend.frameon": False,
            "font.size": 10,
        }
    )


def runs(data: Trajectories, *, channels: Sequence[str] | None = None) -> Figure:
    """Up to 30 runs against time, with a panel for each of ``channels``: by default, six at most.

    >>> len(oc.plots.runs(oc.systems.Mems().simulate(5)).axes)
    3
    """
    names = (*data.state_names, *data.output_names, *data.input_names)
    shown = _choose(names, len(data.state_names), channels)
    figure, axes = _panels(len(shown))
    for run in _spread(len(data), MOST_RUNS):
        values = np.hstack([data.states[run], data.outputs[run], data.inputs[run]])
        for ax, channel in zip(axes, shown, strict=True):
            kind = np.searchsorted(np.cumsum([len(data.state_names), len(data.output_names)]),
                                   channel, side="right")  # fmt: skip
            present = ~np.isnan(values[:, channel])
            ax.plot(data.time(run)[present], values[present, channel], color=COLOURS[kind],
                    linewidth=0.9, alpha=max(0.45, 1 / len(data)))  # fmt: skip
    for ax, channel in zip(axes, shown, strict=True):
        _label(ax, _time("time", data.time_unit), names[channel])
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
    """
    names = (*data.state_names, *data.output_names)
    shown = _choose(names, len(data.state_names), channels)
    figure, axes = _panels(len(shown))
    time, truth = data.time(run), np.hstack([data.states[run], data.outputs[run]])
    handles = {}
    for ax, channel in zip(axes, shown, strict=True):
        (handles["data"],) = ax.plot(time, truth[:, channel], ".", color=TRUTH, markersize=4)
        _label(ax, _time("time", data.time_unit), names[channel])
    entries = list(handles.items())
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
                    area = ax.fill_between(time[start:][: len(reach)], centre - half, centre + half,
                                           color=style["color"], alpha=0.2, lw=0)  # fmt: skip
                    entries[2:] = [(f"{100 * bands.level:g} % band", area)]
    for ax, channel in zip(axes, shown, strict=True):
        ax.set_ylim(_near(truth[:, channel], ax.get_ylim()))
    _legend(figure, entries)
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
    """
    names = (*data.state_names, *data.output_names)
    pair = _pair(names, channels)
    figure, ax = _single(ax)
    chosen = _spread(len(data), 6)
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
    _label(ax, *(names[channel] for channel in pair))
    _legend(ax, entries)
    return figure


def error_by_horizon(models: Models, data: Trajectories) -> Figure:
    """Root-mean-square forecast error against time ahead, for the states and for the outputs."""
    n = len(data.state_names)
    parts = {"state": np.s_[:n], "output": np.s_[n:]}
    figure, axes = _panels(2 if data.output_names else 1)
    entries = []
    for name, model, style in _styled(models, "forecast"):
        table = scores.error_by_horizon(model, data).clip(upper=1e100)
        for ax, (kind, part) in zip(axes, parts.items(), strict=False):
            error = np.sqrt((table.iloc[:, part] ** 2).mean(axis=1)).clip(1e-16, 1e9)
            (line,) = ax.semilogy(table.index, error, **style)
            _label(ax, _time("time ahead", data.time_unit), f"{kind} error (deviations)")
        entries.append((name, line))
    for ax in axes:
        low, high = ax.get_ylim()
        ax.set_ylim(min(low, 10), min(high, 100))
    _legend(figure, entries)
    return figure


def spectrum(found: Spectrum, *, ax: Axes | None = None) -> Figure:
    """Eigenvalues against the unit circle. Darker, larger points have smaller residuals."""
    figure, ax = _single(ax)
    ax.add_patch(mpl.patches.Circle((0, 0), 1, fill=False, color="#999999", linewidth=0.8))
    values, known = found.eigenvalues, ~np.isnan(found.residuals)
    ax.plot(values.real[~known], values.imag[~known], "x" if known.any() else "o", ms=5)
    if known.any():
        # The constant's residual is zero by construction, and must not set the colour scale.
        telling = found.residuals[known & (np.array(found.notes) != "constant")]
        norm = mpl.colors.LogNorm(np.clip(telling.min(initial=1), 1e-8, 1e-2), 1, clip=True)
        order = np.flatnonzero(known)[np.argsort(-found.residuals[known])]
        residuals = np.clip(found.residuals[order], norm.vmin, 1)
        points = ax.scatter(values.real[order], values.imag[order], 60 - 42 * norm(residuals),
                            residuals, norm=norm, cmap="viridis", edgecolors=TRUTH,
                            linewidths=0.5, zorder=3)  # fmt: skip
        figure.colorbar(points, ax=ax, label="residual", extend="both", shrink=0.85)
    ax.set_aspect("equal", adjustable="datalim")
    _label(ax, "real part of λ", "imaginary part of λ")
    return figure


def eigenfunctions(
    found: Spectrum,
    data: Trajectories,
    which: Sequence[int] | None = None,
    *,
    channels: Sequence[str] | None = None,
) -> Figure:
    """The real parts of eigenfunctions over two states, in the region that ``data`` visits.

    ``which`` holds row numbers of the spectrum: by default the six slowest, one per conjugate
    pair. With more than two states, or delays, the map is a scatter of the samples.
    """
    model = found.model
    model.require_match(data)
    if which is None:
        telling = ~np.isin(found.notes, ["constant", "redundant"]) & (found.eigenvalues.imag >= 0)
        which = np.flatnonzero(telling)[:MOST_PANELS].tolist() or [0]
    windows = Windows.of(data, model.delays)
    rows = windows.rows[_spread(len(windows.rows), 4000)]
    x = windows.x[rows]
    history = windows.x[rows[:, None] + np.arange(1 - model.delays, 1)] if model.delays > 1 else x
    values = (model.lift(history) @ found.coefficients[list(which)].T).real
    figure, axes = _panels(len(which))
    for ax, index, value in zip(axes, which, values.T, strict=True):
        ax.set_title(f"λ = {np.real_if_close(found.eigenvalues[index]):.3f}".replace("j", "i"))
        if x.shape[1] == 1:
            ax.plot(x, value, ".")
            _label(ax, model.state_names[0], "eigenfunction")
            continue
        pair = _pair(model.state_names, channels)
        reach = np.quantile(np.abs(value), 0.99) or 1
        colours: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
        if x.shape[1] == 2 and model.delays == 1 and np.ptp(x, axis=0).all():
            grid, outside = _grid(x)
            surface = (model.lift(grid) @ found.coefficients[index]).real
            surface[outside] = np.nan
            drawn: Any = ax.pcolormesh(*np.moveaxis(grid[..., pair], -1, 0), surface, **colours)
        else:
            drawn = ax.scatter(*x[:, pair].T, c=value, s=5, **colours)
        ax.set_facecolor("#dddddd")
        ax.grid(False)
        figure.colorbar(drawn, ax=ax)
        _label(ax, *(model.state_names[channel] for channel in pair))
    return figure


class Plot(Figure):
    """A figure that a notebook shows once, whether or not it is the value of its cell."""

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        if "inline" in mpl.get_backend():
            plt.close(self)  # or the backend would show it again when the cell ends
        return {}


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    size = (min(9, 3.5 + 2.2 * columns), 0.6 + 2.3 * rows)
    figure = plt.figure(figsize=size, layout="constrained", FigureClass=Plot)
    return figure, [figure.add_subplot(rows, columns, k + 1) for k in range(count)]


def _single(ax: Axes | None) -> tuple[Figure, Axes]:
    if ax is None:
        ax = plt.figure(figsize=(5.2, 4), layout="constrained", FigureClass=Plot).add_subplot()
    return cast(Figure, ax.figure), ax


def _spread(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _choose(names: tuple[str, ...], states: int, channels: Sequence[str] | None) -> list[int]:
    """The channels asked for, or the first few, leaving room for those that follow the states."""
    if channels is None:
        kept = min(states, max(MOST_PANELS // 2, MOST_PANELS - len(names) + states))
        return [*range(kept), *range(states, len(names))][:MOST_PANELS]
    channels = [channels] if isinstance(channels, str) else list(channels)
    if not channels or not set(channels) <= set(names):
        raise ValueError(f"channels is {channels}. Choose one or more of: {listed(names)}.")
    return [names.index(name) for name in channels]


def _pair(names: tuple[str, ...], channels: Sequence[str] | None) -> list[int]:
    pair = _choose(names, len(names), names[:2] if channels is None else channels)
    if len(pair) != 2:
        raise ValueError(
            f"A plane needs two channels, not {len(pair)}. There are: {listed(names)}."
        )
    return pair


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


def _grid(x: Array) -> tuple[Array, Array]:
    """A grid over the samples' bounding box, and which of its points are far from them all."""
    from scipy.spatial import KDTree

    unit = np.stack(np.meshgrid(*[np.linspace(0, 1, 120)] * 2), axis=-1)
    low, span = x.min(axis=0), np.ptp(x, axis=0)
    return low + span * unit, KDTree((x - low) / span).query(unit)[0] > 0.1


def _time(label: str, unit: str) -> str:
    return f"{label} ({unit})" if unit else label


def _label(ax: Axes, across: str, up: str) -> None:
    ax.set_xlabel(across, parse_math=False)
    ax.set_ylabel(up, parse_math=False)


def _legend(owner: Figure | Axes, entries: Sequence[tuple[str, Any]]) -> None:
    handles = [handle for _, handle in entries]
    place = {"loc": "outside upper center", "ncols": 4} if isinstance(owner, Figure) else {}
    legend = owner.legend(handles, [" "] * len(handles), **place)
    # Set afterwards, because matplotlib hides labels that start with an underscore.
    for text, (name, _) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=name, parse_math=False)
