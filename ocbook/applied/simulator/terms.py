"""A weighted sum of linear terms, observables and tanh units, with its derivatives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ocbook.core.base import Array, Immutable
from ocbook.core.dictionaries.custom import Functions
from ocbook.core.dictionaries.neural import Network
from ocbook.core.dictionaries.polynomial import Monomials
from ocbook.core.dictionaries.radial import Kernels

NUDGE = 1e-5  # deviations, for the slopes of observables


@dataclass(frozen=True, eq=False)
class Terms(Immutable):
    """The function e ↦ outer · (e, φ(seen · e), units(e)), where e ends with the constant 1.

    Attributes:
        layers: Of tanh units, each (units, inputs). All but the first end with a column of biases.
        features: The observables φ.
        seen: Turns e into the argument of φ, which is in the user's units.
    """

    outer: Array
    layers: tuple[Array, ...] = ()
    features: tuple[Monomials | Kernels | Functions | Network, ...] = ()
    seen: Array | None = None

    @property
    def weights(self) -> Array:
        """``outer`` and then each layer, row by row."""
        return np.concatenate([self.outer, *self.layers], axis=None)

    def with_weights(self, weights: Array) -> Terms:
        """The same form with other ``weights``."""
        matrices = []
        first = 0
        for matrix in self.outer, *self.layers:
            matrices.append(weights[first : first + matrix.size].reshape(matrix.shape))
            first += matrix.size
        return replace(self, outer=matrices[0], layers=tuple(matrices[1:]))

    def with_units(self, sizes: Sequence[int], generator: np.random.Generator) -> Terms:
        """The same function, with layers of random units that have no effect as yet."""
        width = self.outer.shape[1] - sum(map(len, self.features))
        shapes = [(units, inputs + 1) for inputs, units in pairwise([width - 1, *sizes])]
        layers = tuple(generator.normal(0, shape[1] ** -0.5, shape) for shape in shapes)
        return replace(self, outer=np.pad(self.outer, ((0, 0), (0, sizes[-1]))), layers=layers)

    def __call__(self, e: Array) -> Array:
        """The value for each row of e."""
        return self.outer.dot(self.terms(e, self._units(e)).T).T

    def terms(self, e: Array, units: list[Array]) -> Array:
        """What ``outer`` weights, given each layer's units."""
        if not (units or self.features):
            return e
        return np.concatenate([e, *self._observables(e), *units[-1:]], axis=1)

    def filled(self, terms: Array) -> Iterator[Array]:
        """Each (term, batch) table in turn, completed in place from its e. One layer at most."""
        first = terms.shape[1] - sum(map(len, self.layers))
        width = first - sum(map(len, self.features))
        for table, e, units in zip(terms, terms[:, :width], terms[:, first:], strict=True):
            for layer in self.layers:
                np.tanh(layer.dot(e, units), units)
            if self.features:
                np.concatenate(self._observables(e.T), axis=1, out=table[width:first].T)
            yield table

    def slopes(self, e: Array) -> Array:
        """The derivative by e for each row of e: (rows, values, entries of e)."""
        count, width = e.shape
        found = self.outer[None, :, :width].repeat(count, axis=0)
        if self.layers:
            by_sums = self._by_sums(self._units(e), self._of_units[None])
            found += _times(by_sums[0], self.layers[0])
        if self.seen is not None:
            of_observables = self.outer[:, width : width + sum(map(len, self.features))]
            for j in np.flatnonzero(self.seen[:, :-1].any(axis=0)):
                nudge = NUDGE * np.eye(width)[j]
                above = np.hstack(self._observables(e + nudge))
                below = np.hstack(self._observables(e - nudge))
                found[..., j] += (above - below) @ of_observables.T / (2 * NUDGE)
        return found

    def gradients(self, e: Array, by_value: Array) -> Array:
        """The derivatives by the weights of quantities that depend on several values of this.

        Args:
            e: (batch, uses, entries of e), where the function was used.
            by_value: (batch, uses, quantities, values), each quantity's derivative by each use.

        Returns:
            (batch, quantities, weights). A matrix product sums over the uses, which is quick.
        """
        batch, uses, quantities, values = by_value.shape
        e = e.reshape(batch * uses, -1)
        units = self._units(e)
        factors = [(by_value, self.terms(e, units))]
        if self.layers:
            by_units = _times(by_value.reshape(len(e), quantities, values), self._of_units)
            inputs = [e, *(np.hstack([layer, e[:, -1:]]) for layer in units[:-1])]
            factors += zip(self._by_sums(units, by_units), inputs, strict=True)
        blocks = (
            left.reshape(batch, uses, -1).swapaxes(1, 2) @ right.reshape(batch, uses, -1)
            for left, right in factors
        )
        return np.concatenate([block.reshape(batch, quantities, -1) for block in blocks], axis=2)

    @property
    def _of_units(self) -> Array:
        return self.outer[:, -len(self.layers[-1]) :]

    def _observables(self, e: Array) -> list[Array]:
        return [] if self.seen is None else [phi(e @ self.seen.T) for phi in self.features]

    def _units(self, e: Array) -> list[Array]:
        if not self.layers:
            return []
        # With a column for each row of e, numpy's inner loops are long, and twice as quick.
        sums = self.layers[0].dot(e.T)
        units = [np.tanh(sums, out=sums).T]
        for layer in self.layers[1:]:
            sums = layer[:, :-1].dot(sums)
            sums += layer[:, -1:]
            units.append(np.tanh(sums, out=sums).T)
        return units

    def _by_sums(self, units: list[Array], by_units: Array) -> list[Array]:
        """Derivatives by what enters each layer's tanh, from those by the last layer's units."""
        found = [by_units * (1 - units[-1] ** 2)[:, None]]
        for layer, inputs in zip(self.layers[:0:-1], units[-2::-1], strict=True):
            found.insert(0, _times(found[0], layer[:, :-1]))
            found[0] *= (1 - inputs**2)[:, None]
        return found


def _times(stack: Array, matrix: Array) -> Array:
    """stack @ matrix as one large product, which is far quicker than many small ones."""
    flat = stack.reshape(len(stack) * stack.shape[1], len(matrix))
    return (flat @ matrix).reshape(*stack.shape[:2], matrix.shape[1])
