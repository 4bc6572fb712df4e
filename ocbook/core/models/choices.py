"""The record of what a fit decided."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

from ocbook.core.base import Result

if TYPE_CHECKING:
    import pandas as pd

NO_CHOICES = "The fit had nothing to decide."


@dataclass(frozen=True)
class Choice:
    """One decision, such as "dictionary", with its outcome and the evidence for it."""

    decision: str
    outcome: str
    reason: str


def revised(record: Iterable[Choice], *later: Choice) -> tuple[Choice, ...]:
    """The record with later choices added. A decision that is made again keeps only its last."""
    made_again = {choice.decision for choice in later}
    return (*(choice for choice in record if choice.decision not in made_again), *later)


@dataclass(frozen=True, repr=False)
class Choices(Result):
    """What a fit decided and why: ``model.choices``. It shows as a list of decisions.

    >>> model = oc.fit_direct(oc.systems.FiniteClosure().simulate(30))
    >>> model.choices.to_frame().columns.tolist()
    ['outcome', 'reason']
    """

    entries: tuple[Choice, ...] = ()

    def __iter__(self) -> Iterator[Choice]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def to_frame(self) -> pd.DataFrame:
        """One row per decision."""
        import pandas as pd

        columns = ["decision", "outcome", "reason"]
        return pd.DataFrame(map(vars, self), columns=columns).set_index("decision")

    def __repr__(self) -> str:
        lines = (f"{each.decision}: {each.outcome}\n    {each.reason}" for each in self)
        return "\n".join(lines) or NO_CHOICES

    def _repr_html_(self) -> str:
        # Reasons are sentences, which a table's third column would push off a narrow screen.
        entry = "<li><b>{}: {}</b><br>{}</li>"
        items = "".join(entry.format(*map(escape, vars(each).values())) for each in self)
        return f"<ul>{items}</ul>" if items else f"<p>{NO_CHOICES}</p>"
