"""Measured gene circuits in E. coli, from a plate reader."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ocbook.applied.tables.downloads import published_file
from ocbook.core.data.trajectories import Trajectories

ADDRESS = (
    "https://raw.githubusercontent.com/microsoft/vi-hds/"
    "007b40a13342ca5410126ea122585a12fba60137/data/"
)
SHA256 = {
    "140916": "f0b5304db0fbcaddd32d54257964b5b3136687c272028a677a057e7db5d6d3b0",
    "140930": "f38530f862f3b82f86a867b0185ba9881695e17b4fca352e66af614dffb9b698",
}
REPORTERS = ("mRFP1", "EYFP", "ECFP")


def load_plate(plate: str, *, raw: bool = False) -> Trajectories:
    """One of two replicate 96-well plates, with a run per well.

    The states are the natural logarithms of three fluorescence readings, and the output is that
    of the optical density. Background is not subtracted. Reads are evenly spaced to about 1 %,
    and ``dt`` is their mean spacing in hours. A run's name holds its well, device and inducer
    dose, separated by spaces.

    With ``raw``, the readings are as measured, to be fitted with ``log=True``. The density is then
    a state as well as the output, and the conditions are the device and the doses of C6 and C12.

    The data is from Roeder, Grant, Phillips, Dalchau and Meeds (ICML 2019), under the MIT
    licence. It is downloaded once to the user's cache, unless the environment variable
    ``OCBOOK_DATA`` names a folder that holds the files. Either way its hash is checked.

    Args:
        plate: ``"140916"`` or ``"140930"``.

    Raises:
        OSError: If the published file cannot be had.

    >>> plate = oc.load_plate("140916")
    >>> len(plate), plate.lengths[0], round(plate.dt, 3), plate.run_names[0]
    (96, 100, 0.194, 'A1 RS100S32_Y81C76 C6=25000')
    >>> {name: values[0] for name, values in oc.load_plate("140916", raw=True).conditions.items()}
    {'device': 'RS100S32_Y81C76', 'C6': 25000.0, 'C12': 0.0}
    """
    import pandas as pd

    table = pd.read_csv(plate_file(plate))
    # The two plates order their blocks of readings differently.
    blocks = [table.filter(like=f"({name})").to_numpy(float) for name in (*REPORTERS, "OD")]
    dt = np.diff(blocks[0][0]).mean()
    readings = np.stack(blocks, axis=-1)[1:]
    wells = list(table.iloc[1:, :5].itertuples(index=False))
    names = [f"{row}{column:.0f} {device} {dose}" for device, _, column, row, dose in wells]
    channels = [*REPORTERS, "OD"]
    conditions = None
    if raw:
        conditions = {"device": [well[0] for well in wells]}
        for signal in ("C6", "C12"):
            doses = (well[4].split("=") for well in wells)
            conditions[signal] = [float(dose) if name == signal else 0.0 for name, dose in doses]
    else:
        readings = np.log(readings)
        channels = [f"log {name}" for name in channels]
    states = slice(None if raw else -1)
    return Trajectories(
        readings[..., states],
        readings[..., -1:],
        dt,
        conditions=conditions,
        state_names=channels[states],
        output_names=channels[-1:],
        run_names=names,
        time_unit="h",
    )


def plate_file(plate: str) -> Path:
    """Where the published file of this plate lies, after downloading it if need be."""
    if plate not in SHA256:
        raise ValueError(f"plate must be {' or '.join(map(repr, SHA256))}, but is {plate!r}.")
    return published_file(f"{ADDRESS}proc{plate}.csv", SHA256[plate])
