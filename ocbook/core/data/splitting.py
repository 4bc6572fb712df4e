"""Deal runs into parts that share no run, and as far as possible no setting of the conditions."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any, Protocol

import numpy as np

from ocbook.core.base import Array
from ocbook.core.data.conditions import Conditions, spanning_first

Pieces = list[tuple[int, int, int]]  # each is a run, a first sample, and a sample to stop before


class Runs(Protocol):
    """What a split needs to know of ``Trajectories``."""

    @property
    def lengths(self) -> tuple[int, ...]:
        """The number of samples in each run."""

    @property
    def run_names(self) -> tuple[str, ...]:
        """Pieces of a cut run share one."""

    @property
    def conditions(self) -> Conditions:
        """Each condition's value in every run."""


def dealt(runs: Runs, shares: Sequence[float], seed: int) -> list[Pieces]:
    """The pieces of each part."""
    weights = np.asarray(shares, dtype=float)
    if weights.ndim != 1 or len(weights) < 2 or not np.all((weights > 0) & (weights < np.inf)):
        raise ValueError(f"shares must be two or more positive numbers, but is {shares!r}.")
    members = grouped(runs.run_names)
    if len(members) < len(weights):
        return cut_in_time(runs, members, weights)
    deck, _ = shuffled(runs, weights, seed)
    edges = boundaries(len(deck), weights)
    hands = (sorted(chain(*deck[start:stop])) for start, stop in pairwise(edges))
    lengths = runs.lengths
    return [[(run, 0, lengths[run]) for run in hand] for hand in hands]


def shuffled(runs: Runs, weights: Array, seed: int) -> tuple[list[list[int]], int]:
    """Groups of runs that stay together, and how many lead because they span the conditions."""
    # The pieces of a cut run go by the conditions of one of them.
    settings = dict(zip(runs.run_names, zip(*runs.conditions.values(), strict=True), strict=False))
    replicates = grouped([settings.get(name) for name in runs.run_names])
    groupings = [grouped(runs.run_names)]
    if len(replicates) >= 2 * len(weights):
        groupings.insert(0, replicates)
    for groups in groupings:
        order = np.random.default_rng(seed).permutation(len(groups))
        deck, leading = spanning_first([groups[group] for group in order], runs.conditions)
        if leading <= boundaries(len(deck), weights)[1]:
            break
    return deck, leading


def cut_in_time(runs: Runs, members: list[list[int]], weights: Array) -> list[Pieces]:
    """The pieces of each part, when each group of runs is cut in these proportions."""
    parts: list[Pieces] = [[] for _ in weights]
    lengths = runs.lengths
    for group in members:
        total = sum(lengths[run] for run in group)
        if total < 2 * len(weights):
            raise ValueError(
                f"Run {runs.run_names[group[0]]!r} has {total} samples, too few to cut into "
                f"{len(weights)} parts. Give more runs or longer ones."
            )
        edges = boundaries(total, weights)
        for run in group:
            spans = pairwise(edges.clip(0, lengths[run]))
            for part, (start, stop) in zip(parts, spans, strict=True):
                part.append((run, start, stop))
            edges = edges - lengths[run]
    return parts


def grouped(keys: Sequence[Any]) -> list[list[int]]:
    """The runs that share each key."""
    groups: dict[Any, list[int]] = {}
    for run, key in enumerate(keys):
        groups.setdefault(key, []).append(run)
    return list(groups.values())


def boundaries(count: int, weights: Array) -> Array:
    """Boundaries that share out ``count`` items by weight, leaving no part empty."""
    edges = np.round(np.append(0, np.cumsum(weights)) / weights.sum() * count).astype(int)
    rank = np.arange(len(edges))
    spare = np.clip(edges - rank, 0, count - len(weights))  # items beyond one for each part
    return np.maximum.accumulate(spare) + rank
