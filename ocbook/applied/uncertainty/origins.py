"""Where a forecast started, which its bands and the filter's covariances depend on."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable

import numpy as np

from ocbook.core.base import Array
from ocbook.core.data.windows import Windows


class Estimated(ABC):
    """An estimated start, which bands can repeat on other runs. See ``estimation.records``."""

    std: Array

    @abstractmethod
    def plan(self, windows: Windows, longest: int, steps: int) -> tuple[int, int, Hashable]:
        """The samples in a repeated record, how many records are affordable, and a key to them."""

    @abstractmethod
    def repeated(self, windows: Windows, rows: Array, samples: int, steps: int) -> Array:
        """The forecasts from estimates that end at these rows, and their ``std``."""


Origin = tuple[Array, Array] | Estimated  # the windows and inputs of a rollout, or an estimate


def age_groups(ages: Array | int) -> Array:
    """The group of each age in steps since a run began: 0, 1 to 2, 3 to 6, 7 to 14 and so on."""
    return np.frexp(ages + 1)[1] - 1
