"""Check the readings and noise levels that a user gives to a filter."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ocbook.applied.simulator.state_space import Stepping
from ocbook.applied.uncertainty.units import log_slopes
from ocbook.core.base import Array, listed
from ocbook.core.data.arrays import as_floats
from ocbook.core.data.channels import Channels
from ocbook.core.data.labels import by_name


def as_record(name: str, values: ArrayLike, channels: Channels) -> Array:
    """Checked (samples, channels) or (batch, samples, channels)."""
    if isinstance(values, list | tuple) and any(row is None for row in values):
        shape = next((np.shape(row) for row in values if row is not None), ())
        values = [np.full(shape, np.nan) if row is None else row for row in values]
    if isinstance(values, list | tuple) and len({np.shape(run) for run in values}) > 1:
        raise ValueError(f"{name} must hold runs of equal length. Estimate others one by one.")
    record = as_floats(name, by_name(name, values, channels.names))
    if record.ndim == 1 and len(channels) == 1:
        record = record[:, None]
    if record.ndim not in (2, 3) or record.shape[-1] != len(channels) or not record.size:
        raise ValueError(
            f"{name} has shape {record.shape}. Give (samples, {len(channels)}) or (batch, samples, "
            f"{len(channels)}), with a column for each of: {listed(channels.names)}."
        )
    if np.isinf(record).any():
        *_, sample, channel = np.argwhere(np.isinf(record))[0]
        raise ValueError(
            f"{name} is infinite at sample {sample} of channel {channels.names[channel]!r}. "
            "Use NaN for a missed reading."
        )
    return record


def as_row(name: str, value: ArrayLike | None, channels: Channels, missing: bool = True) -> Array:
    """One checked sample, (channels,)."""
    row = np.atleast_1d(as_floats(name, by_name(name, value, channels.names)))
    if row.shape != (len(channels),) or (np.isinf(row) if missing else ~np.isfinite(row)).any():
        wanted = "one finite number, or NaN for a miss," if missing else "one finite number"
        raise ValueError(
            f"{name} is {value!r}. Give {wanted} for each of: {listed(channels.names)}."
        )
    return row


def as_deviation(name: str, value: ArrayLike, model: Stepping, channels: Channels) -> Array:
    """A checked noise level, in the model's standardised units, (channels,)."""
    deviation = np.atleast_1d(as_floats(name, by_name(name, value, channels.names)))
    if deviation.shape not in ((1,), (len(channels),)) or not (
        np.isfinite(deviation).all() and (deviation >= 0).all()
    ):
        raise ValueError(
            f"{name} is {value!r}. Give a standard deviation of at least 0: one number, or one "
            f"for each of {listed(channels.names)}."
        )
    typical = model.preprocessing.unlogged(channels.mean, channels.names)
    return deviation / log_slopes(model, typical, channels.names) / channels.scale
