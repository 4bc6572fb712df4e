"""Set a fair test: which runs judge the model, from when, and how far ahead."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import scipy

from ocbook.applied.control.process import ProcessSummary, process_summary
from ocbook.applied.simulator.state_space import Stepping
from ocbook.core.base import Array, require_count
from ocbook.core.data.channels import mean_and_scale
from ocbook.core.data.preprocessing import Preprocessing
from ocbook.core.data.subsets import evenly
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.models.forecaster import Forecaster

ENOUGH_RUNS = 5  # fewer test runs are forecast in stretches, so that there are several to judge by
MOST_COMPARED = 3000  # runs, each with all the others
APART = 2  # sets of replicates lie this many times further from one another than their members do
DIFFER = 0.25  # the share of their usual variance at which runs have begun to differ
LONGEST = 500  # steps of a forecast, unless it takes more to cover three time constants


def divided(
    data: Trajectories, second: Trajectories | None, seed: int
) -> tuple[Trajectories, list[Trajectories]]:
    """The data, and its training, validation and test runs. ``second`` is the test, if given.

    Look-alikes stay together, unless training would then miss a label or an end of a range. A
    condition whose labels training cannot all have, such as the samples' names, is set aside.
    """
    runs = data.at_least(2)
    shares = (3, 1) if second else (2, 1, 1)
    sets = look_alikes(runs)
    parts = []
    if len(set(sets)) < len(set(runs.run_names)):
        dealt = replace(runs, run_names=sets).split(shares, seed=seed)
        parts = [runs[np.isin(sets, part.run_names)] for part in dealt]
    if not parts or Preprocessing.of(parts[0]) != Preprocessing.of(runs):
        parts = [part.at_least(2) for part in runs.split(shares, seed=seed)]
    if second:
        parts.append(second)
    unseen = {
        name: len({label for part in parts for label in part.conditions.get(name, ())} - {*labels})
        for name, labels in parts[0].conditions.items()
        if isinstance(labels[0], str)
    }
    if not any(unseen.values()):
        return data, parts
    worst = max(unseen, key=unseen.__getitem__)
    return divided(_without(data, worst), second and _without(second, worst), seed)


def _without(data: Trajectories, condition: str) -> Trajectories:
    kept = {name: values for name, values in data.conditions.items() if name != condition}
    return replace(data, conditions=kept)


def look_alikes(data: Trajectories) -> tuple[str, ...]:
    """For each run, the name of the first run that the readings show it to be a replicate of.

    Runs are joined, nearest first, up to the last wide gap in the distances. A gap that leaves
    most runs in one set only marks off a few odd ones.
    """
    names, values = _side_by_side(data)
    first = dict(zip(names, names, strict=True))
    if 6 <= len(names) <= MOST_COMPARED:
        points = np.nan_to_num(values[:, evenly(values[0], 200)]).reshape(len(names), -1)
        tree = scipy.cluster.hierarchy.linkage(points[:, : 10**7 // len(names)], "single")
        for height in tree[:-1][tree[1:, 2] > APART * tree[:-1, 2], 2]:
            sets = scipy.cluster.hierarchy.fcluster(tree, height, "distance")
            if np.bincount(sets).max() <= 0.4 * len(names):
                leaders = np.unique(sets, return_index=True)[1][sets - 1]
                first = {name: names[j] for name, j in zip(names, leaders, strict=True)}
    return tuple(first.get(name, name) for name in data.run_names)


def first_start(
    train: Trajectories, validation: Trajectories, test: Trajectories, asked: int | None
) -> int:
    """The first sample at which the runs differ, since no method can tell them apart before."""
    length = min(max(part.lengths) for part in (train, validation, test))
    if asked is not None:
        require_count("start", asked, least=0)
        if asked > length - 2:
            raise ValueError(
                f"start={asked} leaves nothing to forecast in {length} samples. Start earlier."
            )
        return asked
    names, values = _side_by_side(train)
    if len(names) < 3 or train.input_names:
        return 0
    variances = np.ma.masked_invalid(values).var(axis=0).mean(axis=1)
    differ = np.ma.filled(variances >= DIFFER * np.ma.median(variances), False)
    return min(int(np.argmax(differ)), values.shape[1] // 3, length // 3)


def _side_by_side(data: Trajectories) -> tuple[list[str], Array]:
    """The names of most runs, and their standardised beginnings as (runs, samples, channels)."""
    firsts = {name: run for run, name in reversed(list(enumerate(data.run_names)))}
    lengths = np.take(data.lengths, list(firsts.values()))
    length = int(np.quantile(lengths, 0.2))
    runs = sorted(run for run, n in zip(firsts.values(), lengths, strict=True) if n >= length)
    values = np.array([np.hstack([data.states[j], data.outputs[j]])[:length] for j in runs])
    values = values[..., ~np.isnan(values).all(axis=(0, 1))]
    mean, scale = mean_and_scale(np.concatenate(values))
    return [data.run_names[run] for run in runs], (values - mean) / scale


def sets_of(data: Trajectories, train: Trajectories, test: Trajectories) -> dict[str, object]:
    """A key for each test run, which its replicates share: they are one piece of evidence."""
    if data.conditions and not repeats_conditions(train, test):
        return dict(zip(test.run_names, settings(test), strict=True))
    # A few test runs alone would hide the gap that marks their replicates.
    runs = data if set(test.run_names) < set(data.run_names) else test
    sets = dict(zip(runs.run_names, look_alikes(runs), strict=True))
    return {name: sets[name] for name in test.run_names}


def settings(data: Trajectories) -> list[tuple[object, ...]]:
    """Each run's conditions."""
    return list(zip(*data.conditions.values(), strict=True))


def repeats_conditions(train: Trajectories, test: Trajectories) -> bool:
    """Whether a test run has the same conditions as a training run."""
    return bool(set(settings(train)) & set(settings(test)))


def doses_of(data: Trajectories) -> tuple[str, ...]:
    """The conditions that are quantities, and vary."""
    conditions = Preprocessing.of(data).conditions
    return tuple(each.name for each in conditions if each.low < each.high)


def summary(
    model: Forecaster, data: Trajectories, rest: Mapping[str, float] | None = None
) -> ProcessSummary:
    """The process summary. What far outlasts the record cannot be told from an integrator."""
    assert isinstance(model, Stepping)
    about = {name: rest[name] for name in model.input_names} if rest else None
    conditions = {name: values[0] for name, values in data.conditions.items()}
    steps = min(20 * max(data.lengths), 50_000, 10**7 // len(model.state_names))
    return process_summary(model, about, conditions=conditions, steps=steps)


def slowest_time(model: Forecaster, train: Trajectories) -> float:
    """In samples: the slowest state's time scale, or a step response's if that is longer."""
    times = [*model.windows(train.at_least(model.delays)).time_scales]
    if model.input_names:
        table = summary(model, train).table
        times += [*(table["time constant"] + table["dead time"]).dropna() / model.dt]
    return float(max(times))


def default_horizon(test: Trajectories, sets: int, slowest: float) -> int:
    """Steps that cover the slowest motion, and otherwise leave enough forecasts to judge by."""
    steps = LONGEST if sets >= ENOUGH_RUNS else np.clip(sum(test.lengths) // 10, 5, LONGEST)
    return int(max(steps, 3 * slowest))
