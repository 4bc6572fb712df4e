"""Feedback from the sensor alone, an unstable plant, and the time of one filter step."""

from __future__ import annotations

import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import control
import numpy as np
import scipy

import ocbook as oc
from benchmarks.record import Row, record
from benchmarks.trial import timed
from ocbook.core.base import Array

NOISE, HORIZON = 0.01, 20
METHOD = (
    "Seeds 0 to 4. Van der Pol: 200 runs of 60 steps, with a uniform force held for three steps. "
    "Predictive control looks 20 steps ahead, set points included, from a filter that sees only x₁ "
    "with noise of 0.01. A cost ratio is to the same controller and an extended Kalman filter on "
    "the true equations, under the same noise. Pendulum: 10 runs under feedback with dither and "
    "1 % noise; dlqr on the export drives the true pendulum from 0.05 rad, through the filter. A "
    "filter step is update, state and advance, in CPU time on one thread."
)

Forecast = Callable[[Any, Array], Array]  # from a filter and (plans, steps) forces, to states


@dataclass(frozen=True, kw_only=True)
class VanDerPol(oc.systems.ContinuousSystem):
    """The forced oscillator of Korda and Mezić (2018)."""

    low: tuple[float, ...] = (-1, -1)
    high: tuple[float, ...] = (1, 1)
    steps: int = 60
    dt: float = 0.05
    input_names = ("force",)

    def rhs(self, x: Array, u: Array | None = None) -> Array:
        """x₁′ = 2 x₂ and x₂′ = −0.8 x₁ + 2 x₂ − 10 x₁² x₂ + u."""
        a, b, force = x[..., 0], x[..., 1], 0 if u is None else u[..., 0]
        return np.stack([2 * b, -0.8 * a + 2 * b - 10 * a**2 * b + force], axis=-1)

    def output(self, x: Array) -> Array:
        """x₁."""
        return x[..., :1]


@dataclass(frozen=True, kw_only=True)
class Pendulum(VanDerPol):
    """An upright pendulum with an angle sensor."""

    dt: float = 0.02

    def rhs(self, x: Array, u: Array | None = None) -> Array:
        """θ″ = 25 sin θ − 0.1 θ′ + u."""
        angle, rate, torque = x[..., 0], x[..., 1], 0 if u is None else u[..., 0]
        return np.stack([rate, 25 * np.sin(angle) - 0.1 * rate + torque], axis=-1)


PLANT = VanDerPol()


def main(short: bool) -> None:
    """Measure everything, or one seed of it."""
    rows: list[Row] = []
    for task, trial in ("van der Pol", oscillator), ("pendulum", pendulum), ("filter", speed):
        results = [trial(seed) for seed in range(1 if short else 5)]
        for measure in results[0]:
            values = [result[measure] for result in results]
            rows.append(
                {
                    "task": task,
                    "measure": measure,
                    "median": np.median(values),
                    "worst": max(values),
                }
            )
    record("loop", rows, short=short, method=METHOD, packages=["control"])


def runge_kutta(x: Array, u: Array) -> Array:
    """One step of the true equations, for a batch."""
    slopes = [PLANT.rhs(x, u)]
    for share in (0.5, 0.5, 1):
        slopes.append(PLANT.rhs(x + share * PLANT.dt * slopes[-1], u))
    return x + PLANT.dt * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3]) / 6


class TrueFilter:
    """The textbook extended Kalman filter on the true equations, from the box of the starts."""

    def __init__(self) -> None:
        self.state, self.P = np.zeros(2), np.eye(2) / 3

    def update(self, y: Array) -> None:
        """Take a reading of x₁."""
        gain = self.P[0] / (self.P[0, 0] + NOISE**2)
        self.state = self.state + gain * (y[0] - self.state[0])
        self.P = self.P - np.outer(gain, self.P[0])

    def advance(self, u: float) -> None:
        """Take one step."""
        moved = runge_kutta(self.state + 1e-6 * np.eye(3, 2, k=-1), np.full(1, u))
        A = (moved[1:] - moved[0]).T / 1e-6
        self.state, self.P = moved[0], A @ self.P @ A.T + 1e-6 * np.eye(2)


def stepping(step: Callable[[Array, Array], Array], start: str) -> Forecast:
    """Forecasts that apply ``step`` to this attribute of the filter."""

    def forecast(online: Any, plans: Array) -> Array:
        path = [np.tile(getattr(online, start), (len(plans), 1))]
        for u in plans.T:
            path.append(step(path[-1], u[:, None]))
        return np.stack(path[1:], axis=1)[..., :2]

    return forecast


def closed_loop(
    online: Any, forecast: Forecast, x: Array, goals: Array, weights: Array, seed: int
) -> float:
    """The cost of predictive control, by one bounded Gauss-Newton step per sample."""
    generator, plan, cost = np.random.default_rng([seed, 2]), np.zeros(HORIZON), 0.0
    ahead = np.pad(goals, (0, HORIZON), "edge")[:, None] * [1, 0]
    for k in range(len(goals)):
        online.update(x[:1] + generator.normal(0, NOISE))
        plans = plan + 1e-4 * np.eye(HORIZON + 1, HORIZON, k=-1)
        misses = np.dstack([forecast(online, plans) - ahead[k : k + HORIZON], plans]) * weights
        misses = misses.reshape(len(plans), -1)
        slope = (misses[1:] - misses[0]).T / 1e-4
        plan = scipy.optimize.lsq_linear(slope, slope @ plan - misses[0], (-1, 1), "bvls").x
        online.advance(plan[0])
        x = PLANT.step(x, plan[:1])
        cost += np.sum((np.append(x - ahead[k], plan[0]) * weights) ** 2)
        plan = np.append(plan[1:], plan[-1])
    return cost


