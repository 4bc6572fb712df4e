"""Fit ψ, K and W_h in one go."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Literal

from ocbook.choosing.gaps import report_misses
from ocbook.choosing.growth import stabilised
from ocbook.choosing.judge import Selected, select
from ocbook.choosing.new_runs import drift
from ocbook.choosing.pilot import piloted
from ocbook.choosing.simulation import from_simulator, may_simulate, with_simulated_runs
from ocbook.choosing.stage import affordable, finished, fit_dictionary, is_learned
from ocbook.choosing.survey import surveyed
from ocbook.choosing.task import GOOD_ENOUGH, Fit, Task
from ocbook.choosing.window import report_short_window, windowed
from ocbook.data.matching import require_trajectories
from ocbook.data.trajectories import Trajectories
from ocbook.dictionaries import Compressed, Dictionary, Neural, Polynomial, describe
from ocbook.models.choices import Choice
from ocbook.models.koopman import Model

HOPELESS = 0.2  # the margin of runs that last two time scales: too short to vouch for a network
SETTLED = 5e-5  # an error from new starts that is not worth a second of simulating
Candidate = tuple[str, Fit]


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
    task = windowed(
        train, validation, delays, stride, log, start, **options, device=device, progress=progress
    )
    dictionary = Polynomial(1) if dictionary is None and not automatic else dictionary
    task = surveyed(task, [dictionary])
    if automatic and is_learned(dictionary) and (room := affordable(task.samples)[1]) > 0:
        task = piloted(task, dictionary if isinstance(dictionary, Compressed) else Compressed(room))
    if dictionary is None:
        model = _default(task)
    else:
        model, _ = finished(task, fit_dictionary(task, dictionary))
    return report_short_window(task, train, model)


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
    options.setdefault("delays", "auto" if train.stand_in else 1)
    return fit_direct(train.without_outputs(), dictionary, **options)


def _default(task: Task) -> Model:
    """Try dictionaries from cheap to costly, each small enough for the samples to support."""
    polynomials, room = affordable(task.samples)
    # A polynomial is nearly free to try, and it may be exact.
    found = _best(task, _fitted(task, polynomials))
    reasons, winner = [found.choice.reason], task
    if room > 0 and found.error > GOOD_ENOUGH:
        found = _best(task, [found.value, *_fitted(task, [Compressed(room)])])
        reasons.append(found.choice.reason)
    if room > 0 and task.judge.margin >= HOPELESS:
        trial, candidates = _costly(task, found, room)
        for candidate in candidates:
            if trial.unproven:
                # Real readings decide. They are few and noisy, so they must be clear to overrule.
                found = _best(replace(trial, simulated=None), [candidate, found.value])
            else:
                found = _best(trial, [found.value, candidate])
            reasons.append(found.choice.reason)
            if found.value is candidate:
                winner = trial
                break
    choice = Choice("dictionary", found.choice.outcome, ". ".join(reasons))
    misses: tuple[Choice, ...] = ()
    if winner.doubts is not None:
        error = task.error(stabilised(task, found.value[1]).matrices)
        misses = report_misses(task.everything, winner.doubts, error)
    winner = replace(winner, choices=(*winner.choices, choice, *misses))
    return finished(winner, found.value[1])[0]


def _costly(task: Task, found: Selected[Candidate], room: int) -> tuple[Task, Iterable[Candidate]]:
    """The candidates that take seconds, as far as they are needed, and the task that fits them."""
    sound = found.error <= GOOD_ENOUGH
    if sound and not may_simulate(task):
        return task, ()
    rival = task.everything.model(stabilised(task, found.value[1]).matrices)
    if sound and drift(rival, task.samples, task.generator()) <= SETTLED:
        return task, ()
    trial = with_simulated_runs(task, rival)
    if sound and (trial.simulator is None or trial.judge(rival) <= SETTLED):
        return task, ()
    return trial, chain(from_simulator(trial, room), _fitted(trial, [Neural(room)]))


def _fitted(task: Task, dictionaries: Iterable[Dictionary]) -> Iterator[Candidate]:
    return ((describe(each), fit_dictionary(task, each)) for each in dictionaries)


def _best(task: Task, candidates: Iterable[Candidate]) -> Selected[Candidate]:
    return select(
        "dictionary",
        ((candidate[0], candidate) for candidate in candidates),
        lambda candidate: task.error(stabilised(task, candidate[1]).matrices),
        task.judge.evidence,
        task.judge.margin,
    )
