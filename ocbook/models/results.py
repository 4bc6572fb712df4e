"""A forecast, and the course of a training."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ocbook._base import Array, Result

if TYPE_CHECKING:
    import pandas as pd

    from ocbook.data.windows import Windows
    from ocbook.models.forecaster import Forecaster


class DivergenceWarning(RuntimeWarning):
    """A forecast left every plausible range."""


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


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Result):
    """Predicted samples. Row 0 is the last sample given, and a batch adds a leading axis.

    Attributes:
        time: Time since row 0, (steps + 1,).
        states: (steps + 1, n).
        outputs: (steps + 1, p).
        model, origin: What made it, and from what. Bands need both.
    """

    time: Array
    states: Array
    outputs: Array
    state_names: tuple[str, ...]
    output_names: tuple[str, ...]
    model: Forecaster | None = None
    origin: Origin | None = None

    def to_frame(self) -> pd.DataFrame:
        """One row per sample and one column per channel, indexed by time, and run in a batch."""
        import pandas as pd

        values = np.concatenate([self.states, self.outputs], axis=-1)
        index = pd.Index(self.time, name="time")
        if values.ndim == 3:
            index = pd.MultiIndex.from_product([pd.RangeIndex(len(values), name="run"), index])
        columns = [*self.state_names, *self.output_names]
        table = pd.DataFrame(values.reshape(len(index), -1), index, columns)
        return without_repeats(table)


def without_repeats(table: pd.DataFrame) -> pd.DataFrame:
    """One column for a channel that is both a state and an output, if the two agree."""
    same = [
        np.allclose(table[name].T, table.iloc[:, j], equal_nan=True) for j, name in enumerate(table)
    ]
    return table.loc[:, ~(table.columns.duplicated() & same)]


@dataclass(frozen=True, eq=False, repr=False)
class History(Result):
    """Training loss and validation error at the steps where they were recorded."""

    step: Array
    loss: Array
    validation: Array

    def to_frame(self) -> pd.DataFrame:
        """One row per recorded step."""
        import pandas as pd

        return pd.DataFrame(vars(self)).set_index("step")
