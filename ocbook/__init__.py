"""Output-constrained Koopman operators: ψ(x[k+1]) = K ψ(x[k]) and y[k] = W_h ψ(x[k])."""

import importlib
from typing import Any

from ocbook import core, parametric, systems, theory
from ocbook.core.analysis.modes import Spectrum, spectrum
from ocbook.core.analysis.scores import Scores, error_by_horizon, forecast_error
from ocbook.core.data.channels import ExtrapolationWarning
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.dictionaries import Compressed, Custom, Neural, Polynomial, Radial
from ocbook.core.models.koopman import Model
from ocbook.core.models.results import DivergenceWarning, Forecast
from ocbook.parametric import ParametricContinuousModel

# These load when first used, so that the core runs without them.
_APPLIED = {
    "fit_direct": "autofit.direct",
    "fit_dynamics": "autofit.direct",
    "fill_states": "autofit.gaps",
    "fit_sequential": "autofit.sequential",
    "fit_state_space": "autofit.state_space",
    "to_control": "control.export",
    "ProcessSummary": "control.process",
    "process_summary": "control.process",
    "Assessment": "report",
    "assess": "report",
    "fit_parametric": "scheduling.fitting",
    "Search": "searching.search",
    "search": "searching.search",
    "StateSpaceModel": "simulator.state_space",
    "load": "storage",
    "save": "storage",
    "load_driven": "tables.driven",
    "load_plate": "tables.plates",
    "read_table": "tables.tables",
    "read_wells": "tables.wells",
    "SensorWarning": "uncertainty.alarms",
    "Bands": "uncertainty.bands",
    "forecast_bands": "uncertainty.bands",
    "interpolate_runs": "uncertainty.curves",
    "Estimate": "uncertainty.estimate",
    "estimate_state": "uncertainty.estimate",
    "score": "uncertainty.horizon",
    "useful_horizon": "uncertainty.horizon",
    "Filter": "uncertainty.online",
    "SensorPanel": "uncertainty.panel",
    "choose_sensors": "uncertainty.panel",
    "ResidualCheck": "uncertainty.residual_checks",
    "check_residuals": "uncertainty.residual_checks",
    "SensorView": "uncertainty.sensors",
    "sensor_view": "uncertainty.sensors",
}
__all__ = [
    "Compressed",
    "Custom",
    "DivergenceWarning",
    "ExtrapolationWarning",
    "Forecast",
    "Model",
    "Neural",
    "ParametricContinuousModel",
    "Polynomial",
    "Radial",
    "Scores",
    "Spectrum",
    "Trajectories",
    "core",
    "error_by_horizon",
    "forecast_error",
    "parametric",
    "spectrum",
    "systems",
    "theory",
]
__all__ += [*_APPLIED, "plots"]


def __getattr__(name: str) -> Any:
    if name in _APPLIED:
        return getattr(importlib.import_module(f"ocbook.applied.{_APPLIED[name]}"), name)
    if name == "plots":  # matplotlib is slow to import
        return importlib.import_module("ocbook.plots")
    raise AttributeError(f"module 'ocbook' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
