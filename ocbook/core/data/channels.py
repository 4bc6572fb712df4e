"""Named channels with their training mean and deviation."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ocbook.core.base import Array, Immutable

FAR = 0.5  # of the training range, beyond either end: less would warn of ordinary runs


class ExtrapolationWarning(RuntimeWarning):
    """A start or an input lies far outside the training data."""


@dataclass(frozen=True, eq=False)
class Channels(Immutable):
    """The names of the states, outputs or inputs, and what standardises them.

    ``limits`` holds each channel's least and greatest training value, (2, channels). They
    are infinite in a model from an old file.
    """

    names: tuple[str, ...]
    mean: Array
    scale: Array
    limits: Array

    @classmethod
    def of(cls, runs: Sequence[Array], names: tuple[str, ...]) -> Channels:
        """Measure the channels of these runs, skipping NaN."""
        if not names:
            return cls((), np.empty(0), np.empty(0), np.empty((2, 0)))
        values = np.asfortranarray(np.concatenate(runs))
        for name, missing in zip(names, np.isnan(values).all(axis=0), strict=True):
            if missing:
                raise ValueError(
                    f"{name!r} has no reading in any training run. Measure it, or leave it out."
                )
        limits = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
        return cls(names, *mean_and_scale(values), limits)

    def __len__(self) -> int:
        return len(self.names)

    def repeated(self, count: int) -> Channels:
        """The channels of this many samples side by side."""
        if count == 1:
            return self
        arrays = (np.tile(array, count) for array in (self.mean, self.scale, self.limits))
        return Channels(self.names * count, *arrays)

    def joined(self, other: Channels) -> Channels:
        """These channels, and then the other's."""
        return Channels(
            self.names + other.names,
            np.hstack([self.mean, other.mean]),
            np.hstack([self.scale, other.scale]),
            np.hstack([self.limits, other.limits]),
        )

    def standardise(self, values: Array) -> Array:
        """Values in training deviations from the training mean."""
        return (values - self.mean) / self.scale

    def warn_if_far(
        self,
        role: str,
        values: Array,
        shown: Callable[[Array, Sequence[str]], Array] | None = None,
        stacklevel: int = 3,
    ) -> bool:
        """Warn if any of these (..., channels) values lies far outside the training range.

        ``shown`` turns such values, with these names, into the user's units.
        """
        low, high = self.limits
        margin = FAR * (high - low) + 1e-6 * self.scale
        far = (values < low - margin) | (values > high + margin)
        if far.any():
            *place, j = np.argwhere(far)[0]
            rows = np.array([values[tuple(place)], low, high])
            value, least, most = (shown(rows, self.names) if shown else rows)[:, j]
            warnings.warn(
                f"{role} {self.names[j]!r} is {value:.4g}, far outside its training range of "
                f"{least:.4g} to {most:.4g}. Check its units, or fit runs that go there.",
                ExtrapolationWarning,
                stacklevel=stacklevel,
            )
        return bool(far.any())


def mean_and_scale(values: Array) -> tuple[Array, Array]:
    """Each column's mean and deviation. A constant column is scaled by its own size.

    Dividing a constant column by its deviation would blow its rounding errors up into a signal.
    """
    columns = np.ascontiguousarray(values.T)  # numpy reduces long rows much faster
    low, high = np.fmin.reduce(columns, axis=1), np.fmax.reduce(columns, axis=1)
    mean, deviation = columns.mean(axis=1), columns.std(axis=1)
    if np.isnan(mean).any():  # skipping NaN takes four times as long
        mean, deviation = np.nanmean(columns, axis=1), np.nanstd(columns, axis=1)
    constant = high - low <= 1e-14 * np.abs(high)
    size = np.where(high == 0, 1.0, np.abs(high))
    return np.where(constant, high, mean), np.where(constant, size, deviation)
