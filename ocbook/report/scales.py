"""Whether a report fits the readings as they are, or their logarithms."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from ocbook.choosing.judge import Judge, select
from ocbook.data.channels import mean_and_scale
from ocbook.data.framing import Framing, logarithm
from ocbook.data.trajectories import Trajectories
from ocbook.models.choices import Choice
from ocbook.models.forecaster import Forecaster
from ocbook.report.baselines import readings
from ocbook.report.candidates import Contest, linear
from ocbook.report.comparison import forecast_rows, squares

SPAN = 3  # from low to high readings, below which a logarithm changes little


def chosen_scale(contest: Contest, test: Trajectories) -> tuple[list[str], tuple[Choice, ...]]:
    """The channels to take by their logarithm, if that helps a linear model, and the record."""
    train, validation = contest.train, contest.validation
    if train.input_names or not (names := _spanning(train, validation, test)):
        return [], ()
    fit = partial(linear, train, start=contest.options["start"] or None, delays=1)
    with warnings.catch_warnings(action="ignore"):
        models = {"plain": fit(), "logarithmic": fit(log=names)}
    judge = contest.judge(models["plain"], validation)
    error = partial(_error_on_both_scales, judge=judge, logs=models["logarithmic"].framing)
    found = select("scale", models.items(), error, judge.evidence, judge.margin)
    return list(found.value.framing.logs), (found.choice,)


def _error_on_both_scales(model: Forecaster, judge: Judge, logs: Framing) -> float:
    """The geometric mean of a plain judge's error and that in logarithms, to favour neither."""
    windows, names = judge.windows, (*model.state_names, *model.output_names)
    truth, lowest = readings(windows), np.nanmin(windows.measured, axis=0)
    x = model.framing.logged(np.fmax(windows.x, lowest), model.state_names)  # guesses may stray
    rows, own = forecast_rows(model, replace(windows, x=x), judge.starts, judge.horizon)
    own = model.framing.unlogged(own, names)
    both = [(own, truth), (np.maximum(own, np.nanmin(truth, axis=0)), truth.copy())]
    for j, name in enumerate(names):
        for values in both[1] * (name in logs.logs):
            values[:, j] = logarithm(values[:, j], logs.logs[name])
    errors = [np.nanmean(squares(f, v[rows], mean_and_scale(v)[1])) for f, v in both]
    return float(np.sqrt(np.prod(errors)))


def _spanning(train: Trajectories, *others: Trajectories) -> list[str]:
    """The channels that are positive but for noise, and far larger at some times than at others."""
    own, *rest = (
        np.hstack([np.concatenate(part.states), np.concatenate(part.outputs)])
        for part in (train, *others)
    )
    with warnings.catch_warnings(action="ignore"):  # the fit names a channel with no reading
        least, low, high = np.nanquantile(own, [0, 0.05, 0.95], axis=0)
    # A logarithm fitted to positive readings alone could not take a later one of zero.
    defined = (least <= 0) | ~(np.vstack(rest) <= 0).any(axis=0)
    chosen = defined & (least > -0.1 * high) & (high > SPAN * low)
    names = np.array([*train.state_names, *train.output_names])
    return list(dict.fromkeys(names[chosen].tolist()))
