"""Larger laws, which start where a smaller one ended."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ocbook.applied.simulator.law_fit import MOST_CAUTION, LawFit
from ocbook.applied.simulator.observer import Observer
from ocbook.applied.simulator.terms import Terms
from ocbook.core.base import Array
from ocbook.core.dictionaries import Polynomial


def with_units(
    fit: LawFit, units: int, generator: np.random.Generator, affine: bool = False
) -> LawFit:
    """With more tanh units, which have no effect as yet.

    The sensor gets some too, unless it only repeats the states. If ``affine``, no unit sees an
    input, so the inputs act linearly however strong they are.
    """
    fit = replace(fit if fit.law.rate.layers else _as_base(fit), caution=1 / MOST_CAUTION)
    law = fit.law
    record = fit.record
    acting = np.ones(len(law.scale) + 1)
    acting[: record.x.shape[1]] = fit.width.rate.outer[:, : record.x.shape[1]].any(axis=0)
    acting[law.size : -1] = not affine

    fit = _widened(fit, "rate", _random_layer(units, acting, generator), fit.changes)
    instant = record.D.any() and not affine
    if not len(record.D) or (
        record.outputs_only and not (instant and fit.observer and fit.rest is None)
    ):
        return fit
    acting[law.size : -1] = instant
    sizes = record.instant if record.outputs_only else np.ones(len(record.D))
    return _widened(fit, "sensor", _random_layer(units // 2, acting, generator), sizes)


def _random_layer(units: int, acting: Array, generator: np.random.Generator) -> Array:
    """Weights on the acting entries of e, under which each unit bends within the data."""
    layer = generator.normal(size=(units, len(acting))) * acting
    layer /= np.sqrt(max(acting[:-1].sum(), 1))
    layer[:, -1] = generator.normal(size=units)
    return layer


def _widened(fit: LawFit, part: str, layer: Array, sizes: Array) -> LawFit:
    """With these units in the rate or the sensor. ``sizes`` are their effects' prior widths."""
    new = {"law": layer, "centre": 0 * layer, "width": 1.0 * (layer != 0)}

    def with_more(terms: Terms, role: str) -> Terms:
        columns = np.tile(sizes[:, None] * (role == "width"), len(layer))
        inner = np.vstack([*terms.layers, new[role]])
        return replace(terms, outer=np.hstack([terms.outer, columns]), layers=(inner,))

    return _each(fit, part, with_more)


def with_cubes(fit: LawFit) -> LawFit:
    """A linear law, with the squares and cubes of its states as further terms."""
    fit = _as_base(fit)
    seen = fit.law.moved
    phi = Polynomial(3).build(np.outer([-1, 1], np.ones(seen)))

    def with_more(terms: Terms, role: str) -> Terms:
        columns = np.tile(fit.changes[:, None] * (role == "width"), len(phi))
        return Terms(
            np.hstack([terms.outer, columns]), (), (phi,), np.eye(seen, terms.outer.shape[1])
        )

    return _each(fit, "rate", with_more)


def mean_of(fits: list[LawFit]) -> LawFit:
    """The mean of laws with tanh units and the same coordinates. It has all their units."""

    def mean(part: str, role: str) -> Terms:
        each = [getattr(getattr(fit, role), part) for fit in fits]
        first = each[0].outer.shape[1] - sum(map(len, each[0].layers))
        linear = sum(terms.outer[:, :first] for terms in each)
        outer = np.hstack([linear, *(terms.outer[:, first:] for terms in each)]) / len(fits)
        layers = zip(*(terms.layers for terms in each), strict=True)
        return Terms(outer, tuple(map(np.vstack, layers)))

    fit = _each(fits[0], "rate", lambda _, role: mean("rate", role))
    return _each(fit, "sensor", lambda _, role: mean("sensor", role))


def _each(fit: LawFit, part: str, change: Callable[[Terms, str], Terms]) -> LawFit:
    """The same change in the rate or the sensor of the law and of its prior."""
    laws: dict[str, Any] = {name: getattr(fit, name) for name in ("law", "centre", "width")}
    for name, law in laws.items():
        laws[name] = replace(law, **{part: change(getattr(law, part), name)})
    return replace(fit, **laws)


def _as_base(fit: LawFit) -> LawFit:
    """A linear law with white hidden states, and a prior about it as wide as that of new terms.

    A step is damped in the prior's units. Under a wider prior the linear weights would take the
    whole step, which their poles keep short, and the new terms would never start.
    """
    acting = np.array(fit.width.rate.outer.any(axis=0))
    if fit.observer is not None:
        fit = _whitened(fit, fit.observer, acting)
    rate = Terms(np.outer(fit.changes, acting))
    return replace(fit, centre=fit.law, width=replace(fit.width, rate=rate))


def _whitened(fit: LawFit, observer: Observer, acting: Array) -> LawFit:
    """The same linear law, with hidden states of unit variance that the acting states don't share.

    Any coordinates fit as well, so shooting lets them drift until they would saturate a unit.
    """
    law = fit.law
    n = fit.record.x.shape[1]
    moved = law.moved
    mixed = np.r_[np.flatnonzero(acting[:n]), n:moved]
    spread = observer.spread[np.ix_(mixed, mixed)]
    root = np.linalg.cholesky(spread + 1e-6 * spread.trace() * np.eye(len(mixed)))
    new = np.eye(len(acting))  # from e to the new e
    new[n:moved, mixed] = np.linalg.inv(root)[mixed >= n]
    new[n:moved, -1] = -new[n:moved, :moved] @ observer.mean
    old = np.linalg.inv(new)
    T = new[:moved, :moved]
    rate = Terms(T @ law.rate.outer @ old)
    mean = T @ observer.mean + new[:moved, -1]
    found = None
    if fit.found is not None:
        rows, z = fit.found
        found = rows, z @ new[: law.size, : law.size].T + new[: law.size, -1]
    return replace(
        fit,
        law=replace(law, rate=rate, sensor=Terms(law.sensor.outer @ old)),
        observer=Observer(
            mean, T @ observer.spread @ T.T, T @ observer.process @ T.T, observer.noise
        ),
        moves=T @ fit.moves @ T.T,
        rest=None if fit.rest is None else new @ fit.rest,
        found=found,
    )
