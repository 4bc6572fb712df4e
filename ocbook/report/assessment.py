"""Choose a model on validation runs, and judge it on test runs."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ocbook._base import Result, require_count
from ocbook.data.matching import matched, require_trajectories
from ocbook.data.trajectories import Trajectories
from ocbook.dictionaries import Futures, Kernels, Monomials, Network
from ocbook.models.choices import Choices
from ocbook.models.forecaster import Forecaster
from ocbook.models.koopman import Model
from ocbook.report import planning
from ocbook.report.candidates import ARX, DMD, Contest

if TYPE_CHECKING:
    import pandas as pd

    from ocbook.report.comparison import Comparison

LEAST_PAIRS, MOST_CHANNELS, MOST_VALUES = 12, 1000, 10_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(Result):
    """A chosen model and how it fares on test runs. It shows as a table of n-step r².

    Attributes:
        model: Fitted to ``train`` and chosen on ``validation``. With a separate test recording,
            it is then fitted again to both.
        verdict: A headline and a few paragraphs, in plain words. The last says what to do next.
        useful_horizon: How far ahead the model beats the simple baselines, in the data's time
            units. It is 0 unless the verdict is to use the model.
        notes: What else a reader must know, such as channels that could not be scored.
        candidates: Each model tried, with its size and validation error.
        horizon: The most steps that any scored forecast ran.
        comparison: The forecasts of the model and the baselines.

    >>> found = oc.assess(oc.systems.FiniteClosure().simulate(40), progress=False)
    >>> found.model.size, found.horizon
    (10, 20)
    """

    model: Forecaster
    data: Trajectories
    train: Trajectories
    validation: Trajectories
    test: Trajectories
    verdict: tuple[str, ...]
    useful_horizon: float
    notes: tuple[str, ...]
    candidates: pd.DataFrame
    horizon: int
    comparison: Comparison
    _contest: Contest

    def to_frame(self) -> pd.DataFrame:
        """The n-step r² of the model and of each baseline."""
        return self.comparison.to_frame()

    def _shown(self) -> pd.DataFrame:
        return self.comparison._shown()

    def refitted(self) -> Forecaster:
        """The chosen candidate fitted again to all of ``data``: the model that the command saves.

        A network is kept, and only the matrices are solved again. If the result is worse than
        ``model``, that is returned instead. The last of the result's ``choices`` says which.

        >>> found = oc.assess(oc.systems.FiniteClosure().simulate(40), progress=False)
        >>> found.refitted().choices.to_frame()["outcome"].iloc[-1]
        'fitted again'
        """
        if self.model.choices.entries[-1].decision == "all the data":
            return self.model
        return self._contest.refitted(str(self.candidates.chosen.idxmax()), self.data)


def assess(
    data: Trajectories,
    *,
    test: Trajectories | None = None,
    horizon: int | None = None,
    start: int | None = None,
    rest: Mapping[str, float] | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Assessment:
    """What ``ocbook report`` does: split the runs, choose a model and compare it with baselines.

    Half the runs train the candidates, from linear models to networks, and a quarter choose among
    them. On the last quarter, the chosen model forecasts the same samples as the baselines, such
    as the last value, the mean curve and the nearest training runs. Replicates stay together.

    Args:
        data: All the runs. One or two runs are cut in time.
        test: Another recording to judge on. The model is then fitted to all of ``data``.
        horizon: Steps to forecast before starting afresh from the data. By default it covers
            three of the slowest time constant, and whole runs of up to 500 steps if there are many.
        start: The sample of each run that forecasts begin from. By default, once the runs differ.
        rest: A known resting point, as in ``fit_direct``.
        seed: Fixes the split and the fits.
        progress: Print a line to standard error as each costly candidate starts.

    >>> oc.assess(oc.systems.FiniteClosure().simulate(40), progress=False).verdict[0]
    'Use this model: it beats every baseline.'
    """
    # These import pandas, which is slow.
    from ocbook.report.comparison import compare
    from ocbook.report.scales import chosen_scale
    from ocbook.report.verdict import caveats, verdict

    require_assessable(data)
    require_count("seed", seed, least=0)
    require_count("horizon", 1 if horizon is None else horizon)
    second = test is not None
    if test is None:
        train, validation, test = planning.split(data.at_least(2), (2, 1, 1), seed)
    else:
        test = matched(test, data, "test", "data").at_least(2)
        train, validation = planning.split(data.at_least(2), (3, 1), seed)
    start = planning.first_start(train, validation, test, start)
    options = {"start": start, "rest": rest, "seed": seed}
    contest = Contest(train, validation, options, horizon, progress)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        contest.options["log"], scale = chosen_scale(contest, test)
        found = contest.winner()
        chosen, linear = found.choice.outcome, ARX if ARX in contest.models else DMD
        choices = Choices((*scale, found.choice, *found.value.choices))
        contest.models[chosen] = replace(found.value, choices=choices)
        # Another recording is new to all of the data, so it can judge the model that is saved.
        known = data.at_least(2) if second else train
        final = {
            label: contest.refitted(label, known) if second else contest.models[label]
            for label in dict.fromkeys((chosen, linear))
        }
        sets = planning.sets_of(data, known, test)
        slowest = planning.slowest_time(final[chosen], known)
        horizon = horizon or planning.default_horizon(test, len(set(sets.values())), slowest)
        comparison = compare(final[chosen], (linear, final[linear]), known, test, horizon, sets)
    said = (str(w.message) for w in caught if issubclass(w.category, UserWarning))
    notes = [*caveats(data, known, comparison, slowest), *contest.warned[chosen]]
    notes += [*contest.warned.get("", ()), *said]
    return Assessment(
        final[chosen],
        data,
        train,
        validation,
        test,
        *verdict(comparison),
        tuple(dict.fromkeys(notes)),
        _table(contest.models, found.errors, chosen),
        int(comparison.ahead.max()),
        comparison,
        contest,
    )


def require_assessable(data: Trajectories) -> None:
    """Refuse data too small to split three ways, or too large for a report."""
    require_trajectories("data", data)
    channels = sum(map(len, (data.state_names, data.output_names, data.input_names)))
    channels -= len(data.state_names) * data.stand_in
    samples = sum(data.lengths)
    if channels > MOST_CHANNELS or samples * channels > MOST_VALUES:
        raise ValueError(
            f"The data has {samples:,} samples of {channels:,} channels; a report's limits are "
            f"{MOST_CHANNELS:,} channels and {MOST_VALUES:,} values. Use fewer runs or channels."
        )
    if samples - len(data) < LEAST_PAIRS:
        raise ValueError(
            f"The data has {samples - len(data)} pairs of successive samples. It takes at least "
            f"{LEAST_PAIRS} to fit, choose and test a model. Give more runs or longer ones."
        )


def _table(models: dict[str, Forecaster], errors: tuple[float, ...], chosen: str) -> pd.DataFrame:
    import pandas as pd

    kinds = {Monomials: "polynomial", Kernels: "compressed", Network: "neural", Futures: "futures"}

    def described(model: Forecaster) -> tuple[str, int | None]:
        if not isinstance(model, Model):
            return "nonlinear step", None
        added = ", ".join(kinds[type(phi)] for phi in model.features if len(phi))
        return added or "none", model.size

    table = pd.DataFrame(map(described, models.values()), list(models), ["observables", "size"])
    return table.assign(**{"validation error": errors, "chosen": table.index == chosen})
