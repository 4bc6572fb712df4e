"""The paper's method. It imports nothing else of ocbook, and it makes no choices.

Read it in the order of the book:

1. ``data/``: runs (``trajectories``), and their delay windows (``windows``).
2. ``dictionaries/``: the observables φ in ψ = (x, φ(x), 1).
3. ``models/koopman.py``: K, W_h and B, and the forecasts that they make.
4. ``fitting/estimators.py``: the direct and the sequential fit. They standardise with ``samples``,
   and solve with ``least_squares`` or train a network with ``paper``.
5. ``analysis/``: ``scores``, and the spectrum in ``modes``.
"""

from ocbook.core.analysis.modes import spectrum
from ocbook.core.analysis.scores import score
from ocbook.core.fitting.estimators import direct, sequential

__all__ = ["direct", "score", "sequential", "spectrum"]
