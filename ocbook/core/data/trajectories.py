"""Many runs of one system, sampled at one interval."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from ocbook.core.base import Array, Result, listed, summary_table
from ocbook.core.data import arrays
from ocbook.core.data.conditions import Conditions, as_conditions
from ocbook.core.data.splitting import dealt

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Trajectories(Result):
    """Runs of states x, sensor outputs y and inputs u. Runs may differ in length.

    Args:
        states: A list of (time, channel) arrays, one such array, or a (run, time, channel)
            array. A 1-D run is one channel. With ``None``, the outputs stand in for the states,
            and fits choose a window of them. NaN means not measured.
        outputs: The same, with one row per state row.
        dt: The time between samples.
        inputs: The same, but without NaN. Row k is held from sample k to sample k + 1.
        conditions: What is set for a whole run, as numbers or labels: a table with one row per
            run, or a dictionary of columns, which is how it is kept.
        state_names, output_names, input_names: One name per channel. By default, the column
            labels of pandas tables, which are matched from run to run.
        run_names: One per run. Pieces of a cut run share a name, and stay together in a split.
        start_times: The time of each run's first sample.
        time_unit: A label for axes, such as ``"s"``.
        outputs_only: Whether the outputs stand in for the states. ``states=None`` sets it.
        readings: Set by a fit that has filled or cleaned the states: the states as they were
            measured, (samples, n) for each run. Only these are ever scored.

    >>> data = oc.Trajectories([np.ones((5, 2)), np.ones((8, 2))], dt=0.5)
    >>> len(data), data.lengths, data.state_names
    (2, (5, 8), ('x1', 'x2'))
    >>> data.at_least(6).between(2, 5).time()
    array([1. , 1.5, 2. ])
    """

    states: tuple[Array, ...]
    outputs: tuple[Array, ...]
    dt: float
    inputs: tuple[Array, ...]
    conditions: Conditions
    state_names: tuple[str, ...]
    output_names: tuple[str, ...]
    input_names: tuple[str, ...]
    run_names: tuple[str, ...]
    start_times: tuple[float, ...]
    time_unit: str
    outputs_only: bool
    readings: tuple[Array, ...]

    def __init__(
        self,
        states: Any,
        outputs: Any = None,
        dt: float = 1.0,
        *,
        inputs: Any = None,
        conditions: Any = None,
        state_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
        input_names: Sequence[str] | None = None,
        run_names: Sequence[str] | None = None,
        start_times: Sequence[float] | None = None,
        time_unit: str = "",
        outputs_only: bool = False,
        readings: Sequence[Array] = (),
    ) -> None:
        if not (isinstance(dt, Real) and 0 < float(dt) < np.inf):
            raise ValueError(f"dt must be a positive number, the time between samples: {dt!r}.")
        states, state_names = arrays.read_labels("states", states, state_names)
        outputs, output_names = arrays.read_labels("outputs", outputs, output_names)
        inputs, input_names = arrays.read_labels("inputs", inputs, input_names)
        outputs_only = outputs_only or states is None
        if outputs_only:
            if outputs is None:
                raise ValueError("states and outputs are both None. Give at least one of them.")
            outputs = arrays.as_runs("outputs", outputs)
            states = states if readings else outputs
            state_names = output_names
        x = arrays.as_runs("states", states)
        if not x[0].shape[1]:
            raise ValueError("states has no channels. Give at least one.")
        y = arrays.aligned_runs("outputs", outputs, x)
        u = arrays.aligned_runs("inputs", inputs, x)
        if state_names is None:
            arrays.refuse_transposed(x)
        fields = vars(self)
        for kind, runs, names, prefix in (
            ("state", x, state_names, "y" if outputs_only else "x"),
            ("output", y, output_names, "y"),
            ("input", u, input_names, "u"),
        ):
            fields[f"{kind}s"] = tuple(runs)
            fields[f"{kind}_names"] = arrays.channel_names(f"{kind}s", runs, names, prefix)
            arrays.refuse_non_finite(f"{kind}s", runs, fields[f"{kind}_names"])
        fields.update(
            dt=float(dt),
            conditions=as_conditions(conditions, len(x)),
            run_names=tuple(map(str, range(len(x)) if run_names is None else run_names)),
            start_times=tuple(map(float, np.zeros(len(x)) if start_times is None else start_times)),
            time_unit=time_unit,
            outputs_only=outputs_only,
            readings=tuple(readings),
        )
        for name in ("run_names", "start_times"):
            if len(fields[name]) != len(x):
                raise ValueError(
                    f"{name} has {len(fields[name])} entries for {len(x)} runs. Give one per run."
                )
        self.__post_init__()

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, runs: int | slice | Sequence[int] | Array) -> Trajectories:
        """The chosen runs, by index, slice, list or mask."""
        chosen = np.atleast_1d(np.arange(len(self))[runs])
        return self.pieces([(run, 0, len(self.states[run])) for run in chosen])

    @property
    def lengths(self) -> tuple[int, ...]:
        """The number of samples in each run."""
        return tuple(map(len, self.states))

    @property
    def cuts(self) -> int:
        """How many times a named run is interrupted, as by a missing sample."""
        return len(self) - len(set(self.run_names))

    @property
    def is_complete(self) -> bool:
        """Whether every state was measured at every sample."""
        return not np.isnan(np.concatenate(self.states)).any()

    def complete(self, samples: int = 1) -> Trajectories:
        """The stretches of at least this many samples in which every state was measured.

        >>> oc.Trajectories([1, 2, np.nan, 4, np.nan, 6, 7, 8]).complete(2).lengths
        (2, 3)
        """
        pieces = []
        for run, x in enumerate(self.states):
            missed = np.isnan(x).any(axis=1)
            edges = np.flatnonzero(np.diff(missed, prepend=True, append=True))
            pieces += [(run, a, b) for a, b in edges.reshape(-1, 2) if b - a >= samples]
        if not pieces:
            raise ValueError(
                f"No run has {samples} successive sample(s) with every state measured. Measure "
                "the states together, or let an automatic fit bridge the gaps with a sensor."
            )
        return self.pieces(pieces)

    def time(self, run: int = 0) -> Array:
        """The sample times of one ``run``.

        Returns:
            (samples,), in the unit of ``dt``.
        """
        return self.start_times[run] + self.dt * np.arange(len(self.states[run]))

    def between(self, start: int = 0, stop: int | None = None) -> Trajectories:
        """Samples ``start`` up to but excluding ``stop`` of every run."""
        return self.pieces(
            [(run, *slice(start, stop).indices(n)[:2]) for run, n in enumerate(self.lengths)]
        )

    def at_least(self, samples: int) -> Trajectories:
        """The runs that have at least this many samples."""
        return self[np.array(self.lengths) >= samples]

    def split(
        self, shares: Sequence[float] = (1, 1, 1), *, seed: int = 0
    ) -> tuple[Trajectories, ...]:
        """Deal whole runs at random into parts: by default training, validation and test thirds.

        With fewer runs than parts, each run is cut in time, earliest part first. The first part
        gets every label of the conditions, and both ends of every range. Replicates, which are
        runs with equal conditions, stay together if there are enough distinct conditions.

        Args:
            shares: The relative size of each part.

        >>> [len(part) for part in oc.Trajectories(np.ones((8, 5, 2))).split((2, 1, 1))]
        [4, 2, 2]
        """
        return tuple(map(self.pieces, dealt(self, shares, seed)))

    def with_noise(self, level: float, *, seed: int = 0) -> Trajectories:
        """Add Gaussian noise to states and outputs, ``level`` times each channel's deviation.

        >>> clean = oc.Trajectories([-2, 2] * 5000)
        >>> print(np.std(clean.with_noise(0.1).states[0] - clean.states[0]).round(2))
        0.2
        """
        generator = np.random.default_rng(seed)

        def noisy(runs: tuple[Array, ...]) -> tuple[Array, ...]:
            deviation = level * np.nanstd(np.concatenate(runs), axis=0)
            return tuple(run + deviation * generator.standard_normal(run.shape) for run in runs)

        return replace(self, states=noisy(self.states), outputs=noisy(self.outputs))

    def without_outputs(self) -> Trajectories:
        """The same runs with the sensor left out.

        >>> oc.Trajectories([1, 2], [3, 4]).without_outputs().outputs[0].shape
        (2, 0)
        """
        none = tuple(run[:, :0] for run in self.outputs)
        return replace(self, outputs=none, output_names=(), outputs_only=False)

    def to_frame(self) -> pd.DataFrame:
        """A summary of the runs and channels."""
        shortest, longest = min(self.lengths), max(self.lengths)
        names = {"outputs": self.output_names, "inputs": self.input_names}
        names["conditions"] = tuple(self.conditions)
        rows = {
            "runs": len(self),
            "samples per run": f"{shortest} to {longest}" if shortest < longest else shortest,
            "time between samples": f"{self.dt:g} {self.time_unit}".strip(),
            "states": "not measured" if self.outputs_only else listed(self.state_names),
            **{label: listed(each) for label, each in names.items() if each},
        }
        if self.cuts:
            rows["interruptions"] = self.cuts
        return summary_table(rows)

    def pieces(self, pieces: list[tuple[int, int, int]]) -> Trajectories:
        """Runs made of ``pieces``, each a (run, start, stop) of samples, less the empty ones.

        >>> oc.Trajectories(np.arange(9)).pieces([(0, 0, 4), (0, 6, 9)]).start_times
        (0.0, 6.0)
        """
        pieces = [(run, start, stop) for run, start, stop in pieces if start < stop]
        if not pieces:
            raise ValueError("The selection holds no samples. Choose at least one run and sample.")
        return replace(
            self,
            states=tuple(self.states[run][start:stop] for run, start, stop in pieces),
            outputs=tuple(self.outputs[run][start:stop] for run, start, stop in pieces),
            inputs=tuple(self.inputs[run][start:stop] for run, start, stop in pieces),
            conditions={
                name: tuple(values[run] for run, _, _ in pieces)
                for name, values in self.conditions.items()
            },
            readings=tuple(self.readings[run][a:b] for run, a, b in pieces if self.readings),
            run_names=tuple(self.run_names[run] for run, _, _ in pieces),
            start_times=tuple(self.start_times[run] + start * self.dt for run, start, _ in pieces),
        )
