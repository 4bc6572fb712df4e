"""What each sensor can tell about each state."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ocbook.applied.uncertainty.alarms import SensorWarning
from ocbook.applied.uncertainty.estimate import estimate_state
from ocbook.applied.uncertainty.units import logged
from ocbook.core.analysis.coordinates import require_model
from ocbook.core.base import Array, Result, require_count
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows
from ocbook.core.models.koopman import Model

if TYPE_CHECKING:
    import pandas as pd

NUDGE = 1e-3  # in deviations: small enough for a slope, large enough to outweigh rounding
STILL = 1e-3  # a direction in which the states moved less than this share counts as unexplored


@dataclass(frozen=True, eq=False, repr=False)
class SensorView(Result):
    """How states and outputs bear on each other.

    Attributes:
        recovery: The r² of each state when it is estimated from one output alone, (n, p).
        blind: The r² with no reading at all, from what runs have in common, (n,). An output
            sees a state only as far as ``recovery`` exceeds this.
        effect: The root-mean-square change in each output's forecast per change in each state,
            both in training deviations, (n, p).
    """

    recovery: Array
    blind: Array
    effect: Array
    state_names: tuple[str, ...]
    output_names: tuple[str, ...]

    def ranking(self, output: str) -> tuple[str, ...]:
        """The states' names, by falling effect on this output."""
        if output not in self.output_names:
            raise ValueError(f"output is {output!r}. Choose one of {self.output_names}.")
        order = np.argsort(-self.effect[:, self.output_names.index(output)], kind="stable")
        return tuple(self.state_names[state] for state in order)

    def to_frame(self) -> pd.DataFrame:
        """One row per state, by falling effect on the first output."""
        import pandas as pd

        columns = {"r² with no sensor": self.blind}
        for index, name in enumerate(self.output_names):
            columns[f"r² from {name}"] = self.recovery[:, index]
            columns[f"effect on {name}"] = self.effect[:, index]
        table = pd.DataFrame(columns, pd.Index(self.state_names, name="state"))
        return table.loc[list(self.ranking(self.output_names[0]))]


def sensor_view(
    model: Model, data: Trajectories, *, noise: ArrayLike | None = None, steps: int = 20
) -> SensorView:
    """How well each output recovers each state of ``data``, and each state's effect on it.

    Recovery is measured, by running ``estimate_state`` on one output at a time. It can be high
    for a state that merely moves together with another. The effect is the model's own
    sensitivity, ∂y[k]/∂x[0] for k = 0 … ``steps``, at the samples of ``data``. A window's older
    samples move with x[0] as they did in training. The effect is causal only as far as the
    training runs varied the states separately.

    Args:
        data: Held-out runs, with states and outputs.
        noise: The standard deviation of their outputs' noise: one number, or (p,).
        steps: How many samples ahead the effect is followed.

    >>> train, _, test = oc.systems.Mems().simulate(90).split()
    >>> view = oc.sensor_view(oc.fit_direct(train, oc.Polynomial(3)), test, steps=0)
    >>> view.ranking("voltage")
    ('displacement', 'velocity')
    """
    require_model(model)
    require_count("steps", steps, least=0)
    data = model.matched(data)
    early = model.start + 1 - model.delays
    data = data.at_least(early + 1)
    p = len(model.output_names)
    windows = model.windows(data)
    if not (p and data.output_names):
        raise ValueError("model and data must both have outputs. Fit with fit_direct.")
    errors = np.zeros((p + 1, len(model.state_names)))
    for length in set(data.lengths):
        runs = data[np.array(data.lengths) == length]
        inputs = runs.inputs if model.input_names else None
        for sensor, used in enumerate(np.eye(p + 1, p, dtype=bool)):
            readings = np.where(used, runs.outputs, np.nan)
            with warnings.catch_warnings():  # the errors show any harm
                warnings.simplefilter("ignore", SensorWarning)
                estimate = estimate_state(
                    model, readings, noise=noise, inputs=inputs, conditions=runs.conditions
                )
            found, truth = (
                logged(model, np.array(x.states), model.state_names) for x in (estimate, runs)
            )
            errors[sensor] += np.nansum((found - truth) ** 2, axis=(0, 1))
    spread = np.nansum(
        (windows.x[windows.position >= early] - model.state_channels.mean) ** 2, axis=0
    )
    r2 = 1 - errors / np.where(spread > 0, spread, np.nan)
    effect = _effect(model, windows, steps)
    return SensorView(r2[:p].T, r2[p], effect, model.state_names, model.output_names)


def _directions(model: Model, width: int) -> Array:
    """How a training window differs when one present state is a deviation higher, (n, width).

    This regression keeps to the directions in which the data moved. Off them, K is arbitrary.
    """
    known = model.uncertainty
    assert known is not None
    n = len(model.state_names)
    spread = known.prior_root[:, :width]
    given = np.hstack([spread[:, :n], spread[:, model.delays * n :]])  # inputs and conditions stay
    slopes = np.linalg.lstsq(given, spread, rcond=STILL)[0][:n]
    return slopes * known.scale[:width] * (model.state_channels.scale / known.scale[:n])[:, None]


def _effect(model: Model, windows: Windows, steps: int) -> Array:
    n, p = len(model.state_names), len(model.output_names)
    # With a stride, the rows for the present window read earlier samples too.
    readouts = [model.W_h[:p]]
    reach = model.W_h
    for _ in range(-(-steps // model.stride)):
        reach = reach @ model.K
        readouts.extend(reach.reshape(model.stride, p, model.size)[::-1])
    observability = (
        np.stack(readouts[: steps + 1], axis=1) / model.output_channels.scale[:, None, None]
    )
    count = int(np.clip(2e7 / (n * model.size), 8, 512))
    rows = np.random.default_rng(0).permutation(windows.rows)[:count]
    x = windows.states(rows)
    psi = model.lifted(x)
    effect = np.empty((n, p))
    directions = _directions(model, x.shape[1])
    for state in range(n):
        nudged = x + NUDGE * directions[state]
        slopes = observability @ (model.lifted(nudged) - psi).T / NUDGE
        effect[state] = np.sqrt(np.mean(slopes**2, axis=(1, 2)))
    return effect
