"""The operator on monomials that every analytic system has: Lemma 10 and Proposition 11."""

from __future__ import annotations

from collections.abc import Iterable
from math import comb
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ocbook.core.base import Array, require_count
from ocbook.core.data.labels import by_name
from ocbook.core.data.matching import require_complete
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.dictionaries import Polynomial
from ocbook.core.dictionaries.polynomial import Monomials
from ocbook.theory.evidence import ROUNDING
from ocbook.theory.representation import (
    MOST_ROWS,
    Map,
    Representation,
    as_matrix,
    evaluate,
    require_size,
)
from ocbook.theory.verdicts import Check, compare

if TYPE_CHECKING:
    import pandas as pd

MOST_POINTS = 2**21


def monomial_operator(f: Map, h: Map, centre: ArrayLike, degree: int) -> Representation:
    """Proposition 11, cut off at a total ``degree``: ψ = (ξ, products of ξ, 1), ξ = x − centre.

    The row of K for ξᵅ holds the Taylor coefficients of (f(x) − centre)ᵅ, and W_h those of h.
    They come from Cauchy's integral, so the states should be of order one, and four at most.

    Args:
        f, h: From (samples, n) to (samples, n) and (samples, p). They must accept complex states.
        centre: The point to expand about, (n,).
        degree: The highest that is kept.

    >>> operator = oc.theory.monomial_operator(lambda x: x / (2 + 2 * x), np.sin, [0], 3)
    >>> operator.K[:3, :3].round(9) + 0
    array([[ 0.5  , -0.5  ,  0.5  ],
           [ 0.   ,  0.25 , -0.5  ],
           [ 0.   ,  0.   ,  0.125]])
    """
    require_count("degree", degree)
    origin = as_matrix("centre", centre).ravel()
    n = len(origin)
    require_size("The size of ψ", comb(n + degree, n), MOST_ROWS, "Lower the degree.")
    products = Polynomial(degree).build(origin[None]).exponents
    powers = np.vstack([np.eye(n, dtype=int), products, np.zeros(n, dtype=int)])
    step = _taylor("f", f, origin, degree, n)
    step[(0,) * n] -= origin
    # times[a, b, i] is the coefficient of monomial b in monomial a times entry i of the step.
    gaps = powers - powers[:, None]
    divides = (gaps >= 0).all(axis=2, keepdims=True)
    times = np.where(divides, step[tuple(np.abs(gaps).T)].swapaxes(0, 1), 0)
    rows = {(0,) * n: np.eye(len(powers))[-1]}
    for power in powers[:-1]:
        i = power.argmax()
        rows[tuple(power)] = rows[tuple(power - powers[i])] @ times[..., i]
    K = np.array([rows[tuple(power)] for power in powers])
    W_h = _taylor("h", h, origin, degree)[tuple(powers.T)].T
    return Representation(K, W_h, Monomials(powers, origin))


def truncation_error(
    f: Map, h: Map, centre: ArrayLike, degrees: Iterable[int], data: Trajectories
) -> pd.DataFrame:
    """The largest error of ``monomial_operator``'s forecasts of the runs, by degree and step.

    Args:
        f, h, centre: As for ``monomial_operator``, with a centre of shape (n,).
        degrees: Those to try.

    Returns:
        A row per degree and step, with the columns ``state`` and ``output``.

    >>> f = lambda x: x / (2 + 2 * x)
    >>> data = oc.theory.simulate(f, f, [[0.25]])
    >>> round(float(oc.theory.truncation_error(f, f, [0], [2], data).state[2, 1]), 9)
    0.00625
    """
    import pandas as pd

    require_complete("data", data)
    centre = by_name("centre", centre, data.state_names)
    origin = as_matrix("centre", centre).ravel()
    x = np.stack(data.between(0, min(data.lengths)).states, axis=1)
    rows = {}
    if x.shape[2] != len(origin):
        raise ValueError(f"centre has {len(origin)} entries. Give one per state: {x.shape[2]}.")
    for degree in degrees:
        operator = monomial_operator(f, h, origin, degree)
        psi = operator.lift(x[0])
        for step, true in enumerate(x):
            state = origin + psi[:, : len(origin)] - true
            output = psi @ operator.W_h.T - evaluate("h", h, true)
            rows[degree, step] = {"state": np.abs(state).max(), "output": np.abs(output).max()}
            psi = psi @ operator.K.T
    return pd.DataFrame(rows).T.rename_axis(["degree", "step"])


