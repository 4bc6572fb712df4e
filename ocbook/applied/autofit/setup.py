"""Set a fit up: the runs to learn from, the runs to choose by, and the user's options."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ocbook.applied.autofit.checks import fewest_readings, require_steps
from ocbook.applied.autofit.comparison import Errors, Selected, select
from ocbook.applied.autofit.folds import folded
from ocbook.applied.autofit.gaps import completed, with_gaps_filled
from ocbook.applied.autofit.scorer import MOST_STEPS, Scorer
from ocbook.applied.simulator.state_space import StateSpaceModel
from ocbook.core.base import Array, require_count
from ocbook.core.data.matching import matched, require_trajectories
from ocbook.core.data.preprocessing import Preprocessing
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows
from ocbook.core.fitting.samples import Matrices, Samples
from ocbook.core.models.choices import Choice
from ocbook.core.models.results import History

FOLDS = 5
EVIDENCE = 300  # time scales of held-out samples, from which a further fold adds little


@dataclass(frozen=True, eq=False)
class Fit:
    """Matrices, how they came about, and how to solve again with the runs that were held out."""

    matrices: Matrices
    choices: tuple[Choice, ...] = ()
    history: History | None = None
    again: Callable[[], Fit] | None = None

    def then(self, matrices: Matrices, *choices: Choice) -> Fit:
        """The fit after a further decision."""
        return replace(self, matrices=matrices, choices=self.choices + choices)


@dataclass(frozen=True, eq=False)
class Setup:
    """One call of a fitting function.

    Attributes:
        everything: All the training samples, which the last solve uses.
        train: The runs that candidates are fitted to: all of them, or those not held out.
        validation: The runs that choose, if there are any besides ``train``.
        held_out, fold: Whether those were taken from the training runs, and in which fold.
        free_window: Whether the fit may choose the window.
        simulator: A small nonlinear model that forecasts far better than the quick dictionaries.
        simulated: ``train`` and ``validation`` with simulated runs added, if there are any.
        reach: The most samples ahead that a forecast can be judged. Growth and feedback limit it.
        grows: Whether a linear model of the runs really grows.
        rest: A resting point that the user knows, by channel name.
        choices: What was decided before any dictionary was fitted.
        imputation_errors: The error of each state's guesses, in its variances, if any were made.
    """

    everything: Samples
    train: Trajectories
    validation: Trajectories | None
    held_out: bool = False
    fold: int = 0
    free_window: bool = False
    automatic: bool = True
    stable: bool | None = None
    seed: int = 0
    device: str = "cpu"
    progress: bool = False
    simulator: StateSpaceModel | None = None
    simulated: tuple[Samples, Samples] | None = None
    reach: float = np.inf
    grows: bool = False
    rest: Mapping[str, float] | None = None
    choices: tuple[Choice, ...] = ()
    imputation_errors: Array | None = None

    def __post_init__(self) -> None:
        require_count("seed", self.seed, least=0)
        if not isinstance(self.stable, bool | None):
            raise ValueError(f"stable must be True, False or None, but is {self.stable!r}.")

    @classmethod
    def of(
        cls,
        train: Trajectories,
        validation: Trajectories | None,
        delays: int = 1,
        stride: int = 1,
        preprocessing: Preprocessing | None = None,
    ) -> Setup:
        """The setup for these runs, once they are checked and their missing states are guessed."""
        require_trajectories("train", train)
        if validation is not None:
            validation = matched(validation, train, "validation", "train")
            validation = validation if train.output_names else validation.without_outputs()
        train, validation, choices, imputation_errors = completed(
            train, validation, preprocessing or Preprocessing()
        )
        samples = Samples.of(train, delays, stride, preprocessing)
        require_steps("training", samples.windows)
        if validation is not None:
            require_steps("validation", Windows.of(validation, delays, stride, preprocessing))
        return cls(samples, train, validation, choices=choices, imputation_errors=imputation_errors)

    def on(self, train: Trajectories, validation: Trajectories | None) -> Setup:
        """The same setup for another version of its runs."""
        everything = self.everything if self.held_out else self.samples_of(train)
        return replace(self, everything=everything, train=train, validation=validation)

    @cached_property
    def folds(self) -> tuple[Setup, ...]:
        """Copies that each hold out another fifth of the runs, until there is enough evidence.

        A setup with validation runs, or with too little to hold any out, is its own only fold.
        """
        windows = self.everything.windows
        if self.validation is not None or len(windows.pairs) < 4 * FOLDS:
            return (self,)
        folds: list[Setup] = []
        for pieces in folded(self.train, FOLDS, self.seed, windows.delays - 1):
            parts = [self.train.pieces(part) for part in pieces]
            if min(max(part.lengths) for part in parts) <= windows.start + windows.stride:
                continue
            train, validation = (part.at_least(windows.delays) for part in parts)
            fold = replace(self, train=train, validation=validation, held_out=True, fold=len(folds))
            left = fold.samples.windows
            read = (2 * fewest_readings(left) >= fewest_readings(windows)).all()
            driven = (left.u.std(axis=0) >= windows.u.std(axis=0) / 4).all()
            if read and driven:
                folds.append(fold)
            held = sum(sum(each.validation.lengths) for each in folds if each.validation)
            if held >= EVIDENCE * windows.time_scales.max():
                break
        return tuple(folds) or (self,)

    def holding_out(self) -> Setup:
        """The first of the folds."""
        return self.folds[0]

    def samples_of(self, runs: Trajectories) -> Samples:
        """Other runs, in the coordinates of this setup."""
        return replace(self.everything, windows=self.everything.windows.over(runs))

    @cached_property
    def samples(self) -> Samples:
        """What candidates are fitted to."""
        if self.simulated:
            return self.simulated[0]
        return self.samples_of(self.train) if self.held_out else self.everything

    @cached_property
    def filled(self) -> tuple[Samples, tuple[Choice, ...]]:
        """The same with no reading missed, as a learned dictionary needs them."""
        return with_gaps_filled(self.samples, self.generator())

    def generator(self) -> np.random.Generator:
        """Fresh random numbers, which differ between folds and between stages."""
        return np.random.default_rng([self.seed, len(self.everything.fixed.features), self.fold])

    @cached_property
    def scorer(self) -> Scorer:
        """The scorer of dictionaries and their settings, which could overfit."""
        scorer = self._scorer(self.validation)
        if self.simulated:
            windows = self.simulated[1].windows
            scorer = Scorer.of(windows, "validation and simulated", scorer.time_scale)
        return scorer.within(0 if self.everything.fits_readout_alone else self.reach)

    @cached_property
    def training_scorer(self) -> Scorer:
        """The scorer of corrections to K. They fit nothing, and a held-out fifth can miss them."""
        return self._scorer(None if self.held_out else self.validation)

    @cached_property
    def whole_runs(self) -> Scorer:
        """The scorer of forecasts from the start of each training run to its end."""
        longest = self.everything.windows.remaining.max()
        return replace(self._scorer(None), horizon=int(min(longest, MOST_STEPS)))

    def _scorer(self, runs: Trajectories | None) -> Scorer:
        samples = self.everything if runs is None else self.samples_of(runs)
        name = "training" if runs is None else "validation"
        slowest = self.everything.windows.time_scales.max()
        return Scorer.of(replace(samples.windows, lead=0), name, slowest)

    def errors(self, matrices: Matrices) -> Errors:
        """The validation errors."""
        return self.scorer.compared(self.everything.model(matrices))

    def best(
        self,
        decision: str,
        candidates: Iterable[tuple[str, Matrices]],
        scorer: Scorer,
        clearly: bool = True,
    ) -> Selected[Matrices]:
        """The first candidate unless a later one beats it, or without ``clearly``, the best."""

        def error(matrices: Matrices) -> Errors | float:
            errors = scorer.compared(self.everything.model(matrices))
            return errors if clearly else float(errors)

        return select(decision, candidates, error, scorer.evidence)
