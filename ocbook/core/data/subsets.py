"""Bounded selections, which keep the cost of a step from growing with the data."""

from __future__ import annotations

from collections.abc import Sized
from math import ceil

import numpy as np

from ocbook.core.base import Array


def evenly(items: Sized, most: int) -> slice:
    """The slice that takes at most this many of the items, at a regular stride."""
    return slice(None, None, ceil(len(items) / most))


def at_random(rows: Array, most: int, seed: int | np.random.Generator = 0) -> Array:
    """At most this many of the rows. A regular stride could lock onto the length of the runs."""
    if len(rows) <= most:
        return rows
    return np.random.default_rng(seed).choice(rows, most, replace=False)
