"""Fit a few rows of the accuracy record again, and fail if the library has fallen behind it."""

from __future__ import annotations

import sys

from benchmarks.accuracy import CLOCK, LIGHT, PRINTED, cases, measure
from benchmarks.record import recorded

ROWS = (
    (LIGHT, "Compressed(6)"),
    (LIGHT, "Neural(6), 5 % noise"),
    (LIGHT, "default"),
    (PRINTED, "every fifth reading"),
    (CLOCK, "default"),
)
ROOM = 1.5  # times the worst recorded seed's error, since other rounding acts like another seed


def main(short: bool) -> None:
    """Compare 1 − r² of whole forecasts on seed 0 with the recorded seeds. Nothing is written."""
    fits, behind = {(system, label): fit for system, label, fit in cases(None)}, []
    for system, label in ROWS[:1] if short else ROWS:
        seeds = (r for r in recorded("accuracy") if (r["system"], r["model"]) == (system, label))
        worst = max(1 - row["n_step"] for row in seeds)
        error = 1 - measure(system, label, fits[system, label], seed=0)["n_step"]
        print(f"{system}, {label}: {error:.3g}, and {worst:.3g} on the worst recorded seed")
        if not error <= ROOM * worst:
            behind.append(f"{system}, {label}")
    if behind:
        sys.exit(f"Worse than the record: {'; '.join(behind)}.")
