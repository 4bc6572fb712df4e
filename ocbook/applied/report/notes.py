"""What a report left out, and what its scores cannot show."""

from __future__ import annotations

import re
from itertools import pairwise
from warnings import WarningMessage

import numpy as np

from ocbook.applied.report.comparison import Comparison
from ocbook.applied.report.planning import ENOUGH_RUNS, repeats_conditions
from ocbook.applied.report.wording import counted, duration, run_word
from ocbook.applied.uncertainty.alarms import SensorWarning
from ocbook.core.base import listed
from ocbook.core.data.trajectories import Trajectories

PYTHON = re.compile(r"[a-z]=\S|\b(?:oc|np|model)\.\w|\b(?:fit|predict|estimate|fill)_[a-z]")


def caveats(
    data: Trajectories,
    train: Trajectories,
    comparison: Comparison,
    slowest: float,
    caught: list[WarningMessage],
) -> tuple[str, ...]:
    """The notes under a verdict. ``slowest`` is in samples, and ``caught`` is from the fit."""
    test = comparison.test
    run = run_word(data)
    notes = [
        f"The column {name!r} was set aside: its {len(set(values))} labels have too few "
        f"{run}s each to learn from some and test on others."
        for name, values in data.conditions.items()
        if name not in train.conditions
    ]
    usable = data.at_least(2)
    runs = len(set(usable.run_names))
    tested = len(set(test.run_names))
    if runs < 3 and sum(train.lengths) < sum(usable.lengths):
        notes.append(
            f"With only {counted(runs, run)}, the split is in time: the model learned from the "
            f"earliest part. The scores may not hold for other {run}s."
        )
    elif tested < ENOUGH_RUNS:
        notes.append(f"The test has only {counted(tested, run)}, and others may fare differently.")
    if comparison.ahead.max() < slowest:
        time = duration(round(slowest) * data.dt, data.time_unit)
        notes.append(
            f"The slowest change takes about {time}, which is longer than any "
            "tested forecast. Where the model settles is untested."
        )
    if repeats_conditions(train, test):
        notes.append(
            f"The test {run}s repeat conditions that the model learned from, so the scores say "
            "nothing about new conditions."
        )
    notes += gap_notes(data)
    missed = np.isnan(np.hstack([np.vstack(data.states), np.vstack(data.outputs)])).mean(axis=0)
    shares = dict(zip(comparison.names, missed, strict=True)).items()
    if gaps := tuple(f"{100 * share:.3g} % of {name!r}" for name, share in shares if share):
        notes.append(f"Only real readings are scored. Blank: {listed(gaps)}.")
    scored = {comparison.names[j] for columns in comparison.groups.values() for j in columns}
    if idle := tuple(repr(name) for name, _ in shares if name not in scored):
        notes.append(f"Constant or never read in the test, and not scored: {listed(idle)}.")
    ours = (each for each in caught if each.category in (UserWarning, SensorWarning))
    notes += (finding(str(each.message)) for each in ours)
    return tuple(dict.fromkeys(filter(None, notes)))


def finding(warning: str) -> str:
    """A warning without its sentences about Python options, which a report's reader cannot set."""
    sentences = re.split(r"(?<=\.) ", warning)
    return " ".join(each for each in sentences if not PYTHON.search(each))


def gap_notes(data: Trajectories) -> list[str]:
    """Where runs are interrupted, and which readings stand alone and so cannot be used."""
    notes = []
    names = data.run_names
    unit = data.time_unit
    kept = (j for j, length in enumerate(data.lengths) if length > 1)
    if cuts := [(a, b) for a, b in pairwise(kept) if names[a] == names[b]]:
        runs = listed(tuple(dict.fromkeys(repr(names[a]) for a, _ in cuts)))
        began, ended = data.time(cuts[0][0])[-1], data.start_times[cuts[0][1]]
        notes.append(
            f"Missing readings or inputs leave {counted(len(cuts), 'gap')}, in {runs}. The first "
            f"lasts {duration(ended - began, unit)}, from {duration(began, unit)}. The stretches "
            "on either side are forecast separately."
        )
    if lone := [time for time, n in zip(data.start_times, data.lengths, strict=True) if n == 1]:
        times = listed(tuple(dict.fromkeys(duration(time, unit) for time in sorted(lone))))
        count = counted(len(lone), "reading")
        notes.append(f"Left out {count} with no other one interval before or after, at {times}.")
    return notes
