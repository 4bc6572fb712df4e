"""The models that a report tries, from cheap to costly, and its choice among them."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ocbook.analysis.scores import windows_to_judge
from ocbook.choosing.direct import fit_direct
from ocbook.choosing.judge import Judge, Selected, select
from ocbook.choosing.state_space import fit_state_space
from ocbook.choosing.task import GOOD_ENOUGH
from ocbook.choosing.window import judge_of_models
from ocbook.data.trajectories import Trajectories
from ocbook.data.windows import Windows
from ocbook.dictionaries import Polynomial
from ocbook.models.choices import Choice, Choices
from ocbook.models.forecaster import Forecaster
from ocbook.report import refitting

DMD, ARX, DELAYED = "linear DMD", "linear ARX", "linear, with delays"
# Validation errors, in training variances, below which a costlier fit is not worth the wait.
NEEDS_NO_DELAYS, NEEDS_NO_SHOOTING = 2e-3, 1e-6
MANY = 20_000  # training samples, from which only one default fit is tried
SETTLED = {"scale", "candidate", "window", "dictionary"}  # decisions that a second fit inherits
linear = partial(fit_direct, dictionary=Polynomial(1))


@dataclass
class Contest:
    """Candidates fitted to ``train``, each with its warnings and the recipe that made it."""

    train: Trajectories
    validation: Trajectories
    options: dict[str, Any]  # of fit_direct
    horizon: int | None
    progress: bool
    models: dict[str, Forecaster] = field(default_factory=dict)
    recipes: dict[str, Callable[..., Forecaster]] = field(default_factory=dict)
    warned: dict[str, list[str]] = field(default_factory=dict)
    least: float = np.inf

    def winner(self) -> Selected[Forecaster]:
        """Try whatever might help. Each candidate must beat those before it by more than chance."""
        driven, stand_in = bool(self.train.input_names), self.train.stand_in
        if not stand_in:
            self.enter(DMD, linear, 1)
        if driven or stand_in:
            self.enter(ARX, linear, "auto")
        # Two default fits are too slow for much data, and a window is no burden at a late start.
        only_one = stand_in or self.options["start"] or sum(self.train.lengths) > MANY
        windowed = stand_in or len(Windows.of(self.validation, 2).firsts) > 0
        if not (only_one and windowed):
            self.enter("default fit", fit_direct, 1)
        if windowed and (only_one or self.least > NEEDS_NO_DELAYS):
            if ARX not in self.models:
                self.enter(DELAYED, linear, "auto")
            if only_one or max(model.delays for model in self.models.values()) > 1:
                self.enter("default fit, best window", fit_direct, "auto")
        framed = self.options["start"] or self.train.conditions  # which that fit cannot take
        if driven and self.least > NEEDS_NO_SHOOTING and not framed:
            self.enter("state-space fit", fit_state_space)
        widest = max(self.models.values(), key=lambda model: model.delays)
        judge, models = self.judge(widest, self.validation), self.models.items()
        return select("candidate", models, judge, judge.evidence, judge.margin, -np.inf)

    def enter(self, label: str, fit: Callable[..., Any], delays: int | str | None = None) -> None:
        """Fit one candidate. Only the first is indispensable."""
        if self.progress and fit is not linear:
            news = f"Trying the {label}; the least validation error so far is {self.least:.2g}"
            print(news, file=sys.stderr, flush=True)
        given = self.options | {"delays": delays}
        options = {name: value for name, value in given.items() if value}
        recipe = partial(fit, **options, progress=False)
        train, validation = (
            part.at_least(delays if isinstance(delays, int) else 1)
            for part in (self.train, self.validation)
        )
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", UserWarning)
                model = recipe(train, validation=validation)
            self.least = min(self.least, self.judge(model, self.validation)(model))
        except ValueError as error:
            if not self.models:
                raise
            self.warned.setdefault("", []).append(f"The {label} was not possible. {error}")
            return
        self.models[label], self.recipes[label] = model, recipe
        self.warned[label] = [str(w.message) for w in caught if issubclass(w.category, UserWarning)]

    def judge(self, model: Forecaster, runs: Trajectories) -> Judge:
        """The library's judge of these runs, for windows as long as this model's."""
        windows_to_judge(model, runs.at_least(model.delays))  # the test will need measured starts
        judge = judge_of_models(self.train, runs, model.delays, model.framing)
        return judge.within(self.horizon or np.inf)

    def refitted(self, label: str, data: Trajectories) -> Forecaster:
        """A candidate fitted again to these runs, unless that goes wrong."""
        scored = self.models[label]
        again: Forecaster | str
        runs, has_network = data.at_least(scored.delays), refitting.has_network(scored)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # given once already
            if has_network:
                again = refitting.solved_again(scored, self.train, runs, self.options["rest"])
            else:
                again = self.recipes[label](runs, **refitting.settled(scored))
        if isinstance(again, str):
            last = Choice("all the data", "left as scored", again)
            return replace(scored, choices=Choices((*scored.choices, last)))
        judge = self.judge(max(scored, again, key=lambda model: model.delays), data)
        models = ("fitted again", again), ("left as scored", scored)
        margin = 1 if has_network else 0.5  # a mere correction must not do any harm
        found = select("all the data", models, judge, "Error on all the data", margin, GOOD_ENOUGH)
        anew = {choice.decision for choice in found.value.choices}
        kept = (each for each in scored.choices if each.decision in SETTLED - anew)
        return replace(found.value, choices=Choices((*kept, *found.value.choices, found.choice)))
