"""The candidates of a search: their arguments and labels, and what they must have in common."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import islice
from numbers import Integral
from typing import Any

from ocbook.applied.autofit.window import LADDER
from ocbook.core.data.preprocessing import Preprocessing
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.dictionaries import Dictionary, as_arguments

Options = Mapping[str, Any]
Candidate = Dictionary | Options | None
STAGES = ("state", "output", "closure")
MOST_FITS = 10_000


def labelled(candidates: Any, seeds: int) -> tuple[list[str], list[Options]]:
    """A label and the fit's arguments for each candidate."""
    if not isinstance(candidates, Iterable) or isinstance(candidates, str):
        raise TypeError(f"candidates is {candidates!r}. Give a list, such as [Compressed(6)].")
    source = candidates.values() if isinstance(candidates, Mapping) else candidates
    given = list(islice(source, MOST_FITS // seeds + 1))  # a generator may never end
    if not given:
        raise ValueError("There are 0 candidates. Give at least one, such as [Compressed(6)].")
    if len(given) * seeds > MOST_FITS:
        raise ValueError(
            f"The candidates, with {seeds:,} seeds each, make more than {MOST_FITS:,} fits, which "
            "is the limit. Give fewer candidates or seeds."
        )
    settings: list[Options] = [
        dict(each) if isinstance(each, Mapping) else {"dictionary": each} for each in given
    ]
    for name in ("train", "validation", "seed", "progress"):
        if any(name in options for options in settings):
            raise ValueError(f"A candidate sets {name!r}, which the search sets. Leave it out.")
    if isinstance(candidates, Mapping):
        return list(map(str, candidates)), settings
    return [as_arguments(options, "dictionary") or "default" for options in settings], settings


def is_sequential(options: Options) -> bool:
    """Whether these are arguments of ``fit_sequential``."""
    return any(stage in options for stage in STAGES)


def is_state_space(options: Options) -> bool:
    """Whether these are arguments of ``fit_state_space``, but for the mark that says so."""
    return bool(options.get("state_space", "hidden" in options))


def dictionaries(options: Options) -> list[Any]:
    """The fit's dictionaries in the order of their use, with None for one left to its default."""
    return [options.get(name) for name in (STAGES if is_sequential(options) else ["dictionary"])]


def common_preprocessing(settings: list[Options], train: Trajectories) -> Preprocessing:
    """The candidates' one scale, from the latest of their starts."""
    preprocessings = [
        Preprocessing.of(train, each.get("log"), each.get("start")) for each in settings
    ]
    if any(each.logs != preprocessings[0].logs for each in preprocessings):
        raise ValueError(
            "The candidates differ in log, and errors on different scales cannot be ranked. Give "
            "them all the same log."
        )
    return max(preprocessings, key=lambda each: each.start)


def longest_window(settings: list[Options], train: Trajectories, validation: Trajectories) -> int:
    """The most delays that a candidate may choose, or has and the runs are long enough for."""
    room = min(*train.lengths, *validation.lengths, max(validation.lengths) - 1)
    longest = 1
    for options in settings:
        delays = options.get("delays") or (
            "auto" if train.outputs_only or options.get("hidden") else 1
        )
        if not isinstance(delays, Integral):
            longest = max(longest, min(LADDER[-1], max(validation.lengths) // 3))
        elif int(delays) <= room:
            longest = max(longest, int(delays))
    return longest
