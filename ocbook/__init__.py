"""Output-constrained Koopman operators: ψ(x[k+1]) = K ψ(x[k]) and y[k] = W_h ψ(x[k])."""

from ocbook import systems
from ocbook.analysis.scores import Scores, error_by_horizon, forecast_error, score
from ocbook.data.trajectories import Trajectories
from ocbook.dictionaries import Compressed, Custom, Neural, Polynomial, Radial
from ocbook.fitting.direct import fit_direct, fit_dynamics
from ocbook.fitting.sequential import fit_sequential
from ocbook.fitting.state_space import fit_state_space
from ocbook.forecast import DivergenceWarning, Forecast
from ocbook.model import Model

__all__ = [
    "Compressed",
    "Custom",
    "DivergenceWarning",
    "Forecast",
    "Model",
    "Neural",
    "Polynomial",
    "Radial",
    "Scores",
    "Trajectories",
    "error_by_horizon",
    "fit_direct",
    "fit_dynamics",
    "fit_sequential",
    "fit_state_space",
    "forecast_error",
    "score",
    "systems",
]


def __getattr__(name: str) -> object:
    import importlib
    import pkgutil

    try:
        return importlib.import_module(f"ocbook.{name}")
    except ModuleNotFoundError as error:
        if error.name != f"ocbook.{name}":
            raise
    homes = ["storage", "parametric", "data.tables", "data.plates", "fitting.search"]
    homes += ["fitting.sequential", "fitting.state_space"]
    homes += [f"analysis.{m.name}" for m in pkgutil.iter_modules([f"{__path__[0]}/analysis"])]
    for home in homes:
        if importlib.util.find_spec(f"ocbook.{home}"):
            module = importlib.import_module(f"ocbook.{home}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(name)
