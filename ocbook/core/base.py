"""The array type, and the base of every immutable result."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

Array = NDArray[Any]


def read_only(values: Array) -> Array:
    """A copy that cannot be written to."""
    copy = np.array(values, order="C")
    copy.flags.writeable = False
    return copy


def require_count(name: str, value: object, least: int = 1) -> None:
    """Refuse anything but a whole number of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, but is {value!r}.")


class Immutable:
    """Base of frozen dataclasses: their arrays become read-only copies."""

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            if isinstance(value, np.ndarray):
                object.__setattr__(self, name, read_only(value))
            elif isinstance(value, tuple) and value and isinstance(value[0], np.ndarray):
                object.__setattr__(self, name, tuple(map(read_only, value)))


class Result(Immutable):
    """An immutable object that shows as a table. Declare it with ``repr=False``."""

    def to_frame(self) -> pd.DataFrame:
        """The contents as a pandas table."""
        raise NotImplementedError

    def _shown(self) -> pd.DataFrame:
        return self.to_frame()

    def _footnotes(self) -> tuple[str, ...]:
        return ()

    def __repr__(self) -> str:
        table = self._shown().to_string(max_rows=40, max_cols=12)
        return "\n".join([type(self).__name__, table, *self._footnotes()])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{escape(note)}</p>" for note in self._footnotes())
        return self._shown().to_html(max_rows=40, max_cols=12, border=0) + notes


def summary_table(rows: Mapping[str, object]) -> pd.DataFrame:
    """One labelled value per row."""
    import pandas as pd

    return pd.DataFrame({"value": dict(rows)}, dtype=object)


def listed(names: tuple[str, ...], most: int = 8) -> str:
    """Names on one line, shortened when there are many."""
    shown = ", ".join(names[:most])
    if len(names) > most:
        return f"{shown}, … ({len(names)} in all)"
    return shown or "none"
