"""Step responses, their errors, and the figures that describe one."""

from __future__ import annotations

from typing import Any

import numpy as np

from ocbook.applied.control.holding import (
    ROUNDING,
    SLIGHT,
    is_over,
    nearby_models,
    nearby_paths,
    until_still,
)
from ocbook.applied.control.operating import SETTLED, Point
from ocbook.applied.simulator.state_space import Stepping
from ocbook.core.base import Array
from ocbook.core.models.forecaster import DIVERGED

FAR = 10  # deviations of a channel, beyond which a response that never settles is not shown
REACH = 2  # deviations of an input that count as its recorded range: beyond, data is sparse
RIPPLE = 0.15  # of the early slope: less takes a noisy fit for a rise, more delays a smooth one


def recorded_range(model: Stepping) -> Array:
    """The least and greatest level of each input that the training runs support, (2, m)."""
    inputs = model.input_channels
    return np.clip(inputs.mean + np.outer([-REACH, REACH], inputs.scale), *inputs.limits)


def each_moved(u: Array, levels: Array) -> Array:
    """For each input in turn, u with that one at its level: (m, m)."""
    return u + np.diag(levels - u)


def responses(
    model: Stepping, s: Array, before: Array, after: Array, most: int
) -> tuple[Array, Array]:
    """What changing the inputs adds to each channel, in deviations, and the state that it leaves.

    Args:
        s, before, after: One state and two sets of inputs, or (steps, ·) of any of them.
    """
    count = len(after)
    u = np.vstack([after, np.broadcast_to(before, after.shape)])
    starts = np.tile(np.broadcast_to(s, (count, s.shape[-1])), (2, 1))
    paths, last = until_still(model, starts, u, most)
    return paths[:count] - paths[count:], last[:count]


def response_errors(model: Stepping, point: Point, after: Array, samples: int) -> Array:
    """Typical errors of those responses, given the weights': (draws, steps, samples, channels)."""
    if not (nearby := nearby_models(model)):
        return np.full((1, len(after), 1, len(point.rest)), np.nan)
    s = np.tile(point.s, (1 + len(nearby), 1, 1))
    if not np.isnan(point.rest).any():  # each model has a resting point of its own
        s = nearby_paths(model, nearby, s, point.u[None], samples)[1]
    u = np.vstack([point.u, after])
    paths = nearby_paths(model, nearby, s.repeat(len(u), axis=1), u, samples)[0]
    stepped = paths[:, 1:, :samples] - paths[:, :1, :samples]
    return (stepped[1:] - stepped[0]) * np.sqrt(len(nearby)) / SLIGHT


def figures(response: Array) -> tuple[dict[str, Any], int]:
    """The figures of one response, in samples and deviations, and how much of it to show."""
    size = np.nan_to_num(np.abs(response), nan=np.inf)
    if size.max() < ROUNDING:
        return {"response": "none", "gain": 0.0}, 0
    dead = _dead_time(response)
    if not is_over(response[:, None], SETTLED):
        far = int(np.argmax(size >= min(FAR, 0.99 * size.max())))
        late = response[len(response) // 2 :]
        if size.max() > min(DIVERGED, 3 * size[: -len(late)].max()):
            return {"response": "grows", "dead time": dead}, far
        if np.abs(np.diff(late)).sum() > 2 * abs(late[-1] - late[0]):
            return {"response": "oscillates", "dead time": dead}, 10 * int(_passing(size, 0.5))
        span = min(max(far, 2 * dead, 50), len(response) // 2 - 1)
        rate = (response[2 * span] - response[span]) / span
        return {"response": "ramps", "dead time": dead, "rate": rate}, far
    final = response[-1]
    # A response that returns to zero, as a velocity's does, is measured against its peak.
    lasts = abs(final) > SETTLED * size.max()
    band = SETTLED * (abs(final) if lasts else size.max())
    settling = np.flatnonzero(np.abs(response - final) > band).max(initial=-1) + 1
    found = {"response": "settles", "gain": final, "dead time": dead, "settling time": settling}
    if lasts:
        found["time constant"] = time_constant(response)
        found["overshoot"] = (response / final).max() - 1
    return found, int(1.3 * settling)


def time_constant(response: Array) -> float:
    """The samples from the dead time to 63 % of the last value."""
    return max(_passing(response / response[-1], 1 - 1 / np.e) - _dead_time(response), 0)


def _passing(values: Array, level: float) -> float:
    """When the values first reach the level, between samples."""
    after = int(np.argmax(values >= level))
    return float(after and np.interp(level, values[after - 1 : after + 1], [after - 1, after]))


def _dead_time(response: Array) -> int:
    """Where the rise to a tenth begins. Looking back from there ignores a noisy fit's ripples."""
    size = np.nan_to_num(np.abs(response), nan=np.inf)
    risen = int(np.argmax(size >= 0.1 * min(size.max(), 1)))
    moves = np.diff(response[: risen + 1]) * np.sign(response[risen])
    return int(np.flatnonzero(moves < RIPPLE * moves.max(initial=0)).max(initial=-1) + 1)
