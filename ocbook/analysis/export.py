"""Hand a model to python-control."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ocbook._base import Array, listed
from ocbook.analysis.coordinates import Stepping, require_model
from ocbook.data.arrays import as_floats
from ocbook.data.labels import by_name, numbered
from ocbook.models.koopman import Model

if TYPE_CHECKING:
    import control

# An equilibrium may move by three of the model's own errors, kept within these shares of a
# typical step. More would accept points that are plainly moving.
CREEP = 0.01, 0.2
NUDGE = 1e-5  # in deviations: small enough for a slope, large enough to outweigh rounding


def to_control(
    model: Stepping, about: ArrayLike | None = None, *, conditions: Any = None
) -> control.StateSpace:
    """The model as a discrete-time python-control system, with ``dt`` and signal names.

    Its state is ψ, or a state-space model's s, and its outputs are the model's states and then
    its outputs. With a stride, one step covers that many samples, and inputs and outputs come in
    blocks, newest first. python-control forbids dots in names, so they become underscores. This
    needs the extra ``ocbook[control]``. Give ``step_info`` a final time, as in
    ``step_info(system, 600)``: if all poles are real and positive, it stops at 25 time units.

    Args:
        about: An equilibrium x, (n,). Every signal is then a deviation from its value there, which
            the system's ``operating_point`` holds, and ψ loses its constant rows. Use this for
            ``dlqr``, ``dcgain`` and the like. Without it the constant adds a pole at 1 that no
            input can move, and a simulation starts from ``model.lift(x0)``. A state-space model
            needs ``about``, and is linearised there.
        conditions: Those at the equilibrium, as for ``predict``.

    Returns:
        A system with stride · m inputs and stride · (n + p) outputs. With ``about``, its
        ``operating_point`` has the ``states``, ``inputs`` and ``outputs`` that it deviates from.

    >>> u = np.random.default_rng(0).normal(size=50)
    >>> x = [0.0]
    >>> for push in u[:-1]:
    ...     x.append(0.5 * x[-1] + push + 1)
    >>> plant = oc.to_control(oc.fit_dynamics(oc.Trajectories(x, inputs=u)), about=[3])
    >>> plant.operating_point.inputs.round(6), float(plant.dcgain().round(6))
    (array([0.5]), 2.0)
    """
    import control

    require_model(model, Stepping)
    lags, states = range(model.stride), model.stride * len(model.state_names)
    outputs = ["log " * (name in model.framing.logs) + name for name in model.output_names]
    read = [_shifted(name, -lag) for lag in lags for name in outputs]
    driven = [_shifted(name, lead) for lead in reversed(lags) for name in model.input_names]
    hidden = numbered("hidden", len(model.uncertainty.mean) if model.uncertainty else 0)
    names = model.observable_names if isinstance(model, Model) else model.window_names + hidden
    shown, point = slice(states if model.stand_in else 0, None), None
    if about is not None:
        psi, u = _equilibrium(model, about, conditions)
        A, B, C, D, values = _linearised(model, psi, u)
        kept = np.flatnonzero(_moving(model, A, B))
        A, B, C, names = A[np.ix_(kept, kept)], B[kept], C[:, kept], tuple(names[j] for j in kept)
        point = control.OperatingPoint(psi[kept], u, values[shown])
    elif isinstance(model, Model):
        A, B, C, D = _matrices(model)
    else:
        raise ValueError(
            "A state-space model is not linear. Give about, the point to linearise at."
        )
    C, D = C[shown], D[shown]
    if not driven and 1 in (len(A), len(C)):  # python-control cannot hold one row and no columns
        B, D, driven = np.zeros((len(A), 1)), np.zeros((len(C), 1)), ["unused"]
    system = control.ss(
        *(A, B, C, D, model.dt * model.stride),
        states=_labels(names[: len(A)]),
        inputs=_labels(driven),
        outputs=_labels([*names[:states], *read][shown]),
        remove_useless_states=False,
    )
    system.operating_point = point
    return system


def _matrices(model: Model) -> tuple[Array, Array, Array, Array]:
    """A, B, C and D, whose outputs are a block of states and then a block of outputs."""
    n, stride, (p, m) = len(model.state_names), model.stride, model.D.shape
    readout, direct = model.W_h.copy(), np.zeros((stride * (n + p), stride * m))
    direct[stride * n :][:p, (stride - 1) * m :] = model.D
    if model.has_feedthrough:  # a block's older outputs answer the past inputs that ψ holds
        readout[p:, model.delays * n :][:, : (stride - 1) * m] += np.kron(
            np.eye(stride - 1), model.D
        )
    return model.K, model.B, np.vstack([np.eye(stride * n, model.size), readout]), direct


def _linearised(model: Stepping, psi: Array, u: Array) -> tuple[Array, ...]:
    """A, B, C and D for deviations from this point, and the outputs there."""
    if isinstance(model, Model):
        A, B, C, D = _matrices(model)
        return A[:-1, :-1], B[:-1], C[:, :-1], D, C @ psi + D @ u
    size, n, known = len(psi), len(model.state_names), model.uncertainty
    scale = np.append(
        known.scale if known else model.state_channels.scale, model.input_channels.scale
    )

    # Central differences: the point itself, then each entry nudged up, and then down.
    nudges = NUDGE * np.vstack([0 * scale, np.diag(scale), -np.diag(scale)])
    s, v = np.hsplit(np.append(psi, u) + nudges, [size])
    values = np.hstack([model.step(s, v), s[:, :n], model.readout(s, v)])
    slope = np.subtract(*np.split(values[1:], 2)).T / (2 * NUDGE * scale)
    blocks = (np.hsplit(rows, [size]) for rows in np.vsplit(slope, [size]))
    return *chain(*blocks), values[0, size:]


def _moving(model: Stepping, A: Array, B: Array) -> Array:
    """Which rows are states or can change. The others are functions of the conditions alone."""
    scale = model.uncertainty.scale if model.uncertainty else np.ones(len(A))
    pushes = B * np.tile(model.input_channels.scale, model.stride)
    change = np.abs(np.hstack([(A - np.eye(len(A))) * scale, pushes])).max(axis=1) / scale
    return (change > 1e-9) | (np.arange(len(A)) < model.delays * len(model.state_names))


def _equilibrium(model: Stepping, about: ArrayLike, conditions: Any) -> tuple[Array, Array]:
    """ψ at ``about``, with the steady inputs and any hidden states under which it moves least."""
    x = np.atleast_1d(as_floats("about", by_name("about", about, model.state_names)))
    if x.shape != (n := len(model.state_names),) or not np.isfinite(x).all():
        raise ValueError(
            f"about is {about!r}. Give a number for each of: {listed(model.state_names)}."
        )
    inputs, m = model.input_channels, len(model.input_names)
    x, window = model.framing.logged(x, model.state_names, "about"), len(model.window_names)

    def held(unknowns: Array) -> tuple[Array, Array]:
        u = inputs.mean + inputs.scale * unknowns[:m]
        x_rows, u_rows = np.tile(x, (model.delays, 1)), np.tile(u, (model.past, 1))
        psi = model.lifted(model.as_windows(x_rows[None], u_rows, u[None], conditions))[0]
        psi[window:][: len(unknowns) - m] += unknowns[m:]
        return psi, np.tile(u, model.stride)

    start = held(np.zeros(m))
    watched = np.r_[:n, window : 0 if isinstance(model, Model) else len(start[0])]
    allowed = _allowed_creep(model, *_linearised(model, *start)[:2])[watched]

    def creep(unknowns: Array) -> Array:
        psi, u = held(unknowns)
        return (model.step(psi[None], u[None])[0] - psi)[watched] / allowed

    best = np.zeros(m + len(watched) - n)
    best = scipy.optimize.least_squares(creep, best).x if len(best) else best
    if np.abs(moves := creep(best)).max() > 1:
        j, best_input = np.abs(moves[:n]).argmax(), ", under the best steady input" * bool(m)
        raise ValueError(
            f"about={about!r} is no equilibrium: {model.state_names[j]!r} changes by "
            f"{moves[j] * allowed[j]:.3g} in one step{best_input}. Give a point of rest."
        )
    psi, u = held(best)
    model.state_channels.warn_if_far("The operating point's", x, model.framing.unlogged)
    inputs.warn_if_far("The steady input", u[:m])
    return psi, u


def _allowed_creep(model: Stepping, A: Array, B: Array) -> Array:
    """How far each entry of ψ may move in one step, at a point that counts as an equilibrium."""
    if (known := model.uncertainty) is None:
        return CREEP[0] * model.state_channels.scale
    change = (A - np.eye(len(A))) @ (known.prior_root * known.scale).T
    pushes = B * np.tile(model.input_channels.scale, model.stride)
    typical = np.linalg.norm(np.hstack([change, pushes]), axis=1) + 1e-6 * known.scale
    error = np.linalg.norm(known.process_root, axis=0) * known.scale
    return np.clip(3 * error, CREEP[0] * typical, CREEP[1] * typical)


def _shifted(name: str, samples: int) -> str:
    return f"{name}[k{samples:+d}]" if samples else name


def _labels(names: Iterable[str]) -> list[str]:
    """Distinct names without dots. python-control silently merges equal ones."""
    labels: dict[str, None] = {}
    for name in names:
        label = name.replace(".", "_")
        while label in labels:
            label += "'"
        labels[label] = None
    return list(labels)
