"""The paper's two estimators, direct (19) and sequential (20). They decide nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ocbook.core.data.channels import Channels
from ocbook.core.data.preprocessing import Preprocessing
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.dictionaries import (
    Compressed,
    Custom,
    Dictionary,
    Features,
    Neural,
    Polynomial,
    Radial,
)
from ocbook.core.fitting.least_squares import lifted, solve
from ocbook.core.fitting.samples import Matrices, Samples
from ocbook.core.models.koopman import Model

Estimator = Callable[[Samples, Dictionary], tuple[Model, Matrices]]


def direct(train: Trajectories, dictionary: Dictionary, delays: int = 1, seed: int = 0) -> Model:
    """Fit ψ(x[k+1]) = K ψ(x[k]) + B u[k] and y[k] = W_h ψ(x[k]) in one go.

    The dictionary is a fixed one, or ``Neural`` with the paper's recipe.

    >>> train = oc.systems.FiniteClosure().simulate(20)
    >>> direct(train, oc.Polynomial(3)).predict([1, 2], steps=1).states.round(3)
    array([[ 1. ,  2. ],
           [ 0.9, -2.9]])
    """
    return _estimate(_samples_of(train, delays), dictionary, seed)[0]


def sequential(
    train: Trajectories, dictionaries: Sequence[Dictionary], delays: int = 1, seed: int = 0
) -> Model:
    """Fit the dynamics, then the output, then the closure, with one dictionary for each.

    >>> train = oc.systems.FiniteClosure().simulate(20)
    >>> model = sequential(train, [oc.Polynomial(degree) for degree in (2, 2, 3)])
    >>> [stage.size for stage in model.stages]
    [6, 6, 10]
    """
    return in_three_stages(_samples_of(train, delays), dictionaries, partial(_estimate, seed=seed))


def in_three_stages(samples: Samples, dictionaries: Sequence[Dictionary], fit: Estimator) -> Model:
    """Each stage adds observables, and leaves the rows of the earlier stages as they are."""
    for_states, for_outputs, for_closure = dictionaries
    unread = replace(samples.windows, y=samples.windows.y[:, :0])
    without_outputs = replace(samples, windows=unread, outputs=Channels.of((), ()))
    first, dynamics = fit(without_outputs, for_states)

    fixed = replace(dynamics, K=dynamics.K[:-1], B=dynamics.B[:-1])
    second, readout = fit(replace(samples, fixed=fixed), for_outputs)

    fixed = replace(readout, K=fixed.K, B=fixed.B)
    third, _ = fit(replace(samples, fixed=fixed), for_closure)
    return replace(third, stages=(first, second, third))


def built(samples: Samples, dictionary: Polynomial | Radial | Custom) -> tuple[Features, ...]:
    """The observables that ψ already has, and then this dictionary's."""
    known = samples.fixed.features
    return (*known, dictionary.build(samples.seen(samples.typical), known))


def regressed(samples: Samples, features: tuple[Features, ...] = ()) -> Matrices:
    """With the observables fixed, (19) is least squares: EDMD, or DMD if there are none."""
    return solve(samples, features, lifted(samples, features, samples.windows.rows))


def _estimate(samples: Samples, dictionary: Dictionary, seed: int) -> tuple[Model, Matrices]:
    if isinstance(dictionary, Neural) and dictionary.recipe == "paper":
        from ocbook.core.fitting import paper

        generator = np.random.default_rng([seed, len(samples.fixed.features)])
        _, _, matrices = paper.train(samples, dictionary, generator, "cpu", progress=False)[-1]
    elif isinstance(dictionary, Neural | Compressed):
        raise ValueError(
            f"{dictionary!r} has settings to choose on validation runs. Give it to fit_direct or "
            'fit_sequential, or use a fixed dictionary or Neural(recipe="paper").'
        )
    else:
        matrices = regressed(samples, built(samples, dictionary))
    return samples.model(matrices), matrices


def _samples_of(train: Trajectories, delays: int) -> Samples:
    """The runs, standardised, with the inputs between a window's samples in the window."""
    samples = Samples.of(train.complete(delays + 1), delays, preprocessing=Preprocessing.of(train))
    past = delays - 1 if train.input_names else 0
    return replace(samples, windows=replace(samples.windows, past=past))
