"""Delay windows and their successors. None of them spans two runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ocbook.core.base import Array, require_count
from ocbook.core.data.channels import mean_and_scale
from ocbook.core.data.preprocessing import Preprocessing
from ocbook.core.data.subsets import at_random
from ocbook.core.data.trajectories import Trajectories

CHUNK_ENTRIES = 2**22


@dataclass(frozen=True, eq=False)
class Windows:
    """All samples end to end. A window is known by the row of its newest sample.

    The window at ``row`` is followed, one application of K later, by that at ``row + stride``.
    Windows that lack a state are never offered.

    Attributes:
        x, y, u: States, outputs and inputs, one row per sample, as logarithms where asked.
        position: How many samples of its run precede each row.
        remaining: How many follow it.
        past: How many earlier samples of the inputs a window holds.
        D: The feedthrough, if there is any. ``outputs`` gives y − D u, which is what W_h reads.
        outputs_only: Whether the states are the outputs, so that ``states`` leaves out D u too.
        codes: The conditions as numbers, one row per sample, if a window ends with any.
        skipped: For each row, the samples of its run before ``preprocessing.start``.
        lead: How many of those are offered all the same, to learn from.
        readings: The states as they were measured, if x has been filled or cleaned.
    """

    x: Array
    y: Array
    u: Array
    position: Array
    remaining: Array
    delays: int
    stride: int
    past: int = 0
    D: Array | None = None
    outputs_only: bool = False
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    codes: Array | None = None
    skipped: Array | int = 0
    lead: int = 0
    readings: Array | None = None

    @classmethod
    def of(
        cls,
        data: Trajectories,
        delays: int = 1,
        stride: int = 1,
        preprocessing: Preprocessing | None = None,
    ) -> Windows:
        """Index the windows of ``delays`` samples in ``data``."""
        require_count("delays", delays)
        require_count("stride", stride)
        if stride > delays:
            raise ValueError(
                f"stride={stride} would skip samples with delays={delays}. "
                "Use a stride of at most the number of delays."
            )
        lengths = np.array(data.lengths)
        if lengths.min() < delays:
            run = int(lengths.argmin())
            raise ValueError(
                f"Run {data.run_names[run]!r} (states[{run}]) has {lengths[run]} samples, too few "
                f"for delays={delays}. Use fewer delays, or leave short runs out with "
                f"data.at_least({delays + stride})."
            )
        first_rows = np.cumsum(lengths) - lengths
        position = np.arange(lengths.sum()) - np.repeat(first_rows, lengths)
        remaining = np.repeat(lengths, lengths) - 1 - position
        preprocessing = preprocessing or Preprocessing()
        x, y = map(np.concatenate, preprocessing.readings(data))
        u = np.concatenate(data.inputs)
        codes = np.repeat(preprocessing.codes(data.conditions, len(data)), lengths, axis=0)
        skipped = np.repeat(preprocessing.skipped(data), lengths) if preprocessing.start else 0
        readings = None
        if data.readings:
            readings = preprocessing.logged(np.concatenate(data.readings), data.state_names)
        plain = cls(x, y, u, position, remaining, delays, stride, readings=readings)
        return replace(plain, preprocessing=preprocessing, codes=codes, skipped=skipped)

    def over(self, data: Trajectories) -> Windows:
        """Windows like these, in other runs."""
        plain = Windows.of(data, self.delays, self.stride, self.preprocessing)
        return replace(
            plain, past=self.past, D=self.D, outputs_only=self.outputs_only, lead=self.lead
        )

    @property
    def start(self) -> int:
        """The position of an uncut run's first window."""
        return max(self.delays - 1, self.preprocessing.start)

    @cached_property
    def _ages(self) -> Array:
        return self.position - np.maximum(self.delays - 1, self.skipped - self.lead)

    @property
    def measured(self) -> Array:
        """The states that a forecast may be scored against."""
        return self.x if self.readings is None else self.readings

    @cached_property
    def read(self) -> Array:
        """The rows at which some state or output was really measured."""
        return np.flatnonzero(~np.isnan(np.hstack([self.measured, self.y])).all(axis=1))

    @cached_property
    def rows(self) -> Array:
        """Every window."""
        return np.flatnonzero(self._whole)

    @cached_property
    def _whole(self) -> Array:
        """Whether each row ends a window that lies in one run and lacks no state."""
        whole = self._ages >= 0
        missed = np.isnan(self.x)
        if missed.any():
            gaps_in_window = np.convolve(missed.any(axis=1), np.ones(self.delays))[: len(whole)]
            whole &= gaps_in_window == 0
        return whole

    @cached_property
    def origins(self) -> Array:
        """The windows whose run goes on for a step, so that a forecast can start there."""
        return self.rows[self.remaining[self.rows] >= self.stride]

    @cached_property
    def pairs(self) -> Array:
        """The windows that have a successor."""
        return self.origins[self._whole[self.origins + self.stride]]

    @cached_property
    def firsts(self) -> Array:
        """The first of each run's ``origins``."""
        run_starts = self.origins - self.position[self.origins]
        return self.origins[np.diff(run_starts, prepend=-1) > 0]

    @cached_property
    def time_scales(self) -> Array:
        """For each state, the samples that it takes to move by its own deviation.

        This is the system's own unit of time. It lies between 1 and the length of a run.
        """
        rows = at_random(np.arange(len(self.x)), 2048)
        longest = self.remaining.max()
        x = bridged(self.x)
        _, scale = mean_and_scale(x.take(rows, axis=0))
        found = np.full(x.shape[1], np.inf)
        for lag in 2 ** np.arange(int(longest).bit_length()):
            rows = rows[self.remaining[rows] >= lag]
            steps = (x.take(rows + lag, axis=0) - x.take(rows, axis=0)) / scale
            moved = np.sqrt(np.einsum("ij,ij->j", steps, steps) / max(len(rows), 1))
            # Half a deviation is clear of the noise, and early enough to extrapolate from.
            reached = np.isinf(found) & (moved > 0.5)
            found[reached] = lag / moved[reached]
            if np.isfinite(found).all():
                break
        return found.clip(1, max(longest, 1))

    def is_pair(self, rows: Array) -> Array:
        """Whether each of these rows is in ``pairs``."""
        return self.pairs.take(np.searchsorted(self.pairs, rows), mode="clip") == rows

    def age(self, rows: Array) -> Array:
        """How many windows of the same run precede each of these."""
        return self._ages[rows]

    def ahead(self, rows: Array, steps: int) -> Array:
        """These rows and the ``steps`` after each, repeating a run's last: (rows, steps + 1)."""
        return rows[:, None] + np.minimum(np.arange(steps + 1), self.remaining[rows, None])

    def states(self, rows: Array) -> Array:
        """The states and the past inputs, each newest first, and then the conditions."""
        parts = [_newest_first(self._own_states, rows, self.delays)]
        if self.past:
            parts.append(_newest_first(self.u, rows - 1, self.past))
        if self.codes is not None and self.codes.size:
            parts.append(self.codes[rows])
        return np.concatenate(parts, axis=-1) if len(parts) > 1 else parts[0]

    def outputs(self, rows: Array) -> Array:
        """The outputs that W_h reads off each window, newest first: (..., stride · p)."""
        return _newest_first(self._lagging, rows, self.stride)

    @cached_property
    def _own_states(self) -> Array:
        return self.x - self.u @ self.D.T if self.outputs_only and self.D is not None else self.x

    @cached_property
    def _lagging(self) -> Array:
        """y − D u: the part of the outputs that does not follow the inputs at once."""
        return self.y if self.D is None or not self.y.size else self.y - self.u @ self.D.T

    def inputs(self, rows: Array) -> Array:
        """The inputs that drive each window to its successor, newest first: (..., stride · m)."""
        return _newest_first(self.u, rows + self.stride - 1, self.stride)


def bridged(values: Array) -> Array:
    """Each column with straight lines across its NaN, or zeros if it has no number at all."""
    missed = np.isnan(values)
    if not missed.any():
        return values
    values = np.nan_to_num(values)
    rows = np.arange(len(values))
    for column, gaps in zip(values.T, missed.T, strict=True):
        if not gaps.all():
            column[gaps] = np.interp(rows[gaps], rows[~gaps], column[~gaps])
    return values


def _newest_first(values: Array, rows: Array, count: int) -> Array:
    block = np.take(values, rows[..., None] - np.arange(count), axis=0)
    return block.reshape(*rows.shape, count * values.shape[1])


def chunks(rows: Array, width: int) -> Iterator[Array]:
    """Slices of ``rows`` small enough that a table of this width stays cheap to hold."""
    length = max(CHUNK_ENTRIES // width, min(width, 2048))
    return (rows[start : start + length] for start in range(0, len(rows), length))
