"""Fit a parametric Koopman model to sets of runs at several values of μ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocbook.applied.autofit.direct import fit_direct
from ocbook.applied.autofit.inputs import report_inputs
from ocbook.applied.autofit.screening import screened
from ocbook.applied.scheduling.generators import fit_generators
from ocbook.applied.scheduling.loss import WhiteCoordinates
from ocbook.applied.uncertainty.covariances import measure_uncertainty
from ocbook.core.base import Array
from ocbook.core.data.arrays import aligned_runs, refuse_non_finite
from ocbook.core.data.labels import labels_of
from ocbook.core.data.matching import matched, require_complete, require_trajectories
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.dictionaries import Compressed, Dictionary, Features, Neural, Radial
from ocbook.core.fitting.samples import Samples
from ocbook.core.models.choices import Choice, Choices
from ocbook.core.models.koopman import Model
from ocbook.parametric.checks import order_of_slopes, require_one_each
from ocbook.parametric.dependence import Interpolated, Interpolator, group
from ocbook.parametric.interpolators import default_interpolator
from ocbook.parametric.koopman import ParametricModel

MOST_ROWS = 300
MOST_VALUES = 200


def fit_parametric(
    parameters: ArrayLike,
    train: Sequence[Trajectories],
    dictionary: Dictionary | None = None,
    *,
    derivatives: Sequence[Any] | None = None,
    validation: Sequence[Trajectories] | None = None,
    interpolator: Interpolator | None = None,
    seed: int = 0,
    progress: bool = True,
) -> ParametricModel:
    """Fit dψ/dt = A(μ) ψ + B(μ) u and y = W_h(μ) ψ to runs at several values of μ.

    A regression at each value gives a first A. All of them are then adjusted together to lower
    the forecast error, and interpolated entry by entry. The samples must resolve the states'
    oscillations, but may be too coarse for finite differences. The models that ``evaluate`` gives
    list what was decided in ``choices``.

    Args:
        parameters: (s,) numbers or (s, p) vectors, in any order. Runs at equal values are pooled.
        train: s sets of runs with the same channels, and with measured states. Each value may
            have its own ``dt``. Runs are cut at wild or clipped readings of a state.
        dictionary: By default up to 30 radial functions. One is learned from the pooled runs.
        derivatives: If known, dx/dt for each of the s sets, shaped like its ``states``.
        validation: s more sets, at the same values, which decide when to stop adjusting. By
            default every fifth run does.
        interpolator: As for ``ParametricContinuousModel``.
        seed, progress: As for ``fit_direct``, when the dictionary is learned.

    >>> t = np.arange(10.0)
    >>> runs = [oc.Trajectories(np.exp(-rate * t)) for rate in (0.1, 0.5)]
    >>> model = oc.fit_parametric([0.1, 0.5], runs, oc.Polynomial(1))
    >>> model.evaluate(0.2, dt=5).predict([1], 1).states.round(4).ravel()  # 1 / e
    array([1.    , 0.3679])
    """
    points, labels, names = group(parameters)
    if len(points) > MOST_VALUES:
        raise ValueError(f"parameters has {len(points)} values. Give {MOST_VALUES} at most.")
    Interpolated(points, np.zeros((len(points), 1, 1)), interpolator)(points[0])  # fail early
    given = train
    train = _alike("train", given, given, labels)
    if validation is not None:
        validation = _alike("validation", validation, train, labels)
    if derivatives is not None:
        require_one_each("derivatives", derivatives, len(labels))
        derivatives = [
            _slopes(f"derivatives[{i}]", slopes, data, train[0].state_names)
            for i, (slopes, data) in enumerate(zip(derivatives, given, strict=True))
        ]
    choices = _treatment_of_values(points, len(labels), interpolator)
    train, validation, derivatives, faults = _without_faults(train, validation, derivatives)
    choices += faults
    members = [np.flatnonzero(labels == value) for value in range(len(points))]
    runs, slopes = zip(*(_pool(train, sets, derivatives) for sets in members), strict=True)
    held_out = [_pool(validation, sets)[0] if validation else None for sets in members]
    everything = _pool(runs, np.arange(len(runs)))[0]
    samples = Samples.of(everything)
    if dictionary is None:
        dictionary = Radial(min(30, 1 + len(samples.windows.pairs) // 20))
        choices.append(Choice("dictionary", repr(dictionary), "one per 20 pairs, and 30 at most"))
    lift = WhiteCoordinates.of(samples, _features(everything, samples, dictionary, seed, progress))
    choices += report_inputs(samples, pooled=True)
    values, grows, decided = fit_generators(points, lift, runs, slopes, held_out)
    # ``evaluate`` fills in the matrices of a model that so far only knows its channels.
    none = np.empty(0)
    D = np.zeros((len(samples.outputs), len(samples.inputs)))
    blank = Model(K=none, W_h=none, B=none, D=D, features=lift.features, **samples.labels)
    blank = replace(blank, choices=Choices((*choices, *decided)))
    family = Interpolated(points, values, interpolator, names)
    model = ParametricModel(family, lift.encode, lift.decode, (blank,) * len(points), grows)
    trained = []
    for point, data, check in zip(points, runs, held_out, strict=True):
        there = model.evaluate(point, data.dt)
        trained.append(replace(there, uncertainty=measure_uncertainty(there, data, check)))
    return replace(model, trained=tuple(trained))


def _treatment_of_values(points: Array, sets: int, given: Interpolator | None) -> list[Choice]:
    choices = []
    if sets > len(points):
        outcome = f"{sets} sets pooled at {len(points)} values"
        choices.append(Choice("replicates", outcome, "their values are equal to within rounding"))
    if given is None and len(points) > 1:
        choices.append(Choice("interpolator", *default_interpolator(points)[1:]))
    return choices


def _alike(
    name: str, sets: Sequence[Trajectories], train: Sequence[Trajectories], labels: Array
) -> list[Trajectories]:
    """The sets with the channels of the first. Sets at one value must share their sampling."""
    alike = []
    require_one_each(name, [sets] if isinstance(sets, Trajectories) else sets, len(labels))
    for i, data in enumerate(sets):
        require_trajectories(f"{name}[{i}]", data)
        if data.outputs_only:
            raise ValueError(
                f"{name}[{i}] has no measured states, and a parametric model has no window of "
                "delays to find them in. If the outputs are the whole state, give them as states. "
                "Otherwise use fit_direct, with the parameter as a condition of each run."
            )
        require_complete(f"{name}[{i}]", data)
        first = int(np.argmax(labels == labels[i]))
        known = replace(train[0], dt=train[first].dt)
        data = matched(data, known, f"{name}[{i}]", f"train[0] or train[{first}]")
        if len(data.output_names) != len(known.output_names) or max(data.lengths) < 2:
            raise ValueError(
                f"{name}[{i}] has {len(data.output_names)} outputs and runs of up to "
                f"{max(data.lengths)} samples. Give {len(known.output_names)} outputs, as in "
                "train[0], and runs of two samples or more."
            )
        alike.append(data)
    return alike


def _without_faults(
    train: Sequence[Trajectories],
    validation: Sequence[Trajectories] | None,
    derivatives: Sequence[Any] | None,
) -> tuple[list[Trajectories], list[Trajectories], list[Any] | None, list[Choice]]:
    """The sets, screened and then cut wherever a state was set aside, and the record of that."""
    sound = []
    checks = []
    slopes = []
    choices: list[Choice] = []
    for i, data in enumerate(train):
        data = replace(data, run_names=tuple(f"{run} of set {i}" for run in data.run_names))
        data, check, found = screened(data, validation[i] if validation else None)
        if derivatives is not None:
            pairs = zip(data.states, derivatives[i], strict=True)
            gappy = tuple(np.where(np.isnan(x), np.nan, dx) for x, dx in pairs)
            slopes.append(_cut(replace(data, states=gappy)).states)
        sound.append(_cut(data))
        if check is not None:
            checks.append(_cut(check))
        choices += found
    return sound, checks, slopes or None, choices


def _cut(data: Trajectories) -> Trajectories:
    return data if data.is_complete else data.complete(2)


def _slopes(name: str, given: Any, data: Trajectories, states: tuple[str, ...]) -> list[Array]:
    """The derivatives of each run of ``data``, checked and in the order of ``states``."""
    runs = aligned_runs(name, given, [*data.states])
    if any(run.shape[1] != len(states) for run in runs):
        raise ValueError(f"{name} needs {len(states)} channels, one per state.")
    refuse_non_finite(name, runs, data.state_names)
    tables = given if isinstance(given, list | tuple) and len(given) == len(runs) else [given]
    orders = [order_of_slopes(labels_of(t) or (), data.state_names, states) for t in tables]
    return [run[:, order] for run, order in zip(runs, cycle(orders))]


def _pool(
    sets: Sequence[Trajectories], indices: Array, derivatives: Sequence[Any] | None = None
) -> tuple[Trajectories, Array | None]:
    """The chosen sets as one, and their derivatives end to end, whatever order they came in."""
    runs: list[tuple[Array, ...]] = []
    for i in indices:
        data = sets[i]
        if any(len(set(values)) > 1 for values in data.conditions.values()):
            raise ValueError(
                f"The runs of set {i} differ in their conditions, which a parametric model cannot "
                "use. Make each setting a set of its own, or use fit_direct."
            )
        slopes = data.states if derivatives is None else derivatives[i]
        runs += zip(data.states, data.outputs, data.inputs, slopes, strict=True)
    x, y, u, dx = zip(*sorted(runs, key=lambda run: run[0][[0, -1]].tolist()), strict=True)
    dt = float(np.median([sets[i].dt for i in indices]))
    pooled = replace(
        sets[indices[0]],
        states=x,
        outputs=y,
        inputs=u,
        dt=dt,
        conditions=None,
        run_names=None,
        start_times=None,
    )
    return pooled, None if derivatives is None else np.concatenate(dx)


def _features(
    data: Trajectories, samples: Samples, dictionary: Dictionary, seed: int, progress: bool
) -> tuple[Features, ...]:
    n = len(samples.states)
    pairs = len(samples.windows.pairs)
    if not isinstance(dictionary, Dictionary):
        raise TypeError(f"dictionary is {dictionary!r}. Give one such as Polynomial(5).")
    size = n + dictionary.size(n) + 1
    if size > min(MOST_ROWS, pairs):
        raise ValueError(
            f"{dictionary!r} gives ψ {size:,} rows. The limit is {MOST_ROWS}, or the "
            f"{pairs} training pairs if fewer. Use a smaller dictionary."
        )
    if isinstance(dictionary, Compressed | Neural):
        return fit_direct(data, dictionary, seed=seed, progress=progress).features
    return (dictionary.build(samples.typical),)
