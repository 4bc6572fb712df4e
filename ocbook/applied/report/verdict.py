"""Say whether to use a model, for what, how far ahead and what to do next."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ocbook.applied.report.comparison import CLEARLY, MODEL, ROUNDING, Comparison
from ocbook.applied.report.doses import left_out_errors, left_out_scores
from ocbook.applied.report.planning import doses_of, repeats_conditions
from ocbook.applied.report.standing import FEWEST, Standing, standing
from ocbook.applied.report.wording import POOR_FIT, counted, duration, r2_text, run_word
from ocbook.applied.uncertainty.baselines import BETWEEN, HOLD
from ocbook.core.base import Array, listed
from ocbook.core.data.trajectories import Trajectories

GOOD = 0.8  # the r² from which a baseline is worth using in the model's place


class Verdict(NamedTuple):
    """The fields of ``Assessment`` that bear these names."""

    verdict: tuple[str, ...]
    useful_horizon: float
    left_out: pd.DataFrame | None = None


def verdict(comparison: Comparison, train: Trajectories, data: Trajectories | None) -> Verdict:
    """A headline, paragraphs on the states, the outputs and the start, and advice.

    Doses are left out of ``data`` in turn, unless a second recording is the test.
    """
    if not (groups := comparison.groups):
        return Verdict(("This model is useless: no channel varies.", "Check the columns."), 0)
    squares = {m: np.nan_to_num(comparison.squares(m) + ROUNDING) for m in comparison.predicted}

    def standing_of(columns: Array | list[int]) -> Standing:
        return standing(comparison, {m: own[:, columns].sum(axis=1) for m, own in squares.items()})

    def named(columns: Iterable[int]) -> str:
        return listed(tuple(dict.fromkeys(comparison.names[j] for j in columns)), most=4)

    found = {group: standing_of(columns) for group, columns in groups.items()}
    paragraphs = []
    strong: list[int] = []
    for group, columns in groups.items():
        # Channels with no lead of their own are not recommended on the strength of the others.
        alone = {j: standing_of([j]) for j in columns if found[group].wins}
        good = [j for j, own in alone.items() if own.wins or own.leads] or [*columns]
        paragraph = _paragraph(comparison, group, named(good), found[group])
        if len(good) < len(columns):
            paragraph += f" It shows no clear lead for {named(np.setdiff1d(columns, good))}."
        paragraphs.append(paragraph)
        if found[group].wins:
            strong += good
    paragraphs.append(_start(comparison))

    runs = f"{run_word(comparison.test)}s"
    left_out = None
    more = f"record more {runs} that differ."
    if comparison.model.input_names:
        more = "record for longer, with more changes of the inputs."
    if strong:
        advice = f"forecast with the code at the end of the report, for {runs} like these."
        if len(strong) < sum(map(len, groups.values())):
            headline = f"Use this model for {named(strong)} only."
        elif all(comparison.linear in each.sure for each in found.values()):
            headline = "Use this model: it beats every baseline."
        else:
            headline = "Use this model: it beats the simple baselines."
            advice += (
                f" It is not clearly better than {comparison.linear}, so the system may be linear."
            )
        if doses_of(train) and repeats_conditions(train, comparison.test):
            headline += f" Keep to the recorded values of {listed(doses_of(train))}."
    else:
        if data and doses_of(data):
            headline, advice, left_out = _at_new_doses(comparison, data)
        else:
            headline, advice = _without_model(comparison, more)
        if any(each.leads for each in found.values()):
            headline = "Do not rely on this model yet: its lead could be chance."
            has_recipe = left_out is not None and left_out.min(axis=1).max() >= GOOD
            advice = f"{more} Until then, {advice}" if has_recipe else more
        advice += f" For a better model, see “{POOR_FIT}”."
    steps = min((each.steps for each in found.values() if each.wins), default=0)
    return Verdict((headline, *paragraphs, f"Next: {advice}"), steps * comparison.test.dt, left_out)


def _paragraph(comparison: Comparison, group: str, names: str, found: Standing) -> str:
    ratio = found.ratios[found.rival]
    share = f"{100 * ratio:.2g} %" if ratio > 1e-3 else "under 0.1 %"
    ahead = duration(found.steps * comparison.test.dt, comparison.test.time_unit)
    lead = f"{share} of that of the best simple forecast, {found.rival}."
    r2 = comparison.to_frame()[group].map(r2_text)
    scores = f"r² = {r2[MODEL]}, against {r2.get(found.rival, '0')}"
    if not (found.wins or found.leads):
        return f"Do not use it for {names}: it is not clearly better than {found.rival} ({scores})."
    if found.steps < comparison.ahead.max():
        limit = "."
        lead = f"{lead} That holds for the first {ahead}; whole forecasts have {scores}."
    else:
        limit = ", which is as far as it was tested."
    if not found.wins:
        count = counted(comparison.trials, "independent forecast")
        return f"Its error for {names} is {lead} With {count} to go by, that lead could be chance."
    if not found.leads:
        lead += " Still, most of the variation is unexplained."
    use = f"Use it to forecast {names} up to {ahead} ahead{limit}"
    return f"{use} Its error over all the {group} is {lead}"


def _start(comparison: Comparison) -> str:
    """When the tested forecasts began, in the table's own times, and what they knew."""
    test = comparison.test
    model = comparison.model
    run, sample = comparison.place(0)
    began = duration(test.time(run)[sample], test.time_unit)
    if len(comparison.starts) > len(test):
        began += ", or later"
    known = "the readings until then"
    if given := (*model.input_names, *test.conditions):
        known += f", plus {listed(given)}"
    return f"The forecasts start at {began}, knowing only {known}."


