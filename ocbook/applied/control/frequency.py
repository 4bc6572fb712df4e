"""The frequency response at an operating point, and its errors."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ocbook.applied.control.holding import SLIGHT, distinct, nearby_models
from ocbook.applied.control.operating import About, linearised, moving, operating_point, state_scale
from ocbook.applied.control.process import require_inputs
from ocbook.applied.simulator.state_space import Stepping
from ocbook.core.base import Array

DECADES = 3  # below the Nyquist frequency at least, and more for a slower model
POINTS = 200


class FrequencyResponse(NamedTuple):
    """G = C (z I − A)⁻¹ B + D at z = exp(i ω dt).

    Attributes:
        frequencies: ω, in radians per unit of time, (frequencies,).
        values: Complex, in the model's units, (frequencies, channels, inputs).
        gain_std, phase_std: The standard errors of log |G| and of arg G. NaN if unknown.
    """

    frequencies: Array
    values: Array
    gain_std: Array
    phase_std: Array


def frequency_response(
    model: Stepping, about: About | None = None, conditions: Any = None
) -> FrequencyResponse:
    """The response to small sine waves. With a stride, they are held for each step."""
    require_inputs(model)
    point = operating_point(model, about, conditions, exact=False)
    scale = state_scale(model)
    kept = moving(model, *linearised(model, point.s, point.u)[:2])
    A, B, C, D = own = _per_step(model, point.s, point.u, kept, scale)
    slowest = np.abs(np.linalg.eigvals(A) - 1).min()
    lowest = np.clip(slowest / 10, 10.0 ** (-2 * DECADES), np.pi * 10.0**-DECADES)
    angles = np.geomspace(lowest, np.pi, POINTS, endpoint=False)
    resolvents = np.linalg.inv(np.exp(1j * angles)[:, None, None] * np.eye(len(A)) - A)
    driven = resolvents @ B
    seen = C @ resolvents
    values = C @ driven + D

    held = np.tile(point.u, (1, model.stride))
    settling = np.linalg.pinv(np.eye(len(A)) - A) if np.isfinite(point.rest).all() else 0 * A
    changes = []
    for other in nearby_models(model):
        push = other.step(point.s[None], held) - model.step(point.s[None], held)
        s = point.s.copy()  # where that model rests
        s[kept] += scale[kept] * (settling @ (push[0, kept] / scale[kept]))
        theirs = _per_step(other, s, point.u, kept, scale)
        dA, dB, dC, dD = (new - old for new, old in zip(theirs, own, strict=True))
        changes.append(seen @ (dA @ driven + dB) + dC @ driven + dD)
    with np.errstate(divide="ignore", invalid="ignore"):
        relative = np.array(changes or [complex(np.nan, np.nan) * values]) / (SLIGHT * values)
    errors = (np.linalg.norm(part, axis=0) for part in (relative.real, relative.imag))
    return FrequencyResponse(angles / (model.dt * model.stride), values, *errors)


def _per_step(model: Stepping, s: Array, u: Array, kept: Array, scale: Array) -> list[Array]:
    """A, B, C and D from held inputs to the newest channels, for the standardised state."""
    A, B, C, D, _ = linearised(model, s, u)
    n = len(model.state_names)
    p = len(model.output_names)
    scale = scale[kept]
    outputs = model.stride * n + np.arange(p)
    rows = distinct(model, np.append(outputs if model.outputs_only else np.arange(n), outputs))
    held = np.tile(np.eye(len(u)), (model.stride, 1))
    A = A[np.ix_(kept, kept)] * scale / scale[:, None]
    return [A, B[kept] @ held / scale[:, None], C[np.ix_(rows, kept)] * scale, D[rows] @ held]
