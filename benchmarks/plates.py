"""Fit on one measured plate and forecast another, for known doses and for doses left out."""

from __future__ import annotations

from functools import partial

import numpy as np

import ocbook as oc
from benchmarks.record import Row, record
from benchmarks.trial import timed
from ocbook.core.base import Array

START = 30
FOLDS = 3  # every third dose is left out, so that both its neighbours stay in


def errors(forecast: Array, truth: Array) -> Row:
    """Root mean squares after the start, for logarithms shaped (wells, reads from the start, 4)."""
    squares = (forecast - truth)[:, 1:] ** 2
    return {"fluorescence": squares[..., :3].mean() ** 0.5, "OD": squares[..., 3].mean() ** 0.5}


def main(short: bool) -> None:
    """Record one row per task, method and seed."""
    plates = {name: oc.load_plate(name, raw=True) for name in ("140916", "140930")}
    logs = {name: np.log(plate.states)[:, START:] for name, plate in plates.items()}
    rows = []

    def fit(wells: oc.Trajectories, seed: int) -> tuple[oc.Model, float]:
        options = {"delays": "auto", "log": True, "start": START, "seed": seed, "progress": False}
        return timed(partial(oc.fit_direct, wells, oc.Polynomial(1) if short else None, **options))

    def keep(task: str, method: str, forecast: Array, truth: Array, **more: float) -> None:
        figures = {name: round(value, 4) for name, value in errors(forecast, truth).items()}
        rows.append({"task": task, "method": method, **figures, **more})
        print(rows[-1], flush=True)

    def look_up(task: str, method: str, curves: Array, truth: Array) -> None:
        offset = (truth - curves)[:, :1]
        keep(task, f"{method}, fluorescence shifted", curves + offset * [1, 1, 1, 0], truth)
        keep(task, f"{method}, all shifted", curves + offset, truth)

    first, second = logs.values()
    look_up("second plate", "same well", first, second)
    for seed in range(1 if short else 5):
        model, seconds = fit(plates["140916"], seed)
        forecast = np.log(model.predict_from(plates["140930"]).states)
        keep("second plate", "model", forecast, second, seed=seed, seconds=round(seconds, 1))

    # Each row of a plate is one series of twelve doses, from the greatest down to zero.
    column = np.arange(96) % 12
    inner = (column > 0) & (column < 11)
    forecasts = {name: np.empty_like(first) for name in plates}
    for fold in range(FOLDS):
        left_out = inner & (column % FOLDS == fold)
        model, _ = fit(plates["140916"][~left_out], fold)
        for name, plate in plates.items():
            forecasts[name][left_out] = np.log(model.predict_from(plate[left_out]).states)
    nearest = (np.roll(first, 1, axis=0) + np.roll(first, -1, axis=0)) / 2
    for name, which in zip(plates, ("first", "second"), strict=True):
        task, truth = f"doses left out, {which} plate", logs[name][inner]
        look_up(task, "nearest wells", nearest[inner], truth)
        keep(task, "model", forecasts[name][inner], truth)
    record(
        "plates",
        rows,
        short=short,
        method='Every fit is fit_direct(wells of plate 140916, delays="auto", log=True, start=30). '
        "Errors are root mean squares of natural logarithms over reads 31 to 99. The ten inner "
        "doses are left out in three turns, from every device and signal. The nearest wells are "
        "the mean of the two neighbouring doses on plate 140916. A shift makes a curve meet the "
        "well at read 30. Times are CPU seconds on one thread.",
    )
