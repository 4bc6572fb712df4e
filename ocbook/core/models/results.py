"""A forecast, and the course of a training."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ocbook.core.base import Array, Result
from ocbook.core.models.signature import Signature

if TYPE_CHECKING:
    import pandas as pd


class DivergenceWarning(RuntimeWarning):
    """A forecast left every plausible range."""


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Result):
    """Predicted samples. Row 0 is the last sample given, and a batch adds a leading axis.

    Attributes:
        time: Time since row 0, (steps + 1,).
        states: (steps + 1, n).
        outputs: (steps + 1, p).
        model, origin: What made it, and from what: windows and inputs, or an estimated state.
            Bands need both.
    """

    time: Array
    states: Array
    outputs: Array
    state_names: tuple[str, ...]
    output_names: tuple[str, ...]
    model: Signature | None = None
    origin: Any = None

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
