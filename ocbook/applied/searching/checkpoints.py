"""A folder of finished fits, each filed under everything that determined it."""

from __future__ import annotations

import json
from contextlib import suppress
from functools import cache
from os import PathLike
from pathlib import Path

import joblib
import numpy as np

from ocbook.applied.searching.candidates import Options, dictionaries
from ocbook.applied.simulator.state_space import Stepping
from ocbook.applied.storage import load, save
from ocbook.core.data.preprocessing import Preprocessing
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows, chunks
from ocbook.core.dictionaries import Custom


class Checkpoints:
    """Each fit is a model file, and a JSON file that holds its time and is written last."""

    def __init__(
        self, folder: str | PathLike[str], train: Trajectories, validation: Trajectories
    ) -> None:
        self.folder = Path(folder).expanduser()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data = train, validation
        self.common = joblib.hash([_library(), *map(_contents, self.data)])

    def load(self, options: Options, seed: int) -> tuple[Stepping, float] | None:
        """The model and its seconds, unless it is missing or damaged."""
        customs = [given for given in dictionaries(options) if isinstance(given, Custom)]
        try:
            path = self._path(options, seed)
            seconds = float(json.loads(path.with_suffix(".json").read_text())["seconds"])
            return load(path, customs), seconds
        except Exception:  # includes whatever a user's function raises, which the fit will report
            return None

    def save(self, options: Options, seed: int, model: Stepping, seconds: float) -> None:
        """Keep a finished fit."""
        notes = {"options": repr(options), "seed": seed, "seconds": seconds}
        with suppress(ValueError):  # a model that is not finite is refused, and the search goes on
            path = self._path(options, seed)
            save(model, path)
            path.with_suffix(".json").write_text(json.dumps(notes))

    def _path(self, options: Options, seed: int) -> Path:
        described = [
            (name, self._behaviour(value, options) if isinstance(value, Custom) else repr(value))
            for name, value in sorted(options.items())
        ]
        return self.folder / f"{joblib.hash(repr([self.common, described, seed]))}.safetensors"

    def _behaviour(self, custom: Custom, options: Options) -> list[str]:
        """A function can change under the same name, so it is known by its values on the runs."""
        digests = list(custom.labels)
        preprocessing = Preprocessing.of(self.data[0], options.get("log"))
        for data in self.data:
            windows = Windows.of(data, options.get("delays", 1), 1, preprocessing)
            width = windows.delays * len(data.state_names) + len(custom.labels)
            for rows in chunks(windows.rows, width):
                states = windows.states(rows)
                digests.append(joblib.hash(custom.build(states)(states)))
        return digests


@cache
def _library() -> list[bytes]:
    """The source, read once: later edits to it do not change the code that this process runs."""
    return [path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))]


def _contents(data: Trajectories) -> list[object]:
    return [data.lengths] + [
        np.concatenate(value) if name in ("states", "outputs", "inputs") else repr(value)
        for name, value in vars(data).items()
    ]
