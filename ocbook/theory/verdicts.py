"""The one kind of result that every check returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Literal

import numpy as np

from ocbook.core.base import Result

if TYPE_CHECKING:
    import pandas as pd

Verdict = Literal["holds", "fails", "hypothesis not met", "undecided"]
Finding = tuple[Verdict, float, float, str]  # the fields of a Check that follow its source


@dataclass(frozen=True, repr=False)
class Check(Result):
    """The verdict on one statement. In an ``if`` or ``assert`` it is true only if it holds.

    Attributes:
        statement, source: What was tested, and where the paper says it.
        verdict: ``"holds"``, ``"fails"``, ``"hypothesis not met"`` or ``"undecided"``.
        residual, threshold: The statement fails when the residual exceeds the threshold.
            Both are NaN if there was nothing to measure.
        note: What was found, or what stood in the way.
    """

    statement: str
    source: str
    verdict: Verdict
    residual: float = np.nan
    threshold: float = np.nan
    note: str = ""

    def __bool__(self) -> bool:
        return self.verdict == "holds"

    def to_frame(self) -> pd.DataFrame:
        """One row, as in ``Checks``."""
        return Checks((self,)).to_frame()

    def _repr_html_(self) -> str:
        return Checks((self,))._repr_html_()


@dataclass(frozen=True, repr=False, init=False)
class Checks(Result):
    """Several checks. Loop over them, or look one up by its label.

    Args:
        checks: They are labelled by their sources, or by the keys of a dict.

    >>> system = oc.systems.FiniteClosure()
    >>> checks = oc.theory.Checks({"exact": oc.theory.check_closure(system, system.simulate(20))})
    >>> checks["exact"].verdict
    'holds'
    """

    checks: tuple[Check, ...]
    labels: tuple[str, ...]

    def __init__(self, checks: Sequence[Check] | Mapping[str, Check]) -> None:
        if isinstance(checks, Mapping):
            vars(self).update(checks=tuple(checks.values()), labels=tuple(checks))
        else:
            vars(self).update(checks=tuple(checks), labels=tuple(c.source for c in checks))

    def __iter__(self) -> Iterator[Check]:
        return iter(self.checks)

    def __getitem__(self, label: str) -> Check:
        if label not in self.labels:
            raise KeyError(f"No check is labelled {label!r}. Choose from {self.labels}.")
        return self.checks[self.labels.index(label)]

    def __bool__(self) -> bool:
        return all(self.checks)

    def to_frame(self) -> pd.DataFrame:
        """One row per check: its statement, verdict, residual, threshold and note."""
        import pandas as pd

        table = pd.DataFrame(map(vars, self.checks), list(self.labels)).drop(columns="source")
        for column in ("residual", "threshold"):
            table[column] = [f"{value:.3g}".replace("nan", "") for value in table[column]]
        return table

    def _repr_html_(self) -> str:
        # A list, because five columns would push the verdicts off a narrow screen.
        items = ""
        for label, row in self.to_frame().iterrows():
            text = f"Tested: {row.statement}"
            if row.residual:
                text += f". Residual {row.residual}, threshold {row.threshold or 'unknown'}"
            if row.note:
                text += f" ({row.note})"
            items += f"<li><b>{escape(str(label))}: {row.verdict}</b><br>{escape(text)}.</li>"
        return f"<ul>{items}</ul>"


def unmet(note: str) -> Finding:
    """The statement does not apply, for this reason."""
    return "hypothesis not met", np.nan, np.nan, note


def compare(residual: float, threshold: float, note: str = "", doubt: str = "") -> Finding:
    """Compare the two numbers. A ``doubt`` is a reason not to trust the comparison."""
    if doubt or np.isnan(residual + threshold):
        reason = doubt or "too few consecutive readings"
        return "undecided", float(residual), float(threshold), reason
    return "holds" if residual <= threshold else "fails", float(residual), float(threshold), note
