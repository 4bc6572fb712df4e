"""What the errors of two successive steps reveal: noise, feedback, and how sure an eigenvalue is.

A misfit persists from one step to the next, a disturbance does not, and noise undoes itself.
"""

from __future__ import annotations

import numpy as np

from ocbook.applied.autofit.inputs import explains
from ocbook.applied.uncertainty.noise import PER_KERNEL, SLIGHT, without_misfit
from ocbook.core.base import Array
from ocbook.core.data.subsets import at_random, evenly
from ocbook.core.fitting.samples import TYPICAL, Matrices, Samples
from ocbook.core.linalg import modes_where, unexplained

PERSISTENT = 0.1  # a correlation of successive errors
SIGNIFICANT = 2.5  # standard errors
NOISE_LIKE = 0.4  # a median size of errors over their deviation: Gaussian noise has 0.67
FEW = TYPICAL // 8  # windows that are enough to show noise that matters
EARLIER = 2 ** np.arange(1, 5)  # samples before a window, at which lasting noise is looked for
WATCHED = 8  # states at most, in which it is


class StepErrors:
    """At some windows: (ψ, u), the errors ψ⁺ − K ψ − B u of the next two steps, and the next u."""

    def __init__(self, samples: Samples, matrices: Matrices, most: int = TYPICAL) -> None:
        windows = samples.windows
        stride = windows.stride
        rows = at_random(windows.pairs, most)
        rows = rows[windows.is_pair(rows + stride)] + stride * np.arange(3)[:, None]
        psi = samples.psi(windows.states(rows.ravel()), matrices.features)
        psi = psi.reshape(*rows.shape, len(matrices.K))
        u = samples.u(rows[:2])
        regressors = np.dstack([psi[:2], u])
        self.first, self.second = psi[1:] - regressors @ np.hstack([matrices.K, matrices.B]).T
        self.regressors = regressors[0]
        self.next_u = u[1]
        self.K = matrices.K
        self.samples = samples
        self.rows = rows[0]
        # The newest states, if their errors are more than rounding.
        self.states = np.flatnonzero(np.sum(self.second[:, : samples.state_width] ** 2, 0) > 1e-12)

    def persistence(self) -> float:
        """How far, in standard errors, some state's errors tend to repeat (+) or undo (−) the last.

        Noise e leaves the error r = e⁺ − K e, so K r is opposed to the next error. Only signs are
        counted, since noise is everywhere and a misfit is large in a few places.
        """
        second = self.second[:, self.states]
        signs = np.sign((self.first @ self.K[self.states].T) * second)
        matters = np.sum(np.abs(second) > SLIGHT, axis=0) > len(second) / 2
        return float(_significance(signs)[matters].min(initial=np.inf))

    def is_coloured(self) -> bool:
        """Whether earlier states foretell an error that the present window cannot explain.

        They do where noise is correlated in time, since they reveal how much of a reading is noise.
        """
        windows = self.samples.windows
        errors = self.first[:, self.states[:WATCHED]]
        if len(errors) < 2 * PER_KERNEL or not np.any(np.median(np.abs(errors), axis=0) > SLIGHT):
            return False
        lags = np.minimum(windows.delays - 1 + EARLIER, windows.position[self.rows, None])
        earlier = self.samples.z(windows.x[self.rows[:, None] - lags])[..., self.states[:WATCHED]]
        foretold = explains(earlier.reshape(len(errors), -1), errors, self.regressors, SIGNIFICANT)
        if not foretold.any():
            return False
        # So they do where the model is wrong, but a misfit follows the window, or is confined.
        some = evenly(errors, FEW)
        errors = errors[some, foretold]
        rest = without_misfit(errors, self.samples.seen(windows.states(self.rows[some])))
        return bool(np.any(np.median(np.abs(rest), axis=0) > NOISE_LIKE * errors.std(axis=0)))

    def is_fed_back(self) -> bool:
        """Whether the next input answers an error that nothing could have foreseen."""
        if not (self.next_u.size and len(self.states)):
            return False
        first, second = self.first[:, self.states], self.second[:, self.states]
        fresh = first[:, np.sum(first * second, 0) < PERSISTENT * np.sum(first**2, 0)][:, :32]
        products = fresh[..., None] * unexplained(self.next_u, self.regressors)[:, None]
        return bool((np.abs(_significance(products)) > 4).any())

    def standard_error(self, magnitude: float) -> float:
        """That of the eigenvalue nearest this magnitude, or infinity if its errors persist."""
        values, left, right = modes_where(
            self.K[:-1, :-1], lambda v: np.arange(len(v)) == np.abs(np.abs(v) - magnitude).argmin()
        )
        first, second = self.first[:, :-1] @ left[0], self.second[:, :-1] @ left[0]
        if np.vdot(values[0] * first, second).real >= PERSISTENT * np.vdot(first, first).real:
            return np.inf
        influence = right[:, 0] @ np.linalg.pinv(self.regressors, 1e-11)[: len(right)]
        return float(np.linalg.norm(influence * first))


def _significance(products: Array) -> Array:
    """Each column's mean, in standard errors."""
    return products.sum(axis=0) / (np.linalg.norm(products, axis=0) + 1e-300)
