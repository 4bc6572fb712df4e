"""The figure that shows whether a sensor still fits its model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ocbook.applied.uncertainty.estimate import Estimate
from ocbook.plots.canvas import COLOURS, add_legend, choose, label_axes, panels, with_unit


def innovations(
    estimate: Estimate, run: int = 0, *, channels: Sequence[str] | None = None
) -> Figure:
    """Each reading less what the filter expected, in standard deviations, for one run.

    A sound sensor scatters within the shading, and a dashed line marks where one was found not to
    fit. The axis is logarithmic beyond ±4.

    >>> data = oc.systems.Mems().simulate(20)
    >>> estimate = oc.estimate_state(oc.fit_direct(data, oc.Polynomial(3)), data)
    >>> oc.plots.innovations(estimate).axes[0].get_ylabel()
    'voltage innovation ÷ std'
    """
    if not isinstance(estimate, Estimate):
        raise TypeError(
            f"estimate is a {type(estimate).__name__}. Give what estimate_state returns."
        )
    model = estimate.model
    time = estimate.time
    names = model.output_names or model.state_names
    z = (estimate.innovations / estimate.innovation_std).reshape(-1, len(time), len(names))
    if run not in range(len(z)):
        raise ValueError(f"run is {run!r}. Choose one from 0 to {len(z) - 1}.")
    wild = estimate.set_aside.reshape(z.shape)[run]
    shown = choose(names, len(names), channels)
    figure, axes = panels(len(shown))
    for ax, j in zip(axes, shown, strict=True):
        ax.set_yscale("symlog", linthresh=4)
        values = z[run, :, j]
        aside = wild[:, j]
        entries: list[Any] = [
            ("95 % expected", ax.axhspan(-1.96, 1.96, color=COLOURS[0], alpha=0.2, lw=0)),
            ("used", *ax.plot(time, np.where(aside, np.nan, values), ".", color=COLOURS[0])),
            ("set aside", *ax.plot(time[aside], values[aside], "X", color=COLOURS[1])),
        ]
        if len(since := time[estimate.faulty.reshape(z.shape)[run, :, j]]):
            ax.axvline(since[0], color=COLOURS[1], linestyle="--", linewidth=1)
        ax.yaxis.set_major_formatter("{x:g}")
        label_axes(ax, with_unit("time", model.time_unit), f"{names[j]} innovation ÷ std")
    add_legend(figure, entries)
    return figure
