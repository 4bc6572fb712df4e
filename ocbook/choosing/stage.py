"""Add one dictionary to ψ with the estimator that suits it, and finish the model."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from ocbook._base import Array
from ocbook.choosing.checks import fewest_readings, require_room
from ocbook.choosing.gaps import blurred, report_doubts
from ocbook.choosing.growth import stabilised
from ocbook.choosing.inputs import report_inputs
from ocbook.choosing.judge import best_iterate
from ocbook.choosing.noise import noise_corrected
from ocbook.choosing.task import Fit, Task
from ocbook.dictionaries import Compressed, Dictionary, Features, Neural, Polynomial, Radial
from ocbook.estimation.covariances import measure_uncertainty
from ocbook.estimation.jackknife import with_weight_errors
from ocbook.fitting.averaging import averaged
from ocbook.fitting.batches import draw_pairs, with_successors
from ocbook.fitting.compression import compress
from ocbook.fitting.constraints import causal, resting
from ocbook.fitting.least_squares import lifted, solve
from ocbook.fitting.refitting import moved
from ocbook.fitting.samples import TYPICAL, Matrices, Samples
from ocbook.fitting.thinning import per_sample, thinned
from ocbook.models.choices import Choice, Choices
from ocbook.models.koopman import Model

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


def fit_dictionary(task: Task, dictionary: Dictionary) -> Fit:
    """Matrices for the fixed observables and this dictionary's, from ``task.train``."""
    require_room(task.samples, dictionary)
    if isinstance(dictionary, Neural):
        fit = _trained(task, dictionary)
    elif isinstance(dictionary, Compressed):
        found = task.best("compression", _compressed(task, dictionary), task.judge, clearly=False)
        samples, filling = task.filled
        rows = with_successors(samples, draw_pairs(samples, INSTRUMENTED, task.generator()))
        fit = noise_corrected(task, samples, Fit(found.value, (*filling, found.choice)), rows)
    else:
        samples, known = task.everything, task.everything.fixed.features
        features = (*known, dictionary.build(samples.seen(samples.typical), known))
        again = partial(_least_squares, task, samples, features)
        return replace(_least_squares(task, task.samples, features), again=again)
    return replace(fit, again=partial(_with_held_out_runs, task, fit))


def _least_squares(task: Task, samples: Samples, features: tuple[Features, ...]) -> Fit:
    """The regression on all these samples."""
    matrices = solve(samples, features, lifted(samples, features, samples.windows.rows))
    return noise_corrected(task, samples, Fit(matrices), samples.windows.rows)


def _pairs(task: Task) -> Array:
    """The pairs on which a learned dictionary's K is solved."""
    return draw_pairs(task.samples, TYPICAL, task.generator())


def _compressed(task: Task, asked: Compressed) -> Iterator[tuple[str, Matrices]]:
    samples, pairs = task.filled[0], _pairs(task)
    radial = Radial(max(asked.count, min(asked.centres, len(pairs) // 3)))
    for name, warp in ("plain", False), ("warped", True):
        kernels = radial.build(samples.seen(samples.typical), warp=warp)
        found = compress(samples, kernels, with_successors(samples, pairs), asked.count, RIDGES)
        yield from zip((f"{name}, ridge {ridge:g}" for ridge in RIDGES), found, strict=True)


def _trained(task: Task, asked: Neural) -> Fit:
    from ocbook.fitting.neural import paper, tuned  # these import torch, which is slow

    (samples, filling), options = task.filled, (task.generator(), task.device, task.progress)
    if asked.recipe == "paper":
        iterates = paper.train(samples, asked, *options)
        _, history = best_iterate(iterates, task.errors, "")
        return Fit(iterates[-1][2], filling, history)
    # On precise runs, the growth penalty's kink stalls L-BFGS and a quick correction blurs periods.
    bounded = task.stable or (task.stable is None and not (task.grows or task.simulated))
    pace = tuned.SLOW_CORRECTION if task.simulated else tuned.CORRECTION
    coarse, leap = thinned(samples)
    # Networks that share the scaling of their inputs can be averaged.
    seen = samples.seen((samples if task.simulated else task.everything).typical)
    pairs = draw_pairs(coarse, TYPICAL, task.generator())
    iterates = tuned.train(coarse, seen, asked, pairs, bounded, pace, *options)
    if leap > 1:
        iterates = [(step, loss, per_sample(samples, each, leap)) for step, loss, each in iterates]
        filling += (Choice("trained on steps of", f"{leap} samples", "The sampling is fine"),)
    found, history = best_iterate(iterates, task.errors, task.judge.evidence)
    return Fit(found.value, (*filling, found.choice), history)


def averaged_networks(task: Task, first: Fit, members: list[Matrices]) -> Fit:
    """The mean of one network for each fold, with the history of the first."""
    samples = task.everything
    starts = draw_pairs(samples, TYPICAL // 8, task.generator())
    choice = Choice("networks", f"the mean of {len(members)}", "One held-out fifth is too little")
    return Fit(averaged(samples, members, starts), (*first.choices, choice), first.history)


def _with_held_out_runs(task: Task, fit: Fit) -> Fit:
    """Add what the held-out runs change in least squares, and so keep what training added to it."""
    assert task.validation is not None
    matrices, features = fit.matrices, fit.matrices.features
    samples, held, pairs = task.filled[0], task.samples_of(task.validation), _pairs(task)
    share = len(held.windows.pairs) / len(samples.windows.pairs)
    more = draw_pairs(held, int(np.ceil(share * len(pairs))), task.generator())
    known = list(lifted(samples, features, with_successors(samples, pairs)))
    new = lifted(held, features, with_successors(held, more))
    before, after = (
        solve(samples, features, known),
        solve(task.everything, features, chain(known, new)),
    )
    added = moved(matrices, before, after)
    candidates = ("added", added), ("added, by least squares alone", after), ("left out", matrices)
    found = task.best("held-out runs", candidates, task.inspector.within(task.reach))
    return fit.then(found.value, found.choice)


def finished(task: Task, fit: Fit) -> tuple[Model, Matrices]:
    """The model that the user gets. Its covariances come from before the last solve."""
    samples, final = task.everything, fit.again() if task.held_out and fit.again else fit
    final = final.then(causal(samples, final.matrices))
    if task.rest is not None:
        final = final.then(resting(samples, final.matrices, task.rest))
    final = stabilised(task, final)
    if task.rest is not None:
        final = final.then(resting(samples, final.matrices, task.rest, by_constant=True))
    model = task.everything.model(final.matrices)
    validated = task.everything.model(fit.matrices) if task.held_out else model
    train = blurred(task.train, task.doubts, samples)
    validation = task.validation and blurred(task.validation, task.doubts, samples)
    indexed = not task.held_out and task.doubts is None and not samples.windows.lead
    seen, starts = samples.windows if indexed else train, task.simulated and task.samples.windows
    uncertainty = measure_uncertainty(validated, seen, validation, starts)
    unknown: tuple[Choice, ...] = ()
    if not len(samples.fixed.K):
        unknown = report_inputs(samples, model.features)
        unknown += report_doubts(model.state_names, task.doubts)
    choices = Choices(task.choices + final.choices + unknown)
    model = replace(model, uncertainty=uncertainty, choices=choices, history=fit.history)
    return with_weight_errors(model, samples.windows), final.matrices
