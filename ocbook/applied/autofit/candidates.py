"""The automatic fit: one list of candidates, from cheap to costly, and the loop over it.

A candidate is a function of the search so far. It returns a ``Trial``, or why it does not apply.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from ocbook.applied.autofit.comparison import EXACT, GOOD_ENOUGH
from ocbook.applied.autofit.cross_validation import Trial, best_trial
from ocbook.applied.autofit.dictionary_fits import (
    affordable,
    averaged_networks,
    fit_dictionary,
    is_learned,
)
from ocbook.applied.autofit.dictionary_window import with_dictionary_window
from ocbook.applied.autofit.finishing import finished
from ocbook.applied.autofit.gaps import report_few_readings, report_misses
from ocbook.applied.autofit.new_runs import drift
from ocbook.applied.autofit.scorer import Scorer
from ocbook.applied.autofit.setup import Fit, Setup
from ocbook.applied.autofit.simulation import sums_over_futures, with_simulator
from ocbook.applied.autofit.simulator import obstacle
from ocbook.core.dictionaries import Compressed, Dictionary, Neural, Polynomial, describe
from ocbook.core.models.choices import Choice
from ocbook.core.models.koopman import Model

SHORTEST = 10  # time scales in all the runs, below which nothing can vouch for a costly model
SETTLED = 5e-5  # an error from new starts that is not worth a second of simulating
SHARED_STEPS = 1500  # of training, where several networks are averaged


@dataclass(eq=False)
class Progress:
    """The search so far.

    Attributes:
        setup: The runs, with the window that suits a linear model.
        scorers: One for each fold. They start every candidate's forecasts at the same samples.
        leader: The best candidate so far.
    """

    setup: Setup
    scorers: list[Scorer]
    leader: Trial

    @cached_property
    def nonlinear(self) -> Setup:
        """The runs, with the window that suits a dictionary."""
        return with_dictionary_window(self.setup)

    @cached_property
    def room(self) -> int:
        """How many observables the samples can support."""
        return affordable(self.nonlinear.holding_out().samples)[1]

    @property
    def is_good_enough(self) -> bool:
        """Whether the leader leaves no channel an error that is worth a search."""
        return bool(self.leader.errors(self.scorers[:1]).by_channel.max() <= GOOD_ENOUGH)

    @cached_property
    def simulated(self) -> Setup | str:
        """The first fold after a simulator has been tried on it, or why none was."""
        fold = self.nonlinear.holding_out()
        rival = self.leader.model()
        if reason := self.too_little_data() or obstacle(fold):
            return reason
        if self.is_good_enough and drift(rival, fold.samples, fold.generator()) <= SETTLED:
            return "The leader is good enough"
        found, scorer = with_simulator(fold, self.scorers[0], rival, len(self.scorers))
        if scorer is not self.scorers[0]:
            self.scorers = [scorer]
        return found

    @property
    def leader_used_simulator(self) -> bool:
        """Whether the leader has learned from a simulator."""
        return self.leader.folds[0].simulator is not None

    @property
    def improved(self) -> Setup | None:
        """The first fold, if a simulator has cleaned its runs or added to them."""
        if isinstance(fold := self.simulated, str):
            return None
        cleaned = fold.train is not self.nonlinear.holding_out().train
        return fold if cleaned or fold.simulated else None

    @property
    def has_simulated_runs(self) -> bool:
        """Whether a simulator has earned the right to add runs."""
        return bool(self.improved and self.improved.simulated)

    def too_little_data(self) -> str:
        """Why no costly model can be fitted, if that is so."""
        windows = self.setup.everything.windows
        if self.room < 1:
            return "The samples are too few"
        if len(windows.pairs) < SHORTEST * windows.time_scales.max():
            return f"The runs last under {SHORTEST} time scales in all"
        return ""


def trial_of(setup: Setup, dictionary: Dictionary) -> Trial:
    """A dictionary on each fold."""
    fit = partial(fit_dictionary, dictionary=dictionary)
    return Trial(describe(dictionary), setup.folds, fit, learned=is_learned(dictionary))


def polynomial(degree: int, progress: Progress) -> Trial | str:
    """Monomials. They are nearly free to try, and may be exact."""
    if float(progress.leader.errors(progress.scorers[:1])) <= EXACT:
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
    if progress.leader_used_simulator:
        return "The leader has learned from a simulator"
    if not progress.has_simulated_runs and progress.is_good_enough:
        return "The leader is good enough"
    folds = (progress.improved,) if progress.improved else progress.nonlinear.folds
    if len(folds) == 1:
        network = Neural(progress.room)
        return Trial(describe(network), folds, partial(fit_dictionary, dictionary=network))
    network = Neural(progress.room, steps=SHARED_STEPS // len(folds))
    return replace(trial_of(progress.nonlinear, network), name="networks", combine=_mean)


def _mean(trial: Trial) -> Fit:
    fits = [trial.fitted(fold) for fold in range(len(trial.folds))]
    return averaged_networks(trial.folds[0], fits[0][0], [matrices for _, matrices in fits])


Candidate = Callable[[Progress], Trial | str]
CANDIDATES: dict[str, Candidate] = {
    "Polynomial(2)": partial(polynomial, 2),
    "Polynomial(3)": partial(polynomial, 3),
    "Compressed": compressed,
    "sums over futures": futures,
    "Neural": networks,
}


def fit_automatically(setup: Setup, candidates: Mapping[str, Candidate] = CANDIDATES) -> Model:
    """Start from a linear model, and let each candidate in turn try to beat the leader."""
    progress = Progress(
        setup, [fold.scorer for fold in setup.folds], trial_of(setup, Polynomial(1))
    )
    record = []
    for name, candidate in candidates.items():
        trial = candidate(progress)
        if isinstance(trial, str):
            record.append(Choice(f"candidate {name}", "skipped", trial))
            continue
        progress.leader, choice = best_trial(name, (progress.leader, trial), progress.scorers)
        outcome = "took the lead" if progress.leader is trial else "lost"
        record.append(Choice(f"candidate {name}", outcome, choice.reason))
    winner = progress.leader
    fold = progress.leader.folds[0]
    record.append(Choice("dictionary", winner.name, "No later candidate beat it"))
    if fold.imputation_errors is not None:
        error = winner.errors(progress.scorers[:1]).mean
        record += report_misses(setup.everything, fold.imputation_errors, error)
        record += report_few_readings(setup.everything, fold.imputation_errors)
    return finished(replace(fold, choices=(*fold.choices, *record)), winner.final())[0]
