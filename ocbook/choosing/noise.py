"""Keep noise in the states from passing for damping."""

from __future__ import annotations

from ocbook._base import Array
from ocbook.choosing.growth import growth_time
from ocbook.choosing.residuals import SIGNIFICANT, Residuals
from ocbook.choosing.task import Fit, Task
from ocbook.fitting.least_squares import lifted, solve
from ocbook.fitting.samples import TYPICAL, Samples


def noise_corrected(task: Task, samples: Samples, fit: Fit, rows: Array) -> Fit:
    """Noise in the states looks like damping. Use instruments at these rows, if forecasts agree."""
    windows, features = samples.windows, fit.matrices.features
    if not task.automatic or len(windows.pairs) < 3 * len(fit.matrices.K):
        return fit
    persistence = Residuals(samples, fit.matrices, TYPICAL // 8).persistence()
    evident = persistence < -SIGNIFICANT
    # A window hides the signs of noise without curing its bias.
    possible = windows.delays > 1 and persistence < SIGNIFICANT
    if not (evident or possible) or (windows.age(windows.pairs) >= windows.delays).mean() < 0.3:
        return fit
    corrected = solve(samples, features, lifted(samples, features, rows, instrumented=True))
    candidates = ("left as it is", fit.matrices), ("corrected by instruments", corrected)
    judge = task.inspector.within(2 * growth_time(task, corrected))
    found = task.best("possible bias from noise", candidates, judge, 1 if evident else judge.margin)
    return fit.then(found.value, found.choice)
