"""Set aside the readings that an instrument got wrong, before anything is fitted to them.

They become NaN, and are then treated like any reading that was missed.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ocbook.applied.autofit.folds import joined
from ocbook.applied.autofit.outliers import error_codes, suspects, wild
from ocbook.applied.autofit.saturation import clipped, limits
from ocbook.applied.uncertainty.alarms import SensorWarning
from ocbook.core.base import Array, listed
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.models.choices import Choice

TURNS = {"radians": 2 * np.pi, "degrees": 360.0}
JUMP = 2 / 3  # of a turn: a smaller step may as well be quick motion
WITNESSES = 4  # inputs, and as many other channels, that may explain a reading


def screened(
    train: Trajectories, validation: Trajectories | None
) -> tuple[Trajectories, Trajectories | None, tuple[Choice, ...]]:
    """Both with angles unwrapped and NaN for each faulty reading, and the record of that."""
    if train.readings:  # a fit has been through these runs already
        return train, validation, ()
    readings = Readings(train, validation)
    choices = (*readings.unwrap(), *readings.drop_wild(), *readings.drop_clipped())
    if not choices:
        return train, validation, ()
    found = tuple(f"{each.decision}: {each.outcome}. {each.reason}" for each in choices)
    more = f" And {len(found) - 3} more, in model.choices." if len(found) > 3 else ""
    warnings.warn(
        f"Check the sensors. Found {'. Found '.join(found[:3])}.{more} If these readings are "
        "right, fit_direct with automatic=False takes them as they are.",
        SensorWarning,
        stacklevel=4,
    )
    return readings.into(train, 0), validation and readings.into(validation, len(train)), choices


class Readings:
    """The states and outputs of all runs, end to end. Each step changes ``values`` in place."""

    def __init__(self, train: Trajectories, validation: Trajectories | None) -> None:
        runs = train if validation is None else joined(train, validation)
        parts = [runs.states] if runs.outputs_only else [runs.states, runs.outputs]
        self.values = np.asfortranarray(np.hstack([np.concatenate(part) for part in parts]))
        self.names = (runs.state_names + runs.output_names)[: self.values.shape[1]]
        self.inputs = np.concatenate(runs.inputs)
        self.runs = runs
        self.training = len(train)
        self.edges = np.cumsum((0, *runs.lengths))
        self.position = np.arange(self.edges[-1]) - np.repeat(self.edges[:-1], runs.lengths)

    def into(self, runs: Trajectories, first: int) -> Trajectories:
        """These runs, which begin at run ``first``, with the readings as they are now."""
        values = np.split(self.values, self.edges[1:-1])[first : first + len(runs)]
        n = len(runs.state_names)
        states = tuple(x[:, :n] for x in values)
        if runs.outputs_only or runs.output_names != self.runs.output_names:
            return replace(
                runs, states=states, outputs=states if runs.outputs_only else runs.outputs
            )
        outputs = states if self.runs.outputs_only else tuple(x[:, n:] for x in values)
        return replace(runs, states=states, outputs=outputs)

    def unwrap(self) -> Iterator[Choice]:
        """Follow each state that is an angle through its jumps of a full turn."""
        for channel, x in enumerate(self.values.T):
            for unit, turn in TURNS.items():
                jumps = _wraps(x, self.position, turn)
                if not jumps.any():
                    continue
                first = self._place(int(np.flatnonzero(jumps)[0]))
                reason = f"It jumps by a full turn in {unit}, first at {first}"
                # An output must stay a function of the state, which need not count turns.
                if channel < len(self.runs.state_names):
                    turns = np.cumsum(jumps)
                    x -= turn * (turns - turns[np.arange(len(x)) - self.position])
                    outcome = "unwrapped"
                    reason += ". Forecasts run on past a turn, so use np.unwrap on other runs too"
                else:
                    outcome = "left as it is"
                    reason += ". No model follows a jump, so give its sine and cosine instead"
                yield Choice(f"a wrapped angle in {self.names[channel]}", outcome, reason)

    def drop_wild(self) -> Iterator[Choice]:
        """Make NaN of each wild reading."""
        codes = np.transpose([error_codes(x, self.position) for x in self.values.T])
        values = np.where(codes, np.nan, self.values)
        suspect = np.transpose([suspects(x, self.position) for x in values.T])
        trusted = np.where(suspect, np.nan, values)
        for channel in np.flatnonzero(suspect.any(axis=0) | codes.any(axis=0)).tolist():
            found = codes[:, channel]
            if suspect[:, channel].any():
                others = self._witnesses(trusted, channel)
                found = found | wild(values[:, channel], suspect[:, channel], others, self.position)
            if found.any():
                x = self.values[:, channel]
                rows = np.flatnonzero(found).tolist()
                places = tuple(f"{x[row]:g} at {self._place(row)}" for row in rows)
                reason = f"Nothing around them explains {listed(places)}"
                x[found] = np.nan
                decision = f"wild readings of {self.names[channel]}"
                yield Choice(decision, f"{found.sum()} set aside", reason)

    def drop_clipped(self) -> Iterator[Choice]:
        """Make NaN of each reading that is stuck at a sensor's limit."""
        stays = np.array([bool(limits(x)) for x in self.values.T])
        for channel in np.flatnonzero(stays).tolist():
            x = self.values[:, channel]
            found = clipped(x, self._witnesses(self.values, channel, stays), self.position)
            if found.any():
                levels = " and ".join(f"{level:g}" for level in np.unique(x[found]))
                first = self._place(int(found.argmax()))
                reason = f"They are clipped at {levels} while the system moves on, first at {first}"
                x[found] = np.nan
                decision = f"readings of {self.names[channel]} at a sensor's limit"
                yield Choice(decision, f"{found.sum()} set aside", reason)

    def _witnesses(self, values: Array, channel: int, barred: Array | None = None) -> Array:
        """Some inputs, and the channels that are listed nearest this one and are not barred."""
        nearest = np.abs(np.arange(values.shape[1]) - channel).argsort(kind="stable")[1:]
        nearest = nearest if barred is None else nearest[~barred[nearest]]
        return np.hstack([self.inputs[:, :WITNESSES], values[:, nearest[:WITNESSES]]])

    def _place(self, row: int) -> str:
        run = int(self.edges.searchsorted(row, side="right")) - 1
        kind = "run" if run < self.training else "validation run"
        return f"sample {self.position[row]} of {kind} {self.runs.run_names[run]!r}"


