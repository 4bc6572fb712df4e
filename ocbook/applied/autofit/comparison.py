"""The one comparison of two candidates, and the loop that takes the best of several.

Two candidates forecast the same samples. The gain of one is the sum over channels of the logarithm
of the ratio of their errors. A channel that neither can forecast adds nothing to that sum, however
large its error, so it cannot hide a gain in the others.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ocbook.core.base import Array
from ocbook.core.models.choices import Choice
from ocbook.core.models.results import History

T = TypeVar("T")
# An error, in training variances, that ends a search. It is also the floor under each channel's
# error, without which an exactly fitted channel would outvote all the others.
GOOD_ENOUGH = 3e-4
EXACT = 1e-20  # errors below this are rounding
SMALL_GAIN = 0.05  # of a channel's error: less is not worth any cost
DECISIVE = 3  # standard errors, beyond which more evidence would not change a comparison


@dataclass(frozen=True, eq=False)
class Errors:
    """A candidate's squared errors in training variances, summed by block and channel.

    A block is a run, or a stretch of a long one. Blocks count as independent evidence.

    Attributes:
        squares, counts: The sums, and how many readings are in each, (blocks, channels).
    """

    squares: Array
    counts: Array

    @classmethod
    def joined(cls, parts: Sequence[Errors]) -> Errors:
        """The blocks of several folds together."""
        squares = np.vstack([part.squares for part in parts])
        return cls(squares, np.vstack([part.counts for part in parts]))

    @property
    def blocks(self) -> int:
        """How many blocks have a reading."""
        return max(int(self.counts.any(axis=1).sum()), 1)

    @cached_property
    def by_channel(self) -> Array:
        """The mean squared error of each channel that was read."""
        read = self.counts.any(axis=0)
        with np.errstate(over="ignore"):
            return self.squares.sum(axis=0)[read] / self.counts.sum(axis=0)[read]

    @property
    def mean(self) -> float:
        """The plain mean over channels, as ``forecast_error`` gives it."""
        return float(self.by_channel.mean())

    def __float__(self) -> float:
        """The geometric mean over channels, taken above the floor. A gain lowers it."""
        with np.errstate(over="ignore"):
            return float(GOOD_ENOUGH * np.expm1(np.log1p(self.by_channel / GOOD_ENOUGH).mean()))

    def gain_over(self, other: Errors) -> tuple[float, float]:
        """Σ log(the other's error / this one's), and its standard error over the paired blocks."""
        if np.isinf([float(self), float(other)]).any():
            return float(np.sign(np.nan_to_num(float(other) - float(self)))), 0.0
        gain = np.log1p(other.by_channel / GOOD_ENOUGH) - np.log1p(self.by_channel / GOOD_ENOUGH)
        by_block = other._influence - self._influence
        variance = np.sum(by_block**2) * self.blocks / max(self.blocks - 1, 1)
        return float(gain.sum()), float(np.sqrt(variance))

    def beats(self, other: Errors, burden: float = 1) -> bool:
        """Whether the gain exceeds so many standard errors, and is worth having in some channel."""
        gain, standard_error = self.gain_over(other)
        # A few blocks can agree by chance, so the fewer they are, the more is asked.
        least = np.exp(max(SMALL_GAIN, burden**2 / self.blocks))
        worthwhile = other.by_channel / least > self.by_channel + EXACT
        return bool(gain > burden * standard_error and worthwhile.any())

    @property
    def _influence(self) -> Array:
        """How much each block raises the sum of the channels' logarithms."""
        read = self.counts.any(axis=0)
        squares, counts = self.squares[:, read], self.counts[:, read]
        totals = (self.by_channel + GOOD_ENOUGH) * counts.sum(axis=0)
        return np.sum((squares - counts * self.by_channel) / totals, axis=1)


class Selected(NamedTuple, Generic[T]):
    """The winner, its error, the record of the decision, and every error in order."""

    value: T
    error: float
    choice: Choice
    errors: tuple[float, ...]


def select(
    decision: str,
    candidates: Iterable[tuple[str, T]],
    error: Callable[[T], Errors | float],
    evidence: str,
    *,
    margin: float = 1.0,
    enough: float = EXACT,
) -> Selected[T]:
    """Go through labelled candidates, simplest first, until one's error is at most ``enough``.

    Given ``Errors``, each takes the lead only if it beats the leader. Given a plain number, it
    needs less than ``margin`` times the leader's.
    """
    errors: dict[str, float] = {}
    lead = ""
    leading: Errors | float = np.inf
    for label, candidate in candidates:
        found = error(candidate)
        errors[label] = float(np.nan_to_num(float(found), nan=np.inf, posinf=np.inf))
        if isinstance(found, Errors) and isinstance(leading, Errors):
            wins = found.beats(leading)
        else:
            wins = not lead or errors[label] < margin * errors[lead]
        if wins:
            lead = label
            value = candidate
            leading = found
        if errors[lead] <= enough:
            break
    shown = errors if len(errors) <= 8 else {f"{lead}, the best of {len(errors)},": errors[lead]}
    reason = f"{evidence}: " + "; ".join(f"{name} {found:.3g}" for name, found in shown.items())
    if errors[lead] > min(errors.values()):
        reason += ". The least was not clearly lower"
    return Selected(value, errors[lead], Choice(decision, lead, reason), tuple(errors.values()))


def best_iterate(
    iterates: list[tuple[int, float, T]], error: Callable[[T], Errors | float], evidence: str
) -> tuple[Selected[T], History]:
    """The best of a training's (step, loss, iterate), and the history of their mean errors."""
    steps, losses, values = zip(*iterates, strict=True)
    errors = dict(zip(values, map(error, values), strict=True))
    labelled = zip((f"step {step}" for step in steps), values, strict=True)
    found = select("training kept", labelled, lambda v: float(errors[v]), evidence, enough=-np.inf)
    means = [each.mean if isinstance(each, Errors) else each for each in errors.values()]
    return found, History(np.array(steps), np.array(losses), np.array(means))
