"""Parametric operator inference."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ocbook.core.base import Array
from ocbook.parametric.basis import Basis, decomposed, reduced, require_modes
from ocbook.parametric.checks import as_snapshots, row_names
from ocbook.parametric.dependence import Affine, Interpolated, Interpolator, group
from ocbook.parametric.operators import Input, Operators, factors, widths
from ocbook.parametric.regressions import Regressions, regress
from ocbook.parametric.solvers import Solver, require_solver

MOST_TERMS = 5000


@dataclass(eq=False)
class ParametricContinuousModel:
    """dq/dt = c + A q + H q⁽²⁾ + G q⁽³⁾ + B u + N (u ⊗ q), with operators that depend on μ.

    There is one regression per parameter value, and the operators are interpolated entry by
    entry. Nothing is centred or scaled, so the operators are in your units.

    Args:
        operators: The letters to learn, from ``"cAHGBN"``. See ``Operators``.
        solver: ``None`` for least squares, a number γ for the penalty γ²‖O‖², ``Tikhonov`` or
            ``TruncatedSVD``.
        interpolator: Called as ``interpolator(parameters, entries)`` with sorted parameters, to
            give a function of μ. For a scalar the default is a cubic spline, or a monotone cubic
            if the values are so uneven that a spline would swing. For a vector it is linear on
            triangles.
        affine: Solve one joint regression instead. The letters given, or all for ``True``, are
            O₀ + Σⱼ μⱼ Oⱼ, and the other operators do not depend on μ. A mapping from letters to
            functions θ, each returning a vector, makes those operators Σₐ θₐ(μ) Oₐ.
        modes: Reduce the snapshots x to q = Vᵀ x, with this many POD modes V, or with the fewest
            that hold this share of their energy, such as 0.9999. The methods still take and give
            whole snapshots, and ``evaluate`` gives the operators on q.

    Attributes:
        basis: After ``fit`` with ``modes``, V and what the projection loses.
        regressions: After ``fit``, each regression's rank, condition number and residual.

    >>> q = np.array([[1.0, 2.0, 3.0]])
    >>> model = oc.ParametricContinuousModel("A").fit([1, 3], [q, q], [-q, -3 * q])
    >>> model.evaluate(2).A.round(9)
    array([[-2.]])
    >>> model.rhs(0, 2, [5]).round(9), model.jacobian(0, 2, [5]).round(9)
    (array([-10.]), array([[-2.]]))
    >>> model.predict(2, [4], [0, np.log(2)]).round(6)
    array([[4., 1.]])
    """

    operators: str
    solver: Solver = None
    interpolator: Interpolator | None = None
    affine: bool | str | Mapping[str, Callable[[Any], ArrayLike]] = False
    modes: int | float | None = None

    def __post_init__(self) -> None:
        kinds = self.operators
        if not (isinstance(kinds, str) and 0 < len(kinds) == len(set(kinds) & set("cAHGBN"))):
            raise ValueError(f"operators is {kinds!r}. Give letters from 'cAHGBN', each once.")
        require_solver(self.solver)
        require_modes(self.modes)
        if self.affine and self.interpolator:
            raise ValueError("An affine model does not interpolate. Give affine or interpolator.")
        self._coefficients()
        self.regressions: Regressions | None = None
        self.basis: Basis | None = None

    def fit(self, parameters: ArrayLike, states: Any, ddts: Any, inputs: Any = None) -> Self:
        """Learn the operators, and return this model. Runs at equal parameters are pooled.

        Args:
            parameters: (s,) numbers or (s, p) vectors, in any order.
            states, ddts: s arrays of shape (r, kᵢ): the states and their time derivatives.
            inputs: s arrays of shape (m, kᵢ), or (kᵢ,), if the operators include B or N.

        Pandas tables are matched by their labels, here and in later calls.
        """
        require_solver(self.solver)
        require_modes(self.modes)
        if (inputs is None) == bool(set("BN") & set(self.operators)):
            given = "not given" if inputs is None else "given"
            raise ValueError(
                f"operators is {self.operators!r}, and inputs were {given}. "
                "Give inputs if, and only if, the operators include B or N."
            )
        points, labels, names = group(parameters)
        q, dq, u = as_snapshots(len(labels), states, ddts, inputs)
        basis = None
        state_names = row_names(states)
        if self.modes is not None:
            basis = decomposed(q, self.modes, state_names)
            q, dq = ([basis.vectors.T @ run for run in runs] for runs in (q, dq))
            state_names = ()
        r, m = len(q[0]), len(u[0])
        # Without `affine` each θ is 1 alone, and these terms are the plain ones.
        sizes = widths(self.operators, r, m)
        affine = Affine(points, np.empty(0), sizes, self._coefficients(), names)
        terms = int(np.dot(sizes, [len(theta) for theta in affine.thetas(points[0])]))
        if terms > MOST_TERMS:
            raise ValueError(
                f"{r} states give {self.operators!r} {terms:,} terms; the limit is {MOST_TERMS:,}. "
                "Reduce snapshots to a few modes, as with modes=10, or use fewer operators. If "
                f"{r} is the number of samples, the runs are transposed."
            )
        products = factors(self.operators, r, m)

        def data_matrix(run: int, values: Array) -> Array:
            columns, weights = affine.terms(points[labels[run]])
            a, b, c = products[:, columns]
            v = np.vstack([values, np.ones(values.shape[1])])
            return v[a] * v[b] * v[c] * weights[:, None]

        pools = np.zeros_like(labels) if self.affine else labels
        solved = [
            regress(np.flatnonzero(pools == pool), data_matrix, q, dq, u, terms, self.solver)
            for pool in np.unique(pools)
        ]
        entries, rank, condition, residual = map(np.array, zip(*solved, strict=True))
        family: Affine | Interpolated = (
            replace(affine, values=entries[0])
            if self.affine
            else Interpolated(points, entries, self.interpolator, names)
        )
        family(points[0])  # an interpolator that cannot be built should fail here, not later
        scale = np.max([np.abs(run).max(axis=1) for run in q], axis=0)
        channels = state_names, row_names(() if inputs is None else inputs)
        self.basis = basis
        self.regressions = Regressions(
            family, m, np.where(scale, scale, 1), rank, condition, residual, *channels
        )
        return self

    def evaluate(self, mu: ArrayLike, *, extrapolate: bool = False) -> Operators:
        """The operators at μ, which must lie among the training values unless ``extrapolate``."""
        if (found := self.regressions) is None:
            raise ValueError("This model has no operators yet. Call fit first.")
        matrix = found.family(mu, extrapolate)
        names = found.state_names, found.input_names
        return Operators(self.operators, matrix, found.input_count, found.state_scale, *names)

    def rhs(
        self,
        t: float,
        mu: ArrayLike,
        state: ArrayLike,
        input_func: Input = None,
        *,
        extrapolate: bool = False,
    ) -> Array:
        """dq/dt at time ``t``.

        Args:
            state: (r,).

        Returns:
            (r,).
        """
        operators = self.evaluate(mu, extrapolate=extrapolate)
        if (basis := self.basis) is None:
            return operators.rhs(t, state, input_func)
        return basis.vectors @ operators.rhs(t, reduced(basis, "state", state), input_func)

    def jacobian(
        self,
        t: float,
        mu: ArrayLike,
        state: ArrayLike,
        input_func: Input = None,
        *,
        extrapolate: bool = False,
    ) -> Array:
        """The derivative of ``rhs`` with respect to the state, at time ``t``.

        Args:
            state: (r,).

        Returns:
            (r, r).
        """
        operators = self.evaluate(mu, extrapolate=extrapolate)
        if (basis := self.basis) is None:
            return operators.jacobian(t, state, input_func)
        slopes = operators.jacobian(t, reduced(basis, "state", state), input_func)
        return basis.vectors @ slopes @ basis.vectors.T

    def predict(
        self,
        mu: ArrayLike,
        state0: ArrayLike,
        t: ArrayLike,
        input_func: Input = None,
        *,
        extrapolate: bool = False,
        **options: Any,
    ) -> Array:
        """Integrate from ``state0``. The ``options`` are those of ``Operators.predict``.

        Args:
            state0, t: The state at ``t[0]``, (r,), and increasing times, (k,).

        Returns:
            The states at those times, (r, k).
        """
        operators = self.evaluate(mu, extrapolate=extrapolate)
        if (basis := self.basis) is None:
            return operators.predict(state0, t, input_func, **options)
        start = reduced(basis, "state0", state0)
        return basis.vectors @ operators.predict(start, t, input_func, **options)

    def _coefficients(self) -> tuple[Callable[[Any], ArrayLike] | bool, ...]:
        """Each operator's θ, in the form that ``Affine`` takes."""
        given = self.affine
        if isinstance(given, bool):
            return (given,) * len(self.operators)
        if isinstance(given, str) and set(given) <= set(self.operators):
            return tuple(kind in given for kind in self.operators)
        if isinstance(given, Mapping) and all(
            kind in set(self.operators) and callable(theta) for kind, theta in given.items()
        ):
            return tuple(given.get(kind, False) for kind in self.operators)
        raise ValueError(
            f"affine is {given!r}. Give True, letters from {self.operators!r}, or a mapping such "
            "as {'A': lambda mu: [1, mu**2]}."
        )
