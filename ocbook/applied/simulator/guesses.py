"""First laws, by least squares on single steps."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ocbook.applied.simulator.law import Law, joined
from ocbook.applied.simulator.law_fit import LawFit, observer_of
from ocbook.applied.simulator.record import Record
from ocbook.applied.simulator.subspace import REGRESSED, PastProjection
from ocbook.applied.simulator.terms import Terms
from ocbook.core.base import Array
from ocbook.core.data.subsets import at_random

LINEAR_WIDTH = 10  # the prior deviation of a linear weight, in typical changes of its state
MOST_FREE = 10  # hidden states whose weights on one another are free


@dataclass(frozen=True)
class Form:
    """What is settled about a law before it is fitted.

    Attributes:
        history: The samples that a forecast starts from.
        rest: Standardised states and inputs at which nothing may change.
        damped: Whether the linear part must not grow.
        integrators: States, such as a position, that nothing depends on.
    """

    history: int
    rest: tuple[Array, Array] | None = None
    damped: bool = False
    integrators: tuple[int, ...] = ()


def with_hidden_states(subspace: PastProjection, hidden: int, form: Form) -> LawFit:
    """The linear law that best carries the leading states of a subspace on to the next."""
    record = subspace.record
    rows = subspace.rows
    n = subspace.record.x.shape[1]
    z, later = (states[:, : n + hidden] for states in (subspace.now, subspace.later))
    rest = None
    if form.rest is not None:
        rest = joined(
            np.append(form.rest[0], subspace.at_rest(*form.rest)[n : n + hidden]), form.rest[1]
        )
    e = joined(np.hstack([z, record.codes[rows]]), record.v[rows])
    scale = np.append(record.channels.scale, np.ones(hidden))
    blank = Terms(np.zeros((n + hidden, e.shape[1])))
    law = _blank(record, blank, np.append(record.channels.mean, np.zeros(hidden)), scale, ())
    fit = _regressed(record, law, rows, e, later - z, rest, form)
    if hidden > MOST_FREE:  # a change of coordinates would undo any change in these weights
        outer = fit.width.rate.outer.copy()
        outer[:, n : n + hidden] = 0
        fit = replace(fit, width=replace(fit.width, rate=Terms(outer)))
    missed = later - z - fit.law.rate(e)
    noise = np.mean((record.x[rows] - z[:, :n]) ** 2, axis=0)
    observer = observer_of(z, missed.T @ missed / len(z), noise, rest)
    return replace(fit, observer=observer).stabilised()


def on_window(record: Record, dictionary: Any, seen: int, form: Form) -> LawFit:
    """The law that best steps a window on, with observables of its ``seen`` newest samples."""
    delays = form.history
    x = record.channels
    u = record.samples.inputs
    windows = replace(record.windows, delays=delays)
    rows = at_random(windows.pairs[~record.held[windows.pairs + 1]], REGRESSED)
    e = joined(record.window(rows, delays), record.v[rows])
    window = x.repeated(delays).joined(u.repeated(delays - 1))
    rate = Terms(np.zeros((len(x), e.shape[1])))
    if dictionary.size(len(x)):
        count = seen * len(x)
        to_user = np.eye(count, e.shape[1]) * window.scale[:count, None]
        offset = x.scale * (record.D @ (u.mean / u.scale)) if record.outputs_only else 0
        to_user[:, -1] = np.tile(x.mean - offset, seen)
        phi = dictionary.build(e @ to_user.T)
        rate = Terms(np.zeros((len(x), e.shape[1] + len(phi))), (), (phi,), to_user)
    first = delays * len(x)
    present = e.shape[1] - 1 - len(u)
    past = [*range(present, present + len(u)), *range(first, len(window))][: len(window) - first]
    law = _blank(record, rate, window.mean, window.scale, (*range(first - len(x)), *past))
    rest = None
    if form.rest is not None:
        rest = joined(np.tile(form.rest[0], delays), np.tile(form.rest[1], delays))
    change = record.x[rows + 1] - record.x[rows]
    return _regressed(record, law, rows, e, change, rest, form).stabilised()


def _blank(record: Record, rate: Terms, mean: Array, scale: Array, lags: tuple[int, ...]) -> Law:
    """A law with this rate, for these states and then the conditions. Its sensor is unfitted."""
    codes = record.codes.shape[1]
    inputs = record.samples.inputs
    size = len(mean)
    outer = np.zeros((len(record.D), rate.outer.shape[1]))
    outer[:, size + codes : size + codes + len(inputs)] = record.D
    sensor = replace(rate, outer=outer)
    if record.outputs_only:
        sensor = Terms((outer + np.eye(*outer.shape))[:, : size + codes + len(inputs) + 1])
    mean = np.r_[mean, np.zeros(codes), inputs.mean]
    scale = np.r_[scale, np.ones(codes), inputs.scale]
    return Law(rate, sensor, mean, scale, carried=(*lags, *range(size, size + codes)))


def _regressed(
    record: Record, law: Law, rows: Array, e: Array, change: Array, rest: Array | None, form: Form
) -> LawFit:
    """The law with the weights that best give these changes and the outputs, at these rows."""
    terms = law.rate.terms(e, [])
    sizes = np.maximum(np.sqrt(np.mean(terms**2, axis=0)), 1e-100)
    sizes[: e.shape[1]] = 1
    acting = ~np.isin(np.arange(len(sizes)), form.integrators) / sizes
    moving = terms if rest is None else terms - law.rate.terms(rest[None], [])
    moves = change.T @ change / len(change)
    rate = _solved(moving * acting, change) * acting
    # Only an output that answers an input at once has a weight on it.
    free = np.zeros_like(law.sensor.outer)
    free[:, law.size : len(law.scale)] = record.instant[:, None] * (record.D != 0)
    free *= rest is None or not record.outputs_only
    sensor = law.sensor.outer
    if not record.outputs_only:
        undriven = ~np.isin(np.arange(len(sizes)), range(law.size, len(law.scale))) / sizes
        outputs = record.readings[rows, record.x.shape[1] :] - law.sensor(e)
        sensor = sensor + _solved(terms * undriven, outputs) * undriven
        free = free + undriven
    law = law.with_weights(np.append(rate, sensor))
    of_rate = np.outer(np.sqrt(moves.diagonal()), acting)
    width = law.with_weights(LINEAR_WIDTH * np.append(of_rate, free))
    variance = np.ones(record.readings.shape[1])
    fit = LawFit(record, law, law, width, None, form.history, moves, variance, 1, rest, form.damped)
    return replace(fit, law=fit.at_rest(law))


def _solved(regressors: Array, targets: Array) -> Array:
    """Least squares for each column of targets, on the rows where it was read."""
    if not np.isnan(targets).any() and targets.size:
        return np.linalg.lstsq(regressors, targets, 1e-10)[0].T
    columns = zip(targets.T, ~np.isnan(targets.T), strict=True)
    rows = [np.linalg.lstsq(regressors[read], y[read], 1e-10)[0] for y, read in columns]
    return np.reshape(rows, (-1, regressors.shape[1]))