def check_truncation(f: Map, h: Map, centre: ArrayLike, degree: int, data: Trajectories) -> Check:
    """Proposition 11 over whole runs: doubling ``degree`` at least halves the forecast error.

    It fails if the error grows. Two degrees are evidence of convergence, and no proof.

    Args:
        f, h, centre: As for ``monomial_operator``, with a centre of shape (n,).
        degree: The lower of the two.

    >>> f = lambda x: x / (2 + 2 * x)
    >>> runs = [oc.theory.simulate(f, f, [[start]], steps=5) for start in (0.25, 0.8)]
    >>> [oc.theory.check_truncation(f, f, [0], 8, data).verdict for data in runs]
    ['holds', 'fails']
    """
    errors = truncation_error(f, h, centre, (degree, 2 * degree), data)
    low, high = errors.to_numpy().reshape(2, -1).max(axis=1)
    threshold = max(low / 2, ROUNDING * np.abs(np.vstack(data.states)).max())
    doubt = "the error falls, but slowly" if threshold < high <= low else ""
    finding = compare(high, threshold, f"the error at degree {degree} is {low:.2g}", doubt)
    return Check("Raising the degree improves the forecast", "Proposition 11", *finding)


def check_monomial_products(exponents: ArrayLike, up_to: int | None = None) -> Check:
    """Lemma 10: every product of two of these monomials is among them.

    No finite set with a non-constant member passes, unless it is truncated. The residual counts
    missing products.

    Args:
        exponents: (monomials, n).
        up_to: The highest degree of the products that count.

    >>> oc.theory.check_monomial_products([[1], [2]]).note
    'x³ is missing'
    """
    powers = as_matrix("exponents", exponents)
    if (powers < 0).any() or (powers % 1).any():
        raise ValueError(f"exponents must be whole numbers of at least 0, but are {exponents!r}.")
    require_size("The number of monomials", len(powers), MOST_ROWS, "Give fewer.")
    sums = (powers + powers[:, None]).reshape(-1, powers.shape[1]).astype(int)
    sums = sums[sums.sum(axis=1) <= (np.inf if up_to is None else up_to)]
    missing = set(map(tuple, sums.tolist())) - set(map(tuple, powers.tolist()))
    note = f"{_monomial(min(missing, key=sum))} is missing" if missing else ""
    finding = compare(len(missing), 0, note)
    return Check("The monomials are closed under products", "Lemma 10", *finding)


def _monomial(exponents: tuple[int, ...]) -> str:
    """As it is written by hand, such as x₁² x₂."""
    lowered = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
    raised = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
    factors = []
    for index, power in enumerate(exponents, 1):
        state = f"x{index}".translate(lowered) if len(exponents) > 1 else "x"
        if power:
            factors.append(state + str(power).translate(raised) if power > 1 else state)
    return " ".join(factors)


def _taylor(
    name: str, function: Map, origin: Array, degree: int, width: int | None = None
) -> Array:
    """Coefficients indexed by exponent and then channel, from an FFT around a circle per state."""
    n = len(origin)
    count = max(32, 4 * degree)
    require_size("The number of points to sample", count**n, MOST_POINTS, "Use fewer states.")
    middle = evaluate(name, function, origin[None], width)
    index = np.indices((count,) * n).reshape(n, -1).T
    circle = np.exp(2j * np.pi * index / count)
    for radius in 0.7 ** np.arange(1, 20):
        with np.errstate(all="ignore"):
            values = np.reshape(function(origin + radius * circle), (count,) * n + (-1,))
            series = np.fft.fftn(values, axes=range(n), norm="forward")
        # Inside the radius of convergence, the first term is the value and the last terms vanish.
        terms = series.reshape(len(index), -1)
        misfit = np.vstack([terms[0] - middle, terms[index.max(axis=1) >= count - 4]])
        if (np.abs(misfit) <= 1e-14 * np.abs(terms).max(axis=0)).all():
            kept = (slice(degree + 1),) * n
            return series[kept].real / radius ** np.indices(series[kept].shape)[:-1].sum(axis=0)
    raise ValueError(
        f"{name} has no Taylor series at {origin}, or drops the imaginary part of a state. "
        "Write it with analytic numpy functions, or move the centre."
    )
