"""Test whether a model's lead over the baselines is more than chance."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy

from ocbook.applied.report.comparison import CLEARLY, MODEL, Comparison
from ocbook.applied.uncertainty.baselines import MEAN
from ocbook.applied.uncertainty.horizon import useful_steps
from ocbook.core.base import Array

CHANCE = 0.025  # of so steady a lead arising by luck
FEWEST = 3  # independent forecasts that a recommendation rests on
# One free run is evidence enough if it follows so many samples of new inputs so closely.
LONG_RUN = 50
OVERWHELMING = 0.3


@dataclass(frozen=True)
class Standing:
    """How the model fares on some channels, over so many steps.

    Attributes:
        ratios: Its root-mean-square error as a share of each baseline's.
        sure: The baselines that it beats steadily enough to rule out chance.
        rival: The best simple baseline.
        wins: Whether it is sure of every simple baseline.
    """

    steps: int
    ratios: dict[str, float]
    sure: list[str]
    rival: str
    wins: bool

    @property
    def leads(self) -> bool:
        """Whether its error is clearly the least and explains much, be that by chance or not."""
        return self.ratios[self.rival] < CLEARLY and self.ratios[MEAN] ** 2 < 0.5


def standing(comparison: Comparison, squares: dict[str, Array]) -> Standing:
    """Judge each method's squared error in each row: whole forecasts, or else the useful part."""

    def within(steps: int, chance: float) -> Standing:
        kept = comparison.ahead <= steps
        sums = {m: np.bincount(comparison.trial[kept], own[kept]) for m, own in squares.items()}
        ours = sums.pop(MODEL)
        is_free_run = comparison.model.input_names and steps >= LONG_RUN
        ratios = {}
        sure = []
        for method, theirs in sums.items():
            ratios[method] = ratio = float(np.sqrt(ours.sum() / theirs.sum()))
            gains = np.log(theirs[ours > 0] / ours[ours > 0])
            is_overwhelming = is_free_run and ratio < OVERWHELMING
            if is_overwhelming or (ratio < CLEARLY and _is_steady(gains, chance)):
                sure.append(method)
        rival = max(comparison.simple, key=ratios.__getitem__)
        return Standing(steps, ratios, sure, rival, set(comparison.simple) <= set(sure))

    whole = within(int(comparison.ahead.max()), CHANCE)
    by_step = {method: np.bincount(comparison.ahead, own)[1:] for method, own in squares.items()}
    useful = useful_steps(by_step[MODEL], map(by_step.__getitem__, comparison.simple))
    if useful in (0, whole.steps):
        return whole
    if whole.wins:
        return replace(within(useful, CHANCE), sure=whole.sure, wins=True)
    # That part is picked with hindsight, so it must pass a stricter test.
    part = within(useful, CHANCE / 25)
    return part if part.wins or (part.ratios[part.rival] < 0.5 and not whole.leads) else whole


def _is_steady(gains: Array, chance: float) -> bool:
    """A one-sided t-test on the logarithm of each trial's ratio of errors."""
    if len(gains) < FEWEST:
        return False
    margin = scipy.special.stdtrit(len(gains) - 1, 1 - chance) * gains.std(ddof=1)
    return bool(gains.mean() * np.sqrt(len(gains)) > margin)
