"""Tell a drifting sensor from a plant that integrates."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ocbook.choosing.structure import Structures
from ocbook.choosing.trials import HOPELESS
from ocbook.fitting.record import Record
from ocbook.fitting.subspace import without_trend
from ocbook.models.choices import Choice


def without_drift(structures: Structures, hidden: int | None) -> tuple[Structures, Choice | None]:
    """The search on runs less a straight line, if that does the work of a lasting mode.

    Such a mode would forecast a ramp for ever, and leave the plant without a steady gain.
    """
    trials, linear = structures.trials, structures.linear(hidden)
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
