"""Choose each peer's settings on validation runs, drawn with seeds that no result uses."""

from __future__ import annotations

from itertools import product

import numpy as np

from benchmarks.environments import peer_versions
from benchmarks.record import Row, record
from benchmarks.trial import COMPARED, example, shortened, trials

SIZES = (9, 16, 32)
LARGE = 303
SEEDS = (100, 101)

KERNELS = [("thin_plate", 1), *product(("gaussian", "multiquadric", "exponential"), (0.3, 1, 3))]
CENTRES = ("latin hypercube", "gaussian", "k-means")
DLKOOPMAN = {"size": 32, "hidden": [64, 64], "epochs": 80, "batch": 25, "rate": 3e-3}
DLKOOPMAN_CHANGES = (
    {"decoder_weight": 0.01},
    {"decoder_weight": 1},
    {"decoder_weight": 10},
    {"decoder_weight": 1, "rate": 1e-2},
    {"decoder_weight": 10, "rate": 1e-2},
    {"decoder_weight": 1, "hidden": [32, 32, 32], "rate": 1e-2},
    {"decoder_weight": 1, "hidden": [64, 64, 64]},
)
# NNDMD fixes Adam's learning rate, and converges in reasonable time only with L-BFGS.
PYKOOPMAN = {"size": 32, "hidden": [32, 32], "epochs": 6, "batch": 100, "lbfgs": True}


def candidates(system: str) -> dict[tuple[str, str], list[Row]]:
    """The settings to try, by package and by the name of the model that they compete to be."""
    groups = {}
    for size in (*SIZES, LARGE):
        grid = product(KERNELS, CENTRES, (0, 1e-3))
        if size == LARGE:
            grid = product([KERNELS[0], *KERNELS[2::3]], CENTRES[2:], (1e-6, 1e-3))
        groups["pykoop", f"radial {size}"] = [
            {"size": size, "kernel": kernel, "shape": shape, "centres": centres, "alpha": alpha}
            for (kernel, shape), centres, alpha in grid
        ]
    # No degree gives exactly these sizes. The nearest give 10, 15 and 28 rows.
    for size, degree in zip(SIZES, (3, 4, 6), strict=True):
        groups["pykoop", f"polynomial {size}"] = [
            {"degree": degree, "alpha": alpha} for alpha in (0, 1e-3, 1)
        ]
    groups["dlkoopman", "TrajPred"] = [DLKOOPMAN | change for change in DLKOOPMAN_CHANGES]
    whole_run = example(system, SEEDS[0])[0].lengths[0] - 1
    groups["pykoopman", "NNDMD"] = [
        PYKOOPMAN | {"look_forward": whole_run, "mode": mode} for mode in (None, "Dissipative")
    ]
    return groups


def tune(package: str, systems: tuple[str, ...], short: bool) -> list[Row]:
    """The best of each group, with how many were tried and how well the median one did."""
    seeds = SEEDS if package == "pykoop" and not short else SEEDS[:1]
    groups = {
        (system, model): [shortened(tried[0])] if short else tried
        for system in systems
        for (owner, model), tried in candidates(system).items()
        if owner == package
    }
    jobs = [
        {"system": system, "seed": seed, "settings": settings}
        for (system, _), tried in groups.items()
        for settings, seed in product(tried, seeds)
    ]
    results = iter(trials(package, jobs, "validation"))
    rows = []
    for (system, model), tried in groups.items():
        scores = [np.mean([next(results)["n_step"] for _ in seeds]) for _ in tried]
        best = int(np.argmax(scores))
        rows.append(
            {
                "package": package,
                "system": system,
                "model": model,
                "tried": len(tried),
                "median_n_step": np.median(scores),
                "best_n_step": scores[best],
                "settings": tried[best],
            }
        )
    return rows


def main(short: bool) -> None:
    """Record the best settings, which ``peers`` then reads."""
    systems = COMPARED[:1] if short else COMPARED
    record(
        "tuning",
        [row for package in peer_versions() for row in tune(package, systems, short)],
        short=short,
        method="Each peer's settings are ranked by n-step r² on validation runs, from data drawn "
        f"with seeds {SEEDS[0]} and {SEEDS[1]} for pykoop and {SEEDS[0]} for the networks, which "
        "train briefly here.",
        versions=peer_versions(),
    )
