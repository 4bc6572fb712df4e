"""Stand-ins for missed readings of the states and outputs, and what to make of their errors."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import scipy

from ocbook.applied.autofit.comparison import GOOD_ENOUGH
from ocbook.applied.autofit.folds import joined
from ocbook.applied.autofit.imputation import MOST_READINGS, Bridge, around, evaluated, regression
from ocbook.core.base import Array, listed
from ocbook.core.data.channels import Channels, mean_and_scale
from ocbook.core.data.matching import require_trajectories
from ocbook.core.data.preprocessing import Preprocessing
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows
from ocbook.core.fitting.samples import Samples
from ocbook.core.models.choices import Choice

POOR = 0.25  # the error of a state's guesses, in its variances, that is worth a warning
ENOUGH_TIMES = 10  # of readings in a run, which meet a cycle at most of its phases
LASTING = 3  # samples, from which a gap or a stretch of readings counts as long


def with_gaps_filled(
    samples: Samples, generator: np.random.Generator
) -> tuple[Samples, tuple[Choice, ...]]:
    """The same samples with every output present, as a learned dictionary needs them.

    Learned observables are flexible, so a W_h fitted only where the sensor was read can go far
    wrong in between.
    """
    windows = samples.windows
    if not np.isnan(windows.y).any():
        return samples, ()

    def states(rows: Array) -> Array:
        return around(windows, windows.x, rows, -np.arange(windows.delays))

    def linear(window: Array) -> Array:
        x, codes = np.split(window, [windows.delays * len(samples.states)], axis=1)
        return np.hstack([samples.z(x), codes])

    y = windows.y.copy()
    choices = []
    for channel in np.flatnonzero(np.isnan(y).any(axis=0)):
        missed = np.isnan(y[:, channel])
        read = generator.permutation(np.flatnonzero(~missed))[:MOST_READINGS]
        decision = f"missed readings of {samples.outputs.names[channel]}"
        found = regression(decision, states(read), y[read, channel], linear)
        y[missed, channel] = evaluated(found.value, states, np.flatnonzero(missed))
        choices.append(found.choice)
    return replace(samples, windows=replace(windows, y=y)), tuple(choices)


def completed(
    train: Trajectories, validation: Trajectories | None, preprocessing: Preprocessing
) -> tuple[Trajectories, Trajectories | None, tuple[Choice, ...], Array | None]:
    """Both with every state, how they were filled, and the error that this adds to each.

    That error is a mean over all samples, read or guessed, in the state's variances.
    """
    if train.is_complete and (validation is None or validation.is_complete):
        return train, validation, (), None
    Channels.of(train.states, train.state_names)  # which refuses a state that was never measured
    if not train.output_names and max(np.sum(~np.isnan(x), axis=0).max() for x in train.states) < 2:
        raise ValueError(
            "No training run has two readings of a state, and there is no output to bridge the "
            "gaps, so nothing shows how the states change. Measure them again along each run."
        )
    both = train if validation is None else joined(train, validation)
    windows = Windows.of(both, preprocessing=preprocessing)
    bridge = Bridge(windows)
    x = windows.x.copy()
    choices = []
    imputation_errors = np.zeros(x.shape[1])
    for state in np.flatnonzero(np.isnan(x).any(axis=0)).tolist():
        share = np.isnan(x[:, state]).mean()
        x[:, state], error, choice = bridge.filled(state, train.state_names[state])
        imputation_errors[state] = share * error
        choices.append(choice)
    both = with_states(both, x, preprocessing)
    return both[: len(train)], validation and both[len(train) :], tuple(choices), imputation_errors


def measured_stretches(runs: Trajectories) -> Trajectories:
    """The runs without their guesses, if most guesses lie in long gaps between long stretches.

    A guess deep in a gap does not obey the dynamics, and a long window would learn the guesses.
    """
    if not runs.readings:
        return runs
    read = ~np.isnan(np.concatenate(runs.readings)).any(axis=1)
    lasting = np.ones(LASTING, dtype=bool)
    in_stretches, in_gaps = (scipy.ndimage.binary_opening(each, lasting) for each in (read, ~read))
    if 2 * in_gaps.sum() <= np.sum(~read) or 4 * in_stretches.sum() < len(read):
        return runs
    return replace(runs, states=runs.readings, readings=()).complete(2)


def with_states(runs: Trajectories, x: Array, preprocessing: Preprocessing) -> Trajectories:
    """The runs with these states, given end to end in a model's units. Their readings are kept."""
    states = np.split(preprocessing.unlogged(x, runs.state_names), np.cumsum(runs.lengths)[:-1])
    return replace(runs, states=tuple(states), readings=runs.readings or runs.states)


