"""Check that runs are what a function needs, and bring two sets of them into line."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ocbook.core.data.labels import order_of
from ocbook.core.data.trajectories import Trajectories


def require_trajectories(name: str, data: object) -> None:
    """Refuse bare arrays where runs are expected."""
    if not isinstance(data, Trajectories):
        raise TypeError(
            f"{name} is a {type(data).__name__}. Wrap it: Trajectories(states, outputs)."
        )


def require_complete(name: str, data: Trajectories) -> None:
    """Refuse runs with a state that was not measured, where nothing can stand in for it."""
    for run, x in zip(data.run_names, data.states, strict=True):
        if np.isnan(x).any():
            sample, state = np.argwhere(np.isnan(x))[0]
            raise ValueError(
                f"This needs every state at every sample, but run {run!r} of {name} lacks "
                f"{data.state_names[state]!r} at sample {sample}. Give {name}.complete(2), the "
                "stretches without gaps."
            )


def matched(data: Trajectories, known: Any, name: str, known_name: str) -> Trajectories:
    """``data`` with the channels of a model or other runs, in their order.

    Other channels, another interval or another unit are refused. Either side may lack outputs.
    """
    require_trajectories(name, data)
    # Two recordings on one jittery clock give slightly different intervals.
    other_interval = abs(data.dt / known.dt - 1) > 0.01
    units = {data.time_unit, known.time_unit} - {""}
    if other_interval or len(units) > 1:
        theirs, ours = (f"{each.dt:g} {each.time_unit}".strip() for each in (data, known))
        raise ValueError(
            f"{name} has dt = {theirs}, but {known_name} has dt = {ours}. Sample both at the "
            "same interval, and give it in the same time unit."
        )
    changes: dict[str, Any] = {}
    for kind in ("state", "output", "input"):
        given, wanted = (getattr(each, f"{kind}_names") for each in (data, known))
        if given != wanted and (kind != "output" or (given and wanted)):
            order = order_of(given, wanted, f"To match {known_name}: the {kind}s of {name}")
            changes[f"{kind}s"] = [run[:, order] for run in getattr(data, f"{kind}s")]
            changes[f"{kind}_names"] = wanted
    return replace(data, **changes) if changes else data
