"""Fit a law to each fold of a record, and compare it with others on what was held out."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ocbook.applied.autofit.comparison import Errors
from ocbook.applied.simulator.enlarging import mean_of
from ocbook.applied.simulator.law_fit import LawFit
from ocbook.applied.simulator.record import Record
from ocbook.applied.simulator.shooting import refined
from ocbook.applied.uncertainty.noise import without_misfit
from ocbook.core.base import Array
from ocbook.core.data.subsets import at_random
from ocbook.core.fitting.samples import TYPICAL

FOLDS, MOST_BLOCKS = 5, 20
# A stretch spans the longer of these. Longer ones show slow errors, but cost more to simulate.
TIME_SCALES, STEPS = 4, 160
TRIAL, FINAL = 6000, 30_000  # samples in the stretches of a candidate, and of the winner
STRESS, WILD = 1.5, 100  # inputs this much stronger must not drive a state this many deviations
FLOOR = 0.05  # under each block's error, as a share of the mean error
STUCK = 4  # times the closest fit's error, beyond which a fit has gone astray
HOPELESS = 2  # times a rival's error, at which the remaining folds are not worth fitting


@dataclass(frozen=True, eq=False)
class Candidate:
    """One form of law, fitted to each fold from a start of its own.

    Attributes:
        parts: The errors of each fit, on the samples that it had not seen.
        again: Fits it to a whole record, if it is not to be refined from the folds' fits.
    """

    name: str
    fits: list[LawFit]
    parts: list[Errors]
    again: Callable[[Record], LawFit] | None = None

    @cached_property
    def errors(self) -> Errors:
        """Those of all the folds."""
        return _typical(self.parts)


@dataclass(frozen=True, eq=False)
class LawFolds:
    """The folds of a record, and the forecasts that laws are compared by.

    Attributes:
        validation: Other runs to compare on, with all their samples held out.
        history: The most samples that a candidate starts from.
        reach: The most samples that can be forecast, where the runs grow.
    """

    record: Record
    validation: Record | None
    history: int
    reach: float = np.inf

    @cached_property
    def horizon(self) -> int:
        """The steps in a stretch."""
        time = self.record.windows.time_scales.max()
        return self._within(max(TIME_SCALES * time, STEPS), self.record)

    def _within(self, steps: float, record: Record, history: int = 1) -> int:
        windows = replace(record.windows, delays=history)
        return int(np.ceil(min(steps, self.reach, windows.remaining[windows.firsts].max())))

    @cached_property
    def blocks(self) -> Array:
        """Each compared sample's block: its run, or a piece of it where the runs are few.

        A short record meets each regime once or twice, so whole fifths would hide some regime
        from every fit. A block lasts about two time scales, and is forecast from long before.
        """
        windows = (self.validation or self.record).windows
        count = len(windows.x)
        length = np.clip(2 * windows.time_scales.max(), count / MOST_BLOCKS, count / FOLDS)
        if len(windows.firsts) >= FOLDS:
            length = max(length, min(count / FOLDS / 2, windows.remaining.max() + 1))
        return np.cumsum(windows.position % int(np.ceil(length)) == 0) - 1

    @cached_property
    def folds(self) -> list[Record]:
        """The record with each fifth held out in turn. Two folds of a long one tell enough."""
        record = self.record
        count = max(TRIAL // len(record.x), 2)
        if self.validation or len(record.windows.pairs) < MOST_BLOCKS + self.history:
            return [record] * 2
        return [
            replace(record, held=self.blocks % FOLDS == fold) for fold in (1, 3, 0, 2, 4)[:count]
        ]

    @cached_property
    def span(self) -> int:
        """The steps of the forecasts that are compared."""
        return self._within(
            TIME_SCALES * self.horizon, self.validation or self.record, self.history
        )

    @property
    def evidence(self) -> str:
        """What the errors are, for the record."""
        source = "validation" if self.validation else "held-out"
        if not (self.validation or self.folds[0].held.any()):
            source = "training"
        return f"Typical error of {len(self.folds)} fits over {self.span} {source} samples"

    @cached_property
    def _starts(self) -> Array:
        record = self.validation or self.record
        return record.starts(self.span, 4 * TRIAL // self.span + 2, self.history)

    def candidate(self, name: str, fits: Iterable[LawFit], rival: Candidate | None) -> Candidate:
        """These fits, one for each fold. Once they are hopeless, the rival's errors stand in."""
        found = []
        parts = []
        for fit in fits:
            found.append(fit)
            parts.append(self.errors(fit))
            error = float(_typical(parts))
            enough = len(parts) > 1 or error == np.inf
            if rival and enough and error > HOPELESS * float(_typical(rival.parts[: len(parts)])):
                return Candidate(name, found, parts + rival.parts[len(parts) :])
        return Candidate(name, found, parts)

    def from_random(
        self, name: str, base: Candidate, start: Callable[[LawFit], LawFit], rival: Candidate | None
    ) -> Candidate:
        """Shot from a random ``start`` at each of the base's fits.

        Some bases are traps, so a fold that is stuck tries again from the base that did best.
        """
        found = self.candidate(name, (self.shot(start(fit), 4) for fit in base.fits), rival)
        fits = list(found.fits)
        errors = np.array([fit.error for fit in fits])
        stuck = np.flatnonzero(errors > STUCK * errors.min())
        if not len(stuck) or len(fits) < len(base.fits):
            return found
        for k in stuck:
            other = replace(base.fits[errors.argmin()], record=fits[k].record)
            fits[k] = min(fits[k], self.shot(start(other), 4), key=lambda fit: fit.error)
        return self.candidate(name, fits, rival)

    def errors(self, fit: LawFit) -> Errors:
        """The errors of its free runs on samples that it has not seen. Infinite if it explodes."""
        record = self.validation or fit.record
        stretches = record.stretches(self._starts, self.span, bool(record.held.any()))
        read = ~np.isnan(stretches.targets)
        read[0, :, : record.x.shape[1]] = False
        squares = np.full(read.shape, np.inf)
        with np.errstate(all="ignore"):
            try:
                first, _ = replace(fit, record=record).belief(self._starts)
                e = fit.law.simulate(first, stretches.v)
                # A polynomial can fail just off the data, so it must survive stronger inputs too.
                far = fit.law.simulate(first, STRESS * stretches.v) if fit.law.rate.features else e
                if np.abs(far[..., : record.x.shape[1]]).max() < WILD:
                    squares = stretches.misfits(fit.law, e) ** 2
            except ValueError:  # an observer or a user's observable went beyond the numbers
                pass
        sums = np.zeros((2, self.blocks[-1] + 1, read.shape[2]))
        for total, values in zip(sums, (np.where(read, squares, 0), 1.0 * read), strict=True):
            np.add.at(total, self.blocks[stretches.rows], values)
        return Errors(*sums)

    def shot(self, fit: LawFit, rounds: int) -> LawFit:
        """A fit after some rounds of shooting, at the cost of a trial."""
        return refined(fit, self.horizon, max(TRIAL, FOLDS * self.horizon), rounds)

    def carried_over(self, candidate: Candidate, record: Record) -> list[LawFit]:
        """Its fits to this record, with nothing held out, the closest first."""
        if candidate.again:
            return [candidate.again(record)]
        caution = float(np.median([fit.caution for fit in candidate.fits]))
        starts = [
            replace(fit, record=record, found=None, caution=caution) for fit in candidate.fits
        ]
        return sorted((self.shot(fit, 2) for fit in starts), key=lambda fit: fit.error)

    def refitted(self, candidate: Candidate) -> LawFit:
        """The fit to the whole record. Each fold's fit is one start.

        A slow instability hides within a stretch, so they are judged by the longer free runs.
        """
        errors = {fit: float(self.errors(fit)) for fit in self.carried_over(candidate, self.record)}
        least = min(errors.values())
        if least == np.inf:
            sound = (fit for fit in candidate.fits if float(self.errors(fit)) < np.inf)
            return next(sound, next(iter(errors)))
        close = [fit for fit, error in errors.items() if error <= STUCK * least]
        if len(close) > 2:
            # Measured states give every fit the same coordinates, so that none need be picked.
            shared = close[0].observer is None and close[0].law.rate.layers
            return mean_of(close) if shared else self._central(close)
        if candidate.again:
            return close[0]
        final = refined(close[0], self.horizon, FINAL, 12)
        return final if float(self.errors(final)) <= STUCK * least else close[0]

    def risk(self, candidate: Candidate) -> float:
        """The error held out, plus the fits' variance under inputs that the state does not explain.

        Those are the record's, mixed with the same values in a random order. They are no stronger,
        or every law's variance would be that of its extrapolation.
        """

        def disturbed(v: Array) -> Array:
            change = v - v.mean(axis=0)
            return v - change + (change + np.random.default_rng(0).permutation(change)) / np.sqrt(2)

        variance = np.median(self._departures(candidate.fits, disturbed))
        return float(candidate.errors) + float(variance)

    def free_input(self, fit: LawFit) -> float:
        """The share of the inputs' variance that no smooth function of the law's state explains."""
        starts = self.record.starts(self.horizon, MOST_BLOCKS, self.history)
        e = fit.law.simulate(fit.belief(starts)[0], self.record.stretches(starts, self.horizon).v)
        e = at_random(e.reshape(-1, e.shape[2]), TYPICAL // 4)
        z, v = np.hsplit(e[:, :-1], [fit.law.size])
        return float(np.mean(without_misfit(v, z) ** 2)) if np.isfinite(z).all() else 1.0

    def _central(self, fits: list[LawFit]) -> LawFit:
        """The fit that is nearest to their median under new inputs: the record's, reversed.

        Fits that are equally close to a short record differ widely off it, and the closest is no
        likelier to be right than the others.
        """
        return fits[self._departures(fits, np.flipud).argmin()]

    def _departures(self, fits: list[LawFit], change: Callable[[Array], Array]) -> Array:
        """Each one's mean squared distance from their median, after this change in the inputs."""
        starts = self.record.starts(self.span, FOLDS, self.history)
        v = change(self.record.stretches(starts, self.span).v)
        with np.errstate(all="ignore"):
            paths = [fit.law.simulate(fit.belief(starts)[0], v) for fit in fits]
            x = np.nan_to_num(np.array(paths)[..., : self.record.x.shape[1]], nan=WILD)
            return np.mean((x - np.median(x, axis=0)) ** 2, axis=(1, 2, 3))


def _typical(parts: list[Errors]) -> Errors:
    """The folds' errors, rescaled so that their mean is the geometric one over blocks.

    One block may hold a regime that its fold never saw. Like a channel that no candidate can
    forecast, it must not hide a gain in all the others. The floor still makes a wild one costly.
    """
    squares = np.sum([part.squares for part in parts], axis=0)
    counts = np.sum([part.counts for part in parts], axis=0)
    if not np.isfinite(squares).all():
        return Errors(np.where(counts, np.inf, 0), counts)
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    means = squares / np.maximum(counts, 1)
    logs = np.log(means + FLOOR * np.sum(shares * means, axis=0) + 1e-300)
    typical = np.sum(shares * logs, axis=0)
    return Errors(counts * np.exp(typical) * (1 + logs - typical), counts)
