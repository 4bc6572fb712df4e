"""The regressions of operator inference, and their record."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ocbook.core.base import Array, Result, listed
from ocbook.core.data.labels import Names
from ocbook.core.data.subsets import at_random
from ocbook.core.data.windows import chunks
from ocbook.parametric.checks import refuse_transposed
from ocbook.parametric.dependence import Affine, Interpolated, as_given
from ocbook.parametric.solvers import Solver, solve

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Regressions(Result):
    """What a fit found, with one row per regression.

    Attributes:
        family: The operator matrix as a function of μ.
        rank, condition: Of the data matrix, with its columns scaled to unit length. The rank
            leaves out combinations of terms that vary no more than the data's errors.
        residual: ‖D Oᵀ − Z‖ / ‖Z‖, for the data matrix D and the derivatives Z.
    """

    family: Interpolated | Affine
    input_count: int
    state_scale: Array
    rank: Array
    condition: Array
    residual: Array
    state_names: Names = ()
    input_names: Names = ()

    def to_frame(self) -> pd.DataFrame:
        """The number of terms, and each regression's rank, condition number and residual."""
        import pandas as pd

        joint = isinstance(self.family, Affine)
        labels = ["all"] if joint else [as_given(point) for point in self.family.parameters]
        columns = {name: getattr(self, name) for name in ("rank", "condition", "residual")}
        index = pd.Series(labels, name="μ").astype(str)
        return pd.DataFrame({"terms": self.family.values.shape[-1], **columns}, index)

    def _shown(self) -> pd.DataFrame:
        return self.to_frame().map(lambda value: f"{value:.3g}" if value % 1 else f"{value:g}")


def regress(
    runs: Array,
    data_matrix: Callable[[int, Array], Array],
    q: list[Array],
    dq: list[Array],
    u: list[Array],
    terms: int,
    solver: Solver,
) -> tuple[Array, int, float, float]:
    """``solve`` for these runs together. ``data_matrix`` gives Dᵀ for a run's samples of (q, u)."""
    refuse_transposed(q, runs)
    r = len(q[0])
    values = {run: np.vstack([q[run], u[run]]) for run in runs}
    blocks = (
        np.vstack([data_matrix(run, every.take(samples, axis=1)), dq[run][:, samples]]).T
        for run, every in values.items()
        for samples in chunks(np.arange(every.shape[1]), terms + r)
    )

    def errors(level: float) -> Array:
        size = level * np.hstack([*values.values()]).std(axis=1, keepdims=True)
        most = max(200, terms) // len(runs) + 1
        random = np.random.default_rng(0)
        changes = []
        for run, every in values.items():
            some = every[:, at_random(np.arange(every.shape[1]), most)]
            moved = some + size * random.standard_normal(some.shape)
            change = data_matrix(run, moved) - data_matrix(run, some)
            changes.append(change * np.sqrt(every.size / some.size))
        return np.hstack(changes).T

    where = listed(tuple(f"states[{run}]" for run in runs))
    subject = f"The {sum(q[run].shape[1] for run in runs)} samples of {r} states in {where}"
    return solve(blocks, errors, terms, r, solver, subject)
