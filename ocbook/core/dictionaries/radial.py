"""Cubic radial functions, used as they are or compressed to a few combinations."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from ocbook.core.base import Array, Immutable, require_count
from ocbook.core.dictionaries.scaling import Scaling


@dataclass(frozen=True)
class Radial:
    """``count`` functions ‖x − centre‖³ of the standardised state, with well-spread centres.

    >>> train, _, test = oc.systems.Mems().simulate(90).split()
    >>> model = oc.fit_direct(train, oc.Radial(30))
    >>> model.size, oc.score(model, test).one_step > 0.99
    (33, True)
    >>> oc.Radial(30).size(2)  # not counting the two states and the constant
    30
    """

    count: int

    def __post_init__(self) -> None:
        require_count("Radial's count", self.count)

    def size(self, width: int) -> int:
        """How many observables this adds."""
        return self.count

    def build(self, windows: Array, known: tuple[object, ...] = (), warp: bool = False) -> Kernels:
        """Centre the functions on training windows, each the farthest from those before it."""
        scaling = Scaling.of(windows, warp)
        points = scaling(windows)
        taken = sum(len(k) for k in known if isinstance(k, Kernels) and k.mixing is None)
        new = spread_out(points, taken + self.count)[taken:]
        return Kernels(scaling, points[new], None)


def spread_out(points: Array, count: int) -> list[int]:
    """The rows of ``count`` points, each the farthest from those before it."""
    chosen = [0]
    nearest = np.full(len(points), np.inf)
    while len(chosen) < count:
        distance = scipy.spatial.distance.cdist(points[chosen[-1:]], points, "sqeuclidean")
        np.minimum(nearest, distance[0], out=nearest)
        chosen.append(int(nearest.argmax()))
    return chosen


@dataclass(frozen=True)
class Compressed:
    """The ``count`` combinations of many radial functions that matter most to a forecast.

    It is found by linear algebra alone, so it is quick and needs no torch.

    Args:
        count: How many observables to keep.
        centres: How many radial functions to combine, at most.

    >>> train, _, test = oc.systems.Mems().simulate(90).split()
    >>> model = oc.fit_direct(train, oc.Compressed(6))
    >>> model.size, oc.score(model, test).n_step > 0.95
    (9, True)
    >>> oc.Compressed(6).size(2)  # not counting the two states and the constant
    6
    """

    count: int
    centres: int = 300

    def __post_init__(self) -> None:
        require_count("Compressed's count", self.count)
        require_count("Compressed's centres", self.centres, least=self.count)

    def size(self, width: int) -> int:
        """How many observables this adds."""
        return self.count


@dataclass(frozen=True, eq=False)
class Kernels(Immutable):
    """φ = ‖z − centres‖³ for the scaled window z, or (φ, 1) · mixing if that is given."""

    scaling: Scaling
    centres: Array
    mixing: Array | None

    def __len__(self) -> int:
        return len(self.centres) if self.mixing is None else self.mixing.shape[1]

    def __call__(self, windows: Array) -> Array:
        values = scipy.spatial.distance.cdist(self.scaling(windows), self.centres, "sqeuclidean")
        values *= np.sqrt(values)
        return values if self.mixing is None else values @ self.mixing[:-1] + self.mixing[-1]

    def names(self, state_names: tuple[str, ...]) -> tuple[str, ...]:
        """Numbered labels."""
        kind = "radial" if self.mixing is None else "compressed"
        return tuple(f"{kind} {j + 1}" for j in range(len(self)))
