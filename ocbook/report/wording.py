"""Numbers and decisions as a reader wants them."""

import re
from itertools import pairwise

from ocbook._base import listed
from ocbook.data.trajectories import Trajectories
from ocbook.models.choices import Choice

WELL = re.compile(r"\b[A-P]0?\d\d?\b")
QUESTIONS = {
    "scale of": "How is {} scaled?",
    "scale": "Do differences matter (plain), or ratios (logarithmic)?",
    "candidate": "Which kind of model forecasts best?",
    "window": "How many successive samples does a forecast start from?",
    "learned from": "From where in each run did it learn?",
    "past inputs": "Do earlier inputs still matter?",
    "feedthrough from": "Is there an instant effect of {}?",
    "effect of": "What is the effect of {}?",
    "judged over": "How far ahead could the candidates be compared?",
    "wide data": "Were the many channels condensed into a few?",
    "dictionary": "Which extra functions of the readings help?",
    "compression": "How were those functions smoothed?",
    "gaps in": "How were the gaps in {} bridged?",
    "states": "Were the states replaced by those of a fitted nonlinear model?",
    "model": "Which nonlinear model forecasts best?",
    "trained on steps of": "Did it learn from longer steps than the samples'?",
    "simulated runs": "Did it also learn from simulations?",
    "training kept": "When was training at its best?",
    "possible bias from noise": "Was the fit corrected for noise in the readings?",
    "growth by": "One part of the model grew by {}. Was that kept?",
    "decay in place of": "How fast does a part that grew by {} fade instead?",
    "held-out runs": "Did the samples kept for choosing join the last solve?",
    "all the data": "Was it fitted again to all the data?",
}


def counted(count: int, noun: str) -> str:
    """1 run, or 1,200 runs."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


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


def question(choice: Choice) -> str:
    """The question that a fit's decision answers."""
    for start, text in QUESTIONS.items():
        if choice.decision.startswith(start):
            return text.format(choice.decision.removeprefix(start).strip())
    return f"{choice.decision[0].upper()}{choice.decision[1:]}:"


def extent(data: Trajectories) -> str:
    """50 samples in 2 runs: A1, A2. The pieces of a cut run count once."""
    names = tuple(dict.fromkeys(data.run_names))
    samples, runs = counted(sum(data.lengths), "sample"), counted(len(names), run_word(data))
    return f"{samples} in {runs}: {listed(names)}"


def gap_notes(data: Trajectories) -> list[str]:
    """Where runs are interrupted, and which readings stand alone and so cannot be used."""
    notes, names, unit = [], data.run_names, data.time_unit
    kept = (j for j, length in enumerate(data.lengths) if length > 1)
    if cuts := [(a, b) for a, b in pairwise(kept) if names[a] == names[b]]:
        runs = listed(tuple(dict.fromkeys(repr(names[a]) for a, _ in cuts)))
        began, ended = data.time(cuts[0][0])[-1], data.start_times[cuts[0][1]]
        notes.append(
            f"Missing readings or inputs leave {counted(len(cuts), 'gap')}, in {runs}. The first "
            f"lasts {duration(ended - began, unit)}, from {duration(began, unit)}. The stretches "
            "on either side are forecast separately."
        )
    if lone := [time for time, n in zip(data.start_times, data.lengths, strict=True) if n == 1]:
        times = listed(tuple(dict.fromkeys(duration(time, unit) for time in sorted(lone))))
        count = counted(len(lone), "reading")
        notes.append(f"Left out {count} with no other one interval before or after, at {times}.")
    return notes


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
    return f"{float(f'{value:.3g}'):,g}".replace("-", "−")


def r2_text(r2: float) -> str:
    """Three decimals, or four near 1, and a power of ten for a forecast that diverged."""
    text = f"{r2:z.{4 if r2 > 0.999 else 3}f}" if r2 > -1000 else f"{r2:.0e}"
    return text.replace("-", "−")
