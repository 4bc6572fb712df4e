"""Deal runs into folds for cross-validation, and put two sets of runs together."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from ocbook.core.data.conditions import values_of
from ocbook.core.data.splitting import Pieces, boundaries, cut_in_time, grouped, shuffled
from ocbook.core.data.trajectories import Trajectories


def folded(runs: Trajectories, count: int, seed: int, history: int) -> list[tuple[Pieces, Pieces]]:
    """Up to ``count`` folds, each as the pieces to fit and the pieces to hold out.

    A lone run is cut in time, and a held-out piece takes ``history`` samples before it to start
    from. The runs that span the conditions are never held out, unless no others are left.
    """
    members = grouped(runs.run_names)
    if len(members) == 1:
        parts = cut_in_time(runs, members, np.ones(count))
        return [
            (
                _merged(chain(*parts[:fold], *parts[fold + 1 :])),
                [(run, max(a - history, 0), b) for run, a, b in parts[fold] if a < b],
            )
            for fold in reversed(range(count))
        ]
    deck, leading = shuffled(runs, np.array([count - 1, 1]), seed)
    never_held_out = min(leading, len(deck) - 1)
    edges = boundaries(len(deck), np.ones(min(count, len(deck)))).clip(never_held_out)
    hands = [set(chain(*deck[start:stop])) for start, stop in pairwise(np.unique(edges))]
    whole = [(run, 0, length) for run, length in enumerate(runs.lengths)]
    return [
        ([run for run in whole if run[0] not in hand], [run for run in whole if run[0] in hand])
        for hand in reversed(hands)
    ]


def _merged(pieces: Iterable[tuple[int, int, int]]) -> Pieces:
    """The same samples, with pieces that touch made one."""
    merged: Pieces = []
    for run, start, stop in sorted(pieces):
        if merged and (merged[-1][0], merged[-1][2]) == (run, start):
            start = merged.pop()[1]
        merged.append((run, start, stop))
    return merged


def joined(first: Trajectories, second: Trajectories) -> Trajectories:
    """The runs of both, which have the same channels, in order."""
    both = first, second
    per_run = "states", "outputs", "inputs", "run_names", "start_times"
    changes = {name: getattr(first, name) + getattr(second, name) for name in per_run}
    if first.readings or second.readings:
        changes["readings"] = [x for part in both for x in part.readings or part.states]
    if first.output_names != second.output_names:
        unread = (np.full((length, len(first.output_names)), np.nan) for length in second.lengths)
        changes["outputs"] = (*first.outputs, *unread)
    conditions = {}
    for name, values in first.conditions.items():
        more = values_of(second.conditions, name)
        if more:
            conditions[name] = values + more
    return replace(first, conditions=conditions, **changes)
