"""The candidates of a state-space fit: linear laws of rising order, and then nonlinear ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from ocbook.applied.autofit.checks import require_room
from ocbook.applied.autofit.comparison import GOOD_ENOUGH
from ocbook.applied.autofit.law_folds import FINAL, FOLDS, Candidate, LawFolds
from ocbook.applied.simulator.enlarging import with_cubes, with_units
from ocbook.applied.simulator.guesses import MOST_FREE, Form, on_window, with_hidden_states
from ocbook.applied.simulator.law_fit import LawFit
from ocbook.applied.simulator.record import Record
from ocbook.applied.simulator.subspace import PastProjection
from ocbook.core.dictionaries import Polynomial, describe

ORDERS = (0, 1, 2, 3, 5, 7, 10, 14, 20, 28, 38, 50)  # hidden states
FIRST_ORDER = 3  # at most, of the first nonlinear law
UNITS, MOST_UNITS = 8, 32
WINDOWS = (1, 2, 3, 4, 8, 16)  # for a dictionary
OBSERVABLES = 40  # a chosen window's dictionary sees as many new samples as keep it this small
MOST_WEIGHTS, READINGS_PER_WEIGHT = 700, 3  # of a candidate that nobody asked for
MOST_SHOT = 3000  # weights; the cost of a step grows as their square
LASTING = 8  # a mode that dies away fewer times than this in a run may be an integrator
DARING = 4  # times less error than its rival's, for which a law may be wilder off the data
LUCK = 1.5  # the ratio of errors that two random starts of the same law often have
TIED = 0.01  # of the inputs' variance: with less free of the state, their effect cannot be told
PERFECT = 1e-12


@dataclass(eq=False)
class Structures:
    """The search of one call. A candidate leads only if it beats the simpler one before it.

    Attributes:
        depth: The samples of the past from which hidden states are first guessed.
        tried: Every candidate so far.
    """

    trials: LawFolds
    form: Form
    depth: int
    generator: np.random.Generator
    tried: dict[str, Candidate] = field(default_factory=dict)

    def of_dictionary(self, dictionary: Any, free: bool, most: int | None = MOST_SHOT) -> Candidate:
        """The dictionary on the window given, or on the best one if that is ``free``.

        It is shot if it has at most ``most`` weights, or with None, if the record affords them.
        """
        history = self.form.history
        windows = [each for each in WINDOWS if each <= history] if free else [history]
        first = self._best(self._on_window(dictionary, delays, free) for delays in windows)
        return self._best([first, *self._shot(first, most)])

    def of_measured(self) -> Candidate:
        """The best linear or cubic law of the measured states alone."""
        leader = self.of_dictionary(Polynomial(1), False, None)
        n = self._record.x.shape[1]
        if float(leader.errors) > PERFECT and n * Polynomial(3).size(n) <= self._most_weights:
            cubic = self.of_dictionary(Polynomial(3), False, None)
            leader = cubic if DARING * float(cubic.errors) < float(leader.errors) else leader
        return leader

    def with_units(self, leader: Candidate) -> Candidate:
        """The better of the leader, and tanh units on the measured states."""
        base = self.of_dictionary(Polynomial(1), False, None)
        return self._widened(self._best([leader, *self._with_units(base, leader)]))

    def of_hidden(self, hidden: int | None) -> Candidate:
        """The best law with so many hidden states, or with any number."""
        leader = self.linear(hidden)
        networks = self._networks(leader, self._orders(hidden))
        if float(leader.errors) <= PERFECT or not (first := next(networks, None)):
            return leader
        cubic = self._cubic(first) if hidden is None else None
        if cubic and float(cubic.errors) <= PERFECT:
            return cubic
        *_, network = first, *networks
        if not self._is_worthwhile(network, leader):
            return leader
        if cubic and DARING * float(cubic.errors) < float(network.errors):
            return cubic
        return self._widened(self._steadier(network, leader))

    def _is_worthwhile(self, network: Candidate, linear: Candidate) -> bool:
        # A record of few time scales has met few regimes, and its folds cannot tell of the others.
        windows = self._record.windows
        share = np.exp(-FOLDS * windows.time_scales.max() / len(windows.x))
        enough = float(network.errors) < share * float(linear.errors)
        return bool(enough and network.errors.beats(linear.errors))

    def _orders(self, hidden: int | None) -> list[int]:
        most = min(self._subspace(record).most_hidden for record in self.trials.folds)
        orders = [each for each in ORDERS if self._is_affordable(each) or not each]
        return sorted({min(each, most) for each in (orders if hidden is None else [hidden])})

    def _networks(self, linear: Candidate, orders: list[int]) -> Iterator[Candidate]:
        """The best law with tanh units so far, at each order. That rises for as long as it pays.

        The errors of a linear law hide the weaker states, so its order is only a place to begin.
        """
        n = self._record.x.shape[1]
        known = linear.fits[0].model.hidden
        # Shooting damps a lasting mode, and spends states on it that an integrator does not need.
        lasting = max(self.lasting(linear), self.lasting(self._hidden(known)), key=len)
        order = 1 if lasting else min(max(known, 1), FIRST_ORDER)
        order = min(orders, key=lambda each: abs(each - order))
        kinds = sorted({lasting, ()}, reverse=True)
        if self._linear_of(order, kinds[0]).errors.beats(self._linear_of(order).errors):
            kinds = kinds[:1]
        firsts = [new for kind in kinds for new in self._with_units(self._linear_of(order, kind))]
        if not firsts:
            return
        yield (leader := self._safest(firsts))
        failures = 0  # one poor start must not end the search
        while True:
            higher = [each for each in orders if order < each <= 2 * MOST_FREE - n]
            if failures < 2 and higher and leader.errors.beats(self._linear_of(order).errors):
                order = higher[0]
            elif order < known <= MOST_FREE - n:  # dead time gains nothing until it all fits in
                order = known
            else:
                return
            base = self._linear_of(order, self._integrators(leader))
            new = next(self._with_units(base, leader), leader)
            if new.errors.beats(leader.errors) and LUCK * float(new.errors) < float(leader.errors):
                yield (leader := new)
            else:
                failures += 1

    def _safest(self, candidates: list[Candidate]) -> Candidate:
        """The first, unless the last should clearly do better under new inputs."""
        first, last = candidates[0], candidates[-1]
        safer = last is not first and LUCK * self.trials.risk(last) < self.trials.risk(first)
        return last if safer else first

    def _steadier(self, network: Candidate, linear: Candidate) -> Candidate:
        """That law, or one whose inputs act linearly, whichever should do better under new inputs.

        Under feedback, or along a repeated motion, the input is nearly a function of the state.
        Units that see both then fit the held-out samples too, whatever they do elsewhere.
        """
        if not self._record.v.size:
            return network
        base = self._linear_of(network.fits[0].model.hidden, self._integrators(network))
        most = DARING * (float(network.errors) + GOOD_ENOUGH)
        for affine in self._with_units(base, affine=True):
            if float(affine.errors) < most and self._is_worthwhile(affine, linear):
                # Where the tie is complete, all folds share one bias, which no variance shows.
                tied = self.trials.free_input(network.fits[0]) < TIED
                return affine if tied else self._safest([network, affine])
        return network

    @property
    def _record(self) -> Record:
        return self.trials.record

    @cached_property
    def _most_weights(self) -> int:
        readings = np.sum(~np.isnan(self._record.readings[self._record.windows.rows]))
        return int(min(MOST_WEIGHTS, readings // READINGS_PER_WEIGHT))

    def _is_affordable(self, hidden: int) -> bool:
        n, m = self._record.x.shape[1], self._record.v.shape[1]
        return (n + hidden) * (n + m + 1) <= self._most_weights

    def _best(self, candidates: Iterable[Candidate]) -> Candidate:
        leader = next(candidates := iter(candidates))
        while float(leader.errors) > PERFECT and (rival := next(candidates, None)):
            leader = rival if rival.errors.beats(leader.errors) else leader
        return leader

    def _candidate(
        self, name: str, fits: Iterable[LawFit], rival: Candidate | None = None
    ) -> Candidate:
        if name not in self.tried:
            self.tried[name] = self.trials.candidate(name, fits, rival)
        return self.tried[name]

    def _guessed(self, name: str, guess: Callable[[Record], LawFit]) -> Candidate:
        found = self._candidate(f"{name}, single steps", map(guess, self.trials.folds))
        return replace(found, again=guess)

    def _shot(self, guess: Candidate, most: int | None = None) -> list[Candidate]:
        """The same law fitted to whole forecasts, unless it is too large or already exact."""
        if guess.fits[0].count > (most or self._most_weights) or float(guess.errors) <= PERFECT:
            return []
        fits = (self.trials.shot(fit, 2) for fit in guess.fits)
        return [self._candidate(guess.name.removesuffix(", single steps"), fits)]

    def _on_window(self, dictionary: Any, delays: int, free: bool) -> Candidate:
        samples = self._record.samples
        n = self._record.x.shape[1]
        small = max(OBSERVABLES, dictionary.size(n)) if free else np.inf
        seen = sum(dictionary.size(n * k) <= small for k in range(1, delays + 1))
        require_room(replace(samples, windows=replace(samples.windows, delays=seen)), dictionary)
        damped = self.form.damped and delays == 1 and not dictionary.size(n)
        form = replace(self.form, history=delays, damped=damped)
        name = f"{describe(dictionary) if dictionary.size(n) else 'linear'}, delays={delays}"
        return self._guessed(name, lambda record: on_window(record, dictionary, seen, form))

    @cached_property
    def _subspace(self) -> Callable[[Record], PastProjection]:
        return cache(partial(PastProjection.of, depth=self.depth))

    def _hidden(self, hidden: int, integrators: tuple[int, ...] = ()) -> Candidate:
        names = self._record.channels.names
        form = replace(self.form, integrators=integrators)
        name = ", ".join(
            [f"linear, hidden={hidden}", *(f"{names[j]} integrates" for j in integrators)]
        )
        return self._guessed(
            name, lambda record: with_hidden_states(self._subspace(record), hidden, form)
        )

    def _linear_of(self, hidden: int, integrators: tuple[int, ...] = ()) -> Candidate:
        """The first guess of this order, or the same after shooting, which can fit noise."""
        guess = self._hidden(hidden, integrators)
        return min([guess, *self._shot(guess, MOST_SHOT)], key=lambda each: float(each.errors))

    def linear(self, hidden: int | None) -> Candidate:
        """The linear law of lowest order that the best does not beat.

        Shooting takes the low orders, and that of the best first guess.
        """
        orders = self._orders(hidden)
        known = self._best(map(self._hidden, orders)).fits[0].model.hidden
        low = [each for each in orders if each <= FIRST_ORDER]
        found = [self._linear_of(order) for order in sorted({*low, known})]
        least = min((each.errors for each in found), key=float)
        return next(each for each in found if not least.beats(each.errors))

    def lasting(self, linear: Candidate) -> tuple[int, ...]:
        """One state for each mode of a linear law that may be an integrator."""
        windows = self._record.windows
        lasting = np.sum(np.abs(linear.fits[0].poles - 1) < LASTING / windows.remaining.max())
        return tuple(np.argsort(-windows.time_scales)[:lasting].tolist())

    def _integrators(self, candidate: Candidate) -> tuple[int, ...]:
        outer = candidate.fits[0].width.rate.outer[:, : self._record.x.shape[1]]
        return tuple(np.flatnonzero(~outer.any(axis=0)).tolist())

    def _with_units(
        self, base: Candidate, rival: Candidate | None = None, affine: bool = False
    ) -> Iterator[Candidate]:
        """That law with more tanh units, if the record can afford them."""
        have = sum(map(len, base.fits[0].law.rate.layers))
        affine = affine or _is_affine(base.fits[0])
        for units in [have] if have else [UNITS, UNITS // 2]:
            enlarged = partial(with_units, units=units, generator=self.generator, affine=affine)
            if enlarged(base.fits[0]).count <= self._most_weights and have + units <= MOST_UNITS:
                seen = " of the states" if affine else ""
                name = f"{have + units} tanh units{seen}, {_form_of(base)}"
                if name not in self.tried:
                    self.tried[name] = self.trials.from_random(name, base, enlarged, rival)
                yield self.tried[name]
                return

    def _widened(self, leader: Candidate) -> Candidate:
        """With twice the units, for as long as that pays."""
        if len(self._record.x) > FINAL and leader.fits[0].law.rate.layers:
            # The winner sees five times as much of so long a record, so a tie goes to more units.
            return self._best([*self._with_units(leader, leader), leader])
        while leader.fits[0].law.rate.layers:
            previous = leader
            leader = self._best([leader, *self._with_units(leader, leader)])
            if leader is previous:
                break
        return leader

    def _cubic(self, network: Candidate) -> Candidate | None:
        """A cubic of all the states in place of the units, if the record can afford it."""
        size = network.fits[0].law.moved
        if size * Polynomial(3).size(size) > self._most_weights // 3:
            return None
        base = self._linear_of(network.fits[0].model.hidden, self._integrators(network))
        fits = (self.trials.shot(with_cubes(fit), 3) for fit in base.fits)
        return self._candidate(f"cubic, {_form_of(base)}", fits, network)


def _is_affine(fit: LawFit) -> bool:
    """Whether it has units and inputs, and no unit sees an input."""
    inputs = slice(fit.law.size, -1)
    on_inputs = [layer[:, inputs] for layer in fit.width.rate.layers]
    return any(weights.size and not weights.any() for weights in on_inputs)


def _form_of(candidate: Candidate) -> str:
    """Its name, without its terms or how it was fitted."""
    return candidate.name.split(", ", 1)[1].removesuffix(", single steps")
