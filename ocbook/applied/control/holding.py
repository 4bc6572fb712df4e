"""Simulate either kind of model with its inputs held, and carry the errors of its weights along."""

from __future__ import annotations

import numpy as np

from ocbook.applied.simulator.state_space import Stepping
from ocbook.core.base import Array
from ocbook.core.models.forecaster import DIVERGED
from ocbook.core.models.koopman import Model

STILL = 1e-4  # the share of its motion that a path may have left when waiting for it ends
ROUNDING = 1e-9
CHUNK = 256  # steps whose states are in memory at once
SLIGHT = 1e-3  # of an error in the weights: small enough for a slope, and well above rounding


def channel_names(model: Stepping) -> tuple[str, ...]:
    """The states and then the outputs. One that is both is named once."""
    return tuple(dict.fromkeys((*model.state_names, *model.output_names)))


def distinct(model: Stepping, values: Array) -> Array:
    """The entries for ``channel_names`` among (..., n + p) values."""
    names = (*model.state_names, *model.output_names)
    first = {name: j for j, name in reversed(list(enumerate(names)))}
    return values[..., sorted(first.values())]


def deviations(model: Stepping) -> Array:
    """Each channel's training deviation in the user's units, even under ``log``."""
    both = model.state_channels.joined(model.output_channels)
    mean, above = model.preprocessing.unlogged(
        np.stack([both.mean, both.mean + both.scale]), both.names
    )
    return distinct(model, above - mean)


def readings(model: Stepping, s: Array, u: Array) -> Array:
    """The channels in the model's units at each sample of a step, (batch, stride, channels)."""
    n = len(model.state_names)
    x = s[:, : model.stride * n].reshape(len(s), model.stride, n)
    if isinstance(model, Model):
        direct = (u @ model.D.T)[:, None]
        y = (x if model.outputs_only else (s @ model.W_h.T).reshape(*x.shape[:2], -1)) + direct
    else:
        y = model.readout(s, u)[:, None]
    return distinct(model, np.dstack([y if model.outputs_only else x, y]))[:, ::-1]


def until_still(model: Stepping, s: Array, u: Array, most: int) -> tuple[Array, Array]:
    """Simulate until every channel has stopped or run away, or for about ``most`` samples.

    Args:
        s, u: (batch, size) and (batch, m).

    Returns:
        The channels in ``deviations``, (batch, samples, channels), and the last s.
    """
    pieces = [_in_deviations(model, s[None], u)[:, -1:]]
    steps = 0
    wanted = CHUNK + 4 * model.delays
    while True:
        while steps < (limit := min(wanted, most // model.stride)):
            states = _states(model, s, u, np.zeros(min(CHUNK, limit - steps)))
            pieces.append(_in_deviations(model, states[1:], u))
            s = states[-1]
            steps += len(states) - 1
        path = np.hstack(pieces)
        lost = ~(np.abs(path) < DIVERGED).all(axis=1)
        if steps < wanted or (lost | is_over(path - path[:, :1], STILL)).all():
            return path, s
        wanted *= 2


def is_over(path: Array, share: float) -> Array:
    """Whether the second half of (..., samples, channels) moves by less than this share of it."""
    path = np.clip(path, -DIVERGED, DIVERGED)
    size = np.abs(path).max(axis=-2)
    late = path[..., path.shape[-2] // 2 :, :]
    return (np.ptp(late, axis=-2) <= share * size + ROUNDING) & (size < DIVERGED)


def nearby_models(model: Stepping) -> list[Stepping]:
    """The model moved ``SLIGHT``ly along each row of its weights' root, if it has one."""
    root = model.uncertainty.weight_root if model.uncertainty else None
    return [] if root is None else [model.shifted(SLIGHT * row) for row in root]


def nearby_paths(
    model: Stepping, nearby: list[Stepping], s: Array, u: Array, samples: int
) -> tuple[Array, Array]:
    """The channels and the last s as above, with a leading axis for the model and those nearby.

    They differ so little that each follows the model's own step, plus the push by which its step
    differs along the model's path. So all are simulated as one batch.

    Args:
        s, u: (1 + nearby, batch, size) and (batch, m).
    """
    models = [model, *nearby]
    starts = zip(models, s[:, None], strict=True)
    pieces = [np.stack([_in_deviations(*start, u)[:, -1:] for start in starts])]
    for left in range(-(-samples // model.stride), 0, -CHUNK):
        steps = min(left, CHUNK)
        own = _states(model, s[0], u, np.zeros(steps))[:-1].reshape(-1, s.shape[2])
        held = np.tile(u, (steps, model.stride))
        later = np.stack([each.step(own, held).reshape(steps, len(u), -1) for each in models], 1)
        pushes = (later - later[:, :1]).reshape(steps, -1, s.shape[2])
        states = _states(model, s.reshape(-1, s.shape[2]), np.tile(u, (len(s), 1)), pushes)
        states = states[1:].reshape(steps, *s.shape)
        paths = zip(models, states.swapaxes(0, 1), strict=True)
        pieces.append(np.stack([_in_deviations(*path, u) for path in paths]))
        s = states[-1]
    return np.concatenate(pieces, axis=2), s


def _states(model: Stepping, s: Array, u: Array, pushes: Array) -> Array:
    """s, and s after each of some steps, each of which ends with a push."""
    held = np.tile(u, model.stride)
    states = [s]
    for push in pushes:
        states.append(model.step(states[-1], held) + push)
    return np.stack(states)


def _in_deviations(model: Stepping, states: Array, u: Array) -> Array:
    """(batch, samples, channels) for (steps, batch, size) states."""
    flat = states.swapaxes(0, 1).reshape(-1, states.shape[2])
    values = readings(model, flat, np.repeat(u, len(states), axis=0))
    values = model.preprocessing.unlogged(values, channel_names(model)) / deviations(model)
    return values.reshape(len(u), -1, values.shape[2])
