"""The one nonlinear law: its step, its readout and their derivatives, on batches of rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ocbook.applied.simulator.terms import Terms
from ocbook.core.base import Array, Immutable
from ocbook.core.data.logarithms import soft_exp, soft_log


@dataclass(frozen=True, eq=False)
class Law(Immutable):
    """z ← z + rate(e) / substeps, that many times, and y = sensor(e), for e = (z, v, 1).

    z is the standardised state s, v the standardised input u, and y is standardised too. The rate
    moves the leading entries of z: the measured states, and then the hidden ones.

    Attributes:
        mean, scale: What standardises (s, u), once any logarithms are taken.
        knees: The leading entries of s are taken as knee · asinh(s / knee), if there are knees.
        carried: For each further entry of z, the entry of e that it copies at each sample. A
            condition copies itself, and a sample of a window copies the next newer one.
    """

    rate: Terms
    sensor: Terms
    mean: Array
    scale: Array
    knees: Array | None = None
    substeps: int = 1
    carried: tuple[int, ...] = ()

    @property
    def moved(self) -> int:
        """How many entries of z the rate moves."""
        return len(self.rate.outer)

    @property
    def size(self) -> int:
        """How many entries z has."""
        return self.moved + len(self.carried)

    @property
    def weights(self) -> Array:
        """The rate's weights, and then the sensor's."""
        return np.append(self.rate.weights, self.sensor.weights)

    def with_weights(self, weights: Array) -> Law:
        """The same form with other ``weights``."""
        rate = self.rate.with_weights(weights)
        sensor = self.sensor.with_weights(weights[len(rate.weights) :])
        return replace(self, rate=rate, sensor=sensor)

    def encode(self, s: Array) -> Array:
        """z for (..., size) states, or for their leading entries."""
        if self.knees is not None:
            s = s.astype(float)
            s[..., : len(self.knees)] = soft_log(s[..., : len(self.knees)], self.knees)
        return (s - self.mean[: s.shape[-1]]) / self.scale[: s.shape[-1]]

    def decode(self, z: Array) -> Array:
        """The inverse of ``encode``."""
        s = z * self.scale[: self.size] + self.mean[: self.size]
        if self.knees is not None:
            s[..., : len(self.knees)] = soft_exp(s[..., : len(self.knees)], self.knees)
        return s

    def stretch(self, s: Array) -> Array:
        """The derivative of each entry of s by its entry of z."""
        found = np.full(s.shape, self.scale[: self.size])
        if self.knees is not None:
            found[..., : len(self.knees)] *= np.hypot(1, s[..., : len(self.knees)] / self.knees)
        return found

    def drive(self, u: Array) -> Array:
        """v for (..., m) inputs."""
        return (u - self.mean[self.size :]) / self.scale[self.size :]

    def step(self, z: Array, v: Array, samples: int = 1) -> Array:
        """z after so many samples under a steady v. A window can move on by only one."""
        e = joined(z, v)
        after = np.empty_like(z, dtype=float)
        self._advance(e, after, samples * self.substeps)
        return after

    def read(self, z: Array, v: Array) -> Array:
        """The standardised outputs."""
        return self.sensor(joined(z, v))

    def simulate(self, z: Array, v: Array) -> Array:
        """e at every sample, from the first z and (time, batch, m) inputs: (time, batch, ·)."""
        e = joined(np.broadcast_to(z, (len(v), *z.shape)), v)
        rate = self.rate
        width = e.shape[2]
        if self.substeps > 1 or len(rate.layers) > 1:
            for now, after in zip(e, e[1:, :, : self.size], strict=False):
                self._advance(now, after, self.substeps)
            return e
        # Long runs of few states cost only calls. With the terms in place, a step is one product.
        terms = np.empty((len(e), rate.outer.shape[1], len(z)))
        terms[:, :width] = e.swapaxes(1, 2)
        whole = np.eye(terms.shape[1])[[*range(self.moved), *self.carried]]
        whole[: self.moved] += rate.outer
        for now, after in zip(rate.filled(terms[:-1]), terms[1:, : self.size], strict=True):
            whole.dot(now, after)
        return terms[:, :width].swapaxes(1, 2).copy()

    def step_slopes(
        self, z: Array, v: Array, of_weights: bool = False
    ) -> tuple[Array, Array, Array]:
        """``step``, and its derivatives by (z, v) and by the rate's weights.

        Those are (batch, size, size + m) and (batch, moved, weights), or with no weights unasked.
        """
        e = joined(z, v)
        moved = self.moved
        after = np.empty_like(z, dtype=float)
        path = np.empty((len(e), self.substeps, e.shape[1]))
        self._advance(e, after, path.shape[1], path)
        slopes = self.rate.slopes(path.reshape(-1, e.shape[1]))
        slopes = slopes.reshape(*path.shape[:2], moved, -1)
        by_start = np.eye(e.shape[1])[None, [*range(moved), *self.carried]].repeat(len(e), axis=0)
        by_rate = np.empty((*path.shape[:2], moved, moved))
        for k in reversed(range(path.shape[1])):
            by_rate[:, k] = by_start[:, :moved, :moved] / self.substeps
            by_start[:, :moved] += by_rate[:, k] @ slopes[:, k]
        by_weights = self.rate.gradients(path, by_rate) if of_weights else by_rate[:, 0, :, :0]
        return after, by_start[..., :-1], by_weights

    def read_slopes(self, z: Array, v: Array, of_weights: bool = False) -> tuple[Array, ...]:
        """``read``, and its derivatives by (z, v) and by the sensor's weights, as for the step."""
        e = joined(z, v)
        count = len(self.sensor.outer)
        by_weights = np.empty((len(e), count, 0))
        if of_weights and count:
            each = np.broadcast_to(np.eye(count), (len(e), 1, count, count))
            by_weights = self.sensor.gradients(e[:, None], each)
        return self.sensor(e), self.sensor.slopes(e)[..., :-1], by_weights

    def _advance(self, e: Array, after: Array, count: int, path: Array | None = None) -> None:
        """Write z after ``count`` substeps into ``after``, and e before each into ``path``."""
        moved = len(self.rate.outer)
        if self.carried:
            after[:, moved:] = e.take(self.carried, axis=1)
        e = np.array(e, order="F")
        z = e[:, :moved]
        for k in range(count):
            if path is not None:
                path[:, k] = e
            z += self.rate(e) / self.substeps
        after[:, :moved] = z


def joined(z: Array, v: Array) -> Array:
    """e = (z, v, 1), along the last axis."""
    return np.concatenate([z, v, np.ones((*z.shape[:-1], 1))], axis=-1)
