"""Forecast the validation runs as the user's forecast was made, and see how wrong that is."""

from __future__ import annotations

import warnings

import numpy as np
import scipy

from ocbook.applied.learned.future_sums import Futures
from ocbook.applied.uncertainty.horizon import forecasts_and_truth, measured
from ocbook.applied.uncertainty.origins import Estimated, Origin, age_groups
from ocbook.applied.uncertainty.widths import Replays, Widths
from ocbook.core.base import Array
from ocbook.core.data.subsets import at_random
from ocbook.core.data.windows import Windows
from ocbook.core.dictionaries.custom import Functions
from ocbook.core.models.forecaster import DIVERGED, Forecaster
from ocbook.core.models.koopman import Model

MOST_STARTS = 1000  # early, and as many later: more are steadier, and slower
MOST_VALUES = 2**20
GROUP = 30  # starts that a later group should have: smaller ones widen every band by chance
POWERS = (0, 0.5, 1)  # of the drift, to choose from: 0 ignores it
MOST_BLUR = 16  # samples in the time scale over which the drift is averaged: more cost more steps
# More of each makes a repeated estimate follow the user's more closely, and slowly.
MOST_SAMPLES = 100  # of record, and of forecast
DRAWS = 8  # of noise, for each run
WEAK = 0.1  # of coverage missed from some start, beyond chance, that earns a warning
ROUNDING = 1e-15  # in deviations


