"""States for a first linear law: what the past says about the future (subspace identification)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ocbook.applied.simulator.record import Record
from ocbook.core.base import Array
from ocbook.core.data.subsets import at_random

REGRESSED = 2**14  # samples that a first guess is fitted to


@dataclass(frozen=True, eq=False)
class PastProjection:
    """States that are linear in the past, as in N4SID (Van Overschee and De Moor, 1994).

    ``depth`` future samples of x are regressed on as many past ones with their inputs, and on the
    future inputs. The past's own forecast of x gives the first states. The others are the leading
    directions of its part in the rest. They are white, and the first few suit a smaller law.

    Attributes:
        reader: From the past, the conditions and the constant to the states.
        rows, now, later: Rows of the record, the states there, and those one sample later.
    """

    record: Record
    depth: int
    reader: Array
    rows: Array
    now: Array
    later: Array

    @classmethod
    def of(cls, record: Record, depth: int) -> PastProjection:
        """Fitted to the samples that are not held out."""
        windows = record.windows
        n = record.x.shape[1]
        rows = _with_past(record, depth)
        rows = rows[windows.remaining[rows] >= depth]
        rows = _fitted(record, rows)
        past = _past(record, rows, depth)
        width = past.shape[1]
        steady = record.codes.shape[1] + 1
        # One triangular factor stands for all the samples in every regression below.
        ahead = _block(record.v, rows, depth), _block(record.x, rows, depth)
        R = np.asarray(np.linalg.qr(np.hstack([past, *ahead]), mode="r")) / np.sqrt(len(rows))
        before = R[:, :width]
        future = R[:, -depth * n :]
        present = _solved(before, future[:, :n])
        weights = _solved(R[:, : -depth * n], future)[:width]
        known = np.hstack([present, np.eye(width, steady, steady - width)])
        weights -= known @ _solved(before @ known, before @ weights)
        _, sizes, directions = np.linalg.svd(before @ weights, full_matrices=False)
        kept = sizes > 1e-7
        reader = np.hstack([present, weights @ directions[kept].T / sizes[kept]])
        return cls(
            record, depth, reader, rows, past @ reader, _past(record, rows + 1, depth) @ reader
        )

    @property
    def most_hidden(self) -> int:
        """How many states there are beside x."""
        return self.reader.shape[1] - self.record.x.shape[1]

    def at_rest(self, x: Array, v: Array) -> Array:
        """The states after a past in which nothing changed."""
        return np.r_[np.tile(x, self.depth), np.tile(v, self.depth), 1] @ self.reader


def feedthrough(record: Record, depth: int) -> Array:
    """D for outputs that stand in for states: the present inputs' weights, beside the past's.

    The record must have no guess of D yet.
    """
    rows = _fitted(record, _with_past(record, depth))
    weights = _solved(np.hstack([record.v[rows], _past(record, rows, depth)]), record.x[rows])
    inputs = record.samples.inputs
    return weights[: len(inputs)].T * record.channels.scale[:, None] / inputs.scale


def without_trend(record: Record, depth: int) -> Record:
    """The record less the straight line in time that the last inputs leave unexplained."""
    windows = record.windows
    rows = _with_past(record, depth)
    time = (windows.position - windows.remaining)[:, None] / len(windows.x)
    inputs = _block(record.v, rows - depth, depth + 1)
    regressors = np.hstack([time[rows], inputs, record.codes[rows], np.ones((len(rows), 1))])
    line = time * _solved(regressors, windows.x[rows])[0]
    y = windows.y - line if record.outputs_only else windows.y
    windows = replace(windows, x=windows.x - line, y=y, readings=windows.measured - line)
    return replace(record, samples=replace(record.samples, windows=windows))


def _with_past(record: Record, depth: int) -> Array:
    return record.windows.rows[record.windows.position[record.windows.rows] >= depth]


def _fitted(record: Record, rows: Array) -> Array:
    """A bounded number of these rows. Those that are held out or guessed go, if enough are left."""
    left_out = record.held[rows] | np.isnan(record.windows.measured[rows]).all(axis=1)
    return at_random(rows[~left_out] if left_out.mean() < 0.8 else rows, REGRESSED)


def _past(record: Record, rows: Array, depth: int) -> Array:
    blocks = (_block(values, rows - depth, depth) for values in (record.x, record.v))
    return np.hstack([*blocks, record.codes[rows], np.ones((len(rows), 1))])


def _block(values: Array, first: Array, depth: int) -> Array:
    return values[first[:, None] + np.arange(depth)].reshape(len(first), -1)


def _solved(regressors: Array, targets: Array) -> Array:
    return np.linalg.lstsq(regressors, targets, rcond=1e-10)[0]
