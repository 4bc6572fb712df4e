"""Choose the regularisation by forecasting runs that the fit has not seen."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, compress, repeat
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ocbook.core.base import Array, Result
from ocbook.core.data.channels import mean_and_scale
from ocbook.core.data.labels import Names
from ocbook.core.models.results import DivergenceWarning
from ocbook.parametric.basis import Basis, decomposed
from ocbook.parametric.checks import (
    as_real,
    as_runs,
    as_snapshots,
    as_times,
    require_one_each,
    row_names,
)
from ocbook.parametric.dependence import group, in_hull
from ocbook.parametric.inference import ParametricContinuousModel
from ocbook.parametric.solvers import Solver, UndeterminedWarning

if TYPE_CHECKING:
    import pandas as pd

PROBES = 4  # forecasts between two neighbouring values: more find a narrower blow-up
RUNAWAY = 10  # times the largest state of any run, beyond which a forecast has blown up


@dataclass(frozen=True, eq=False, repr=False)
class SolverChoice(Result):
    """The best fitted model, and each solver's forecast error.

    An error is a root mean square in the deviations of the runs that were forecast. With
    ``modes`` it is relative to their size, and leaves out what the projection loses. It is
    infinite where a forecast blows up, or where the solver leaves the operators undetermined.
    """

    model: ParametricContinuousModel
    solvers: tuple[Solver, ...]
    errors: Array

    def to_frame(self) -> pd.DataFrame:
        """One row per solver."""
        import pandas as pd

        return pd.DataFrame({"solver": map(str, self.solvers), "forecast error": self.errors})

    def _shown(self) -> pd.DataFrame:
        words = {"None": "least squares", "inf": "failed"}
        table = self.to_frame().map(lambda cell: cell if isinstance(cell, str) else f"{cell:.3g}")
        return table.replace(words).set_index("solver")


class Run(NamedTuple):
    """A run to forecast, in the coordinates that the operators act on."""

    mu: Array
    states: Array
    times: Array
    inputs: Any

    def forecast(self, model: ParametricContinuousModel) -> Array:
        """The model's forecast from this run's start."""
        return model.predict(self.mu, self.states[:, 0], self.times, self.inputs, rtol=1e-7)


def choose_solver(
    model: ParametricContinuousModel,
    solvers: Sequence[Solver],
    train: Sequence[Any],
    validation: Sequence[Any] | None = None,
    *,
    times: Any = None,
) -> SolverChoice:
    """Fit a copy of ``model`` with each solver, and keep the one that forecasts best.

    Without validation runs, each inner parameter value is left out in turn and forecast from the
    others, and the outermost are forecast by the fit to all. The best solver is then tried between
    each two neighbouring values, and passed over if a forecast blows up there.

    Args:
        solvers: Each as for ``ParametricContinuousModel``.
        train: ``(parameters, states, ddts)`` or ``(parameters, states, ddts, inputs)``.
        validation: The same, with each run's sample times in place of ``ddts``. An input may
            be a function of time, as in ``predict``.
        times: In place of ``validation``, the training runs' sample times: (k,), or one such
            array for each run.

    >>> t = np.linspace(0, 1, 5)
    >>> q, model = np.exp(-t), oc.ParametricContinuousModel("A")
    >>> train, validation = ([0], [q], [-q]), ([0], [2 * q], [t])
    >>> oc.parametric.choose_solver(model, [10, 0, 1], train, validation).model.solver
    0
    """
    models = [replace(model, solver=solver, modes=None) for solver in solvers]
    if (
        not models
        or (validation is None) == (times is None)
        or len(validation or train) not in (3, 4)
    ):
        raise ValueError(
            "Give one solver or more, train=(parameters, states, ddts), and either "
            "validation=(parameters, states, times) or the training runs' times."
        )
    train, runs, basis = _prepared(model, train, validation, times)
    points, labels, _ = group(train[0])
    states = np.hstack([run.states for run in runs])
    # Modes share one unit, and the faint ones matter only as much as they are large.
    scale = np.sqrt(np.mean(states**2)) if basis else mean_and_scale(states.T)[1]
    inner = [] if validation else [k for k in range(len(points)) if _is_inner(points, k)]

    def error(candidate: ParametricContinuousModel) -> float:
        candidate.fit(*train)
        others = {k: replace(candidate).fit(*_only(train, labels != k)) for k in inner}
        fits = [others.get(label, candidate) for label in labels] if inner else repeat(candidate)
        misses = [run.forecast(fit) - run.states for run, fit in zip(runs, fits, strict=False)]
        return np.sqrt(np.mean((np.hstack([miss[:, 1:] for miss in misses]).T / scale) ** 2))

    def reach(candidate: ParametricContinuousModel) -> float:
        forecasts = (run.forecast(candidate) for run in _between(points, runs))
        return max((np.abs(each.T / scale).max() for each in forecasts), default=0)

    errors = np.array([_or_infinity(error, candidate) for candidate in models])
    bound = RUNAWAY * np.abs(states.T / scale).max()
    for best in np.argsort(errors, kind="stable"):
        if errors[best] < np.inf and _or_infinity(reach, models[best]) <= bound:
            chosen = models[best]
            chosen.modes = model.modes
            chosen.basis = basis
            return SolverChoice(chosen, tuple(solvers), errors)
        errors[best] = np.inf
    raise ValueError(
        f"Each of the {len(models)} solvers left the operators undetermined or a forecast "
        "blowing up. Add stronger regularisation to solvers."
    )


def _or_infinity(measure: Callable[[Any], float], model: ParametricContinuousModel) -> float:
    try:
        with warnings.catch_warnings(action="error", category=DivergenceWarning):
            warnings.simplefilter("ignore", UndeterminedWarning)  # the forecasts will tell
            return measure(model)
    except (np.linalg.LinAlgError, DivergenceWarning):
        return np.inf


def _prepared(
    model: ParametricContinuousModel, train: Sequence[Any], validation: Any, times: Any
) -> tuple[Sequence[Any], list[Run], Basis | None]:
    """The training data and the runs to forecast, both reduced once for all solvers."""
    parameters, states, ddts, *given = train
    inputs = given[0] if given else None
    _, labels, names = group(parameters)
    q, dq, u = as_snapshots(len(labels), states, ddts, inputs)
    if validation is None:
        shared = np.ndim(times) == 0 or np.ndim(next(iter(times), 0)) == 0
        times = [times] * len(q) if shared else times
        runs = _runs("", (parameters, q, times, None if inputs is None else u), names, ())
    else:
        runs = _runs("validation ", validation, names, row_names(states))
    if model.modes is None:
        return train, runs, None
    basis = decomposed(q, model.modes, row_names(states))
    if len(runs[0].states) != len(q[0]):
        raise ValueError(
            f"validation has {len(runs[0].states)} states. Give {len(q[0])}, as in train."
        )
    q, dq = ([basis.vectors.T @ run for run in each] for each in (q, dq))
    runs = [run._replace(states=basis.vectors.T @ run.states) for run in runs]
    return (parameters, q, dq, inputs), runs, basis


def _runs(owner: str, data: Sequence[Any], parameter_names: Names, names: Names) -> list[Run]:
    parameters, states, times, *given = data
    points = np.atleast_1d(as_real(f"{owner}parameters", parameters, parameter_names))
    states = as_runs(f"{owner}states", states, len(points), names=names)
    inputs = given[0] if given and given[0] is not None else [None] * len(states)
    require_one_each(f"{owner}times", times, len(states))
    require_one_each(f"{owner}inputs", inputs, len(states))
    for i, (run, t) in enumerate(zip(states, times, strict=True)):
        if not 1 < len(as_times(f"{owner}times[{i}]", t)) == run.shape[1]:
            raise ValueError(
                f"{owner}states[{i}] has shape {run.shape} and its times have {np.shape(t)}. "
                "Give one time per column, and at least two."
            )
    return list(map(Run, points.reshape(len(points), -1), states, times, inputs))


def _only(train: Sequence[Any], kept: Array) -> list[Any]:
    """These runs of the training data."""
    points, labels, _ = group(train[0])
    parts = (None if part is None else list(compress(part, kept)) for part in train[1:])
    return [points[labels[kept]], *parts]


def _is_inner(points: Array, k: int) -> bool:
    """Whether the other values surround this one."""
    return len(points) > 2 and in_hull(np.delete(points, k, axis=0), points[k])


def _between(points: Array, runs: list[Run]) -> Iterator[Run]:
    """The nearest run, moved to each of a few places between each two neighbouring values."""
    span = np.ptp(points, axis=0)
    span[span == 0] = 1
    places = np.array([run.mu for run in runs])
    for a, b in combinations(points, 2):
        distances = np.linalg.norm((points - (a + b) / 2) / span, axis=1)
        if distances.min() > 0.999 * np.linalg.norm((a - b) / span) / 2:  # none lies between them
            for mu in np.linspace(a, b, PROBES + 2)[1:-1]:
                nearest = np.linalg.norm((places - mu) / span, axis=1).argmin()
                yield runs[nearest]._replace(mu=mu)