def fill_states(data: Trajectories, *, log: bool | Sequence[str] = False) -> Trajectories:
    """The runs with a guess for each state that was not measured, to look at.

    A fit makes these guesses for itself, and improves on them. Give it the runs with their gaps,
    so that it can tell a guess from a reading. ``log`` is as in ``fit_direct``.

    >>> y = np.sin(np.arange(200) / 5)
    >>> sparse = oc.Trajectories(np.where(np.arange(200) % 7, np.nan, 2 * y), y)
    >>> np.allclose(oc.fill_states(sparse).states[0].ravel(), 2 * y, atol=0.01)
    True
    """
    require_trajectories("data", data)
    filled, _, _, imputation_errors = completed(data, None, Preprocessing.of(data, log))
    report_poor_imputation(data.state_names, imputation_errors)
    return replace(filled, readings=(), outputs_only=False)


def report_poor_imputation(
    names: Sequence[str], imputation_errors: Array | None
) -> tuple[Choice, ...]:
    """Warn of each state whose guesses are poor, and give that for the record."""
    choices = []
    for name, imputation_error in (
        () if imputation_errors is None else zip(names, imputation_errors, strict=True)
    ):
        if imputation_error <= POOR:
            continue
        reason = f"With its guesses, it is off by about {np.sqrt(imputation_error):.2g} deviations"
        warnings.warn(
            f"The other readings say too little about state {name!r} to bridge its gaps. "
            f"{reason}, so what rests on them cannot be trusted. Measure it more often, or in a "
            "few runs at every sample, or measure something that depends on it.",
            stacklevel=3,
        )
        choices.append(Choice(f"gaps in {name}", "not bridged", reason))
    return tuple(choices)


def report_misses(samples: Samples, imputation_errors: Array, error: float) -> tuple[Choice, ...]:
    """Warn if the guesses looked sound, yet the best model misses the validation readings."""
    sparse = np.isnan(samples.windows.measured).mean(axis=0) >= 0.5
    if not (sparse.any() and error > POOR >= imputation_errors.max()):
        return ()
    guessed = listed(tuple(compress(samples.states.names, sparse)))
    reason = f"Forecasts miss the validation readings by about {np.sqrt(error):.2g} deviations"
    warnings.warn(
        f"{reason}. Either the guesses for {guessed} mislead the fit, or these runs cannot be "
        "forecast so far ahead, and the gaps hide which. Measure a few runs at every sample, and "
        "score the model on them before you rely on it.",
        stacklevel=4,
    )
    return (Choice(f"gaps in {guessed}", "not confirmed", reason),)


def report_few_readings(samples: Samples, imputation_errors: Array) -> tuple[Choice, ...]:
    """Warn where the runs move in step through a swing that falls between all their readings.

    No held-out reading can check a guess there, so validation looks sound however wrong it is.
    """
    windows = samples.windows
    counts = np.bincount(windows.position)
    z = samples.states.standardise(windows.x)
    path = np.column_stack([np.bincount(windows.position, x) / counts for x in z.T])
    unchecked = []
    for j in np.flatnonzero(imputation_errors > GOOD_ENOUGH):
        read = np.unique(windows.position[~np.isnan(windows.measured[:, j])])
        between = np.interp(np.arange(len(path)), read, path[read, j])
        swing = np.average((path[:, j] - between) ** 2, weights=counts)
        if len(read) < ENOUGH_TIMES and swing > POOR:
            unchecked.append(samples.states.names[j])
    if not unchecked:
        return ()
    names = listed(tuple(unchecked))
    reason = "The runs move in step, and their swings fall between the times of the readings"
    warnings.warn(
        f"The readings of {names} are too few. {reason}, so nothing checks the forecasts there. "
        "Measure more often, or at other times in each run.",
        stacklevel=4,
    )
    return (Choice(f"gaps in {names}", "not confirmed", reason),)


def with_imputation_noise(
    runs: Trajectories, imputation_errors: Array | None, samples: Samples
) -> Trajectories:
    """The runs with an error of the expected size added to each guess, for measuring covariances.

    Guesses are smoother than the truth, and would make a model look surer than it is.
    """
    if imputation_errors is None or not runs.readings:
        return runs
    windows = samples.windows.over(runs)
    guessed = np.isnan(windows.measured)
    share = np.maximum(guessed.mean(axis=0), imputation_errors) + 1e-300
    deviation = np.sqrt(imputation_errors / share) * mean_and_scale(samples.windows.measured)[1]
    errors = np.random.default_rng(0).normal(0, deviation, guessed.shape)
    return with_states(runs, windows.x + guessed * errors, windows.preprocessing)
