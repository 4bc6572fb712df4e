"""deepSI's SUBNET, with its default networks, for a given time or number of steps."""

import math
import time
from pathlib import Path
from unittest import mock

import deepSI
import torch

import ocbook as oc

WINDOW = 50
VALIDATION = 2000  # samples; a whole fifth would spend much of the time on checks


def fit(
    train: oc.Trajectories, seconds: float = math.inf, iterations: int = 10**9, states: int = 4
):
    """A function from a record to its outputs, simulated from the first ``WINDOW`` samples."""
    torch.manual_seed(0)
    record = as_record(train)
    model = deepSI.SUBNET(*deepSI.get_nu_ny_and_auto_norm(record), nx=states, nb=WINDOW, na=WINDOW)
    end = time.process_time() + seconds

    def loss(*batch):
        if time.process_time() > end:
            raise KeyboardInterrupt  # on which deepSI stops, and keeps its best model
        return deepSI.fitting.compute_NMSE(*batch)

    # Its checkpoints would otherwise pile up in the home folder.
    with mock.patch("deepSI.fitting.get_checkpoint_dir", Path.cwd):
        parts = record[:-VALIDATION], record[-VALIDATION:]
        deepSI.fit(model, *parts, n_its=iterations, val_freq=100, loss_fun=loss)
    return torch.no_grad()(lambda test: model.simulate(as_record(test)).y)


def as_record(run: oc.Trajectories) -> deepSI.Input_output_data:
    """One run with one input and one output, in deepSI's form."""
    return deepSI.Input_output_data(u=run.inputs[0][:, 0].copy(), y=run.outputs[0][:, 0].copy())
