"""What the runs can and cannot tell about their inputs and conditions."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy

from ocbook.core.base import Array, listed
from ocbook.core.data.subsets import at_random
from ocbook.core.data.windows import Windows
from ocbook.core.dictionaries import Features, Radial
from ocbook.core.fitting.samples import TYPICAL, Samples
from ocbook.core.linalg import unexplained
from ocbook.core.models.choices import Choice
from ocbook.core.models.koopman import without

ROUNDING = 1e-18  # a variance, in training variances
IN_STEP = 0.1  # the share of its deviation that a condition must have on its own
MEMORY = 32  # past inputs from which an open-loop signal is predicted about as well as it can be


def report_inputs(
    samples: Samples, features: tuple[Features, ...] = (), pooled: bool = False
) -> tuple[Choice, ...]:
    """Warn of inputs and conditions whose effects these runs cannot reveal, for the record too.

    Runs ``pooled`` from several systems have no one effect, so only their inputs are looked at.
    """
    found = tuple(_unidentifiable(samples, features, pooled)) if len(samples.inputs) else ()
    for name, cause in found:
        warnings.warn(
            f"Input {name!r} {cause} in the training runs, so its effect is unidentifiable and "
            "forecasts under other inputs cannot be trusted. Add a random signal of its own to "
            "it, well above the noise, or leave it out.",
            stacklevel=4,
        )
    choices = tuple(Choice(f"effect of {name}", "unknown", f"It {cause}") for name, cause in found)
    if names := _confounded(samples.windows):
        warnings.warn(
            f"The conditions {listed(names)} move in step in the training runs, so their effects "
            "cannot be told apart, and forecasts for other combinations cannot be trusted. Add "
            "runs that change one of them alone, or leave one out.",
            stacklevel=4,
        )
        choices += (Choice(f"effects of {listed(names)}", "confounded", "They move in step"),)
    return choices


def _confounded(windows: Windows) -> tuple[str, ...]:
    """The conditions that the others all but fix, by their values or by their order."""
    conditions = windows.preprocessing.conditions
    owners = np.array([each.name for each in conditions for _ in each.rows])
    if windows.codes is None or len(set(owners)) < 2:
        return ()
    codes = np.unique(windows.codes[windows.position == 0], axis=0)
    found = set()
    for table in codes, scipy.stats.rankdata(codes, "dense", axis=0):
        table = table - table.mean(axis=0)
        for name in set(owners):
            angles = scipy.linalg.subspace_angles(
                table[:, owners == name], table[:, owners != name]
            )
            if np.sin(angles).min(initial=1) < IN_STEP:
                found.add(name)
    return tuple(each.name for each in conditions if each.name in found)


def _unidentifiable(
    samples: Samples, features: tuple[Features, ...], pooled: bool
) -> Iterator[tuple[str, str]]:
    windows = samples.windows
    m = len(samples.inputs)
    extremes = windows.pairs[np.abs(samples.u(windows.pairs)).argmax(axis=0)]
    rows = np.union1d(at_random(windows.pairs, 4 * TYPICAL), extremes)
    now, later = (samples.psi(windows.states(at), features) for at in (rows, rows + windows.stride))
    u = samples.u(rows)
    n = samples.state_width
    # Dead time or a lag can hide an effect from the very next sample.
    waits = np.geomspace(1, 8 * windows.time_scales.min(), 8).astype(int)
    soon = windows.x[rows[:, None] + np.minimum(waits, windows.remaining[rows, None])]
    futures = np.hstack([later[:, :n], samples.z(soon).reshape(len(rows), -1)])
    first = windows.delays * n
    earlier = np.arange(first, first + windows.past * m)
    # The states of a window can betray a smooth input, so only the newest count as feedback.
    fed_back = np.append(np.arange(n if windows.delays > 1 else now.shape[1] - 1), -1)
    for channel, name in enumerate(samples.inputs.names):
        own, others = u[:, channel::m], np.delete(u, np.s_[channel::m], axis=1)
        history, rest = now[:, earlier[channel::m]], np.delete(now, earlier[channel::m], axis=1)
        if own.var() < ROUNDING:
            yield name, "never varies"
        elif unexplained(own, np.hstack([others, now[:, -1:]])).var() < ROUNDING:
            yield name, "moves in step with other inputs"
        elif pooled:
            continue
        elif _follows(own[:, -1], now[:, fed_back], later[:, fed_back], np.hstack([now, u])):
            yield name, "only follows the state, up to noise or rounding,"
        elif len(rows) > now.shape[1] and unexplained(own, now).var() < ROUNDING:
            yield (
                name,
                "is fixed by its own past and the states, as a pure tone or a controller is,",
            )
        elif not explains(np.hstack([own, history]), futures, np.hstack([rest, others]), 3.5).any():
            yield name, "moves too little on its own for its effect to stand out from the errors"


def _follows(own: Array, now: Array, later: Array, regressors: Array) -> bool:
    """Whether own = F ψ, but for a rest that is no larger than F times a step's error."""
    F = np.linalg.lstsq(now, own, rcond=1e-11)[0]
    rest = (own - now @ F).var() * len(own) / max(len(own) - len(F), 1)
    noise = unexplained(later @ F, regressors).var()
    return bool(len(own) > 2 * len(F) and rest < 0.1 * own.var() and rest < 2 * noise + ROUNDING)


