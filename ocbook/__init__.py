"""Output-constrained Koopman operators: ψ(x[k+1]) = K ψ(x[k]) and y[k] = W_h ψ(x[k])."""

import importlib
from types import ModuleType

from ocbook import parametric, systems, theory
from ocbook.analysis.bands import Bands, forecast_bands
from ocbook.analysis.export import to_control
from ocbook.analysis.horizon import score, useful_horizon
from ocbook.analysis.modes import Spectrum, spectrum
from ocbook.analysis.process import ProcessSummary, process_summary
from ocbook.analysis.residuals import ResidualCheck, check_residuals
from ocbook.analysis.scores import Scores, error_by_horizon, forecast_error
from ocbook.choosing.direct import fit_direct, fit_dynamics
from ocbook.choosing.gaps import fill_states
from ocbook.choosing.sequential import fit_sequential
from ocbook.choosing.state_space import fit_state_space
from ocbook.data.channels import ExtrapolationWarning
from ocbook.data.curves import interpolate_runs
from ocbook.data.trajectories import Trajectories
from ocbook.dictionaries import Compressed, Custom, Neural, Polynomial, Radial
from ocbook.estimation.alarms import SensorWarning
from ocbook.estimation.estimate import Estimate, estimate_state
from ocbook.estimation.online import Filter
from ocbook.estimation.panel import SensorPanel, choose_sensors
from ocbook.estimation.sensors import SensorView, sensor_view
from ocbook.models.koopman import Model
from ocbook.models.results import DivergenceWarning, Forecast
from ocbook.models.state_space import StateSpaceModel
from ocbook.parametric import ParametricContinuousModel, fit_parametric
from ocbook.report import Assessment, assess
from ocbook.searching.search import Search, search
from ocbook.storage import load, save
from ocbook.tables.driven import load_driven
from ocbook.tables.plates import load_plate
from ocbook.tables.tables import read_table
from ocbook.tables.wells import read_wells

__all__ = [
    "Assessment",
    "Bands",
    "Compressed",
    "Custom",
    "DivergenceWarning",
    "Estimate",
    "ExtrapolationWarning",
    "Filter",
    "Forecast",
    "Model",
    "Neural",
    "ParametricContinuousModel",
    "Polynomial",
    "ProcessSummary",
    "Radial",
    "ResidualCheck",
    "Scores",
    "Search",
    "SensorPanel",
    "SensorView",
    "SensorWarning",
    "Spectrum",
    "StateSpaceModel",
    "Trajectories",
    "assess",
    "check_residuals",
    "choose_sensors",
    "error_by_horizon",
    "estimate_state",
    "fill_states",
    "fit_direct",
    "fit_dynamics",
    "fit_parametric",
    "fit_sequential",
    "fit_state_space",
    "forecast_bands",
    "forecast_error",
    "interpolate_runs",
    "load",
    "load_driven",
    "load_plate",
    "parametric",
    "plots",
    "process_summary",
    "read_table",
    "read_wells",
    "save",
    "score",
    "search",
    "sensor_view",
    "spectrum",
    "systems",
    "theory",
    "to_control",
    "useful_horizon",
]


def __getattr__(name: str) -> ModuleType:
    # matplotlib is slow to import, so ``oc.plots`` waits until it is used.
    if name == "plots":
        return importlib.import_module("ocbook.plots")
    raise AttributeError(f"module 'ocbook' has no attribute {name!r}")
