"""Say in plain words whether a model beats the baselines."""

from __future__ import annotations

import numpy as np
import scipy

from ocbook._base import Array, listed
from ocbook.report.baselines import CURVE, HOLD, LINEAR, MEAN, MODEL, Comparison

CLEARLY = 0.95  # the model's root-mean-square error must be below this share of the baseline's
CHANCE = 0.025  # of so steady a lead arising by luck
ROUNDING = 1e-14  # squared errors below this, in training variances, are all equally good
SIMPLE = (HOLD, CURVE, MEAN)


def verdict(comparison: Comparison) -> tuple[str, ...]:
    """A headline, then a paragraph each on the states, the outputs and any weak channels."""
    if not (groups := comparison.groups):
        return ("The model is no better than a baseline.", "No channel varies in the test runs.")
    sums = {method: _by_trial(comparison, method) for method in comparison.predicted}
    r2 = comparison.to_frame().loc[MODEL]
    paragraphs, unbeaten, weak = [], {}, []
    for group, columns in groups.items():
        leads = {rival: _lead(sums[MODEL], sums[rival], columns) for rival in (*SIMPLE, LINEAR)}
        unbeaten[group] = [rival for rival, (_, sure) in leads.items() if not sure]
        paragraphs.append(_paragraph(group, r2[group], leads, len(sums[MODEL])))
        if not set(unbeaten[group]) & set(SIMPLE):
            weak += [
                repr(comparison.names[j])
                for j in columns
                if not all(_lead(sums[MODEL], sums[rival], [j])[1] for rival in SIMPLE)
            ]
    if weak:
        paragraphs.append(
            f"Taken alone, these channels are forecast no better than by a baseline: "
            f"{listed(tuple(weak))}."
        )
    return (_headline(unbeaten), *paragraphs)


def _by_trial(comparison: Comparison, method: str) -> Array:
    """Summed squared errors, (trials, channels)."""
    trial = comparison.trial
    squares = np.nan_to_num(comparison.squares(method) + ROUNDING)
    return np.column_stack([np.bincount(trial, column) for column in squares.T])


def _lead(ours: Array, theirs: Array, columns: Array | list[int]) -> tuple[float, bool]:
    """The ratio of the errors, and whether it is low both overall and from trial to trial."""
    ours, theirs = ours[:, columns].sum(axis=1), theirs[:, columns].sum(axis=1)
    ratio = float(np.sqrt(ours.sum() / theirs.sum()))
    gains = np.log(theirs[ours > 0] / ours[ours > 0])  # a trial may have no readings
    if ratio >= CLEARLY or len(gains) < 3:
        return ratio, False
    margin = scipy.special.stdtrit(len(gains) - 1, 1 - CHANCE) * gains.std(ddof=1)
    return ratio, bool(gains.mean() * np.sqrt(len(gains)) > margin)


def _headline(unbeaten: dict[str, list[str]]) -> str:
    standing = {
        group: "beats every baseline"
        if not rivals
        else f"is no better than {LINEAR if rivals == [LINEAR] else 'a baseline'}"
        for group, rivals in unbeaten.items()
    }
    if len(set(standing.values())) == 1:
        return f"The model {standing.popitem()[1]}."
    return "The model {states} for the states, and {outputs} for the outputs.".format(**standing)


def _paragraph(group: str, r2: float, leads: dict[str, tuple[float, bool]], trials: int) -> str:
    level = [rival for rival, (ratio, _) in leads.items() if ratio >= CLEARLY]
    unsure = [rival for rival, (ratio, sure) in leads.items() if ratio < CLEARLY and not sure]
    text = f"Forecasts of the {group} have r² = {r2_text(r2)}"
    text += ", so most of their variation is unexplained." if r2 < 0.5 else "."
    if level:
        text += f" They are no better than {_either(level)}."
    if unsure:
        text += (
            f" Their lead over {_either(unsure)} could be chance, with only {trials} "
            f"trial{'s' * (trials > 1)} to judge by."
        )
    if level == [LINEAR] and not unsure:
        text += " They beat the other baselines, so a linear model is as good as any found here."
    if not level and not unsure:
        best = max(leads, key=lambda rival: leads[rival][0])
        share = f"{100 * leads[best][0]:.2g} %" if leads[best][0] > 1e-3 else "under 0.1 %"
        text += f" Their error is {share} of that of the best baseline, {best}."
    return text


def _either(rivals: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(rivals[:-1]), rivals[-1]]))


def r2_text(r2: float) -> str:
    """Three decimals, or four near 1, and a power of ten for a forecast that diverged."""
    text = f"{r2:z.{4 if r2 > 0.999 else 3}f}" if r2 > -1000 else f"{r2:.0e}"
    return text.replace("-", "−")