class Calibration:
    """The half-widths for one model and its validation runs, in the model's units.

    Attributes:
        any_start: Those for a measured start that is not yet known, (steps + 1, n + p).
        guessed: What they must allow for in a state that no validation run shows at that horizon.
    """

    def __init__(
        self, model: Forecaster, windows: Windows, level: float, steps: int, by_age: bool
    ) -> None:
        self.model = model
        self.windows = windows
        self.level = level
        self.by_age = by_age
        self.channels = model.state_channels.joined(model.output_channels)
        most = max(MOST_VALUES // (steps * len(self.channels)), 10 * runs_needed(level))
        self.most = min(most, MOST_STARTS)
        rows, groups = self._starts(windows.origins, self.most)
        trials = self._trials(rows, groups, forecasts_and_truth(model, windows, rows, steps)[0])
        drift = self._drift(*origin_of(windows, rows, steps))
        self.widths = trials.widths(drift, POWERS if np.ptp(drift) else [0])
        self.guessed = _deviations(level) * _guesses(model, trials.read)
        any_start = trials.widths(drift, [0], [np.inf]).at(trials.starts[:1], drift[:1])[0]
        self.any_start = np.hypot(any_start * self.channels.scale, self.guessed)
        self._last: dict[object, Widths] = {}
        if by_age:
            _warn_of_a_weak_start(windows.position[rows], self.widths.held, level)

    def half_widths(self, forecasts: Array, origin: Origin) -> Array:
        """For (batch, samples, n + p) forecasts."""
        x = self._start_of(forecasts)
        if isinstance(origin, tuple):
            hints = self._drift(*origin) if self.widths.power else np.ones_like(forecasts)
            widths = self.widths.at(x, hints)
        else:
            repeated = self._repeated(origin)
            expected = self._expected(origin.std)
            ratios = repeated.at(x, np.ones_like(expected[:, : repeated.errors.shape[1]]))
            ratios[np.isinf(ratios)] = 1
            # Beyond what was checked, the error of the model may take over from that of the start.
            beyond = np.maximum(ratios[:, -1:], 1).repeat(expected.shape[1] - ratios.shape[1], 1)
            known = np.isfinite(self.any_start[: expected.shape[1]])
            widths = np.where(known, np.hstack([ratios, beyond]) * expected, np.inf)
        return np.hypot(widths * self.channels.scale, self.guessed[: widths.shape[1]])

    def _drift(self, windows: Array, inputs: Array) -> Array:
        """How far each forecast lies from one that is lifted at every step, (batch, samples, 1).

        The two agree if the dictionary is closed, so their gap hints at this forecast's own error.
        A user's own observables are left alone, as they may be undefined off the data.
        """
        model = self.model
        (batch, samples, _) = inputs.shape
        own = isinstance(model, Model) and any(isinstance(phi, Functions) for phi in model.features)
        if not isinstance(model, Model) or own or model.size == windows.shape[1] + 1:
            return np.ones((batch, samples, 1))
        blur = min(np.median(self.windows.time_scales), MOST_BLUR)
        first = model.stride + 1
        beyond = np.pad(inputs, [(0, 0), (0, first + int(4 * blur)), (0, 0)], mode="edge")
        once = np.dstack(model.rollout(windows, beyond))
        again = _relifted(model, windows, beyond)
        with np.errstate(over="ignore", invalid="ignore"):
            gap = np.fmin(np.abs(again - once) / self.channels.scale, 1).mean(axis=2, keepdims=True)
        gap[:, :first] = gap[:, [first]]  # they cannot differ before the second step
        smoothed = scipy.ndimage.gaussian_filter1d(gap, blur, axis=1, mode="nearest")
        return smoothed[:, :samples] + ROUNDING

    def _expected(self, std: Array) -> Array:
        """The standardised widths for a start whose error is normal, with this deviation."""
        own = np.nan_to_num(self.any_start[: std.shape[1]], posinf=0)
        return np.hypot(own, _deviations(self.level) * std) / self.channels.scale + ROUNDING

    def _repeated(self, origin: Estimated) -> Widths:
        """The widths for validation runs that are estimated in this way. The last are kept."""
        windows = self.windows
        older = self.model.delays - 1
        rows = np.flatnonzero(windows.age(np.arange(len(windows.x))) >= -older)
        lengths = np.unique(rows - windows.position[rows], return_counts=True)[1]
        length = int(np.median(lengths))
        steps = min(len(self.any_start) - 1, MOST_SAMPLES)
        longest = min(-(-2 * length // 3), older + MOST_SAMPLES)  # leaves a third to forecast
        samples, most, key = origin.plan(windows, longest, steps)
        if key not in self._last:
            most = min(max(most // 2, runs_needed(self.level)), self.most)
            rows = rows[windows.remaining[rows] >= samples - 1] + samples - 1
            rows, groups = self._starts(rows.repeat(np.clip(most // len(lengths), 1, DRAWS)), most)
            forecast, std = origin.repeated(windows, rows, samples, min(steps, length - samples))
            trials = self._trials(rows, groups, forecast, samples)
            self._last = {key: trials.widths(self._expected(std), [1])}
        return self._last[key]

    def _starts(self, rows: Array, most: int) -> tuple[Array, Array]:
        """Some of these rows, and their groups: each run's first, then ever later ones."""
        runs = rows - self.windows.position[rows]
        ages = rows - rows[np.searchsorted(runs, runs)]
        oldest = max(most // GROUP, 1) * self.by_age
        groups = np.unique(np.minimum(age_groups(ages), oldest), return_inverse=True)[1]
        sizes = [most] + [-(-most // max(groups.max(), 1))] * groups.max()
        chosen = np.hstack([at_random(np.flatnonzero(groups == j), n) for j, n in enumerate(sizes)])
        return rows[chosen], groups[chosen]

    def _trials(self, rows: Array, groups: Array, forecast: Array, heard: int = 0) -> Replays:
        """The forecasts from these rows, each after an estimate from ``heard`` samples, if any."""
        windows = self.windows
        steps = forecast.shape[1] - 1
        truth = measured(self.model, windows)[windows.ahead(rows, steps)]
        within = (np.arange(steps + 1) <= windows.remaining[rows, None])[..., None]
        gaps = np.minimum(np.abs(forecast - truth), DIVERGED * self.channels.scale)
        # An exact reading errs by just its expected width, or it would narrow the others' bands.
        errors = np.where(
            within, gaps / self.channels.scale + np.where(heard > 0, ROUNDING, 0), np.nan
        )
        read = ~np.isnan(errors) & (heard + np.arange(steps + 1) > 0)[:, None]
        run = rows - windows.position[rows]
        related = (run[:, None] == run) & (np.abs(rows[:, None] - rows) < heard + steps)
        shares = [_share(self.level, related[groups == j][:, groups == j]) for j in {*groups}]
        errors = np.where(within, _bridged(errors), np.nan)
        return Replays(self._start_of(forecast), errors, read, related, groups, np.array(shares))

    def _start_of(self, forecasts: Array) -> Array:
        return self.model.state_channels.standardise(forecasts[:, 0, : self.windows.x.shape[1]])


def _relifted(model: Model, windows: Array, inputs: Array) -> Array:
    """States and outputs with ψ lifted at every step, which for a simulator's sums is its path."""
    if not isinstance(futures := model.features[0], Futures):
        return np.dstack(model.rollout(windows, inputs, relift=True))
    x, y = np.dsplit(futures.paths(windows, inputs.shape[1]), [windows.shape[1]])
    return np.dstack([x, model.output_channels.mean + model.output_channels.scale * y])


def runs_needed(level: float) -> int:
    """The least N for which a rank of level · (N + 1) exists."""
    return int(np.ceil(level / (1 - level) - 1e-9))


def origin_of(windows: Windows, rows: Array, steps: int) -> tuple[Array, Array]:
    """The windows and inputs of the forecasts from these rows."""
    return windows.states(rows), windows.u[windows.ahead(rows, steps)]


def _warn_of_a_weak_start(samples: Array, held: Array, level: float) -> None:
    """A band knows the state at its start but not the time, which may be what the error follows."""
    order = np.argsort(samples)
    order = order[~np.isnan(held[order])]
    if len(order) < 2 * GROUP:
        return
    blocks = np.lib.stride_tricks.sliding_window_view(order, GROUP)
    at_best = held[blocks].mean(axis=1) + 4 * held[blocks].std(axis=1) / np.sqrt(GROUP)
    if at_best.min() < level - WEAK:
        block = blocks[at_best.argmin()]
        warnings.warn(
            f"From samples {samples[block[0]]} to {samples[block[-1]]} of the validation runs, "
            f"these {100 * level:g} % bands hold only {100 * held[block].mean():.0f} %. "
            "The errors depend on the time in a way that the state does not show. Give what "
            "happens then as an input, or calibrate on runs cut to start there, with between().",
            stacklevel=4,
        )


def _share(level: float, related: Array) -> float:
    """level · (N + 1) / N, for the N unrelated forecasts that these are worth."""
    return min(level * (1 + related.mean()), (1 + level) / 2)


def _bridged(errors: Array) -> Array:
    """Between readings, the larger error of the two. After the last, it grows with the horizon."""
    ahead = np.arange(errors.shape[1])[:, None]
    read = ~np.isnan(errors)
    before = np.maximum.accumulate(np.where(read, ahead, 0), axis=1)
    after = np.minimum.accumulate(np.where(read, ahead, ahead[-1])[:, ::-1], axis=1)[:, ::-1]
    last, following = (np.take_along_axis(errors, at, axis=1) for at in (before, after))
    grown = last * ahead / np.where(before > 0, before, np.nan)
    return np.where(np.isnan(following), grown, np.fmax(last, following))


def _guesses(model: Forecaster, read: Array) -> Array:
    """The error of a step, which includes the fit's guesses, where no reading shows a state's."""
    n = len(model.state_names)
    known = model.uncertainty
    deviations = np.zeros(read.shape[1:])
    if known is not None:
        deviations[1:, :n] = np.linalg.norm(known.process_root[:, :n], axis=0) * known.scale[:n]
    return deviations * ~read.any(axis=0)


def _deviations(level: float) -> float:
    """The half-width that holds this share of a standard normal variable."""
    return float(scipy.special.ndtri((1 + level) / 2))
