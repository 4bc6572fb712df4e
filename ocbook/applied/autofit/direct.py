"""Fit ψ, K and W_h in one go."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from ocbook.applied.autofit.candidates import fit_automatically
from ocbook.applied.autofit.dictionary_fits import fit_dictionary, is_learned
from ocbook.applied.autofit.dictionary_window import with_dictionary_window
from ocbook.applied.autofit.finishing import finished
from ocbook.applied.autofit.linear_checks import with_linear_checks
from ocbook.applied.autofit.window import report_short_window, windowed
from ocbook.applied.learned.future_sums import Futures
from ocbook.core.data.matching import require_trajectories
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.dictionaries import Compressed, Dictionary, Polynomial
from ocbook.core.models.koopman import Model


def fit_direct(
    train: Trajectories,
    dictionary: Dictionary | None = None,
    *,
    validation: Trajectories | None = None,
    delays: int | Literal["auto"] | None = None,
    stride: int = 1,
    log: bool | Sequence[str] = False,
    start: int | None = None,
    stable: bool | None = None,
    rest: Mapping[str, float] | None = None,
    automatic: bool = True,
    seed: int = 0,
    device: str = "cpu",
    progress: bool = True,
) -> Model:
    """Fit ψ(x[k+1]) = K ψ(x[k]) + B u[k] and y[k] = W_h ψ(x[k]) + D u[k]: problem (19).

    ``model.choices`` lists whatever the fit decided for itself, and why.

    Args:
        train: The runs to learn from. Any conditions join ψ, and the observables read them too.
            States that are NaN are filled in with the help of the outputs.
        dictionary: The observables. By default linear, cubic and compressed ones are tried in
            turn, until one forecasts the validation runs well. Then come sums over the futures
            that a small nonlinear model simulates, or if those do not win, a network. Each must
            beat those before it by more than chance.
        validation: Runs that guide the choices. By default a fifth of ``train`` is held out
            where a choice needs it, and joins the last solve, unless a simulator gave K.
        delays: How many successive samples ψ is a function of. A window also holds the inputs
            between them, where those help. ``"auto"`` chooses it. The default is 1, or ``"auto"``
            for runs without measured states.
        stride: How many samples K advances: 1 slides the window, ``delays`` gives blocks (31).
        log: ``True`` for all states and outputs, or the names of those to fit by their logarithm.
            Forecasts come back in the user's units. A channel with zero or negative training
            readings gets a scale that turns linear near zero.
        start: The sample of each run, counted from 0, at which forecasts will begin. The fit
            learns from about there on, and is validated and scored from there.
        stable: ``True`` guarantees a spectral radius of at most 1. ``False`` leaves K as fitted.
            By default, growth is kept where the runs show it to be real, and damped elsewhere.
        rest: A point where the system is known to rest, such as ``{"T": 21, "heater": 0}``, with
            a value for each state and input. The model then rests exactly there.
        automatic: ``False`` gives the estimator as the chapters derive it: linear unless a
            dictionary is given, with no runs held out, no reduction, no feedthrough, no
            correction for noise and no growth removed. A learned dictionary still picks its best
            iterate or ridge.
        seed: Fixes every random choice. Global random state is not touched.
        device: The torch device that trains a neural dictionary.
        progress: Whether training shows a progress bar, on standard error.

    >>> train, _, test = oc.systems.FiniteClosure().simulate(60).split()
    >>> model = oc.fit_direct(train, oc.Polynomial(3))
    >>> model.predict([1, 2], steps=2).states.round(3)
    array([[ 1.   ,  2.   ],
           [ 0.9  , -2.9  ],
           [ 0.81 ,  1.231]])
    """
    options = {"automatic": automatic, "stable": stable, "rest": rest, "seed": seed}
    setup = windowed(
        train, validation, delays, stride, log, start, **options, device=device, progress=progress
    )
    dictionary = Polynomial(1) if dictionary is None and not automatic else dictionary
    setup = with_linear_checks(setup, [dictionary])
    if dictionary is None:
        model = fit_automatically(setup)
        # Futures show that one sample is the whole state. A window would only average its noise.
        simulates = any(isinstance(phi, Futures) for phi in model.features)
        return report_short_window(setup, setup.train, model, always=not simulates)
    if automatic and is_learned(dictionary):
        setup = with_dictionary_window(
            setup, dictionary if isinstance(dictionary, Compressed) else None
        )
        fold = setup.holding_out()
    else:
        fold = setup
    return report_short_window(
        setup, setup.train, finished(fold, fit_dictionary(fold, dictionary))[0]
    )


def fit_dynamics(
    train: Trajectories, dictionary: Dictionary | None = None, **options: Any
) -> Model:
    """Fit ψ(x[k+1]) = K ψ(x[k]) + B u[k] and ignore the outputs.

    This is DMD without a dictionary, E-DMD with a fixed one, and deepDMD (9) with ``Neural``.
    The options are those of ``fit_direct``.

    >>> halving = oc.Trajectories([8, 4, 2, 1])
    >>> oc.fit_dynamics(halving).eigenvalues.real.round(6)
    array([1. , 0.5])
    """
    require_trajectories("train", train)
    dictionary = Polynomial(1) if dictionary is None else dictionary
    options.setdefault("delays", "auto" if train.outputs_only else 1)
    return fit_direct(train.without_outputs(), dictionary, **options)
