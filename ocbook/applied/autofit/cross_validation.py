"""Fit a candidate to one fold after another, for as long as its comparison is in doubt."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from ocbook.applied.autofit.comparison import DECISIVE, EXACT, Errors
from ocbook.applied.autofit.growth import stabilised
from ocbook.applied.autofit.scorer import Scorer
from ocbook.applied.autofit.setup import Fit, Setup
from ocbook.core.fitting.samples import Matrices
from ocbook.core.models.choices import Choice
from ocbook.core.models.koopman import Model

SHOWN = 3  # of the winner's comparisons, in the record


@dataclass(frozen=True, eq=False)
class Trial:
    """One candidate on the folds of the runs. A fold is fitted when it is first needed.

    Attributes:
        name, folds: What comparisons call it, and the setups that it is fitted to.
        fit: From a fold to the candidate's matrices.
        combine: From this trial to the fit that the user gets, if that is not the first fold's.
        learned: Whether its observables are learned, and so vary from one draw to the next.
    """

    name: str
    folds: Sequence[Setup]
    fit: Callable[[Setup], Fit]
    combine: Callable[[Trial], Fit] | None = None
    learned: bool = False
    _fits: dict[int, tuple[Fit, Matrices]] = field(default_factory=dict)
    _errors: dict[tuple[int, Scorer], Errors] = field(default_factory=dict)

    def fitted(self, fold: int = 0) -> tuple[Fit, Matrices]:
        """The fit to a fold, and its matrices without false growth."""
        if fold not in self._fits:
            fit = self.fit(self.folds[fold])
            self._fits[fold] = fit, stabilised(self.folds[fold], fit).matrices
        return self._fits[fold]

    def model(self, fold: int = 0) -> Model:
        """The model that is compared."""
        return self.folds[fold].everything.model(self.fitted(fold)[1])

    def errors(self, scorers: Sequence[Scorer]) -> Errors:
        """Its errors in the first folds, with one scorer for each."""
        for key in enumerate(scorers):
            if key not in self._errors:
                self._errors[key] = key[1].compared(self.model(key[0]))
        return Errors.joined([self._errors[key] for key in enumerate(scorers)])

    def final(self) -> Fit:
        """The fit that the user gets, before its last solve."""
        return self.combine(self) if self.combine else self.fitted()[0]


def best_trial(
    decision: str, trials: Iterable[Trial], scorers: Sequence[Scorer], burden: float = 1
) -> tuple[Trial, Choice]:
    """The first trial, unless a later one beats it by ``burden`` standard errors."""
    trials = iter(trials)
    leader = next(trials)
    duels: list[str] = []
    for challenger in trials:
        wins, duel = _duel(leader, challenger, scorers, burden)
        if wins:
            leader = challenger
            duels.clear()
        duels.append(duel)
        if leader.errors(scorers[:1]).by_channel.max() <= EXACT:
            break
    reason = f"{scorers[0].evidence}: {'; '.join(duels[:SHOWN])}" if duels else "No other would fit"
    return leader, Choice(decision, leader.name, reason)


def _duel(
    leader: Trial, challenger: Trial, scorers: Sequence[Scorer], burden: float
) -> tuple[bool, str]:
    """Whether the challenger wins, on as many folds as it takes to tell, and their errors."""
    for count in range(1, min(len(leader.folds), len(challenger.folds), len(scorers)) + 1):
        old, new = (trial.errors(scorers[:count]) for trial in (leader, challenger))
        if new.beats(old, DECISIVE) or old.beats(new, DECISIVE / burden):
            break
        if count > 1 and challenger.learned and not leader.learned and old.beats(new):
            break  # further folds take seconds, and would seldom turn this round
    if challenger.combine and leader.learned:
        # The folds score its members. Their mean does better, so only a decisive loss counts.
        wins = not old.beats(new, DECISIVE)
    else:
        wins = new.beats(old, burden)
    duel = f"{challenger.name} {float(new):.3g} against {leader.name} {float(old):.3g}"
    if count > 1:
        duel += f" in {count} folds"
    if wins != (float(new) < float(old)):
        duel += ", too close to count"
    return wins, duel
