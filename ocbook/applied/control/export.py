"""Hand a model to python-control."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ocbook.applied.control.holding import channel_names, distinct, readings
from ocbook.applied.control.operating import (
    About,
    Point,
    linearised,
    matrices,
    moving,
    operating_point,
)
from ocbook.applied.control.steps import each_moved, recorded_range
from ocbook.applied.simulator.state_space import StateSpaceModel, Stepping
from ocbook.core.analysis.coordinates import require_model
from ocbook.core.base import Array
from ocbook.core.data.labels import numbered
from ocbook.core.models.koopman import Model

if TYPE_CHECKING:
    import control

UNLIKE = 0.3  # the share of a step response that a linearisation may miss without a warning
SAMPLES = 1024  # for which the two are compared


def to_control(
    model: Stepping, about: About | None = None, *, conditions: Any = None
) -> control.StateSpace:
    """The model as a discrete-time python-control system, with ``dt`` and signal names.

    Its state is ψ, or a state-space model's s, and its outputs are the model's states and then
    its outputs. With a stride, one step covers that many samples, and inputs and outputs come in
    blocks, newest first. python-control forbids dots in names, so they become underscores. This
    needs the extra ``ocbook[control]``. Give ``step_info`` a final time, as in
    ``step_info(system, 600)``: if all poles are real and positive, it stops at 25 time units.

    Args:
        about: An equilibrium as in ``process_summary``: ``{"valve": 0.5}``, a summary's ``rest``,
            or the states, (n,). Every signal is then a deviation from its value there, and ψ loses
            its constant rows. Use this for ``dlqr``, ``dcgain`` and the like. Without it the
            constant adds a pole at 1 that no input can move, and a simulation starts from
            ``model.lift(x0)``. A state-space model needs ``about``, and is linearised there. A
            warning says if that misses how it answers steps over the recorded range.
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
    try:
        import control
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "to_control needs python-control. Install it with: pip install control"
        ) from error

    require_model(model, Stepping)
    lags = range(model.stride)
    states = model.stride * len(model.state_names)
    logs = model.preprocessing.logs
    outputs = [f"log {name}" if name in logs else name for name in model.output_names]
    read = [_shifted(name, -lag) for lag in lags for name in outputs]
    driven = [_shifted(name, lead) for lead in reversed(lags) for name in model.input_names]
    names = _state_names(model)
    shown = slice(states if model.outputs_only else 0, None)
    there = None
    if about is not None:
        point = operating_point(model, about, conditions, exact=True)
        A, B, C, D, values = linearised(model, point.s, point.u)
        if isinstance(model, StateSpaceModel) and model.input_names:
            _warn_if_unlike(model, point, A, B)
        kept = moving(model, A, B)
        A = A[np.ix_(kept, kept)]
        B = B[kept]
        C = C[:, kept]
        names = tuple(names[j] for j in kept)
        there = control.OperatingPoint(point.s[kept], np.tile(point.u, len(lags)), values[shown])
    elif isinstance(model, Model):
        A, B, C, D = matrices(model)
    else:
        raise ValueError(
            "A state-space model is not linear. Give about, the point to linearise at."
        )
    C, D = C[shown], D[shown]
    if not driven and 1 in (len(A), len(C)):  # python-control cannot hold one row and no columns
        B, D = np.zeros((len(A), 1)), np.zeros((len(C), 1))
        driven = ["unused"]
    system = control.ss(
        *(A, B, C, D, model.dt * model.stride),
        states=_labels(names),
        inputs=_labels(driven),
        outputs=_labels([*names[:states], *read][shown]),
        remove_useless_states=False,
    )
    system.operating_point = there
    return system


def _state_names(model: Stepping) -> tuple[str, ...]:
    if isinstance(model, Model):
        return model.observable_names
    if model.observer is None:
        return model.window_names
    measured = model.window_names[: len(model.state_names)]
    return (
        *measured,
        *numbered("hidden", model.hidden),
        *numbered("carried", len(model.law.carried)),
    )


def _warn_if_unlike(model: StateSpaceModel, point: Point, A: Array, B: Array) -> None:
    """Step each input to both ends of its range, until a channel leaves its own."""
    u = np.vstack([each_moved(point.u, end) for end in recorded_range(model)])
    starts = np.tile(point.s, (len(u), 1))
    own = [starts]
    linear = [0 * starts]
    pushes = (u - point.u) @ B.T
    channels = model.state_channels.joined(model.output_channels)
    low, high = distinct(model, channels.limits)
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(SAMPLES):
            own.append(model.step(own[-1], u))
            linear.append(linear[-1] @ A.T + pushes)
        held = np.tile(u, (len(own), 1))
        own_path, linear_path = (
            readings(model, states.reshape(len(held), -1), held).reshape(len(own), len(u), -1)
            for states in (np.array(own), point.s + np.array(linear))
        )
        inside = np.logical_and.accumulate(((low <= own_path) & (own_path <= high)).all(axis=2))
        rest = readings(model, point.s[None], point.u[None])[0]
        moved, missed = (
            np.fmax.reduce(np.abs(own_path - other), where=inside[..., None], initial=0)
            for other in (rest, linear_path)
        )
    # A channel that hardly moves would make a trifle look large.
    share = missed / np.maximum(moved, UNLIKE * distinct(model, channels.scale))
    if share.max() > UNLIKE:
        trial, j = np.unravel_index(share.argmax(), share.shape)
        i = trial % len(point.u)
        amount = f"{share.max():.0%} of" if share.max() < 1 else "more than"
        warnings.warn(
            "This linearisation is unlike the model over the recorded range. When "
            f"{model.input_names[i]!r} steps from {point.u[i]:.3g} to {u[trial, i]:.3g}, it misses "
            f"{channel_names(model)[j]!r} by {amount} the response. It holds only near the point: "
            "try any design on the model itself, and see process_summary for larger steps.",
            stacklevel=3,
        )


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
