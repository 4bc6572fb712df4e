"""Tell a drifting sensor from a plant that integrates."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ocbook.applied.autofit.law_folds import HOPELESS
from ocbook.applied.autofit.structure import Structures
from ocbook.applied.simulator.record import Record
from ocbook.applied.simulator.subspace import without_trend
from ocbook.core.models.choices import Choice


def without_drift(structures: Structures, hidden: int | None) -> tuple[Structures, Choice | None]:
    """The search on runs less a straight line, if that does the work of a lasting mode.

    Such a mode would forecast a ramp for ever, and leave the plant without a steady gain.
    """
    trials = structures.trials
    linear = structures.linear(hidden)
    if not (trials.record.v.size and structures.lasting(linear)):
        return structures, None

    def level(record: Record) -> Record:
        return without_trend(record, structures.depth)

    validation = trials.validation and level(trials.validation)
    trials = replace(trials, record=level(trials.record), validation=validation)
    other = replace(structures, trials=trials, tried={})
    rival = other.linear(hidden)
    errors = np.array([float(rival.errors), float(linear.errors)])
    if other.lasting(rival) or errors[0] > HOPELESS * errors[1]:
        return structures, None
    reason = "Error of a linear law: {:.3g} without it; {:.3g} with it and a mode that never decays"
    return other, Choice("drift", "a straight line was removed", reason.format(*errors))
