"""The operating point that ``about=`` names, and the model's slopes there."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ocbook.applied.control.holding import (
    channel_names,
    deviations,
    distinct,
    is_over,
    readings,
    until_still,
)
from ocbook.applied.simulator.state_space import Stepping
from ocbook.core.analysis.coordinates import Standardised
from ocbook.core.base import Array, listed
from ocbook.core.data.arrays import as_floats
from ocbook.core.models.koopman import Model

About = Mapping[str, float] | ArrayLike
# An equilibrium may move by three of the model's own errors, kept within these shares of a
# typical step. More would accept points that are plainly moving.
CREEP = 0.01, 0.2
NUDGE = 1e-5  # in deviations: small enough for a slope, large enough to outweigh rounding
MISS = 1e-3  # in deviations: how far an equilibrium may lie from a value that was asked for
SETTLED = 0.02  # the share of its motion that a path may have left when it counts as over
LONGEST = 50_000  # samples to wait for rest


class Point(NamedTuple):
    """The state, the inputs, and each channel's value in the user's units: NaN if it moves on."""

    s: Array
    u: Array
    rest: Array


def operating_point(
    model: Stepping, about: About | None, conditions: Any, most: int = LONGEST, *, exact: bool
) -> Point:
    """Where the model rests under the inputs named, or the equilibrium at the channels named.

    With ``exact``, a model that does not come to rest is searched for an unstable equilibrium.
    """
    named = _named(model, about)
    inputs = model.input_channels
    states = model.state_channels
    u = _filled(inputs.mean, inputs.names, named)
    x = _filled(model.preprocessing.unlogged(states.mean, states.names), states.names, named)
    x = model.preprocessing.logged(x, states.names, "about")
    point = Point(_steady(model, x, u, conditions), u, np.array([np.nan]))
    if only_inputs := set(named) <= set(inputs.names):
        point = _settled(model, point, most)
    if not only_inputs or (exact and np.isnan(point.rest).any()):
        point = _equilibrium(model, point, named, conditions)
    states.warn_if_far("The operating point's", x, model.preprocessing.unlogged, stacklevel=4)
    inputs.warn_if_far("The steady input", point.u, stacklevel=4)
    return point


def matrices(model: Model) -> tuple[Array, Array, Array, Array]:
    """A, B, C and D, whose outputs are a block of states and then a block of outputs."""
    n = len(model.state_names)
    stride = model.stride
    p, m = model.D.shape
    readout = model.W_h.copy()
    direct = np.zeros((stride * (n + p), stride * m))
    direct[stride * n :][:p, (stride - 1) * m :] = model.D
    if model.has_feedthrough:  # a block's older outputs answer the past inputs that ψ holds
        older = readout[p:, model.delays * n :][:, : (stride - 1) * m]
        older += np.kron(np.eye(stride - 1), model.D)
    return model.K, model.B, np.vstack([np.eye(stride * n, model.size), readout]), direct


def linearised(model: Stepping, s: Array, u: Array) -> tuple[Array, ...]:
    """The same for deviations from this point, without ψ's constant, and the outputs there."""
    if isinstance(model, Model):
        A, B, C, D = matrices(model)
        return A[:-1, :-1], B[:-1], C[:, :-1], D, C @ s + D @ np.tile(u, model.stride)
    size = len(s)
    n = len(model.state_names)
    scale = np.append(state_scale(model), model.input_channels.scale)
    # Central differences: the point itself, then each entry nudged up, and then down.
    nudges = NUDGE * np.vstack([0 * scale, np.diag(scale), -np.diag(scale)])
    near, v = np.hsplit(np.append(s, u) + nudges, [size])
    values = np.hstack([model.step(near, v), near[:, :n], model.readout(near, v)])
    slope = np.subtract(*np.split(values[1:], 2)).T / (2 * NUDGE * scale)
    blocks = (np.hsplit(rows, [size]) for rows in np.vsplit(slope, [size]))
    return *chain(*blocks), values[0, size:]


def state_scale(model: Stepping) -> Array:
    """The training deviation of each entry of the state, without ψ's constant."""
    if isinstance(model, Model):
        return Standardised.of(model).scale
    return model.uncertainty.scale if model.uncertainty else model.law.scale[: model.law.size]


def moving(model: Stepping, A: Array, B: Array) -> Array:
    """The rows that are states or can change. The others are functions of the conditions alone."""
    scale = state_scale(model)
    pushes = B * np.tile(model.input_channels.scale, model.stride)
    change = np.abs(np.hstack([(A - np.eye(len(A))) * scale, pushes])).max(axis=1) / scale
    return np.flatnonzero((change > 1e-9) | (np.arange(len(A)) < len(model.state_names)))


