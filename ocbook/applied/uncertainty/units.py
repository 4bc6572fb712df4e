"""Between the user's units and those of a model that takes logarithms."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ocbook.core.base import Array
from ocbook.core.models.forecaster import Forecaster


def logged(model: Forecaster, values: Array, names: Sequence[str]) -> Array:
    """(..., channels) values in the model's units. One with no logarithm becomes very negative."""
    logs = model.preprocessing.logs
    if not logs:
        return values
    floor = [1e-300 if logs.get(name) == 0 else -np.inf for name in names]
    return model.preprocessing.logged(np.maximum(values, floor), names)


def log_slopes(model: Forecaster, values: Array, names: Sequence[str]) -> Array:
    """The user's units per unit of the model's, at these values in the user's units."""
    knees = np.array([model.preprocessing.logs.get(name, np.nan) for name in names])
    return np.where(np.isnan(knees), 1, np.hypot(values, knees))