def _wraps(x: Array, position: Array, turn: float) -> Array:
    """+1 or −1 at each reading where x is an angle that jumped by a turn, and 0 elsewhere."""
    jumps = np.zeros(len(x))
    if not np.any(np.abs(np.diff(x[~np.isnan(x)])) > JUMP * turn):
        return jumps
    reach = 0.52 * turn  # noise may be added after the wrapping
    inside = max((np.abs(x - centre) < reach for centre in (0, turn / 2)), key=np.sum)
    if inside.sum() < 0.98 * np.sum(~np.isnan(x)):  # a few may be wild
        return jumps
    rows = np.flatnonzero(inside)
    steps = np.where(np.diff(rows) <= position[rows[1:]], np.diff(x[rows]), np.nan)
    turns = np.nan_to_num(np.round(steps / turn))
    # With the turns taken out, the speed must change no more at a jump than it does elsewhere.
    change = np.abs(np.diff(steps - turn * turns))
    at_jump = (turns[1:] != 0) | (turns[:-1] != 0)
    there, elsewhere = (change[where & ~np.isnan(change)] for where in (at_jump, ~at_jump))
    if len(there) and len(elsewhere):
        smooth = np.median(there) <= min(2 * elsewhere.max() + 1e-9, turn / 12)
        # A channel that swings or falls quickly takes large steps too, but its level explains them.
        level = np.column_stack([x[rows[:-1]], np.ones(len(steps))])
        usual = (turns == 0) & ~np.isnan(steps)
        unexplained = steps - level @ np.linalg.lstsq(level[usual], steps[usual], rcond=None)[0]
        if smooth and np.median(np.abs(unexplained[turns != 0])) > JUMP * turn:
            jumps[rows[1:]] = turns
    return jumps
