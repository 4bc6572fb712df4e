"""What a chosen model keeps when it is fitted again to all the data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ocbook.data.trajectories import Trajectories
from ocbook.dictionaries import Compressed, Network, Polynomial, describe
from ocbook.fitting.constraints import resting
from ocbook.fitting.least_squares import lifted, moved, solve
from ocbook.fitting.samples import Samples
from ocbook.models.forecaster import Forecaster
from ocbook.models.koopman import Model
from ocbook.models.state_space import NetworkModel


def settled(model: Forecaster) -> dict[str, Any]:
    """The options that repeat a default fit's window and dictionary."""
    outcomes = {choice.outcome for choice in model.choices if choice.decision == "dictionary"}
    if not (isinstance(model, Model) and outcomes):
        return {}
    learned = Compressed(max(sum(map(len, model.features)), 1))
    same = [each for each in (*map(Polynomial, (1, 2, 3)), learned) if describe(each) in outcomes]
    return {"delays": model.delays} | ({"dictionary": same[0]} if same else {})


def has_network(model: Forecaster) -> bool:
    """Whether fitting it again would train a network a second time."""
    features = model.features if isinstance(model, Model) else ()
    return isinstance(model, NetworkModel) or any(isinstance(phi, Network) for phi in features)


def solved_again(
    model: Forecaster, train: Trajectories, data: Trajectories, rest: Mapping[str, float] | None
) -> Model | str:
    """The same network, with its matrices ``moved`` from ``train`` to all the data; or why not."""
    if not isinstance(model, Model):
        return "The whole model is a network, which is not trained twice"
    channels = model.state_channels, model.output_channels, model.input_channels
    solutions = []
    for runs in (train, data):
        windows = model.windows(runs.at_least(model.delays))
        if len(windows.pairs) < 2 * model.size:
            return "Too few successive samples have every state"
        samples = Samples(windows, *channels, model.dt, model.time_unit)
        found = solve(samples, model.features, lifted(samples, model.features, windows.rows))
        solutions.append(samples.model(resting(samples, found, rest) if rest else found))
    again = moved(model, *solutions)
    grows = np.abs(again.eigenvalues).max() > np.abs(model.eigenvalues).max()
    return "Solved again, it would have grown faster" if grows else again
