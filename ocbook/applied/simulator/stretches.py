"""Stretches of the runs side by side, a law's misfits on them, and the misfits' derivatives."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ocbook.applied.simulator.law import Law
from ocbook.core.base import Array

BLOCK = 12  # samples over which derivatives are summed backwards, before they are carried on
CACHED = 2**18  # entries of an array that still fits in a processor's cache


@dataclass(frozen=True, eq=False)
class Stretches:
    """Standardised samples, as (time, stretch, ·).

    Attributes:
        rows: The row of each sample in the runs.
        v: The inputs.
        targets: Readings of the leading states, if any are read, and then of the outputs. NaN where
            there is nothing to fit.
    """

    rows: Array
    v: Array
    targets: Array

    def misfits(self, law: Law, e: Array) -> Array:
        """The targets less what the law makes of them along the simulated e."""
        y = law.sensor(e.reshape(-1, e.shape[2])).reshape(*e.shape[:2], len(law.sensor.outer))
        read = self.targets.shape[2] - y.shape[2]
        return self.targets - np.concatenate([e[..., :read], y], axis=2)


def sensitivities(law: Law, e: Array, readings: int, free: Array, rest: Array | None) -> Array:
    """The derivatives of the simulated readings: (stretch, time, reading, free + size).

    They are by the free weights and then by the stretch's first z. Those of z obey
    S⁺ = (∂z⁺/∂z) S + ∂z⁺/∂weights. S is large, so it is formed only once in a block of samples,
    and each reading in the block is traced back to it. Time is padded to whole blocks.

    Args:
        e: The simulation, (time, stretch, ·).
        readings: How many there are at each sample.
        free: The places of the free weights, in rising order.
        rest: An e whose rate is subtracted from every other, if there is one.
    """
    time, count, _ = e.shape
    size = law.size
    blocks = -(-time // BLOCK)
    length = -(-time // blocks)
    of_rate = free[free < len(law.rate.weights)]
    of_sensor = free[len(of_rate) :] - len(law.rate.weights)
    e = _in_blocks(e, blocks, length)
    found = np.empty((count, blocks, length * readings, len(free) + size))
    S = np.tile(np.eye(size, len(free) + size, len(free)), (count, 1, 1))
    cost = count * (length * readings + size) * max(len(of_rate), length * size)
    together = max(CACHED // cost, 1)
    for first in range(0, blocks, together):
        part = slice(first, first + together)
        by_start, by_weights = _within(law, np.concatenate(e[part]), readings, of_rate, rest)
        for k in range(len(by_start) // count):
            own = slice(k * count, (k + 1) * count)
            ahead = by_start[own] @ S
            ahead[..., : len(of_rate)] += by_weights[own]
            found[:, first + k] = ahead[:, :-size]
            S = ahead[:, -size:]
    found = found.reshape(count, blocks * length, readings, -1)
    if len(of_sensor):
        outputs = len(law.sensor.outer)
        flat = e.swapaxes(0, 1).reshape(-1, 1, e.shape[3])
        each = np.broadcast_to(np.eye(outputs), (len(flat), 1, outputs, outputs))
        direct = law.sensor.gradients(flat, each).take(of_sensor, axis=2)
        direct = direct.reshape(count, -1, outputs, len(of_sensor))
        found[:, :, -outputs:, len(of_rate) : len(free)] += direct
    return found


def _in_blocks(values: Array, blocks: int, length: int) -> Array:
    """(time, stretch, ·) as (block, stretch, time, ·), with the last sample repeated to fill it."""
    values = values.take(np.arange(blocks * length), axis=0, mode="clip")
    return values.reshape(blocks, length, *values.shape[1:]).swapaxes(1, 2).copy()


def _within(
    law: Law, e: Array, readings: int, free: Array, rest: Array | None
) -> tuple[Array, Array]:
    """The derivatives of each block's readings and end, by its first z and the rate's weights."""
    count, length, _ = e.shape
    size = law.size
    moved = law.moved
    # A linear law has the same slopes in every block.
    linear = not any(terms.layers or terms.features for terms in (law.rate, law.sensor))
    distinct = 1 if linear else count
    flat = e[:distinct].reshape(-1, e.shape[2])
    A = np.empty((distinct, length, size, size))
    A[:] = np.eye(e.shape[2], size)[[*range(moved), *law.carried]]
    A[:, :, :moved] += law.rate.slopes(flat).reshape(distinct, length, moved, -1)[..., :size]
    read = readings - len(law.sensor.outer)
    C: Array = np.empty((len(flat), readings, size))
    C[:, :read] = np.eye(read, size)
    C[:, read:] = law.sensor.slopes(flat)[..., :size]
    C = C.reshape(distinct, length, readings, size)

    by_z = np.zeros((distinct, length + 1, length * readings + size, size))
    by_z[:, length, -size:] = np.eye(size)
    for k in reversed(range(length)):
        later = (k + 1) * readings
        np.matmul(by_z[:, k + 1, later:], A[:, k], out=by_z[:, k, later:])
        by_z[:, k, k * readings : later] = C[:, k]
    by_rate = by_z[:, 1:, :, :moved]
    if rest is not None:
        e = np.hstack([e, np.broadcast_to(rest, e[:, :1].shape)])
        by_rate = np.hstack([by_rate, -by_rate.sum(axis=1, keepdims=True)])
    if not linear:
        return by_z[:, 0], law.rate.gradients(e, by_rate).take(free, axis=2)
    rows, columns = np.divmod(free, e.shape[2])
    by_weights = e[..., columns].transpose(2, 0, 1) @ by_rate[0][..., rows].transpose(2, 0, 1)
    return np.broadcast_to(by_z[:, 0], (count, *by_z.shape[2:])), by_weights.transpose(1, 2, 0)
