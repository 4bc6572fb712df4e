"""The example systems, with their exact results where these are known."""

from ocbook.systems.base import ContinuousSystem, System
from ocbook.systems.clock import Clock
from ocbook.systems.finite_closure import FiniteClosure
from ocbook.systems.mems import Mems

EXAMPLES: dict[str, System] = {
    "finite closure": FiniteClosure(),
    "MEMS, printed": Mems.printed(),
    "MEMS, light damping": Mems(),
    "clock, printed": Clock.printed(),
    "clock, oscillating": Clock(),
}

__all__ = ["EXAMPLES", "Clock", "ContinuousSystem", "FiniteClosure", "Mems", "System"]