def explains(new: Array, targets: Array, known: Array, deviations: float) -> Array:
    """An F-test for each target: whether ``new`` explains more than chance, beyond ``known``."""
    without, with_it = (unexplained(targets, X).var(0) for X in (known, np.hstack([known, new])))
    count = new.shape[1]
    spare = len(new) - new.shape[1] - known.shape[1]
    chance = (count + deviations**2 * np.sqrt(count)) * with_it / max(spare, 1)
    return (without - with_it > chance + ROUNDING) | (spare < 1)


def with_feedthrough(samples: Samples) -> tuple[Samples, tuple[Choice, ...]]:
    """The samples with D in y = W_h ψ + D u, where an output answers an input at once.

    y is regressed on a flexible function of the state, on the last inputs and on the present one.
    The last ones keep an input that merely resembles the state from passing for feedthrough.
    Outputs that stand in for the state are regressed on the window before their own.
    """
    windows = samples.windows
    inputs = samples.inputs
    if not (len(inputs) and len(samples.outputs)):
        return samples, ()
    lags = max(windows.delays, 2)
    rows = at_random(windows.rows[windows.position[windows.rows] >= lags], 2 * TYPICAL)
    if len(rows) < 4 * (samples.width + len(inputs) * (lags + 1)):
        return samples, ()
    x = samples.seen(windows.states(rows - windows.outputs_only))
    kernels = Radial(min(40, len(rows) // 20 + 1)).build(x)
    u = inputs.standardise(windows.u[rows[:, None] - np.arange(lags + 1)])
    linear = without(
        samples.psi(windows.states(rows - windows.outputs_only), ()), samples.past_rows
    )
    known = np.hstack([linear, kernels(x), u[:, 1:].reshape(len(rows), -1)])
    D = np.zeros((len(samples.outputs), len(inputs)))
    notes = []
    for output, y in enumerate(samples.outputs.standardise(windows.y[rows]).T):
        read = ~np.isnan(y)
        if read.sum() < 2 * known.shape[1]:
            continue
        now = u[read, 0]
        y = y[read]
        before = known[read]
        shown = []
        for channel, name in enumerate(inputs.names):
            others = np.hstack([before, np.delete(now, channel, axis=1)])
            if explains(now[:, [channel]], y, others, 5):
                new = unexplained(np.column_stack([now[:, channel], y]), others)
                fed_back = _answers_state(samples, rows, channel, np.corrcoef(new.T)[0, 1] ** 2)
                reason = "The output moves with the input at once"
                if fed_back:
                    outcome = "left at zero"
                    reason += ", but the input follows the state, as under feedback"
                else:
                    outcome = "fitted"
                    shown.append(channel)
                pair = f"{name} to {samples.outputs.names[output]}"
                notes.append(Choice(f"feedthrough from {pair}", outcome, reason))
        D[output, shown] = np.linalg.lstsq(unexplained(now[:, shown], before), y, rcond=None)[0]
    D *= samples.outputs.scale[:, None] / inputs.scale
    return replace(samples, windows=replace(windows, D=D)), tuple(notes)


def _answers_state(samples: Samples, rows: Array, channel: int, at_once: float) -> bool:
    """Whether feedback could be why an output explains the share ``at_once`` of what is new in u.

    A controller that answers an output's noise answers its signal too. So the state would predict
    a like share of the input beyond its last values, and about as well as its long past does.
    """
    windows = samples.windows
    memory = int(np.clip(np.median(windows.position[rows]) // 2, 2, min(MEMORY, len(rows) // 8)))
    rows = rows[windows.position[rows] >= memory]
    u = samples.inputs.standardise(windows.u[rows[:, None] - np.arange(memory + 1)])
    lags = np.arange(min(windows.delays, 2)) + windows.outputs_only
    state = samples.z(windows.x[rows[:, None] - lags]).reshape(len(rows), -1)
    own = u[:, 0, channel]
    ones = np.ones((len(u), 1))
    short, long = (np.hstack([u[:, 1 : 1 + n].reshape(len(u), -1), ones]) for n in (2, memory))
    alone, with_state, with_past = (
        unexplained(own, X).var() for X in (short, np.hstack([short, state]), long)
    )
    helps = explains(state, own, short, 4) and alone - with_state > at_once * with_state / 4
    return bool(helps and with_state < 1.2 * with_past)


def is_closed_loop(samples: Samples) -> bool:
    """Whether the state predicts some input beyond what the last inputs do, as under feedback."""
    windows = samples.windows
    rows = at_random(windows.rows[windows.position[windows.rows] >= 1], TYPICAL)
    if not (len(samples.inputs) and len(rows)):
        return False
    u = samples.inputs.standardise(windows.u)
    before = np.column_stack([u[rows - 1], np.ones(len(rows))])
    return bool(explains(samples.z(windows.x[rows]), u[rows], before, 4).any())
