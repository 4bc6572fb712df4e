"""Continuous-time models that follow a parameter μ.

``ParametricContinuousModel`` and its helpers keep time along columns, as opinf does.
``fit_parametric`` takes ``Trajectories``, like the rest of the library.
"""

import importlib
from typing import Any

from ocbook.parametric.basis import Basis
from ocbook.parametric.derivatives import differentiate, smooth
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


def __getattr__(name: str) -> Any:
    if name == "fit_parametric":  # it rests on the automatic fit, and the rest needs only the core
        return getattr(importlib.import_module("ocbook"), name)
    raise AttributeError(f"module 'ocbook.parametric' has no attribute {name!r}")
