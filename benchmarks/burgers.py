"""Reduced models of Burgers' equation at new viscosities, against opinf and a spline."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable

import numpy as np
import opinf
import scipy

import ocbook as oc
from benchmarks.record import Row, record
from ocbook.core.base import Array

GRID, TIMES = np.linspace(0, 1, 202)[1:-1], np.linspace(0, 1, 201)
START = np.sin(np.pi * GRID) + 0.5 * np.sin(2 * np.pi * GRID)
VISCOSITIES = np.linspace(0.02, 0.1, 6)
RIDGES = 10.0 ** np.arange(-6, 2)
Forecast = Callable[[float], Array]


def burgers(viscosity: float) -> Array:
    """The snapshots of a scheme that conserves energy, (grid, times)."""

    def rate(_: float, x: Array) -> Array:
        left, right = np.append(0, x[:-1]), np.append(x[1:], 0)
        advection = (left + x + right) * (right - left) / (6 * GRID[0])
        return viscosity * (left - 2 * x + right) / GRID[0] ** 2 - advection

    options = {"rtol": 1e-9, "atol": 1e-11, "lband": 1, "uband": 1}
    return scipy.integrate.solve_ivp(rate, (0, 1), START, "LSODA", TIMES, **options).y


def main(short: bool) -> None:
    """Record each method's median and worst error over the range of viscosities."""
    snapshots = [burgers(each) for each in VISCOSITIES]
    ddts = [oc.parametric.differentiate(x, TIMES) for x in snapshots]
    tested = {each: burgers(each) for each in np.linspace(0.02, 0.1, 3 if short else 41)}
    rows: list[Row] = []

    def keep(method: str, forecast: Forecast, began: float, **settings: float) -> None:
        seconds = time.process_time() - began
        errors = []
        for viscosity, truth in tested.items():
            found = forecast(viscosity)
            whole = found.shape == truth.shape and np.isfinite(found).all()
            errors.append(
                np.linalg.norm(found - truth) / np.linalg.norm(truth) if whole else np.inf
            )
        figures = {"median": np.median(errors), "worst": max(errors), "seconds": seconds}
        rows.append({"method": method, **settings, **figures, "blow-ups": np.isinf(errors).sum()})

    def with_opinf(modes: int, ridge: float | None) -> None:
        began = time.process_time()
        solver = opinf.lstsq.L2Solver(ridge or 1)
        model = opinf.models.InterpContinuousModel("AH", solver)
        rom = opinf.ParametricROM(model, basis=opinf.basis.PODBasis(num_vectors=modes))
        if ridge is None:
            data = TIMES, VISCOSITIES, snapshots, ddts
            rom.fit_regselect_continuous(list(RIDGES), *data, gridsearch_only=True, method="LSODA")
        else:
            rom.fit(VISCOSITIES, snapshots, ddts)
        method = "opinf, its own ridge" if ridge is None else "opinf, ocbook's ridge"
        options = {"method": "LSODA", "rtol": 1e-7, "atol": 1e-9}
        keep(method, lambda mu: rom.predict(mu, START, TIMES, **options), began, modes=modes)

    def with_ocbook(modes: int) -> float:
        began = time.process_time()
        blank, train = (
            oc.ParametricContinuousModel("AH", modes=modes),
            (VISCOSITIES, snapshots, ddts),
        )
        model = oc.parametric.choose_solver(blank, list(RIDGES), train, times=TIMES).model
        assert isinstance(ridge := model.solver, float)
        keep("ocbook", lambda mu: model.predict(mu, START, TIMES), began, modes=modes, ridge=ridge)
        return ridge

    with warnings.catch_warnings(action="ignore"):  # a blow-up is counted
        for modes in (6, 10):
            with_opinf(modes, with_ocbook(modes))
            with_opinf(modes, None)
    began = time.process_time()
    keep("spline", scipy.interpolate.CubicSpline(VISCOSITIES, snapshots), began)
    method = (
        f"Operators A and H, fitted to one start at six viscosities from 0.02 to 0.1, and tested "
        f"at {len(tested)} across that range. Errors are relative, over all 200 points and 201 "
        "times. Both packages choose among the ridges 10⁻⁶ to 10. opinf's ParametricROM does so by "
        "the error at the training values, and was given no test cases between them. Seconds are "
        "CPU time to fit and choose."
    )
    record("burgers", rows, short=short, method=method, packages=["opinf"])
