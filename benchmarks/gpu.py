"""Every kind of neural training, on the processor and on a GPU."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable
from functools import partial

import torch

import ocbook as oc
from benchmarks.record import record
from benchmarks.trial import forced


def fits(steps: int | None) -> dict[str, Callable[..., oc.Model | oc.StateSpaceModel]]:
    """Functions of the training runs and the usual options."""
    neural = partial(oc.Neural, steps=steps)
    return {
        "Neural(29)": partial(oc.fit_direct, dictionary=neural(29)),
        "width 256": partial(oc.fit_direct, dictionary=neural(29, width=256)),
        "paper's recipe": partial(oc.fit_direct, dictionary=neural(6, recipe="paper")),
        "sequential": partial(
            oc.fit_sequential, state=neural(5), output=neural(1), closure=neural(3)
        ),
        "state space": partial(oc.fit_state_space, layers=3, steps=steps),
    }


def main(short: bool) -> None:
    """Record one row per fit and device."""
    devices = ["cpu", *["cuda"] * torch.cuda.is_available()]
    if len(devices) == 1 and not short:
        print("There is no GPU, so the record stays as it is.")
        return
    rows, train, test = [], forced(100, 0.3, seed=0), forced(100, 0.3, seed=1000)
    for device in devices:
        for name, fit in fits(3 if short else None).items():
            with warnings.catch_warnings(action="ignore"):  # of how poor an untrained model is
                fits(3)[name](train[:20], device=device, progress=False)
            start = time.perf_counter()
            model = fit(train, device=device, progress=False)
            row = {"fit": name, "device": device, "seconds": round(time.perf_counter() - start, 2)}
            rows.append(row | {"n_step": round(oc.score(model, test).n_step, 6)})
            print(rows[-1], flush=True)
    record(
        "gpu",
        rows,
        short=short,
        method="One fit of each kind to 100 runs of the lightly damped resonator under a weak "
        "force, scored on 100 others. Times are elapsed seconds, with one thread of the processor, "
        "after a small untimed fit.",
        versions={"GPU": torch.cuda.get_device_name()} if "cuda" in devices else None,
    )
