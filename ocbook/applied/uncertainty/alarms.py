"""Watch a filter's innovations for wild readings, and for a sensor that no longer fits."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, log2, nan

from ocbook.core.base import listed
from ocbook.core.data.channels import FAR

# z is an innovation over its standard deviation, which already allows for errors that persist.
# Lower values below catch smaller faults, and raise more false alarms.
WILD_OUTSIDE, WILD_INSIDE = 8, 25  # the training range: inside, sharp peaks surprise sound models
PATIENCE = 3  # wild readings in a row, after which the system is believed to have moved
# The mean that is no fault and the summed excess that is one: for z², a large z and a slight z.
SQUARE = 3, 48
LARGE = 0.5, 14
SLIGHT = 0.2, 35
BRIEF = 4  # past twice 2⁴ readings, each doubling of a record adds that limit for z² again
CLIP = 3  # the most that one z counts, so that a few wild ones are no lasting fault
REPEATS = 8  # of one value, which rounding alone does not cause straight after a large step
FAINT = 1 / 300, 1 / 10  # of the largest training reading, and of the largest expected innovation


class SensorWarning(RuntimeWarning):
    """A reading was set aside, or a sensor no longer fits the model."""


@dataclass
class Watch:
    """The record of one sensor in one run, in memory that does not grow.

    Attributes:
        low, high: The sensor's training range.
        run: About half the samples in a training run.
        fault, since: What is wrong, if anything, and the sample at which that was found.
    """

    name: str
    low: float
    high: float
    run: int
    fault: str = ""
    since: int = -1
    sums: tuple[float, ...] = (0, 0, 0, 0, 0)
    level: float = 1
    streak: int = 0
    last: float = nan
    repeats: int = 0
    step: float = 0
    finest_step: float = inf
    count: int = 0
    peak: float = 0
    expected: float = 0

    def check(self, sample: int, reading: float, z: float, spread: float) -> bool:
        """Note any new fault, and return whether this reading is wild. z is in ``spread``."""
        self.count += 1
        stuck = self._stuck(reading)
        misfit = self._misfit(min(max(z, -CLIP), CLIP))
        wild = self._wild(reading, z * z)
        span = self.high - self.low + 1e-6 * abs(self.high)
        if not wild and not self.low - FAR * span <= reading <= self.high + FAR * span:
            misfit = misfit or "reads far outside its training range. Check its units"
        if self.count <= self.run and self._faint(reading, spread):
            misfit = misfit or "has read almost nothing. Check its units and connection"
        if (stuck or misfit) and not self.fault:
            frozen = "repeats one value. Check whether it is stuck, and give NaN for no reading"
            self.fault = frozen if self.repeats > 1 else misfit
            self.since = sample
        return wild

    def _stuck(self, reading: float) -> bool:
        step = abs(reading - self.last)
        self.last = reading
        saturated = reading in (self.low, self.high)  # as it was in training
        self.repeats = self.repeats + 1 if step == 0 and not saturated else 0
        if step > 0:
            self.step = step
            self.finest_step = min(step, self.finest_step)
        return self.repeats >= REPEATS and self.step > 2.5 * self.finest_step + 1e-9 * abs(reading)

    def _faint(self, reading: float, spread: float) -> bool:
        """Readings far too small can pass for a system at rest, but not for a training run."""
        self.peak = max(self.peak, abs(reading))
        self.expected = max(self.expected, spread) if self.count > 1 else 0
        least = min(FAINT[0] * max(-self.low, self.high), FAINT[1] * self.expected)
        return self.count == self.run and self.peak < least

    def _misfit(self, z: float) -> str:
        """Page's cumulative sums, s ← max(s + excess, 0), for z², and twice for z and −z."""
        excess = z * z - SQUARE[0], z - LARGE[0], -z - LARGE[0], z - SLIGHT[0], -z - SLIGHT[0]
        self.sums = tuple([max(s + e, 0) for s, e in zip(self.sums, excess, strict=True)])
        square, up, down, slightly_up, slightly_down = self.sums
        if max(up, down) > LARGE[1] or max(slightly_up, slightly_down) > SLIGHT[1]:
            return f"reads too {'high' if z > 0 else 'low'}. Check its units, offset and drift"
        # A model's own errors come in bursts, and a longer record holds longer ones.
        strays = square > SQUARE[1] * max(log2(self.count) - BRIEF, 1)
        return "strays too far. Check its units, and give its noise" if strays else ""

    def _wild(self, reading: float, square: float) -> bool:
        bound = WILD_INSIDE if self.low <= reading <= self.high else WILD_OUTSIDE
        # Recent innovations set the scale too, or a noisier sensor would be locked out.
        self.streak = self.streak + 1 if square > bound**2 * self.level else 0
        wild = self.streak > 0 and (self.streak <= PATIENCE or self.repeats > 0)
        if not wild:
            self.level = max(self.level + (min(square, 1e100) - self.level) / 8, 1)
        return wild


def warn_of_wild(places: Sequence[tuple[str, int, str]], stacklevel: int = 3) -> None:
    """List the readings set aside, each as (sensor, sample, words that name any run)."""
    if places:
        where = listed(tuple(f"{name!r} at sample {k}{run}" for name, k, run in places), 5)
        message = f"Set aside as too far from what the model expects: {where}."
        warnings.warn(message, SensorWarning, stacklevel=stacklevel)


def warn_of_faults(faulty: Sequence[tuple[Watch, str]], stacklevel: int = 3) -> None:
    """Describe the first of these sensors, each with words that name any run."""
    if faulty:
        watch, run = faulty[0]
        more = f" There are {len(faulty)} such faults in all." if len(faulty) > 1 else ""
        warnings.warn(
            f"{watch.name!r} no longer fits the model. By sample {watch.since}{run}, it "
            f"{watch.fault}. If the sensor is sound, the conditions differ from those of the fit. "
            f"Do not trust the estimate or its intervals.{more}",
            SensorWarning,
            stacklevel=stacklevel,
        )
