"""Keep noise in the states from passing for damping.

Least squares is biased by noise in its regressors. An earlier window is an instrument: it predicts
the state but not the noise, provided that it lies further back than the noise remembers.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ocbook.applied.autofit.growth import growth_time
from ocbook.applied.autofit.instruments import instrumented
from ocbook.applied.autofit.setup import Fit, Setup
from ocbook.applied.autofit.step_errors import FEW, SIGNIFICANT, StepErrors
from ocbook.core.base import Array
from ocbook.core.fitting.samples import TYPICAL, Samples

FURTHER = (3, 9, 27)  # samples by which instruments are moved back, for noise that lasts


def noise_corrected(setup: Setup, samples: Samples, fit: Fit, rows: Array) -> Fit:
    """The fit solved again with instruments at these rows, if that forecasts better."""
    windows = samples.windows
    if not setup.automatic or len(windows.pairs) < 3 * len(fit.matrices.K):
        return fit
    persistence = StepErrors(samples, fit.matrices, FEW).persistence()
    evident = persistence < -SIGNIFICANT
    lags = []
    # A window hides the signs of noise without curing its bias.
    if evident or (windows.delays > 1 and persistence < SIGNIFICANT):
        lags.append(windows.delays)
    if StepErrors(samples, fit.matrices, TYPICAL // 2).is_coloured():
        evident = True
        lags += [windows.delays + further for further in FURTHER]
    lags = [lag for lag in lags if np.mean(windows.age(windows.pairs) >= lag) >= 0.3]
    if not lags:
        return fit

    features = fit.matrices.features
    corrections = [
        (f"instruments {lag} back", instrumented(samples, features, rows, lag)) for lag in lags
    ]
    scorer = setup.training_scorer.within(2 * growth_time(setup, corrections[0][1]))
    candidates = ("left as it is", fit.matrices), *corrections
    found = setup.best("possible bias from noise", candidates, scorer, clearly=not evident)
    if found.value is fit.matrices:
        return fit.then(fit.matrices, found.choice)
    return fit.then(found.value, replace(found.choice, outcome="corrected by instruments"))