def _named(model: Stepping, about: Any) -> dict[str, float]:
    """The values given, by name. NaN, which a summary's ``rest`` may hold, gives none."""
    names = (*model.input_names, *channel_names(model))
    if about is None:
        return {}
    labelled = hasattr(about, "keys") and any(isinstance(key, str) for key in about.keys())  # noqa: SIM118
    if not labelled and not isinstance(about, Mapping):
        x = np.atleast_1d(as_floats("about", about))
        if x.shape != (len(model.state_names),) or not np.isfinite(x).all():
            raise ValueError(
                f"about is {about!r}. Give a number for each of: {listed(model.state_names)}, or "
                "a dict of values by name."
            )
        return dict(zip(model.state_names, x.tolist(), strict=True))
    given = dict(about)
    values = as_floats("about", list(given.values()))
    if not set(given) <= set(names) or values.ndim > 1 or np.isinf(values).any():
        raise ValueError(f"about is {about!r}. Give a finite number for any of: {listed(names)}.")
    return {name: float(v) for name, v in zip(given, values, strict=True) if not np.isnan(v)}


def _filled(defaults: Array, names: tuple[str, ...], named: Mapping[str, float]) -> Array:
    return np.array([named.get(*pair) for pair in zip(names, defaults, strict=True)], dtype=float)


def _steady(model: Stepping, x: Array, u: Array, conditions: Any) -> Array:
    """The state after a window in which the states and inputs kept these values."""
    window = np.tile(x, (1, model.delays, 1))
    past = np.tile(u, (model.past, 1))
    return model.lifted(model.as_windows(window, past, u[None], conditions))[0]


def _settled(model: Stepping, start: Point, most: int) -> Point:
    with np.errstate(over="ignore", invalid="ignore"):  # running away is a result here
        [path], [last] = until_still(model, start.s[None], start.u[None], most)
        rests = is_over(path - path[0], SETTLED)
        rest = np.where(rests, path[-1] * deviations(model), np.nan)
    # The end of a path that runs away would only drown a response in rounding.
    return Point(last if rests.all() else start.s, start.u, rest)


def _equilibrium(
    model: Stepping, start: Point, named: Mapping[str, float], conditions: Any
) -> Point:
    """The point that moves least among those with the values named, if it hardly moves."""
    names = channel_names(model)
    inputs = model.input_channels
    n = len(model.state_names)
    asked = [j for j, name in enumerate(names) if name in named]
    wanted = model.preprocessing.logged(_filled(np.ones(len(names)), names, named), names, "about")
    spread = distinct(model, np.append(model.state_channels.scale, model.output_channels.scale))
    free = [j for j, name in enumerate(inputs.names) if asked and name not in named]
    A, B = linearised(model, start.s, start.u)[:2]
    allowed = _allowed_creep(model, A, B)
    scale = state_scale(model)
    # Known states fix a Koopman model's observables, unless the inputs alone say where it rests.
    lifts = isinstance(model, Model) and set(model.state_names) <= set(named)
    lifts &= bool(free) or not len(inputs)
    unknown = np.arange(0) if lifts else moving(model, A, B)
    watched = np.arange(n) if lifts else unknown

    def at(changes: Array) -> tuple[Array, Array]:
        u = start.u.copy()
        u[free] += inputs.scale[free] * changes[: len(free)]
        s = _steady(model, wanted[:n], u, conditions) if lifts else start.s.copy()
        s[unknown] += scale[unknown] * changes[len(free) :]
        return s[None], u[None]

    def misses(changes: Array) -> Array:
        s, u = at(changes)
        creep = (model.step(s, np.tile(u, model.stride)) - s)[0, watched] / allowed[watched]
        off = (readings(model, s, u)[0, -1] - wanted) / (MISS * spread)
        return np.append(creep, off[[j for j in asked if j >= n or not lifts]])

    best = np.zeros(len(free) + len(unknown))
    best = scipy.optimize.least_squares(misses, best, max_nfev=50).x if len(best) else best
    s, u = at(best)
    if np.abs(found := misses(best)).max() > 1:
        j = np.abs(found[:n]).argmax()
        values = ", ".join(f"{name} = {value:g}" for name, value in named.items())
        raise ValueError(
            f"about ({values}) is no equilibrium: at best, {names[j]!r} changes by "
            f"{found[j] * allowed[j]:.3g} in one step. Give a point of rest, or fewer values."
        )
    return Point(s[0], u[0], model.preprocessing.unlogged(readings(model, s, u)[0, -1], names))


def _allowed_creep(model: Stepping, A: Array, B: Array) -> Array:
    """How far each entry of the state may move in one step, at an equilibrium."""
    if (known := model.uncertainty) is None:
        return CREEP[0] * state_scale(model)
    change = (A - np.eye(len(A))) @ (known.prior_root * known.scale).T
    pushes = B * np.tile(model.input_channels.scale, model.stride)
    typical = np.linalg.norm(np.hstack([change, pushes]), axis=1) + 1e-6 * known.scale
    error = np.linalg.norm(known.process_root, axis=0) * known.scale
    return np.clip(3 * error, CREEP[0] * typical, CREEP[1] * typical)
