"""Figures of a driven plant: its step and frequency responses, and its residuals."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ocbook.applied.control.frequency import frequency_response
from ocbook.applied.control.holding import channel_names
from ocbook.applied.control.operating import About
from ocbook.applied.control.process import ProcessSummary
from ocbook.applied.simulator.state_space import Stepping
from ocbook.applied.uncertainty.residual_checks import ResidualCheck
from ocbook.core.analysis.coordinates import lacking_errors
from ocbook.plots.canvas import (
    MOST_PANELS,
    TRUTH,
    add_legend,
    choose,
    label_axes,
    panels,
    with_unit,
)
from ocbook.plots.forecasts import DASHES

DECIBELS = 20 / np.log(10)  # in a natural logarithm


def step_responses(summary: ProcessSummary) -> Figure:
    """A panel for each of the first six channels, with its change per unit step of each input.

    >>> u = np.random.default_rng(0).normal(size=(5, 31, 1))
    >>> model = oc.fit_direct(oc.systems.Mems(k3=0).simulate(5, inputs=u), oc.Polynomial(1))
    >>> oc.plots.step_responses(oc.process_summary(model)).axes[0].get_ylabel()
    'change in displacement'
    """
    if not isinstance(summary, ProcessSummary):
        raise TypeError(f"summary is a {type(summary).__name__}. Give process_summary(model).")
    inputs, channels = map(summary.table.index.unique, ("input", "channel"))
    figure, axes = panels(min(len(channels), MOST_PANELS))
    styled = list(zip(summary.responses.clip(-1e100, 1e100), cycle(DASHES)))
    for j, ax in enumerate(axes):
        lines = [ax.plot(summary.time, each[:, j], dashes)[0] for each, dashes in styled]
        label_axes(ax, with_unit("time", summary.time_unit), f"change in {channels[j]}")
    add_legend(figure, list(zip(inputs + " up by 1", lines, strict=True)))
    return figure


def bode(
    model: Stepping,
    about: About | None = None,
    *,
    conditions: Any = None,
    channels: Sequence[str] | None = None,
) -> Figure:
    """The gain and phase from each input to the first three channels, with 95 % bands.

    A nonlinear model is linearised at ``about``: values by name, or the states, (n,), as in
    ``process_summary``. A band is wide at frequencies that the training inputs did not excite.

    >>> u = np.random.default_rng(0).normal(size=(5, 31, 1))
    >>> model = oc.fit_direct(oc.systems.Mems(k3=0).simulate(5, inputs=u), oc.Polynomial(1))
    >>> oc.plots.bode(model, channels=["velocity"]).axes[1].get_ylabel()
    'phase (°)'
    """
    found = frequency_response(model, about, conditions)
    for note in lacking_errors(model):
        warnings.warn(f"There are no bands. {note}", stacklevel=2)
    names = channel_names(model)
    shown = choose(names, len(names), names[:3] if channels is None else channels)
    figure, axes = panels(2 * len(shown), columns=len(shown))
    with np.errstate(divide="ignore"):
        gain = DECIBELS * np.log(np.abs(found.values))
    phase = np.degrees(np.unwrap(np.angle(found.values), axis=0))
    rows = {
        "gain (dB)": (gain, DECIBELS * found.gain_std),
        "phase (°)": (phase, np.degrees(found.phase_std)),
    }
    across = f"frequency (rad/{model.time_unit or 'unit of time'})"
    for ax, (label, j) in zip(axes, product(rows, shown), strict=True):
        values, std = (each[:, j].T for each in rows[label])
        lines = [ax.semilogx(found.frequencies, *pair)[0] for pair in zip(values, cycle(DASHES))]
        ax.set_ylim(ax.get_ylim())  # a band may be boundless
        for line, middle, half in zip(lines, values, 1.96 * std, strict=True):
            ends = middle - half, middle + half
            ax.fill_between(found.frequencies, *ends, color=line.get_color(), alpha=0.25, lw=0)
        label_axes(ax, across, label)
    for ax, j in zip(axes, shown, strict=False):
        title = f"log {names[j]}" if names[j] in model.preprocessing.logs else names[j]
        ax.set_title(title, parse_math=False)
        ax.set_xlabel("")
    add_legend(
        figure, [(f"from {u}", line) for u, line in zip(model.input_names, lines, strict=True)]
    )
    return figure


def residuals(check: ResidualCheck) -> Figure:
    """How each residual correlates with its own past and with past inputs, for six channels.

    Channels that fail the check come first. White noise stays within the shading 99 % of the time.

    >>> data = oc.systems.Mems().simulate(5)
    >>> check = oc.check_residuals(oc.fit_direct(data, oc.Polynomial(1)), data)
    >>> oc.plots.residuals(check).axes[0].get_title()
    'displacement'
    """
    if not isinstance(check, ResidualCheck):
        raise TypeError(f"check is a {type(check).__name__}. Give check_residuals(model, runs).")
    passes = check.table[["white", "unrelated to inputs"]].all(axis=1).to_numpy()
    shown = passes.argsort(kind="stable")[:MOST_PANELS]
    figure, axes = panels(len(shown))
    for ax, j in zip(axes, shown, strict=True):
        band = ax.axhspan(-check.chance[j], check.chance[j], color=TRUTH, alpha=0.15, lw=0)
        lines = ax.plot(check.lags, check.autocorrelation[j], ".-")
        for correlation, dashes in zip(check.input_correlation[j], cycle(DASHES[1:])):
            lines += ax.plot(check.lags, correlation, dashes)
        ax.set_title(check.table.index[j], parse_math=False)
        label_axes(ax, with_unit("lag", check.time_unit), "correlation of the residual")
    names = [f"with {name}" for name in ("its past", *check.input_names)]
    add_legend(figure, [*zip(names, lines, strict=True), ("chance", band)])
    return figure
