"""Choose the regularisation by forecasting validation runs."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ocbook._base import Array, Result
from ocbook.choosing.judge import select
from ocbook.data.channels import mean_and_scale
from ocbook.models.results import DivergenceWarning
from ocbook.parametric.checks import as_real, as_runs, as_times, require_one_each, row_names
from ocbook.parametric.dependence import group
from ocbook.parametric.inference import ParametricContinuousModel
from ocbook.parametric.solvers import Solver, UndeterminedWarning

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class SolverChoice(Result):
    """The best fitted model, and each solver's forecast error.

    An error is a root mean square in validation deviations. It is infinite where a forecast
    blows up, or where the solver leaves the operators undetermined.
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


def choose_solver(
    model: ParametricContinuousModel,
    solvers: Sequence[Solver],
    train: Sequence[Any],
    validation: Sequence[Any],
) -> SolverChoice:
    """Fit a copy of ``model`` with each solver, and keep the one that forecasts best.

    Args:
        solvers: Each as for ``ParametricContinuousModel``.
        train: ``(parameters, states, ddts)`` or ``(parameters, states, ddts, inputs)``.
        validation: The same, with each run's sample times in place of ``ddts``. An input may
            be a function of time, as in ``predict``.

    >>> t = np.linspace(0, 1, 5)
    >>> q, model = np.exp(-t), oc.ParametricContinuousModel("A")
    >>> train, validation = ([0], [q], [-q]), ([0], [2 * q], [t])
    >>> oc.parametric.choose_solver(model, [10, 0, 1], train, validation).model.solver
    0
    """
    models = [replace(model, solver=solver) for solver in solvers]
    if not models or len(validation) not in (3, 4):
        raise ValueError("Give one solver or more, and validation=(parameters, states, times).")
    parameters, states, times, *given = validation
    points = np.atleast_1d(as_real("validation parameters", parameters, group(train[0])[2]))
    runs = as_runs("validation states", states, len(points), names=row_names(train[1]))
    inputs = given[0] if given and given[0] is not None else [None] * len(runs)
    require_one_each("validation times", times, len(runs))
    require_one_each("validation inputs", inputs, len(runs))
    for i, (run, t) in enumerate(zip(runs, times, strict=True)):
        if not 1 < len(as_times(f"validation times[{i}]", t)) == run.shape[1]:
            raise ValueError(
                f"validation states[{i}] has shape {run.shape} and its times have {np.shape(t)}. "
                "Give one time per column, and at least two."
            )
    scale = mean_and_scale(np.hstack(runs).T)[1]

    def error(candidate: ParametricContinuousModel) -> float:
        try:
            with warnings.catch_warnings(action="error", category=DivergenceWarning):
                warnings.simplefilter("ignore", UndeterminedWarning)  # the forecasts will tell
                candidate.fit(*train)
                misses = [
                    (candidate.predict(mu, run[:, 0], t, u, rtol=1e-8) - run)[:, 1:].T / scale
                    for mu, run, t, u in zip(points, runs, times, inputs, strict=True)
                ]
        except (np.linalg.LinAlgError, DivergenceWarning):
            return np.inf
        return np.sqrt(np.mean(np.vstack(misses) ** 2))

    labelled = ((str(k), candidate) for k, candidate in enumerate(models))
    found = select("solver", labelled, error, "Forecast error", enough=-np.inf)
    if found.error == np.inf:
        raise ValueError(
            f"Each of the {len(models)} solvers left the operators undetermined or a forecast "
            "blowing up. Add stronger regularisation to solvers."
        )
    return SolverChoice(found.value, tuple(solvers), np.array(found.errors))
