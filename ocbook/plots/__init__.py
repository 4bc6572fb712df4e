"""Figures of runs, forecasts and spectra. Each function returns its matplotlib figure.

Where a function takes ``models``, give one model, or a mapping from legend label to model.
"""

from ocbook.plots.canvas import COLOURS as COLOURS
from ocbook.plots.canvas import TRUTH as TRUTH
from ocbook.plots.canvas import use_style
from ocbook.plots.doses import conditions
from ocbook.plots.forecasts import error_by_horizon, forecast, phase_portrait, runs
from ocbook.plots.process import bode, residuals, step_responses
from ocbook.plots.sensors import innovations
from ocbook.plots.spectra import eigenfunctions, spectrum

__all__ = [
    "bode",
    "conditions",
    "eigenfunctions",
    "error_by_horizon",
    "forecast",
    "innovations",
    "phase_portrait",
    "residuals",
    "runs",
    "spectrum",
    "step_responses",
    "use_style",
]
