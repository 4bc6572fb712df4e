"""Fit a nonlinear state-space model: one law, in the form that forecasts held-out samples best."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from threadpoolctl import threadpool_limits

from ocbook.applied.autofit.comparison import GOOD_ENOUGH, select
from ocbook.applied.autofit.constraints import rest_values
from ocbook.applied.autofit.drift import without_drift
from ocbook.applied.autofit.gaps import report_poor_imputation, with_imputation_noise
from ocbook.applied.autofit.inputs import report_inputs, with_feedthrough
from ocbook.applied.autofit.law_folds import Candidate, LawFolds
from ocbook.applied.autofit.setup import Setup
from ocbook.applied.autofit.simulation import best_model, small_network
from ocbook.applied.autofit.structure import PERFECT, Structures
from ocbook.applied.autofit.window import long_enough, report_short_window, typical_length, windowed
from ocbook.applied.simulator.flow import is_small
from ocbook.applied.simulator.guesses import Form, on_window, with_hidden_states
from ocbook.applied.simulator.law_fit import LawFit
from ocbook.applied.simulator.record import Record
from ocbook.applied.simulator.state_space import StateSpaceModel
from ocbook.applied.simulator.subspace import PastProjection, feedthrough
from ocbook.applied.uncertainty.covariances import measure_uncertainty
from ocbook.applied.uncertainty.law_errors import followed_noise, forecast_root, step_root
from ocbook.core.base import require_count
from ocbook.core.data.matching import require_trajectories
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.dictionaries import Custom, Neural, Polynomial, Radial
from ocbook.core.fitting.samples import Samples
from ocbook.core.models.choices import Choice, Choices

# The history that an observer reads, unless it is given less. A forecast must not need much of a
# record, and the regression that first finds the hidden states needs samples for each entry.
MOST_HISTORY, SAMPLES_PER_ENTRY, WIDEST = 40, 8, 400
MOST_HIDDEN = 30
NEEDED = 4  # growth is real if forecasts without it have this many times the error
SHOWN = 6  # candidates, in the record


def fit_state_space(
    train: Trajectories,
    dictionary: Polynomial | Radial | Custom | None = None,
    *,
    validation: Trajectories | None = None,
    delays: int | Literal["auto"] | None = None,
    hidden: int | None = None,
    rest: Mapping[str, float] | None = None,
    log: bool | Sequence[str] = False,
    start: int | None = None,
    layers: int | None = None,
    width: int | None = None,
    recipe: Literal["tuned", "paper"] | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    progress: bool = True,
) -> StateSpaceModel:
    """Fit s[k+1] = f(s[k], u[k]) and y[k] = h(s[k]) + D u[k].

    The result predicts and scores like a Koopman model, but has no K. It is fitted to whole
    forecasts, by shooting. With no options, linear laws of rising order, a cubic and a few tanh
    units are tried, and for measured states a two-layer network of their rates too. A costlier
    one must win on held-out samples by more than chance, one that explodes never wins, and the
    winner is refitted to all of ``train``. See ``model.choices``.

    Args:
        dictionary: Observables of a window's states, which are lifted again at every step.
        delays: The samples that a forecast starts from, with the inputs between them. The default
            is 1, or ``"auto"`` where the runs have no states or ``hidden`` is given. Without a
            dictionary they serve only to find the hidden states, and a forecast may be given fewer.
        hidden: How many states to add to the measured states, or to the outputs that stand in for
            them.
        layers, width, recipe, steps: As in ``Neural``. Any of them asks for one larger network of
            the measured states, which is fitted to one-step errors as in problem (28).
        validation, rest, log, start, seed, device, progress: As in ``fit_direct``.

    >>> train, _, test = oc.systems.Mems().simulate(90).split()
    >>> baseline = oc.fit_state_space(train, progress=False)
    >>> oc.score(baseline, test).n_step > 0.999
    True
    >>> logistic = [0.3]
    >>> for _ in range(60):
    ...     logistic.append(3.8 * logistic[-1] * (1 - logistic[-1]))
    >>> model = oc.fit_state_space(oc.Trajectories(logistic), oc.Polynomial(2))
    >>> model.predict([0.5], steps=2).states.round(4).ravel()
    array([0.5   , 0.95  , 0.1805])
    """
    require_trajectories("train", train)
    options = {"layers": layers, "width": width, "recipe": recipe, "steps": steps}
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    _require_one_form(dictionary, hidden, delays, rest, given)
    if delays is None:
        delays = "auto" if hidden or (train.outputs_only and not given) else 1
    free = isinstance(delays, str) and delays == "auto"
    common: dict[str, Any] = {"rest": rest, "seed": seed, "device": device, "progress": progress}
    setup = windowed(train, validation, 1 if free else delays, 1, log, start, **common)
    setup = replace(setup, free_window=free)
    if given:
        setup = setup.holding_out()
        model = _large_network(setup, given)
        fit = None
    else:
        with threadpool_limits(1, "blas"):  # at this size, threads only hinder one another
            model, fit = _chosen(setup, dictionary, hidden)
    unknown = (
        *report_inputs(setup.everything),
        *report_poor_imputation(train.state_names, setup.imputation_errors),
    )
    choices = Choices((*setup.choices, *model.choices, *unknown))
    train_runs, held = long_enough(model.delays, setup.train, setup.validation)
    held = held and with_imputation_noise(held, setup.imputation_errors, setup.everything)
    uncertainty = measure_uncertainty(
        model, with_imputation_noise(train_runs, setup.imputation_errors, setup.everything), held
    )
    if fit and uncertainty.unseen_variance is not None:
        unseen = uncertainty.unseen_variance + followed_noise(fit[0])
        uncertainty = replace(uncertainty, unseen_variance=unseen)
    root = forecast_root(*fit) if fit else step_root(model, setup.everything.windows)
    model = replace(model, choices=choices, uncertainty=replace(uncertainty, weight_root=root))
    return model if given else report_short_window(setup, train, model)


def _require_one_form(
    dictionary: object, hidden: int | None, delays: object, rest: object, given: dict[str, Any]
) -> None:
    if not isinstance(dictionary, Polynomial | Radial | Custom | None):
        raise TypeError(
            f"dictionary is {dictionary!r}, but only a Polynomial, Radial or Custom one can be "
            "lifted again. For a learned nonlinearity, leave it out or give hidden."
        )
    if given and not (dictionary is hidden is rest is None and delays in (None, 1)):
        raise ValueError(
            f"{min(given)} asks for the larger network, which takes no dictionary, delays, hidden "
            "or rest. Leave out one or the other."
        )
    if hidden is None:
        return
    require_count("hidden", hidden, least=0)
    if dictionary is not None:
        raise ValueError("dictionary and hidden ask for different models. Give one of them.")
    if hidden > MOST_HIDDEN:
        raise ValueError(f"hidden is {hidden}; the limit is {MOST_HIDDEN}. Give fewer, or delays.")
    if hidden and delays == 1:
        raise ValueError("Hidden states cannot be found from delays=1. Give more, or leave it out.")


def _chosen(
    setup: Setup, dictionary: Any, hidden: int | None
) -> tuple[StateSpaceModel, tuple[LawFit, int] | None]:
    """The best model of the kind asked for, or of any kind, and any fit and horizon behind it."""
    depth = _depth(setup)
    history = depth if setup.free_window else setup.everything.windows.delays
    if hidden and history == 1:
        raise ValueError("The runs are too short to find hidden states in. Leave hidden out.")
    record, notes = _record(setup.everything, history)
    validation = None
    if setup.validation:
        samples = replace(record.samples, windows=record.windows.over(setup.validation))
        validation = Record(samples, np.ones(len(samples.windows.x), bool))
    form = Form(history, _rest(record, setup.rest))
    trials = LawFolds(record, validation, history)
    if (time := _growth_time(trials, form, depth)) < np.inf:
        trials = replace(trials, reach=2 * time)
        notes += (Choice("growth", "kept", f"The runs grow by e in {time:.3g} samples"),)
    structures = Structures(trials, replace(form, damped=time == np.inf), depth, setup.generator())

    network = None
    if dictionary is not None:
        found = structures.of_dictionary(dictionary, setup.free_window)
    elif history > 1:
        structures, drift = without_drift(structures, hidden)
        notes += (drift,) if drift else ()
        trials = structures.trials
        found = structures.of_hidden(hidden)
    else:
        found = structures.of_measured()
        held = replace(setup, everything=record.samples).holding_out()
        network = _network(held) if float(found.errors) > PERFECT else None
        if float(found.errors) > PERFECT and not (network and held.scorer(network) < GOOD_ENOUGH):
            found = structures.with_units(found)
    notes += (_choice(structures, found),)
    if network:
        # It has seen only the runs that were not held out, so its rival may see no more.
        seen = Record.of(replace(record.samples, windows=record.windows.over(held.train)))
        contest = [(found.name, trials.carried_over(found, seen)[0].model), ("network", network)]
        last = select("kind", contest, held.scorer.compared, held.scorer.evidence)
        notes += (last.choice,)
        if last.value is network:
            return replace(network, choices=Choices((*notes, *network.choices))), None
    if float(found.errors) == np.inf:
        warnings.warn(
            f"The model ({found.name}) explodes on held-out samples, or under inputs "
            "half as strong again. Give a smaller dictionary or none, or more data.",
            stacklevel=3,
        )
    fit = trials.refitted(found)
    return replace(fit.model, choices=Choices(notes)), (fit, trials.horizon)


def _depth(setup: Setup) -> int:
    """The most samples of the past that these runs let a regression use."""
    windows = setup.everything.windows
    entries = min(len(windows.rows) / SAMPLES_PER_ENTRY, WIDEST)
    most = entries / (windows.x.shape[1] + 2 * windows.u.shape[1])
    most = min(most, MOST_HISTORY, typical_length(setup.train, setup.validation) // 3)
    return int(
        max(min(most, windows.preprocessing.start + 1) if windows.preprocessing.start else most, 1)
    )


def _record(samples: Samples, history: int) -> tuple[Record, tuple[Choice, ...]]:
    """The record, with a first guess of D where some output answers an input at once."""
    plain = replace(samples, windows=replace(samples.windows, delays=1, past=0))
    delays = min(history, 8)
    windows = replace(plain.windows, delays=delays, past=(delays - 1) * bool(samples.inputs))
    tested, notes = with_feedthrough(replace(samples, windows=windows))
    D = tested.windows.D
    if np.any(D) and windows.outputs_only:
        D = feedthrough(Record.of(plain), history)
    return Record.of(replace(plain, windows=replace(plain.windows, D=D))), notes


def _rest(record: Record, rest: Mapping[str, float] | None) -> tuple[Any, Any] | None:
    if rest is None:
        return None
    x, u = rest_values(record.samples, rest)
    z, v = record.channels.standardise(x), record.samples.inputs.standardise(u)
    return z - record.D @ v if record.outputs_only else z, v


def _growth_time(trials: LawFolds, form: Form, depth: int) -> float:
    """The samples in which a linear law grows by e, or infinity if it does as well without."""
    if form.history == 1:
        fit = on_window(trials.record, Polynomial(1), 1, form)
    else:
        subspace = PastProjection.of(trials.record, min(depth, 8))
        fit = with_hidden_states(subspace, min(subspace.most_hidden, 4), form)
    if (size := np.abs(fit.poles).max()) <= 1 + 1e-9:
        return np.inf
    short = replace(trials, validation=None, reach=1 / np.log(size))
    kept, lost = (short.errors(each).mean for each in (fit, replace(fit, damped=True).stabilised()))
    return short.reach if lost > NEEDED * kept else np.inf


def _choice(structures: Structures, found: Candidate) -> Choice:
    errors = {name: float(each.errors) for name, each in structures.tried.items()}
    shown = {*sorted(errors, key=errors.__getitem__)[: SHOWN - 1], found.name}
    listed = "; ".join(f"{name} {error:.3g}" for name, error in errors.items() if name in shown)
    among = f", the best of {len(errors)}" if len(shown) < len(errors) else ""
    return Choice("model", found.name, f"{structures.trials.evidence}{among}: {listed}")


def _network(held: Setup) -> StateSpaceModel | None:
    """The two-layer network for the rates of a few measured states, if it suits the runs."""
    suits = is_small(held.everything) and not (held.rest or held.train.outputs_only)
    return small_network(held) if suits and held.validation else None


def _large_network(setup: Setup, given: dict[str, Any]) -> StateSpaceModel:
    from ocbook.applied.learned import step_network

    if setup.everything.windows.preprocessing.rows:
        raise ValueError(f"{min(given)} asks for a network that takes no conditions. Leave it out.")
    asked = Neural(len(setup.everything.states) + len(setup.everything.outputs), **given)
    iterates = step_network.train(
        setup.samples, asked, setup.generator(), setup.device, setup.progress
    )
    best = best_model(setup, iterates)
    return best if asked.recipe == "tuned" else replace(iterates[-1][2], history=best.history)
