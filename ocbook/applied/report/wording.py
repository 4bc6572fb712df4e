"""Numbers and names as a reader wants them."""

import re

from ocbook.core.base import listed
from ocbook.core.data.trajectories import Trajectories

WELL = re.compile(r"\b[A-P]0?\d\d?\b")
POOR_FIT = "My fit is poor"
POWER = re.compile(r"(?<![\w.])(\d(?:\.\d+)?)e([+-]\d+)\b")
RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def counted(count: int, noun: str) -> str:
    """1 run, or 1,200 runs."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def run_word(data: Trajectories) -> str:
    """What the user calls a run: a well, if all are named like A1 to P24."""
    rows = {match[0][0] if (match := WELL.search(name)) else "" for name in data.run_names}
    # F1 to F6 alone are more likely flasks.
    return "well" if "" not in rows and (len(rows) > 1 or "A" in rows) else "run"


def duration(time: float, unit: str) -> str:
    """2.5 h, 40 time units, or 13:30:00 for hours that are counted in seconds."""
    if unit == "s" and time >= 3600:
        minutes, seconds = divmod(round(time), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return f"{float(f'{time:.4g}'):,g} {unit or 'time units'}"


def extent(data: Trajectories) -> str:
    """50 samples in 2 runs: A1, A2. The pieces of a cut run count once."""
    names = tuple(dict.fromkeys(data.run_names))
    samples = counted(sum(data.lengths), "sample")
    return f"{samples} in {counted(len(names), run_word(data))}: {listed(names)}"


def condition_kinds(data: Trajectories) -> list[str]:
    """Whether each condition was read as a quantity or as labels, and its values."""
    return [
        f"{name} was read as labels, in no order: {listed(tuple(dict.fromkeys(values)))}."
        if isinstance(values[0], str)
        else f"{name} was read as a quantity, from {min(values):g} to {max(values):g}."
        for name, values in data.conditions.items()
    ]


def figures(value: float) -> str:
    """Three significant figures, with 1,230 for 1.23e+03."""
    return with_powers(f"{float(f'{value:.3g}'):z,g}").replace("-", "−")


def with_powers(text: str) -> str:
    """The text with 2.5 × 10⁻⁷ for 2.5e-07."""
    return POWER.sub(lambda match: f"{match[1]} × 10{str(int(match[2])).translate(RAISED)}", text)


def r2_text(r2: float) -> str:
    """Three decimals, or four near 1. A forecast that diverged gets no figure."""
    text = f"{r2:z.{4 if r2 > 0.999 else 3}f}" if r2 > -100 else "under -100"
    return text.replace("-", "−")
