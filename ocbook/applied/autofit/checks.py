"""What the samples cannot support is refused."""

from __future__ import annotations

import numpy as np

from ocbook.core.base import Array
from ocbook.core.data.windows import Windows
from ocbook.core.dictionaries import Compressed, Dictionary
from ocbook.core.fitting.samples import Samples

MOST_ROWS = 6000


def require_steps(runs: str, windows: Windows) -> None:
    """Refuse runs that are too short for one step of K, or a window too large for memory."""
    _refuse_size(windows.delays * windows.x.shape[1] + 1, "The states and their delays")
    if not len(windows.pairs):
        raise ValueError(
            f"No {runs} run has the {windows.start + 1 + windows.stride} samples that one step "
            f"needs with delays={windows.delays} and stride={windows.stride}. Give longer runs or "
            f"use {'an earlier start' if windows.start >= windows.delays else 'fewer delays'}."
        )


def added_by(samples: Samples, dictionary: Dictionary) -> int:
    """How many observables this adds. Refuse it, unbuilt, if memory cannot hold them."""
    if not isinstance(dictionary, Dictionary):
        raise TypeError(
            f"{dictionary!r} is not a dictionary. Give one such as Polynomial(3), Radial(30), "
            "Compressed(6), Neural(6) or Custom(functions)."
        )
    width = samples.seen_width
    added = dictionary.size(width)
    built = dictionary.centres if isinstance(dictionary, Compressed) else added
    _refuse_size(width + sum(map(len, samples.fixed.features)) + built + 1, repr(dictionary))
    return added


def require_room(samples: Samples, dictionary: Dictionary) -> None:
    """Refuse a dictionary with more unknowns than there are samples or readings."""
    windows = samples.windows
    unknowns = samples.width + added_by(samples, dictionary) + 1
    if len(windows.pairs) < unknowns + windows.stride * len(samples.inputs):
        raise ValueError(
            f"{dictionary!r} gives ψ {unknowns} rows, but the training runs hold only "
            f"{len(windows.pairs)} pairs of samples. Give more data or use a smaller dictionary."
        )
    for name, readings in zip(samples.outputs.names, fewest_readings(windows), strict=True):
        if readings < unknowns:
            raise ValueError(
                f"Output {name!r} has only {readings} usable training readings, but {dictionary!r} "
                f"gives ψ {unknowns} rows. Give more readings or use a smaller dictionary."
            )


def fewest_readings(windows: Windows) -> Array:
    """For each output, how many readings its worst-served row of W_h has."""
    readings = (~np.isnan(windows.outputs(windows.rows))).sum(axis=0)
    return readings.reshape(windows.stride, -1).min(axis=0)


def _refuse_size(rows: int, cause: str) -> None:
    if rows > MOST_ROWS:
        raise ValueError(
            f"{cause} would give ψ {rows:,} rows, too many for memory; the limit is "
            f"{MOST_ROWS:,}. Use fewer states or delays, or a dictionary such as Compressed(20)."
        )