def _without_model(comparison: Comparison, more: str) -> tuple[str, str]:
    """The headline and the advice, where the test alone says whether a baseline will do."""
    scores = comparison.to_frame().drop([MODEL, comparison.linear])
    best = _simplest(scores)
    if scores.loc[best].min() >= GOOD and comparison.trials < FEWEST:
        count = counted(comparison.trials, "independent forecast")
        return f"Too few tests to tell what will do: {count}.", more
    # A test far from the training mean flatters every r², so its own variation must be explained.
    if comparison.centred_r2(best) < GOOD:
        return _useless(comparison, more)
    return _recommended(comparison, best, comparison.recipes[best], scores, "In the test")


def _at_new_doses(
    comparison: Comparison, data: Trajectories
) -> tuple[str, str, pd.DataFrame | None]:
    """The same from leaving each dose out in turn, and the scores that this gave."""
    errors = left_out_errors(comparison, data)
    doses = listed(doses_of(data))
    more = f"record more values of {doses}, between these."
    count = len({setting for _, setting in errors})
    if count < FEWEST:
        return f"Too few values of {doses} to tell what will do at a new one.", more, None
    scores = left_out_scores(errors)
    recipes = dict(scores.index)
    scores = scores.droplevel(1)
    best = _simplest(scores)
    if scores.min(axis=1).max() < GOOD:
        return *_useless(comparison, more), scores
    evidence = f"Leaving out {count} settings of {doses} in turn,"
    return *_recommended(comparison, best, recipes[best], scores, evidence), scores


def _simplest(scores: pd.DataFrame) -> str:
    """The first baseline that no other clearly beats, by the worse of its r²."""
    errors = np.sqrt(1 - scores.min(axis=1) + ROUNDING)
    return str(errors.index[np.argmax(CLEARLY * errors <= errors.min())])


def _useless(comparison: Comparison, more: str) -> tuple[str, str]:
    headline = "This model is useless: a simple guess does as well."
    if comparison.model.input_names:
        return headline, more
    return headline, "sample more often, or measure what else matters."


def _recommended(
    comparison: Comparison, best: str, recipe: str, scores: pd.DataFrame, evidence: str
) -> tuple[str, str]:
    run = run_word(comparison.test)
    logs = tuple(comparison.model.preprocessing.logs)
    if logs and best not in (HOLD, BETWEEN):
        recipe += f", working with the logarithm of {listed(logs)}"
    return (
        f"No model is needed: {best} will do.",
        f"to forecast a new {run}, {recipe}. {evidence} that gave "
        f"r² = {r2_text(scores.loc[best].min())}.",
    )
