"""Add one dictionary to ψ with the estimator that suits it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from ocbook.applied.autofit.checks import fewest_readings, require_room
from ocbook.applied.autofit.comparison import best_iterate
from ocbook.applied.autofit.noise import noise_corrected
from ocbook.applied.autofit.refitting import moved
from ocbook.applied.autofit.setup import Fit, Setup
from ocbook.applied.learned.averaging import averaged
from ocbook.applied.learned.compression import compress
from ocbook.applied.learned.thinning import per_sample, thinned
from ocbook.applied.simulator.batches import draw_pairs, with_successors
from ocbook.core.base import Array
from ocbook.core.dictionaries import Compressed, Dictionary, Features, Neural, Polynomial, Radial
from ocbook.core.fitting.estimators import built, regressed
from ocbook.core.fitting.least_squares import lifted, solve
from ocbook.core.fitting.samples import TYPICAL, Matrices, Samples
from ocbook.core.models.choices import Choice

OBSERVABLES = 29  # in a learned dictionary that the fit chooses for itself
PAIRS_PER_ROW = 6  # of ψ, below which such a dictionary is made smaller
INSTRUMENTED = 8 * TYPICAL  # pairs at most, for a learned dictionary: instruments need many
RIDGES = (1e-12, 1e-9, 1e-6, 1e-3)


def is_learned(dictionary: Dictionary | None) -> bool:
    """Whether fitting this dictionary makes choices that could overfit."""
    paper = isinstance(dictionary, Neural) and dictionary.recipe == "paper"
    return not paper and isinstance(dictionary, Compressed | Neural | None)


def affordable(samples: Samples) -> tuple[list[Polynomial], int]:
    """The polynomials that these samples can support, and how many learned observables."""
    count = np.min(np.append(2 * fewest_readings(samples.windows), len(samples.windows.pairs)))
    room = min(OBSERVABLES, int(count) // PAIRS_PER_ROW - samples.width - 1)
    polynomials = map(Polynomial, (1, 2, 3))
    return [each for each in polynomials if each.size(samples.seen_width) <= max(room, 0)], room


def fit_dictionary(setup: Setup, dictionary: Dictionary) -> Fit:
    """Matrices for the fixed observables and this dictionary's, from ``setup.train``."""
    require_room(setup.samples, dictionary)
    if isinstance(dictionary, Neural):
        fit = _trained(setup, dictionary)
    elif isinstance(dictionary, Compressed):
        found = setup.best(
            "compression", _compressed(setup, dictionary), setup.scorer, clearly=False
        )
        samples, filling = setup.filled
        rows = with_successors(samples, draw_pairs(samples, INSTRUMENTED, setup.generator()))
        fit = noise_corrected(setup, samples, Fit(found.value, (*filling, found.choice)), rows)
    else:
        features = built(setup.everything, dictionary)
        again = partial(_least_squares, setup, setup.everything, features)
        return replace(_least_squares(setup, setup.samples, features), again=again)
    return replace(fit, again=partial(_with_held_out_runs, setup, fit))


def _least_squares(setup: Setup, samples: Samples, features: tuple[Features, ...]) -> Fit:
    """The regression on all these samples."""
    matrices = regressed(samples, features)
    return noise_corrected(setup, samples, Fit(matrices), samples.windows.rows)


def _pairs(setup: Setup) -> Array:
    """The pairs on which a learned dictionary's K is solved."""
    return draw_pairs(setup.samples, TYPICAL, setup.generator())


def _compressed(setup: Setup, asked: Compressed) -> Iterator[tuple[str, Matrices]]:
    samples = setup.filled[0]
    pairs = _pairs(setup)
    radial = Radial(max(asked.count, min(asked.centres, len(pairs) // 3)))
    for name, warp in ("plain", False), ("warped", True):
        kernels = radial.build(samples.seen(samples.typical), warp=warp)
        found = compress(samples, kernels, with_successors(samples, pairs), asked.count, RIDGES)
        yield from zip((f"{name}, ridge {ridge:g}" for ridge in RIDGES), found, strict=True)


def _trained(setup: Setup, asked: Neural) -> Fit:
    from ocbook.applied.learned import tuned
    from ocbook.core.fitting import paper

    samples, filling = setup.filled
    options = (setup.generator(), setup.device, setup.progress)
    if asked.recipe == "paper":
        iterates = paper.train(samples, asked, *options)
        _, history = best_iterate(iterates, setup.errors, "")
        return Fit(iterates[-1][2], filling, history)
    # On precise runs, the growth penalty's kink stalls L-BFGS and a quick correction blurs periods.
    bounded = setup.stable or (setup.stable is None and not (setup.grows or setup.simulated))
    correction_rate = tuned.SLOW_CORRECTION if setup.simulated else tuned.CORRECTION
    coarse, coarse_step = thinned(samples)
    # Networks that share the scaling of their inputs can be averaged.
    seen = samples.seen((samples if setup.simulated else setup.everything).typical)
    pairs = draw_pairs(coarse, TYPICAL, setup.generator())
    iterates = tuned.train(coarse, seen, asked, pairs, bounded, correction_rate, *options)
    if coarse_step > 1:
        iterates = [
            (step, loss, per_sample(samples, each, coarse_step)) for step, loss, each in iterates
        ]
        filling += (
            Choice("trained on steps of", f"{coarse_step} samples", "The sampling is fine"),
        )
    found, history = best_iterate(iterates, setup.errors, setup.scorer.evidence)
    return Fit(found.value, (*filling, found.choice), history)


def averaged_networks(setup: Setup, first: Fit, members: list[Matrices]) -> Fit:
    """The mean of one network for each fold, with the history of the first."""
    samples = setup.everything
    starts = draw_pairs(samples, TYPICAL // 8, setup.generator())
    choice = Choice("networks", f"the mean of {len(members)}", "One held-out fifth is too little")
    return Fit(averaged(samples, members, starts), (*first.choices, choice), first.history)


def _with_held_out_runs(setup: Setup, fit: Fit) -> Fit:
    """Add what the held-out runs change in least squares, and so keep what training added to it."""
    assert setup.validation is not None
    matrices = fit.matrices
    features = fit.matrices.features
    samples = setup.filled[0]
    held = setup.samples_of(setup.validation)
    pairs = _pairs(setup)
    share = len(held.windows.pairs) / len(samples.windows.pairs)
    more = draw_pairs(held, int(np.ceil(share * len(pairs))), setup.generator())
    known = list(lifted(samples, features, with_successors(samples, pairs)))
    new = lifted(held, features, with_successors(held, more))
    before = solve(samples, features, known)
    after = solve(setup.everything, features, chain(known, new))
    added = moved(matrices, before, after)
    candidates = ("added", added), ("added, by least squares alone", after), ("left out", matrices)
    found = setup.best("held-out runs", candidates, setup.training_scorer.within(setup.reach))
    return fit.then(found.value, found.choice)
