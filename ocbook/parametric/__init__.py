"""Continuous-time models that follow a parameter μ.

``ParametricContinuousModel`` and its helpers keep time along columns, as opinf does.
``fit_parametric`` takes ``Trajectories``, like the rest of the library.
"""

from ocbook.parametric.basis import Basis
from ocbook.parametric.derivatives import differentiate, smooth
from ocbook.parametric.fitting import fit_parametric
from ocbook.parametric.inference import ParametricContinuousModel
from ocbook.parametric.koopman import ParametricModel
from ocbook.parametric.operators import Operators
from ocbook.parametric.selection import SolverChoice, choose_solver
from ocbook.parametric.solvers import Tikhonov, TruncatedSVD

__all__ = [
    "Basis",
    "Operators",
    "ParametricContinuousModel",
    "ParametricModel",
    "SolverChoice",
    "Tikhonov",
    "TruncatedSVD",
    "choose_solver",
    "differentiate",
    "fit_parametric",
    "smooth",
]
