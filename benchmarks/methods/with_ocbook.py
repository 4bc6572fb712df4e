"""ocbook's own fits, named by settings that JSON can hold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import ocbook as oc
from ocbook.core.models.forecaster import Forecaster


def fit(
    train: oc.Trajectories,
    validation: oc.Trajectories,
    seed: int,
    *,
    method: str = "direct",
    kind: str = "Neural",
    dictionaries: Sequence[dict[str, int]] = (),
    delays: int = 1,
    **shared: Any,
) -> Forecaster:
    """Call ``fit_<method>`` with dictionaries of one kind, and windows that do not overlap.

    Args:
        dictionaries: The arguments of each. A sequential fit takes three, and a default fit none.
        shared: Arguments of every dictionary, or of the state-space network.
    """
    options = {"validation": validation, "seed": seed, "progress": False}
    if method == "state_space":
        return oc.fit_state_space(train, **options, **shared)
    if shared.get("recipe") == "paper":
        options["stable"] = False  # the paper leaves unstable modes in
    built = [getattr(oc, kind)(**arguments, **shared) for arguments in dictionaries]
    if method == "states_first":  # as for pykoop: the outputs have no say in the dictionary
        return oc.fit_sequential(train, *built, oc.Polynomial(1), oc.Polynomial(1), **options)
    if method == "sequential":
        state, output, closure = built
        return oc.fit_sequential(train, state=state, output=output, closure=closure, **options)
    return getattr(oc, f"fit_{method}")(train, *built, delays=delays, stride=delays, **options)
