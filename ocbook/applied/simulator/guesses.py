"""First laws by least squares on single steps, and larger laws that start where a smaller ended."""

from __future__ import annotations

from collections.abc import Callable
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
from ocbook.core.dictionaries import Polynomial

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
    return replace(fit, observer=observer_of(z, missed.T @ missed / len(z), noise)).stabilised()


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
    changes = np.sqrt(np.mean(change**2, axis=0))
    rate = _solved(moving * acting, change) * acting
    # Only an output that answers an input at once has a weight on it.
    free = np.zeros_like(law.sensor.outer)
    free[:, law.size : len(law.scale)] = _instant(record)[:, None] * (record.D != 0)
    free *= rest is None or not record.outputs_only
    sensor = law.sensor.outer
    if not record.outputs_only:
        undriven = ~np.isin(np.arange(len(sizes)), range(law.size, len(law.scale))) / sizes
        outputs = record.readings[rows, record.x.shape[1] :] - law.sensor(e)
        sensor = sensor + _solved(terms * undriven, outputs) * undriven
        free = free + undriven
    law = law.with_weights(np.append(rate, sensor))
    width = law.with_weights(LINEAR_WIDTH * np.append(np.outer(changes, acting), free))
    variance = np.ones(record.readings.shape[1])
    fit = LawFit(
        record, law, law, width, None, form.history, changes, variance, 1, rest, form.damped
    )
    return replace(fit, law=fit.at_rest(law))


def _instant(record: Record) -> Array:
    """How far each output moves with the inputs at once."""
    return np.linalg.norm(record.D, axis=1)


def _solved(regressors: Array, targets: Array) -> Array:
    """Least squares for each column of targets, on the rows where it was read."""
    if not np.isnan(targets).any() and targets.size:
        return np.linalg.lstsq(regressors, targets, 1e-10)[0].T
    columns = zip(targets.T, ~np.isnan(targets.T), strict=True)
    rows = [np.linalg.lstsq(regressors[read], y[read], 1e-10)[0] for y, read in columns]
    return np.reshape(rows, (-1, regressors.shape[1]))


def with_units(
    fit: LawFit, units: int, generator: np.random.Generator, affine: bool = False
) -> LawFit:
    """With more tanh units, which have no effect as yet. Their prior is centred where they start.

    The sensor gets some too, unless it only repeats the states. If ``affine``, no unit sees an
    input, so the inputs act linearly however strong they are.
    """
    law = fit.law
    record = fit.record
    acting = np.ones(len(law.scale) + 1)
    acting[: record.x.shape[1]] = fit.width.rate.outer[:, : record.x.shape[1]].any(axis=0)
    acting[law.size : -1] = not affine

    fit = _widened(fit, "rate", _random_layer(units, acting, generator), fit.changes)
    instant = record.D.any() and not affine
    if not len(record.D) or (
        record.outputs_only and not (instant and fit.observer and fit.rest is None)
    ):
        return fit
    acting[law.size : -1] = instant
    sizes = _instant(record) if record.outputs_only else np.ones(len(record.D))
    return _widened(fit, "sensor", _random_layer(units // 2, acting, generator), sizes)


def _random_layer(units: int, acting: Array, generator: np.random.Generator) -> Array:
    """Weights on the acting entries of e, under which each unit bends within the data."""
    layer = generator.normal(size=(units, len(acting))) * acting
    layer /= np.sqrt(max(acting[:-1].sum(), 1))
    layer[:, -1] = generator.normal(size=units)
    return layer


def _widened(fit: LawFit, part: str, layer: Array, sizes: Array) -> LawFit:
    """With these units in the rate or the sensor. ``sizes`` are their effects' prior widths."""

    def with_more(terms: Terms, is_width: bool) -> Terms:
        columns = np.tile(sizes[:, None] * is_width, len(layer))
        inner = np.vstack([*terms.layers, layer != 0 if is_width else layer]).astype(float)
        return replace(terms, outer=np.hstack([terms.outer, columns]), layers=(inner,))

    return _each(fit, part, with_more)


def with_cubes(fit: LawFit) -> LawFit:
    """A linear law, with the squares and cubes of its states as further terms."""
    seen = fit.law.moved
    phi = Polynomial(3).build(np.outer([-1, 1], np.ones(seen)))

    def with_more(terms: Terms, is_width: bool) -> Terms:
        columns = np.tile(fit.changes[:, None] * is_width, len(phi))
        return Terms(
            np.hstack([terms.outer, columns]), (), (phi,), np.eye(seen, terms.outer.shape[1])
        )

    return _each(fit, "rate", with_more)


def _each(fit: LawFit, part: str, change: Callable[[Terms, bool], Terms]) -> LawFit:
    """The same change in the rate or the sensor of the law and of its prior."""
    laws: dict[str, Any] = {name: getattr(fit, name) for name in ("law", "centre", "width")}
    for name, law in laws.items():
        laws[name] = replace(law, **{part: change(getattr(law, part), name == "width")})
    return replace(fit, **laws)
