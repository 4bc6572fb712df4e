"""The automatic fit: one list of candidates, from cheap to costly, and the loop over it.

A candidate is a function of the search so far. It returns a ``Trial``, or why it does not apply.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

from ocbook.choosing.comparison import GOOD_ENOUGH
from ocbook.choosing.cross_validation import Trial, best_trial
from ocbook.choosing.gaps import report_few_readings, report_misses
from ocbook.choosing.judge import Judge
from ocbook.choosing.new_runs import drift
from ocbook.choosing.pilot import piloted
from ocbook.choosing.simulation import sums_over_futures, with_simulator
from ocbook.choosing.simulator import obstacle
from ocbook.choosing.stage import (
    affordable,
    averaged_networks,
    finished,
    fit_dictionary,
    is_learned,
)
from ocbook.choosing.task import Fit, Task
from ocbook.dictionaries import Compressed, Dictionary, Neural, Polynomial, describe
from ocbook.models.choices import Choice
from ocbook.models.koopman import Model

SHORTEST = 10  # time scales in all the runs, below which nothing can vouch for a costly model
SETTLED = 5e-5  # an error from new starts that is not worth a second of simulating
SHARED_STEPS = 1500  # of training, where several networks are averaged


@dataclass(eq=False)
class Progress:
    """The search so far.

    Attributes:
        task: The runs, with the window that suits a linear model.
        judges: One for each fold. They start every candidate's forecasts at the same samples.
        leader: The best candidate so far.
    """

    task: Task
    judges: list[Judge]
    leader: Trial

    @cached_property
    def nonlinear(self) -> Task:
        """The runs, with the window that suits a dictionary."""
        return piloted(self.task)

    @cached_property
    def room(self) -> int:
        """How many observables the samples can support."""
        return affordable(self.nonlinear.holding_out().samples)[1]

    @property
    def is_good_enough(self) -> bool:
        """Whether the leader leaves no channel an error that is worth a search."""
        return bool(self.leader.errors(self.judges[:1]).by_channel.max() <= GOOD_ENOUGH)

    @cached_property
    def simulated(self) -> Task | str:
        """The first fold after a simulator has been tried on it, or why none was."""
        fold, rival = self.nonlinear.holding_out(), self.leader.model()
        if reason := self.too_little_data() or obstacle(fold):
            return reason
        if self.is_good_enough and drift(rival, fold.samples, fold.generator()) <= SETTLED:
            return "The leader is good enough"
        found, judge = with_simulator(fold, self.judges[0], rival)
        if judge is not self.judges[0]:
            self.judges = [judge]
        return found

    def too_little_data(self) -> str:
        """Why no costly model can be fitted, if that is so."""
        windows = self.task.everything.windows
        if self.room < 1:
            return "The samples are too few"
        if len(windows.pairs) < SHORTEST * windows.time_scales.max():
            return f"The runs last under {SHORTEST} time scales in all"
        return ""


def trial_of(task: Task, dictionary: Dictionary) -> Trial:
    """A dictionary on each fold."""
    fit = partial(fit_dictionary, dictionary=dictionary)
    return Trial(describe(dictionary), task.folds, fit, learned=is_learned(dictionary))


def polynomial(degree: int, progress: Progress) -> Trial | str:
    """Monomials. They are nearly free to try, and may be exact."""
    if float(progress.leader.errors(progress.judges[:1])) <= 1e-20:
        return "The leader is exact"
    if Polynomial(degree).size(progress.nonlinear.everything.seen_width) > progress.room:
        return "It has too many terms"
    return trial_of(progress.nonlinear, Polynomial(degree))


def compressed(progress: Progress) -> Trial | str:
    """Mixtures of radial functions, found by linear algebra."""
    if progress.is_good_enough:
        return "The leader is good enough"
    if progress.room < 1:
        return "The samples are too few"
    return trial_of(progress.nonlinear, Compressed(progress.room))


def futures(progress: Progress) -> Trial | str:
    """Sums over the futures that a small nonlinear model simulates."""
    if isinstance(fold := progress.simulated, str):
        return fold
    if isinstance(fit := sums_over_futures(fold, progress.room), str):
        return fit
    name = f"{len(fit.matrices.features[0])} sums over simulated futures"
    return Trial(name, [fold], lambda _: fit)


def networks(progress: Progress) -> Trial | str:
    """A network for each fold, and in the end their mean."""
    if lacking := progress.too_little_data():
        return lacking
    if progress.leader.folds[0].simulator is not None:
        return "The leader has learned from a simulator"
    folds, tried = progress.nonlinear.folds, progress.simulated
    if isinstance(tried, Task) and (tried.simulated or tried.train is not folds[0].train):
        folds = (tried,)
    if progress.is_good_enough and not folds[0].simulated:
        return "The leader is good enough"
    if len(folds) == 1:
        network = Neural(progress.room)
        return Trial(describe(network), folds, partial(fit_dictionary, dictionary=network))
    network = Neural(progress.room, steps=SHARED_STEPS // len(folds))
    return replace(trial_of(progress.nonlinear, network), name="networks", combine=_mean)


def _mean(trial: Trial) -> Fit:
    fits = [trial.fitted(fold) for fold in range(len(trial.folds))]
    return averaged_networks(trial.folds[0], fits[0][0], [matrices for _, matrices in fits])


CANDIDATES: dict[str, Callable[[Progress], Trial | str]] = {
    "Polynomial(2)": partial(polynomial, 2),
    "Polynomial(3)": partial(polynomial, 3),
    "Compressed": compressed,
    "sums over futures": futures,
    "Neural": networks,
}


def fit_automatically(task: Task) -> Model:
    """Start from a linear model, and let each candidate in turn try to beat the leader."""
    progress = Progress(task, [fold.judge for fold in task.folds], trial_of(task, Polynomial(1)))
    record = []
    for name, candidate in CANDIDATES.items():
        trial = candidate(progress)
        if isinstance(trial, str):
            record.append(Choice(f"candidate {name}", "skipped", trial))
            continue
        progress.leader, choice = best_trial(name, (progress.leader, trial), progress.judges)
        outcome = "took the lead" if progress.leader is trial else "lost"
        record.append(Choice(f"candidate {name}", outcome, choice.reason))
    winner, fold = progress.leader, progress.leader.folds[0]
    record.append(Choice("dictionary", winner.name, "No later candidate beat it"))
    if fold.doubts is not None:
        error = winner.errors(progress.judges[:1]).by_channel.mean()
        record += report_misses(task.everything, fold.doubts, error)
        record += report_few_readings(task.everything, fold.doubts)
    return finished(replace(fold, choices=(*fold.choices, *record)), winner.final())[0]
