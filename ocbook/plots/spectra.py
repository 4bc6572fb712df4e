"""Figures of eigenvalues and eigenfunctions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import scipy
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ocbook.core.analysis.modes import Spectrum
from ocbook.core.base import Array
from ocbook.core.data.trajectories import Trajectories
from ocbook.plots.canvas import (
    MOST_PANELS,
    TRUTH,
    choose_pair,
    label_axes,
    panels,
    single_panel,
    spaced_indices,
)


def spectrum(found: Spectrum, *, ax: Axes | None = None) -> Figure:
    """Eigenvalues against the unit circle. Darker, larger points have smaller residuals.

    >>> data = oc.systems.Mems().simulate(5)
    >>> model = oc.fit_direct(data, oc.Polynomial(2))
    >>> oc.plots.spectrum(oc.spectrum(model, data)).axes[1].get_ylabel()
    'residual'
    """
    _require_spectrum(found)
    figure, ax = single_panel(ax)
    ax.add_patch(mpl.patches.Circle((0, 0), 1, fill=False, color="#999999", linewidth=0.8))
    values = found.eigenvalues
    known = ~np.isnan(found.residuals)
    ax.plot(values.real[~known], values.imag[~known], "x" if known.any() else "o", ms=5)
    if known.any():
        # The constant's residual is zero by construction, and must not set the colour scale.
        telling = found.residuals[known & (np.array(found.notes) != "constant")]
        norm = mpl.colors.LogNorm(np.clip(telling.min(initial=1), 1e-8, 1e-2), 1, clip=True)
        order = np.flatnonzero(known)[np.argsort(found.residuals[known])]  # small points on top
        residuals = np.clip(found.residuals[order], norm.vmin, 1)
        points = ax.scatter(
            values.real[order],
            values.imag[order],
            60 - 42 * norm(residuals),
            residuals,
            norm=norm,
            cmap="viridis",
            edgecolors=TRUTH,
            linewidths=0.5,
            zorder=3,
        )
        figure.colorbar(points, ax=ax, label="residual", extend="both", shrink=0.85)
    ax.set_aspect("equal", adjustable="datalim")
    label_axes(ax, "real part of λ", "imaginary part of λ")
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
    pair. With more than two states, delays or conditions, the map is a scatter of the samples.

    >>> data = oc.systems.Mems().simulate(5)
    >>> model = oc.fit_direct(data, oc.Polynomial(2))
    >>> found = oc.spectrum(model)
    >>> oc.plots.eigenfunctions(found, data, [0]).axes[0].get_title()
    'λ = 1.000'
    """
    _require_spectrum(found)
    model = found.model
    if which is None:
        telling = ~np.isin(found.notes, ["constant", "redundant"]) & (found.eigenvalues.imag >= 0)
        which = np.flatnonzero(telling)[:MOST_PANELS].tolist() or [0]
    which = np.atleast_1d(which).tolist()
    count = len(found.eigenvalues)
    if not which or not all(row in range(-count, count) for row in which):
        raise ValueError(f"which is {which}. Give rows of the spectrum, from 0 to {count - 1}.")

    def values(psi: Array) -> Array:
        return np.moveaxis((psi @ found.coefficients[which].T).real, -1, 0)

    windows = model.windows(data)
    rows = windows.rows[spaced_indices(len(windows.rows), 4000)]
    x = model.preprocessing.unlogged(windows.x[rows], model.state_names)
    flat = windows.states(rows)
    pair = choose_pair(model.state_names, channels) if x.shape[1] > 1 else []
    if (
        is_plane := flat.shape[1] == x.shape[1] == 2
        and windows.D is None
        and np.ptp(x, axis=0).all()
    ):
        grid, outside = _grid(x)
        surfaces = np.where(outside, np.nan, values(model.lift(grid)))
    figure, axes = panels(len(which))
    for k, (ax, value) in enumerate(zip(axes, values(model.lifted(flat)), strict=True)):
        eigenvalue = f"{np.real_if_close(found.eigenvalues[which[k]]):.3f}"
        ax.set_title(f"λ = {eigenvalue}".replace("j", "i").replace("-", "−"))
        if not pair:
            ax.plot(x, value, ".")
            label_axes(ax, model.state_names[0], "eigenfunction")
            continue
        reach = np.quantile(np.abs(value), 0.99) or 1
        colours: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
        if is_plane:
            drawn: Any = ax.pcolormesh(*np.moveaxis(grid[..., pair], -1, 0), surfaces[k], **colours)
        else:
            drawn = ax.scatter(x[:, pair[0]], x[:, pair[1]], c=value, s=5, **colours)
        ax.set_facecolor("#dddddd")
        ax.grid(False)
        figure.colorbar(drawn, ax=ax, extend="both")
        label_axes(ax, *(model.state_names[channel] for channel in pair))
    return figure


def _require_spectrum(found: object) -> None:
    if not isinstance(found, Spectrum):
        raise TypeError(f"found is a {type(found).__name__}. Give oc.spectrum(model, data).")


def _grid(x: Array) -> tuple[Array, Array]:
    """A grid over the samples' bounding box, and which of its points are far from them all."""
    unit = np.stack(np.meshgrid(*[np.linspace(0, 1, 120)] * 2), axis=-1)
    low = x.min(axis=0)
    span = np.ptp(x, axis=0)
    return low + span * unit, scipy.spatial.KDTree((x - low) / span).query(unit)[0] > 0.1
