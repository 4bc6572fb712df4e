"""The one filter behind ``Filter`` and ``estimate_state``, a sample at a time."""

from __future__ import annotations

from collections import deque
from copy import copy
from math import isnan

import numpy as np

from ocbook.applied.uncertainty.alarms import Watch
from ocbook.applied.uncertainty.dynamics import Dynamics
from ocbook.applied.uncertainty.extended import Extended
from ocbook.applied.uncertainty.kalman import Kalman
from ocbook.applied.uncertainty.origins import age_groups
from ocbook.applied.uncertainty.units import logged
from ocbook.core.base import Array

TRIFLE = 1e-3  # in deviations: a smaller innovation is no fault, however exact the model
SETTLING = 50  # samples, in which a belief that has fallen behind may still prove right


class Estimator:
    """Filters runs that miss the same readings. Readings and estimates are (x, y), side by side.

    Several beliefs about the start are followed, and weighted by how well they have predicted.

    Estimates and innovations are in the model's units, which may be logarithms.

    Attributes:
        codes: Each run's conditions, as rows of ψ.
        lag: How far the present sample lies behind the newest of the window that z describes.
        followed: Which of the beliefs are still followed.
        group: That window's age group.
        measured, applied: The exact readings and the inputs of the last samples, newest first.
        innovation, spread, wild: For the last readings: their excess over what was expected, its
            standard deviation, and whether they were set aside.
        watches: For each channel that has been read, the record of its sensor in each run.
    """

    def __init__(self, dynamics: Dynamics, codes: Array, smooth: bool = False) -> None:
        self.dynamics = dynamics
        self.process_root = dynamics.process_root
        self.model = model = dynamics.model
        self.codes = codes
        batch = len(codes)
        evidence = np.zeros((len(dynamics.means), batch, 1))
        means = dynamics.means[:, None] + evidence
        self.kalman = Kalman(means, dynamics.roots, evidence, [] if smooth else None)
        self.sample = self.group = 0
        self.lag = model.delays - 1
        self.innovation = self.spread = np.full((batch, len(dynamics.both)), np.nan)
        self.wild: Array = np.zeros(self.spread.shape, dtype=bool)
        self.measured = deque([self.spread.copy()], model.delays)
        self.applied = deque([np.tile(model.input_channels.mean, (batch, 1))], model.delays)
        self.followed = slice(None)
        self.watches: dict[int, list[Watch]] = {}
        self._know(dynamics.first_code, codes)

    def skip_unread(self) -> None:
        """Let the first window end with the first step's samples. Those before stay unknown."""
        while self.lag >= self.model.stride:
            self.sample = self.sample + 1
            self.lag = self.lag - 1
            self.measured.append(np.full(self.spread.shape, np.nan))
            self.applied.append(self.applied[0])

    def forecast(self, u: Array) -> Array:
        """(x, y) under these inputs, and the deviation that it owes to the start alone."""
        found = np.empty((2, *u.shape[:2], len(self.dynamics.both)))
        new = copy(self)
        new.kalman = copy(self.kalman)
        new.process_root = self.process_root[:0]
        new.measured = copy(self.measured)
        new.applied = copy(self.applied)
        for k in range(u.shape[1]):
            if k:
                new.advance()
            new.hold(u[:, k])
            found[:, :, k] = new.read()
        return found

    @property
    def place(self) -> int:
        """The present sample's number in its run, of which a model may know only the later part."""
        return self.sample + self.model.start + 1 - self.model.delays

    def hold(self, u: Array) -> None:
        """Take the present sample's input, (batch, m). Later ones are taken to equal it."""
        if self.lag and self.sample >= self.model.delays and u.size:
            guessed = self.dynamics.B[:, : self.lag * u.shape[1]]  # the blocks are newest first
            self.kalman.mean = self.kalman.mean + np.tile(u - self.applied[0], self.lag) @ guessed.T
        if self.model.outputs_only and self.dynamics.D.any():  # a reading moves with the input
            direct = (u - self.applied[0]) @ self.dynamics.D.T * self.dynamics.both.scale
            self.measured[0] = self.measured[0] + direct
        self.applied[0] = u

    def update(self, readings: Array) -> None:
        """Take the present sample's readings, (batch, n + p), with NaN for those not made."""
        kalman = self.kalman
        dynamics = self.dynamics
        before = kalman.mean
        readings = logged(self.model, readings, dynamics.both.names)
        values, rows, second_order = dynamics.readout(
            before, kalman.root, self.applied[0], self.lag
        )
        standard = dynamics.both.standardise(readings)
        deviations = dynamics.deviations[self.group, self.lag, self.followed]
        if second_order is not None:
            deviations = np.sqrt(deviations**2 + np.sum(second_order**2, axis=1, keepdims=True))
        expected, variance = kalman.read(values, rows, deviations**2)
        self.innovation = (standard - expected) * dynamics.both.scale
        self.spread = np.sqrt(variance + TRIFLE**2) * dynamics.both.scale
        self.wild = np.zeros(readings.shape, dtype=bool)
        for j in np.flatnonzero(~np.isnan(readings[0])).tolist():
            if not self._all_wild(j, readings[:, j]):
                row = rows[..., j, :]
                predicted = values[..., j, None] + (kalman.mean - before) @ row[..., None]
                excess = np.where(self.wild[:, j, None], 0, standard[:, j, None] - predicted)
                kalman.measure(row, excess, deviations[..., j, None])
                if dynamics.exact[j]:
                    self.measured[0][:, j] = readings[:, j]
        if self.lag == 0 and dynamics.lifts and not isnan(self.measured[0][0, 0]):
            self._lift_again()

    def advance(self) -> None:
        """Move on by one sample, with the input held."""
        kalman = self.kalman
        u = self.applied[0]
        if self.sample >= SETTLING and len(kalman.mean) > 1 and isinstance(self.dynamics, Extended):
            self._merge()
        if self.lag == 0:
            block = np.tile(u, self.model.stride)
            mean, A, second_order = self.dynamics.step(kalman.mean, kalman.root, block)
            pushes = self.dynamics.pushes[self.group, self.followed]
            kalman.advance(A, mean, pushes * self.process_root, second_order)
            if not np.vdot(kalman.root, kalman.root) + np.vdot(mean, mean) < 1e200:
                raise ValueError(
                    "The estimate overflows: the model grows in a direction that the readings do "
                    "not pin down. Fit with stable=True, or give more readings."
                )
            self.lag = self.model.stride
            age = (self.sample + 1 - self.model.delays) // self.lag + 1
            self.group = min(int(age_groups(age)), len(self.dynamics.pushes) - 1)
        elif self.sample < self.model.delays and self.lag <= self.model.past:
            # No step has put the first window's inputs into z.
            self._know(self.model.delays * self.dynamics.n + (self.lag - 1) * u.shape[1], u)
        self.sample = self.sample + 1
        self.lag = self.lag - 1
        self.measured.appendleft(np.full(self.spread.shape, np.nan))
        self.applied.appendleft(u)

    def read(self) -> tuple[Array, Array]:
        """The present estimate of (x, y), and its standard deviation."""
        kalman = self.kalman
        values, rows, _ = self.dynamics.readout(kalman.mean, kalman.root, self.applied[0], self.lag)
        return self.unscaled(*kalman.read(values, rows), self.measured[0])

    def unscaled(self, mean: Array, variance: Array, exact: Array) -> tuple[Array, Array]:
        """Exact readings replace their estimates. The rest allow for what the fit never saw."""
        both = self.dynamics.both
        estimated = np.isnan(exact)
        values = np.where(estimated, both.mean + both.scale * mean, exact)
        variance = np.where(estimated, variance + self.dynamics.unseen, self.dynamics.kept_noise)
        return values, both.scale * np.sqrt(variance)

    def lifted(self) -> Array:
        """The estimate of ψ for the window that holds the present sample, (batch, size)."""
        return self.dynamics.lifted((self.kalman.weights * self.kalman.mean).sum(axis=0))

    def _merge(self) -> None:
        """Follow only the likeliest belief, once the others add next to nothing to its variance."""
        kalman = self.kalman
        best = int(self.kalman.evidence.argmax())
        scatter = np.sum(kalman.weights * (kalman.mean - kalman.mean[best]) ** 2)
        if kalman.tape is None and scatter <= np.sum(kalman.root[best] ** 2) / 100:
            self.followed = slice(best, best + 1)
            kalman.mean = kalman.mean[self.followed]
            kalman.root = kalman.root[self.followed]
            kalman.evidence = kalman.evidence[self.followed]

    def _all_wild(self, j: int, readings: Array) -> bool:
        """Show channel j's readings to their watches, and return whether every run's is wild."""
        if j not in self.watches:
            both = self.dynamics.both
            groups = max(len(self.dynamics.pushes), 5)
            training = *both.limits[:, j].tolist(), self.model.stride * 2 ** (groups - 1)
            self.watches[j] = [Watch(both.names[j], *training) for _ in readings]
        spread = self.spread[:, j]
        z = self.innovation[:, j] / spread
        each = zip(self.watches[j], readings.tolist(), z.tolist(), spread.tolist(), strict=True)
        self.wild[:, j] = wild = [watch.check(self.place, *seen) for watch, *seen in each]
        return all(wild)

    def _lift_again(self) -> None:
        """A window that was measured whole fixes every observable, and not just x."""
        x = np.stack(list(self.measured), axis=1)[..., : self.dynamics.n]
        if not np.isnan(x).any():
            self.kalman.reset(
                self.dynamics.from_window(x, np.stack(list(self.applied), axis=1), self.codes)
            )

    def _know(self, first: int, entries: Array) -> None:
        """Take (batch, count) entries of ψ, from this row on, as all but exact."""
        known = self.dynamics.known
        for j, values in enumerate(entries.T, first):
            row = self.dynamics.basis[j]
            standard = (values - known.mean[j]) / known.scale[j]
            self.kalman.measure(row, (standard - self.kalman.mean @ row)[..., None], TRIFLE**2)
