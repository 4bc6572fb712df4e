"""Many samples, many states, and the cost of importing."""

from __future__ import annotations

import subprocess
import sys

import numpy as np

import ocbook as oc
from benchmarks.environments import call
from benchmarks.record import Row, record
from benchmarks.trial import TIMING, timed

DICTIONARIES = {
    "Polynomial(3)": oc.Polynomial(3),
    "Radial(100)": oc.Radial(100),
    "Compressed(29)": oc.Compressed(29),
    "Neural(9)": oc.Neural(9),
    "default": None,
}
IMPORT = """
import sys, time
start = time.process_time()
import ocbook as oc
seconds = time.process_time() - start
train = oc.systems.Mems().simulate(20)
for dictionary in oc.Polynomial(3), oc.Radial(10), oc.Compressed(4):
    oc.fit_direct(train, dictionary)
print(seconds, "torch" in sys.modules)
"""


def many_samples(model: str, runs: int) -> Row:
    """Fit the oscillating clock, with one validation run for every five training runs."""
    clock, dictionary = oc.systems.Clock(), DICTIONARIES[model]
    train, validation = clock.simulate(runs, seed=0), clock.simulate(runs // 5, seed=1)
    warm_up = oc.Neural(9, steps=3) if isinstance(dictionary, oc.Neural) else oc.Compressed(4)
    oc.fit_direct(train[:5], warm_up, progress=False)
    fitted, seconds = timed(
        lambda: oc.fit_direct(train, dictionary, validation=validation, progress=False)
    )
    n_step = oc.score(fitted, clock.simulate(100, seed=2)).n_step
    return {"samples": sum(train.lengths), "n_step": n_step, "seconds": seconds}


def wide_runs(states: int, runs: int, seed: int) -> oc.Trajectories:
    """Runs of 15 samples, in which every state is a noisy mixture of four hidden ones.

    The hidden system is a resonator beside two decaying pools, one of which feeds on the other.
    The three outputs are nonlinear in it, and all noise is a fifth of a channel's deviation.
    """
    generator = np.random.default_rng(seed)
    resonator = oc.systems.Mems(k3=0.3).simulate(runs, seed=seed, steps=14)
    pools = oc.systems.FiniteClosure(d=0.7, g=0.3, low=(0, 0), high=(2, 2))
    hidden = np.concatenate(
        [resonator.states, pools.simulate(runs, seed=seed + 100, steps=14).states], axis=-1
    )
    a, b, c, d = np.moveaxis(hidden, -1, 0)
    outputs = np.stack([np.tanh(a), b + 0.3 * a * c, d + 0.2 * c**2], axis=-1)
    mixed = hidden @ generator.standard_normal((4, states)) + generator.uniform(5, 15, states)
    names = [f"gene {j}" for j in range(states)]
    return oc.Trajectories(mixed, outputs, 0.5, state_names=names).with_noise(0.2, seed=seed + 200)


def many_states(states: int, seed: int) -> Row:
    """Fit 20 wide runs with no options, and compare with the mean curve on 20 more."""
    data = wide_runs(states, 40, seed)
    train, test = data[:20], data[20:]
    model, seconds = timed(lambda: oc.fit_direct(train, progress=False))
    scores = oc.score(model, test)
    row = {"n_step": scores.n_step, "n_step_output": scores.n_step_output, "seconds": seconds}
    for name, kind in ("mean_curve", "state"), ("mean_curve_output", "output"):
        standardise = getattr(model, f"{kind}_channels").standardise
        known, new = (standardise(np.array(getattr(d, f"{kind}s")))[:, 1:] for d in (train, test))
        row[name] = 1 - np.sum((new - known.mean(axis=0)) ** 2) / np.sum(new**2)
    return row


def importing() -> Row:
    """Import in a new interpreter, then see whether closed-form fits load torch."""
    seconds, torch = subprocess.check_output([sys.executable, "-c", IMPORT], text=True).split()
    return {"seconds": float(seconds), "torch_imported": torch == "True"}


def main(short: bool) -> None:
    """Record each measurement from a process of its own, so that its peak memory is its own."""
    models = ["Polynomial(3)", "Compressed(29)"] if short else list(DICTIONARIES)
    counts = [20] if short else [100, 1000, 10_000]
    jobs = {
        "many_samples": [{"model": model, "runs": runs} for model in models for runs in counts],
        "many_states": [
            {"states": 200 if short else 2000, "seed": seed} for seed in range(1 if short else 3)
        ],
        "importing": [{}] * (1 if short else 3),
    }
    record(
        "scale",
        [
            {"measurement": name, **call("ocbook", f"scale:{name}", [job])[0]}
            for name, listed in jobs.items()
            for job in listed
        ],
        short=short,
        method=f"Peak memory is that of the whole process, data and libraries included. {TIMING} "
        "The wide fit and the import have no such start.",
    )
