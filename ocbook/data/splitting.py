"""Deal runs into parts that share no run, and as far as possible no setting of the conditions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from ocbook._base import Array
from ocbook.data.conditions import spanning_first

if TYPE_CHECKING:
    from ocbook.data.trajectories import Trajectories

Pieces = list[tuple[int, int, int]]  # each is a run, a first sample, and a sample to stop before


def dealt(runs: Trajectories, shares: Sequence[float], seed: int) -> list[Pieces]:
    """The pieces of each part."""
    weights, lengths = np.asarray(shares, dtype=float), runs.lengths
    if weights.ndim != 1 or len(weights) < 2 or not np.all((weights > 0) & (weights < np.inf)):
        raise ValueError(f"shares must be two or more positive numbers, but is {shares!r}.")
    members = _grouped(runs.run_names)
    if len(members) < len(weights):
        return _cut_in_time(runs, members, weights)
    deck, _ = _shuffled(runs, weights, seed)
    edges = _edges(len(deck), weights)
    hands = (sorted(chain(*deck[start:stop])) for start, stop in pairwise(edges))
    return [[(run, 0, lengths[run]) for run in hand] for hand in hands]


def folded(runs: Trajectories, count: int, seed: int, history: int) -> list[tuple[Pieces, Pieces]]:
    """Up to ``count`` folds, each as the pieces to fit and the pieces to hold out.

    A lone run is cut in time, and a held-out piece takes ``history`` samples before it to start
    from. The runs that span the conditions are never held out, unless no others are left.
    """
    lengths, members = runs.lengths, _grouped(runs.run_names)
    if len(members) == 1:
        parts = _cut_in_time(runs, members, np.ones(count))
        return [
            (
                _merged(chain(*parts[:fold], *parts[fold + 1 :])),
                [(run, max(a - history, 0), b) for run, a, b in parts[fold] if a < b],
            )
            for fold in reversed(range(count))
        ]
    deck, leading = _shuffled(runs, np.array([count - 1, 1]), seed)
    edges = _edges(len(deck), np.ones(min(count, len(deck)))).clip(min(leading, len(deck) - 1))
    hands = [set(chain(*deck[start:stop])) for start, stop in pairwise(np.unique(edges))]
    whole = [(run, 0, length) for run, length in enumerate(lengths)]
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


def _shuffled(runs: Trajectories, weights: Array, seed: int) -> tuple[list[list[int]], int]:
    """Groups of runs that stay together, and how many lead because they span the conditions."""
    # The pieces of a cut run go by the conditions of one of them.
    settings = dict(zip(runs.run_names, zip(*runs.conditions.values(), strict=True), strict=False))
    replicates = _grouped([settings.get(name) for name in runs.run_names])
    groupings = [_grouped(runs.run_names)]
    if len(replicates) >= 2 * len(weights):
        groupings.insert(0, replicates)
    for groups in groupings:
        order = np.random.default_rng(seed).permutation(len(groups))
        deck, leading = spanning_first([groups[group] for group in order], runs.conditions)
        if leading <= _edges(len(deck), weights)[1]:
            break
    return deck, leading


def _cut_in_time(runs: Trajectories, members: list[list[int]], weights: Array) -> list[Pieces]:
    parts: list[Pieces] = [[] for _ in weights]
    lengths = runs.lengths
    for group in members:
        total = sum(lengths[run] for run in group)
        if total < 2 * len(weights):
            raise ValueError(
                f"Run {runs.run_names[group[0]]!r} has {total} samples, too few to cut into "
                f"{len(weights)} parts. Give more runs or longer ones."
            )
        edges = _edges(total, weights)
        for run in group:
            for part, (start, stop) in zip(
                parts, pairwise(edges.clip(0, lengths[run])), strict=True
            ):
                part.append((run, start, stop))
            edges = edges - lengths[run]
    return parts


def _grouped(keys: Sequence[Any]) -> list[list[int]]:
    """The runs that share each key."""
    groups: dict[Any, list[int]] = {}
    for run, key in enumerate(keys):
        groups.setdefault(key, []).append(run)
    return list(groups.values())


def _edges(count: int, weights: Array) -> Array:
    """Boundaries that share out ``count`` items by weight, leaving no part empty."""
    edges = np.round(np.append(0, np.cumsum(weights)) / weights.sum() * count).astype(int)
    rank = np.arange(len(edges))
    return np.maximum.accumulate(np.clip(edges - rank, 0, count - len(weights))) + rank
