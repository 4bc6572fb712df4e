"""What a model does when one input is stepped: gains, time constants, dead time and rest."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from ocbook.applied.control.holding import channel_names, deviations
from ocbook.applied.control.operating import LONGEST, About, Point, operating_point
from ocbook.applied.control.steps import (
    each_moved,
    figures,
    recorded_range,
    response_errors,
    responses,
    time_constant,
)
from ocbook.applied.simulator.state_space import Stepping
from ocbook.core.analysis.coordinates import lacking_errors
from ocbook.core.base import Array, Result, listed, require_count
from ocbook.core.data.arrays import as_floats
from ocbook.core.models.koopman import Model

if TYPE_CHECKING:
    import pandas as pd

STEP = 0.5  # deviations of an input: inside the data, but large enough to overcome friction
ALIKE = 0.1  # responses that differ by less than this share of the largest are one answer
PATIENCE = 1024  # samples at least, for which errors are followed. Other steps may be slower
FIGURES = ["response", "gain", "time constant", "dead time", "settling time", "overshoot", "rate"]


@dataclass(frozen=True, eq=False, repr=False)
class ProcessSummary(Result):
    """Step responses and their figures. It shows as a table, with a row per input and channel.

    A response "settles", "ramps", "grows", "oscillates" or is "none". Only one that settles has a
    gain, a time constant (from the dead time to 63 % of the way), a settling time (to within 2 %)
    and an overshoot. One that ramps, as an integrator's does, has a rate: its gain per unit time.
    "gain std" and "time constant std" are standard errors, so ± 1.96 of them is a 95 % interval.

    Attributes:
        time: Time since the step, (samples,).
        responses: Each channel's change per unit of each input, (inputs, samples, channels).
        rest: The inputs that were held, and where each channel comes to rest: NaN if it does not.
        other_steps: For a nonlinear model, the figures of steps across each input's recorded
            range. A linear model's would all be the same, so it has no rows.
        notes: Sentences on the operating point, and on each answer that depends on it.
    """

    time: Array
    responses: Array
    rest: pd.Series
    table: pd.DataFrame
    time_unit: str
    other_steps: pd.DataFrame
    notes: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """The figures of each response, in the user's units."""
        return self.table.copy()

    def _footnotes(self) -> tuple[str, ...]:
        return self.notes


def process_summary(
    model: Stepping,
    about: About | None = None,
    *,
    step: Mapping[str, float] | None = None,
    conditions: Any = None,
    steps: int = LONGEST,
) -> ProcessSummary:
    """Step each input from an operating point, and describe what every channel does.

    These are the model's figures. Their standard errors allow for correlated noise, but not for
    dynamics that the model lacks, so call ``check_residuals`` too. A time constant longer than the
    training record is an extrapolation, and an integrator fitted to noisy data can look like that.

    Args:
        model: A Koopman or state-space model with inputs.
        about: The operating point, by name. Inputs alone are held until the model rests, and any
            that are left out stay at their training means. If a state or output is named, the
            inputs left out are set to hold it there. An array, (n,), gives the states.
        step: The size of each input's step, by name. By default half its training deviation.
        conditions: As in ``predict``.
        steps: The most samples to wait. A response that is slower still is said to ramp.

    >>> from scipy.signal import lfilter
    >>> u = np.random.default_rng(0).normal(size=300)
    >>> tank = oc.Trajectories(None, lfilter([0, 0, 0, 0.2], [1, -0.9], u), 0.5, inputs=u)
    >>> summary = oc.process_summary(oc.fit_direct(tank, oc.Polynomial(1)))
    >>> summary.to_frame()[["gain", "gain std", "time constant", "dead time"]].round(1).values
    array([[2. , 0. , 4.8, 1. ]])
    """
    import pandas as pd

    require_inputs(model)
    require_count("steps", steps, least=4 * model.delays)
    sizes = _sizes(model, step)
    point = operating_point(model, about, conditions, steps, exact=False)
    after = each_moved(point.u, point.u + sizes)
    model.input_channels.warn_if_far("The step in", after)
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        found = responses(model, point.s, point.u, after, steps)[0]
        table, shown = _table(model, found, sizes)
        settling = np.nan_to_num(table["settling time"].max() / model.dt)
        patience = min(max(4 * int(settling), PATIENCE), steps)
        errors = response_errors(model, point, after, min(patience, found.shape[1]))
        _add_errors(table, model, found, errors, sizes)
        table["step"] = sizes.repeat(len(point.rest))
        others, dependence = _other_steps(model, point, sizes, min(4 * patience, steps))
        found = found[:, : max(shown, 10) + 1] * deviations(model) / sizes[:, None, None]
    labels = [*model.input_names, *channel_names(model)]
    rest = pd.Series(np.append(point.u, point.rest), labels, name="rest")
    values = tuple(f"{name} = {value:.4g}" for name, value in rest.dropna().items())
    notes = f"The operating point is {listed(values)}.", *dependence, *lacking_errors(model)
    time = model.dt * np.arange(found.shape[1])
    return ProcessSummary(time, found, rest, table, model.time_unit, others, notes)


def require_inputs(model: object) -> None:
    """Refuse anything but a fitted model with inputs."""
    if not isinstance(model, Stepping):
        raise TypeError(f"model is a {type(model).__name__}. Give a fitted model.")
    if not model.input_names:
        raise ValueError("This model has no inputs to vary. For its time constants, use spectrum.")


