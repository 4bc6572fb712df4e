"""Time to fit interpolated operators, against opinf in the same run."""

from __future__ import annotations

import time

import numpy as np
import opinf

import ocbook as oc
from benchmarks.record import record


def main(short: bool) -> None:
    """Fit "cAH" at 20 parameter values, with 20 states and 5,000 samples at each."""
    values, r, samples, repeats = (4, 20, 2000, 2) if short else (20, 20, 5000, 5)
    states, ddts = np.random.default_rng(0).standard_normal((2, values, r, samples))
    parameters, rows = np.linspace(1, 2, values), []
    for ridge in (None, 1.0):
        ours_seconds, theirs_seconds = [], []
        for _ in range(repeats):
            start = time.process_time()
            ours = oc.ParametricContinuousModel("cAH", ridge).fit(parameters, states, ddts)
            middle = time.process_time()
            theirs = opinf.models.InterpContinuousModel("cAH", ridge).fit(parameters, states, ddts)
            ours_seconds.append(middle - start)
            theirs_seconds.append(time.process_time() - middle)
        entries = [operator.entries for operator in theirs.evaluate(1.5).operators]
        difference = ours.evaluate(1.5).matrix - np.column_stack(entries)
        rows.append(
            {
                "solver": "ridge" if ridge else "least squares",
                "ocbook seconds": np.median(ours_seconds),
                "opinf seconds": np.median(theirs_seconds),
                "ratio": np.median(ours_seconds) / np.median(theirs_seconds),
                "largest difference": np.abs(difference).max(),
            }
        )
    method = (
        f'Operators "cAH" fitted at {values} parameter values to {samples:,} random samples of {r} '
        f"states each. Median CPU time of {repeats} alternating fits on one thread; the ratio is "
        "ocbook's over opinf's. The difference is between operator entries at a new parameter."
    )
    record("opinf_speed", rows, short=short, method=method, packages=["opinf"])
