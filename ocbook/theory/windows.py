"""The windows on which a model is checked."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ocbook.core.base import Array
from ocbook.core.data.labels import numbered
from ocbook.core.data.matching import require_complete
from ocbook.core.data.subsets import at_random
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows
from ocbook.core.models.koopman import Model
from ocbook.systems import FiniteClosure
from ocbook.theory.representation import MOST_ROWS, Representation, require_size

Koopman = Model | Representation | FiniteClosure
MOST_SAMPLES = 4000


def windows_of(model: Koopman, data: Trajectories) -> Windows:
    """The runs as this model sees them. Runs that it cannot be checked on are refused."""
    if not (isinstance(model, Koopman) and isinstance(data, Trajectories)):
        raise TypeError(
            "Give a Koopman Model or Representation, then Trajectories; got "
            f"{type(model).__name__} and {type(data).__name__}."
        )
    require_complete("data", data)
    require_size("The size of ψ", len(model.K), MOST_ROWS, "Fit a smaller dictionary.")
    if isinstance(model, Model):
        windows = model.windows(data, model.stride)
    elif len(model.W_h) != len(data.output_names) and len(model.W_h) and data.output_names:
        raise ValueError(
            f"W_h has {len(model.W_h)} rows but the data has {len(data.output_names)} outputs. "
            "Give one row per output."
        )
    else:
        windows = Windows.of(data)
        names = numbered("x", len(data.state_names))
        # Functions written by hand know their states only as x1, x2, …
        given = data.state_names if sorted(data.state_names) == sorted(names) else names
        order = [given.index(name) for name in names]
        windows = replace(windows, x=windows.x[:, order], u=windows.u[:, :0])
    if not len(windows.pairs):
        raise ValueError("No run is long enough for one step of K. Give longer runs.")
    return windows


def without_repeats(windows: Windows) -> Array:
    """Windows to check, leaving out each whose states, inputs and outputs repeat an earlier one."""
    rows = at_random(windows.pairs, 5 * MOST_SAMPLES)
    both = np.column_stack([rows, rows + windows.stride])
    parts = windows.states(both), np.nan_to_num(windows.outputs(both)), windows.inputs(rows)
    table = np.hstack([part.reshape(len(rows), -1) for part in parts])
    firsts = np.unique(table.view(f"V{table[0].nbytes}"), return_index=True)[1]
    return at_random(rows[np.sort(firsts)], MOST_SAMPLES)