def _sizes(model: Stepping, step: Any) -> Array:
    inputs = model.input_channels
    sizes = dict(zip(inputs.names, STEP * inputs.scale, strict=True))
    if by_name := hasattr(step, "keys"):
        sizes |= dict(step)
    values = as_floats("step", list(sizes.values()))
    usable = values.shape == (len(inputs),) and np.isfinite(values).all() and values.all()
    if not usable or not (by_name or step is None):
        raise ValueError(
            f"step is {step!r}. Give a dict with a finite size other than 0 for any of: "
            f"{listed(inputs.names)}."
        )
    return values


def _table(model: Stepping, found: Array, sizes: Array) -> tuple[pd.DataFrame, int]:
    """The figures of one step of each input in the user's units, and the samples worth showing."""
    import pandas as pd

    rows, shown = zip(*(figures(path) for each in found for path in each.T), strict=True)
    pairs = product(model.input_names, channel_names(model))
    table = pd.DataFrame(
        rows, pd.MultiIndex.from_tuples(pairs, names=["input", "channel"]), FIGURES
    )
    per_unit = (deviations(model) / sizes[:, None]).ravel()
    table["gain"] *= per_unit
    table["rate"] *= per_unit / model.dt
    table[["time constant", "dead time", "settling time"]] *= model.dt
    return table, max(shown)


def _add_errors(
    table: pd.DataFrame, model: Stepping, found: Array, errors: Array, sizes: Array
) -> None:
    """Give the table its two columns of standard errors."""
    gain = np.sqrt(np.mean(errors[:, :, -1] ** 2, axis=0)) * deviations(model)
    gain /= np.abs(sizes)[:, None]
    gain[np.ptp(model.input_channels.limits, axis=0) == 0] = np.inf  # it never varied
    table.insert(2, "gain std", np.where(table["gain"].isna(), np.nan, gain.ravel()))
    times = np.full(gain.shape, np.nan)
    timed = table["time constant"].notna().to_numpy().reshape(gain.shape) & np.isfinite(gain)
    for i, j in np.argwhere(timed):
        own = found[i, : errors.shape[2], j]
        drawn = np.array([time_constant(own + error) for error in errors[:, i, :, j]])
        times[i, j] = np.sqrt(np.mean((drawn - time_constant(own)) ** 2))
    table.insert(4, "time constant std", model.dt * times.ravel())


def _other_steps(
    model: Stepping, point: Point, sizes: Array, most: int
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """The figures of steps across the recorded range, and a sentence for each pair that varies."""
    import pandas as pd

    if isinstance(model, Model) and not model.preprocessing.logs:
        return pd.DataFrame(columns=["from", "to", *FIGURES]), ()
    tables = []
    paths = []
    for start, end, found in _trials(model, point, sizes, most):
        table = _table(model, found, end - start)[0]
        table.insert(0, "from", start.repeat(found.shape[2]))
        table.insert(1, "to", end.repeat(found.shape[2]))
        tables.append(table[(table["from"] != table["to"])])
        padded = np.pad(found, [(0, 0), (0, most + 1 - found.shape[1]), (0, 0)], mode="edge")
        paths.append(padded * (model.input_channels.scale / (end - start))[:, None, None])
    others = pd.concat(tables)
    spread = np.fmax.reduce(np.fmax.reduce(paths) - np.fmin.reduce(paths), axis=1)
    largest = np.fmax.reduce(np.abs(paths), axis=(0, 2))
    varies = spread > ALIKE * np.maximum(largest, ALIKE)
    pairs = table.index[varies.ravel()]
    return others, tuple(_dependence(pair, others[others.index.isin([pair])]) for pair in pairs)


def _trials(
    model: Stepping, point: Point, sizes: Array, most: int
) -> Iterator[tuple[Array, Array, Array]]:
    """Each input's level before and after, and the responses, for steps large and small."""

    def tried(s: Array, starts: list[Array], ends: list[Array]) -> tuple[Iterator, Array]:
        before = np.vstack([each_moved(point.u, start) for start in starts])
        after = np.vstack([each_moved(point.u, end) for end in ends])
        found, last = responses(model, s, before, after, most)
        return zip(starts, ends, np.split(found, len(ends)), strict=True), last

    low, high = recorded_range(model)
    from_the_point, last = tried(point.s, [point.u] * 3, [point.u + sizes, low, high])
    yield from from_the_point
    if not np.isnan(point.rest).any():
        at_both_ends = np.tile(last[len(sizes) :], (2, 1))
        inwards = [low + np.abs(sizes), high - np.abs(sizes)]
        yield from tried(at_both_ends, [low, high] * 2, [*inwards, high, low])[0]


def _dependence(pair: tuple[str, str], trials: pd.DataFrame) -> str:
    source, channel = pair
    formats = {"gain": ".3g", "time constant": ".3g", "overshoot": ".0%", "rate": ".3g"}
    spans = [
        f"{name} {trials[name].min():{style}} to {trials[name].max():{style}}"
        for name, style in formats.items()
        if trials[name].count() > 1
    ]
    kinds = " or ".join(trials["response"].replace("none", "stays put").unique())
    levels = trials[["from", "to"]].to_numpy()
    return (
        f"How {channel} answers {source} depends on the operating point or the step. For steps "
        f"between {levels.min():.3g} and {levels.max():.3g}: "
        f"{', '.join([f'it {kinds}', *spans])}."
    )
