"""The format: every kind of object that a model file can hold, field by field.

Files of every version must load for ever. A change here needs a new version, a step in
``versions.upgraded``, and new fixtures beside the old.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ocbook.applied.learned.future_sums import Futures
from ocbook.applied.simulator.law import Law
from ocbook.applied.simulator.observer import FixedGain, Observer
from ocbook.applied.simulator.state_space import StateSpaceModel
from ocbook.applied.simulator.terms import Terms
from ocbook.core.data.channels import Channels
from ocbook.core.data.preprocessing import Condition, Preprocessing
from ocbook.core.dictionaries.custom import Functions
from ocbook.core.dictionaries.neural import Network
from ocbook.core.dictionaries.polynomial import Monomials
from ocbook.core.dictionaries.radial import Kernels
from ocbook.core.dictionaries.scaling import Scaling
from ocbook.core.models.choices import Choice, Choices
from ocbook.core.models.covariances import Covariances
from ocbook.core.models.koopman import Model
from ocbook.core.models.results import History
from ocbook.parametric.basis import Basis
from ocbook.parametric.dependence import Affine, Interpolated
from ocbook.parametric.inference import ParametricContinuousModel
from ocbook.parametric.koopman import ParametricModel
from ocbook.parametric.regressions import Regressions
from ocbook.parametric.solvers import Tikhonov, TruncatedSVD

VERSION = 6


class Inconsistent(ValueError):
    """A model's description breaks the format's rules."""


@dataclass(frozen=True)
class Tensor:
    """An array whose ``shape`` names each axis. In one object, axes of one name are equally long.

    ``consistency`` sets the lengths that follow from other fields. The axis * has any length, and
    no shape at all means any number of axes.
    """

    shape: str
    dtype: str = "float64"
    finite: bool = True


RECORD = Tensor("count", finite=False)
FUNCTION = "function"  # the user's code, stored as its place in the list given to ``load``

FORECASTER = {
    "state_channels": "channels",
    "output_channels": "channels",
    "input_channels": "channels",
    "dt": float,
    "time_unit": str,
    "delays": int,
    "stride": int,
    "past": int,
    "outputs_only": bool,
    "preprocessing": "preprocessing",
    "uncertainty": ("uncertainty", None),
    "history": ("history", None),
    "choices": "choices",
}
ATTRIBUTES = {"encoder": "scaling"}  # fields that the code knows by another name
MODELS = (
    "koopman",
    "state space",
    "parametric koopman",
    "operator inference",
)

# A field is a tensor, a JSON type or the name of a kind. A tuple offers a choice, [field] is a
# list, and {str: field} is a mapping.
KINDS: dict[str, tuple[type, dict[str, Any]]] = {
    "koopman": (
        Model,
        {
            **FORECASTER,
            "K": Tensor("size size"),
            "W_h": Tensor("outputs size"),
            "B": Tensor("size inputs"),
            "D": Tensor("p m"),
            "features": [("monomials", "kernels", "network", "futures", "custom")],
            "stages": ["koopman"],
        },
    ),
    "state space": (
        StateSpaceModel,
        {**FORECASTER, "law": "law", "observer": ("observer", "fixed gain", None)},
    ),
    "law": (
        Law,
        {
            "rate": "terms",
            "sensor": "terms",
            "mean": Tensor("entries"),
            "scale": Tensor("entries"),
            "knees": (Tensor("*"), None),
            "substeps": int,
            "carried": [int],
        },
    ),
    "terms": (
        Terms,
        {
            "outer": Tensor("* *"),
            "layers": [Tensor("* *")],
            "features": [("monomials", "kernels", "network", "custom")],
            "seen": (Tensor("* *"), None),
        },
    ),
    "observer": (
        Observer,
        {
            "mean": Tensor("moved"),
            "spread": Tensor("moved moved"),
            "process": Tensor("moved moved"),
            "noise": Tensor("n"),
        },
    ),
    "fixed gain": (FixedGain, {"gain": Tensor("moved n")}),
    "preprocessing": (
        Preprocessing,
        {"logs": {str: float}, "conditions": ["condition"], "start": int},
    ),
    "condition": (
        Condition,
        {"name": str, "labels": [str], "low": float, "high": float, "knee": (float, None)},
    ),
    "choices": (Choices, {"entries": ["choice"]}),
    "choice": (Choice, {"decision": str, "outcome": str, "reason": str}),
    "channels": (
        Channels,
        {
            "names": [str],
            "mean": Tensor("n"),
            "scale": Tensor("n"),
            "limits": Tensor("ends n", finite=False),
        },
    ),
    "history": (History, {"step": Tensor("count", "int64"), "loss": RECORD, "validation": RECORD}),
    "uncertainty": (
        Covariances,
        {
            "mean": Tensor("rows"),
            "scale": Tensor("rows"),
            "prior_root": Tensor("* rows"),
            "start_mean": Tensor("rows"),
            "start_root": Tensor("* rows"),
            "process_root": Tensor("* rows"),
            "output_variance": Tensor("outputs"),
            "sensor_variance": Tensor("p"),
            "early_readout": Tensor("early size"),
            "early_variance": Tensor("early"),
            "unseen_variance": (Tensor("n"), None),
            "by_age": (Tensor("* errors"), None),
            "state_variance": (Tensor("n"), None),
            "weight_root": (Tensor("* *"), None),
        },
    ),
    "monomials": (
        Monomials,
        {"exponents": Tensor("* window", "int64"), "origin": Tensor("window")},
    ),
    "kernels": (
        Kernels,
        {"encoder": "encoder", "centres": Tensor("* z"), "mixing": (Tensor("mixed *"), None)},
    ),
    "network": (
        Network,
        {
            "encoder": "encoder",
            "weights": [Tensor("* *")],
            "biases": [Tensor("*")],
            "activation": str,
        },
    ),
    "futures": (
        Futures,
        {
            "law": "law",
            "window": int,
            "every": int,
            "limits": Tensor("ends n"),
            "mixing": Tensor("* channels count"),
            "offset": Tensor("count"),
        },
    ),
    "encoder": (
        Scaling,
        {
            "mean": Tensor("window"),
            "projection": Tensor("window z"),
            "knots": Tensor("knots z"),
            "widths": Tensor("knots z"),
        },
    ),
    "custom": (
        Functions,
        {
            "functions": [FUNCTION],
            "labels": [str],
            "probes": Tensor("* *"),
            "witness": Tensor("* *"),
        },
    ),
    "parametric koopman": (
        ParametricModel,
        {
            "family": "interpolated",
            "encode": Tensor("encoded given"),
            "decode": Tensor("size rank"),
            "trained": ["koopman"],
            "grows": bool,
        },
    ),
    "operator inference": (
        ParametricContinuousModel,
        {
            "operators": str,
            "solver": ("tikhonov", "truncated svd", float, None),
            "interpolator": (FUNCTION, None),
            "affine": (bool, str, {str: FUNCTION}),
            "modes": (int, float, None),
            "regressions": "regressions",
            "basis": ("basis", None),
        },
    ),
    "basis": (
        Basis,
        {"vectors": Tensor("n r"), "energy": Tensor("*"), "errors": Tensor("*"), "names": [str]},
    ),
    "regressions": (
        Regressions,
        {
            "family": ("interpolated", "affine"),
            "input_count": int,
            "state_scale": Tensor("*"),
            "rank": Tensor("count", "int64"),
            "condition": RECORD,
            "residual": RECORD,
            "state_names": [str],
            "input_names": [str],
        },
    ),
    "interpolated": (
        Interpolated,
        {
            "parameters": Tensor("count *"),
            "values": Tensor("count rows columns"),
            "interpolator": (FUNCTION, None),
            "names": [str],
        },
    ),
    "affine": (
        Affine,
        {
            "parameters": Tensor("count *"),
            "values": Tensor("rows terms"),
            "widths": [int],
            "coefficients": [(bool, FUNCTION)],
            "names": [str],
        },
    ),
    "tikhonov": (Tikhonov, {"gamma": Tensor("")}),
    "truncated svd": (TruncatedSVD, {"rank": int}),
}
