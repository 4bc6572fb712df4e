"""The style, panels, labels and legends that all figures share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ocbook.core.base import Array, listed

# Okabe and Ito's palette, without the yellow that is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
TRUTH = "#444444"
MOST_PANELS = 6
NARROW = 4.5  # inches: a style whose figures are narrower than this is for a phone
LONG = 3  # hours: a longer span of seconds is shown in hours


def use_style() -> None:
    """Give later figures the book's look: colour-blind-safe, and on white whatever the page.

    >>> import matplotlib
    >>> with matplotlib.rc_context():
    ...     oc.plots.use_style()
    ...     matplotlib.rcParams["figure.dpi"]
    120.0
    """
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


class Plot(Figure):
    """A figure that a notebook shows once, whether or not it is the value of its cell."""

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        if "inline" in mpl.get_backend():
            plt.close(self)  # or the backend would show it again when the cell ends
        return {}


def panels(count: int, columns: int | None = None) -> tuple[Figure, list[Axes]]:
    """A new figure with up to three panels in a row, or one if the style's figures are narrow."""
    columns = columns or (1 if _widest() < NARROW else 2 if count == 4 else min(count, 3))
    rows = -(-count // columns)
    size = (min(_widest(), 3.5 + 2.2 * columns), 0.6 + 2.3 * rows)
    figure = plt.figure(figsize=size, layout="constrained", FigureClass=Plot)
    grid = figure.add_gridspec(rows, columns, wspace=0.06)
    return figure, [figure.add_subplot(grid[k]) for k in range(count)]


def _widest() -> float:
    width = mpl.rcParams["figure.figsize"][0]
    return width if width < NARROW else 9


def single_panel(ax: Axes | None) -> tuple[Figure, Axes]:
    """The given axes and their figure, or new ones."""
    if ax is None:
        size = min(_widest(), 5.2), 4
        ax = plt.figure(figsize=size, layout="constrained", FigureClass=Plot).add_subplot()
    return cast(Figure, ax.figure), ax


def spaced_indices(count: int, most: int) -> Array:
    """At most this many evenly spaced indices."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def choose(names: tuple[str, ...], states: int, channels: Sequence[str] | None) -> list[int]:
    """The channels asked for, or the first few, leaving room for those that follow the states."""
    if channels is None:
        kept = min(states, max(MOST_PANELS // 2, MOST_PANELS - len(names) + states))
        others = (j for j in range(states, len(names)) if names[j] not in names[:kept])
        return [*range(kept), *others][:MOST_PANELS]
    channels = [channels] if isinstance(channels, str) else list(channels)
    if not channels or not set(channels) <= set(names):
        raise ValueError(f"channels is {channels}. Choose one or more of: {listed(names)}.")
    return [names.index(name) for name in channels]


def choose_pair(names: tuple[str, ...], channels: Sequence[str] | None) -> list[int]:
    """The two channels asked for, or the first two."""
    pair = choose(names, len(names), names[:2] if channels is None else channels)
    if len(pair) != 2:
        raise ValueError(
            f"A plane needs two channels, not {len(pair)}. There are: {listed(names)}."
        )
    return pair


def with_unit(label: str, unit: str) -> str:
    """The label, followed by its unit if there is one."""
    return f"{label} ({unit})" if unit else label


def label_axes(ax: Axes, across: str, up: str) -> None:
    """Label both axes in plain text."""
    ax.set_xlabel(across, parse_math=False)
    ax.set_ylabel(up, parse_math=False)


def add_legend(owner: Figure | Axes, entries: Sequence[tuple[str, Any]]) -> None:
    """A legend of (name, artist) pairs in plain text: above a figure, or inside axes."""
    handles = [handle for _, handle in entries]
    place: dict[str, Any] = {}
    if isinstance(owner, Figure):
        place = {"loc": "outside upper center", "ncols": int(owner.get_figwidth() / 1.7)}
    legend = owner.legend(handles, [" "] * len(handles), **place)
    # Set afterwards, because matplotlib hides labels that start with an underscore.
    for text, (name, _) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=name, parse_math=False)