def costs(new_filter: Callable[[], Any], forecast: Forecast, seed: int) -> Array:
    """The costs of tracking two set points, and of coming to rest from three starts."""
    goals, starts = np.repeat([0.5, -0.3], 100), np.array([[0.5, 0.5], [-0.8, 0.2], [0.1, -0.6]])
    tracking = closed_loop(new_filter(), forecast, starts[0], goals, np.sqrt([1, 0, 0.0025]), seed)
    rest = [
        closed_loop(new_filter(), forecast, x, np.zeros(120), np.sqrt([1, 1, 0.1]), seed)
        for x in starts
    ]
    return np.array([tracking, np.mean(rest)])


def forced_runs(seed: int) -> oc.Trajectories:
    """The oscillator's training runs."""
    generator = np.random.default_rng([seed, 1])
    u = np.repeat(generator.uniform(-1, 1, (200, 21, 1)), 3, axis=1)[:, :61]
    x = np.array(PLANT.simulate(200, seed=seed, inputs=u).states)
    return oc.Trajectories(x, x[..., :1] + generator.normal(0, NOISE, u.shape), PLANT.dt, inputs=u)


def oscillator(seed: int) -> dict[str, float]:
    """Each model's two costs, and their ratios to those of the true equations."""
    data = forced_runs(seed)
    found: dict[str, float] = {}
    best = costs(TrueFilter, stepping(runge_kutta, "state"), seed)
    models: dict[str, Any] = {
        "linear": oc.fit_direct(data, oc.Polynomial(1)),
        "lifted once": oc.fit_direct(data, oc.Compressed(29), seed=seed),
        "lifted again": oc.fit_state_space(data, oc.Polynomial(5), seed=seed, progress=False),
    }
    for name, model in models.items():
        with warnings.catch_warnings():  # a poor model sets off its alarms
            warnings.simplefilter("ignore", oc.SensorWarning)
            own = costs(partial(oc.Filter, model), stepping(model.step, "lifted"), seed)
        found |= {
            f"tracking ratio, {name}": own[0] / best[0],
            f"rest ratio, {name}": own[1] / best[1],
        }
    return {"tracking cost, true equations": best[0], "rest cost, true equations": best[1], **found}


def pendulum(seed: int) -> dict[str, float]:
    """The identified pole's error, and how well a design on the export holds the true plant up."""
    plant, generator = Pendulum(), np.random.default_rng(seed)
    x, u = [0.05 * generator.normal(size=(10, 2))], []
    for _ in range(300):
        u.append(-x[-1] @ [[45], [8]] + 3 * generator.normal(size=(10, 1)))
        x.append(plant.step(x[-1], u[-1]))
    states = np.stack(x[:-1], axis=1)
    data = oc.Trajectories(states, states[..., :1], plant.dt, inputs=np.stack(u, axis=1))
    model = oc.fit_direct(data.with_noise(0.01, seed=seed), oc.Polynomial(1))
    export = oc.to_control(model, about=[0, 0])
    gain = control.dlqr(export, np.diag([100, 1]), 0.1)[0]
    true = control.ss([[0, 1], [25, -0.1]], [[0], [1]], np.eye(2), 0).sample(plant.dt)
    online, state, angles = oc.Filter(model), np.array([0.05, 0]), []
    for _ in range(250):
        online.update(state[:1] + generator.normal(0, 0.01 * np.std(states[..., 0])))
        online.advance(torque := -gain @ online.state)
        state = plant.step(state, torque)
        angles.append(state[0])
    return {
        "error in the unstable pole": abs(export.poles().real.max() - true.poles().real.max()),
        "closed-loop radius": np.abs(np.linalg.eigvals(true.A - true.B @ gain)).max(),
        "largest angle after 2 s": np.abs(angles[100:]).max(),
    }


def speed(seed: int) -> dict[str, float]:
    """The online filter's time for three kinds of model, its memory, and its match with a batch."""
    train = forced_runs(seed)
    model = oc.fit_direct(train, oc.Radial(29), seed=seed)
    u = np.repeat(np.random.default_rng([seed, 3]).uniform(-1, 1, (1, 667, 1)), 3, axis=1)
    run = PLANT.simulate(initial=[[0.5, 0.5]], steps=2000, inputs=u).with_noise(0.02, seed=seed)
    online, states = oc.Filter(model), np.empty((2001, 2))

    def follow(online: oc.Filter = online) -> None:
        for k, (y, force) in enumerate(zip(run.outputs[0], u[0], strict=True)):
            online.update(y)
            states[k] = online.state
            online.advance(force)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", oc.SensorWarning)
        seconds = timed(follow)[1]
        batch = oc.estimate_state(model, run.outputs[0], inputs=u[0])
        difference = np.abs(states - batch.states).max()
        tracemalloc.start()
        held = []
        for _ in range(2):
            follow()
            held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
        sensed = oc.Trajectories(None, run.outputs, inputs=u)
        laws = {
            "hidden states": oc.fit_state_space(sensed, hidden=1, seed=seed, progress=False),
            "two layers": oc.fit_state_space(train, seed=seed, progress=False),
        }
        extended = {name: timed(partial(follow, oc.Filter(laws[name])))[1] for name in laws}
    return {
        "rows of ψ": model.size,
        "ms per step": 1e3 * seconds / len(states),
        **{f"ms per step, {name}": 1e3 * each / len(states) for name, each in extended.items()},
        "bytes gained per step": (held[1] - held[0]) / len(states),
        "difference from a batch": difference,
    }
