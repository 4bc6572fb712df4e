"""Whether the parts of a loaded object fit together. Each part has been checked already."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from ocbook.applied.learned.future_sums import Futures
from ocbook.applied.simulator.law import Law
from ocbook.applied.simulator.observer import Observer
from ocbook.applied.simulator.state_space import StateSpaceModel
from ocbook.applied.simulator.terms import Terms
from ocbook.applied.storage.layout import KINDS, Inconsistent, Tensor
from ocbook.core.data.channels import Channels
from ocbook.core.data.preprocessing import Condition, Preprocessing
from ocbook.core.dictionaries import Features
from ocbook.core.dictionaries.custom import Functions
from ocbook.core.dictionaries.neural import Network
from ocbook.core.dictionaries.polynomial import Monomials
from ocbook.core.dictionaries.radial import Kernels
from ocbook.core.dictionaries.scaling import Scaling
from ocbook.core.models.forecaster import Forecaster
from ocbook.core.models.koopman import Model
from ocbook.parametric.dependence import Affine, Interpolated
from ocbook.parametric.inference import ParametricContinuousModel
from ocbook.parametric.koopman import ParametricModel
from ocbook.parametric.operators import widths

MOST_DEGREE = 10_000  # above that of any dictionary small enough to fit
MOST_SUBSTEPS = 1000
FIELDS = dict(KINDS.values())


def require_consistent(part: object) -> None:
    """Raise ``Inconsistent`` unless the sizes and ranges of the part's fields agree."""
    _shapes(part)
    match part:
        case Channels():
            _shapes(part, n=len(part), ends=2)
            _require((part.scale > 0).all(), "scale must be positive")
        case Preprocessing():
            _require(part.start >= 0, "start is negative")
            _require(all(0 <= knee < np.inf for knee in part.logs.values()), "a knee is negative")
        case Condition(knee=knee):
            _require(-np.inf < part.low <= part.high < np.inf, "low and high are no range")
            _require(knee is None or 0 <= knee < np.inf and part.low + knee > 0, "knee is wrong")
        case Scaling():
            _require((part.widths > 0).all(), "widths must be positive")
        case Monomials(exponents=powers):
            _require(((powers >= 0) & (powers <= MOST_DEGREE)).all(), "exponents out of range")
        case Kernels():
            _shapes(part, z=part.scaling.width, mixed=len(part.centres) + 1)
        case Network():
            layers = list(pairwise([part.scaling.width, *map(len, part.biases)]))
            _require(layers and [w.shape for w in part.weights] == layers, "layers do not connect")
            _require(part.activation in ("tanh", "elu"), "activation must be tanh or elu")
        case Futures(law=law):
            _shapes(part, ends=2, n=law.moved, channels=law.moved + len(law.sensor.outer))
            fits = len(law.scale) == law.size and part.window >= law.moved
            _require(fits and law.carried == (*range(law.moved, law.size),), "law does not fit")
            _require(1 <= part.every <= MOST_SUBSTEPS, "every is out of range")
        case Functions():
            _require(len(part.labels) == len(part) and len(part.probes), "no labels or probes")
        case Model():
            seen = part.delays * len(part.state_names) + len(part.preprocessing.rows)
            _require(all(_width(phi) == seen for phi in part.features), "features do not fit")
            past = part.past * len(part.input_names)
            _forecaster(part, rows=seen + past + sum(map(len, part.features)))
        case StateSpaceModel():
            _state_space(part)
        case Law():
            _law(part)
        case Observer():
            _require((part.noise >= 0).all(), "noise must be variances")
        case Interpolated():
            _require(part.parameters.size, "there are no parameters")
        case Affine():
            _affine(part)
        case ParametricModel():
            _parametric(part)
        case ParametricContinuousModel():
            _inference(part)


def _require(holds: object, rule: str) -> None:
    if not holds:
        raise Inconsistent(rule)


def _shapes(part: object, **lengths: int) -> None:
    """Require the shapes that the layout gives the part's tensors, with axes of these lengths."""
    for name, field in FIELDS[type(part)].items():
        form = field[0] if isinstance(field, tuple) else field
        if isinstance(form, Tensor) and (array := getattr(part, name)) is not None:
            for axis, length in zip(form.shape.split(), array.shape, strict=False):
                due = length if axis == "*" else lengths.setdefault(axis, length)
                _require(length == due, f"{name} has shape {array.shape}, with {length} for {due}")


def _width(features: Features) -> int:
    """How many entries of a window these features read."""
    if isinstance(features, Futures):
        return features.window + len(features.law.carried)
    if isinstance(features, Kernels | Network):
        return len(features.scaling.mean)
    if isinstance(features, Functions):
        return features.probes.shape[1]
    assert isinstance(features, Monomials)
    return len(features.origin)


def _forecaster(model: Forecaster, rows: int, **lengths: int) -> None:
    """Check a model, and its covariances, whose state has ``rows`` entries before any constant."""
    _require(0 < model.dt < np.inf, "dt must be positive")
    _require(1 <= model.stride <= model.delays, "stride must lie between 1 and delays")
    _require(0 <= model.past < model.delays, "past must lie below delays")
    _require(
        not model.outputs_only or model.state_names == model.output_names, "states are no outputs"
    )
    _require(model.state_names, "there are no states")
    n, p, m = map(len, (model.state_names, model.output_names, model.input_names))
    lengths |= dict(n=n, p=p, m=m, rows=rows, size=rows + 1, outputs=model.stride * p)
    _shapes(model, inputs=model.stride * m, **lengths)
    if model.uncertainty is not None:
        _shapes(model.uncertainty, early=(model.delays - model.stride) * p, errors=1 + p, **lengths)
        by_age = model.uncertainty.by_age
        _require(
            by_age is None or (len(by_age) and (by_age >= 0).all()), "by_age must be variances"
        )
        root = model.uncertainty.weight_root
        _require(root is None or root.shape[1] == _weights(model), "weight_root does not fit")


def _weights(model: Forecaster) -> int:
    if isinstance(model, Model):
        return (len(model.fitted_rows) + len(model.W_h)) * (model.size + model.B.shape[1])
    return len(model.law.weights) if isinstance(model, StateSpaceModel) else 0


def _law(law: Law) -> None:
    _require(1 <= law.substeps <= MOST_SUBSTEPS, "substeps is out of range")
    _require(law.knees is None or (law.knees > 0).all(), "knees must be positive")
    _require((law.scale > 0).all(), "scale must be positive")
    _require(0 < law.size <= len(law.scale), "rate and carried do not fit the scale")
    _require(law.knees is None or len(law.knees) <= law.moved, "knees outnumber the states")
    _require(all(0 <= entry < len(law.scale) for entry in law.carried), "carried is out of range")
    for terms in law.rate, law.sensor:
        _terms(terms, len(law.scale) + 1)


def _terms(terms: Terms, width: int) -> None:
    """Check a function of this many entries."""
    units = [len(layer) for layer in terms.layers]
    inputs = [width, *(count + 1 for count in units)]
    connected = [layer.shape[1] for layer in terms.layers] == inputs[:-1]
    _require(connected and all(units), "layers do not connect")
    count = width + sum(map(len, terms.features)) + sum(units[-1:])
    _require(terms.outer.shape[1] == count, "outer needs a column for each term")
    given = set() if terms.seen is None else {terms.seen.shape}
    _require({(_width(phi), width) for phi in terms.features} == given, "seen does not fit")


def _state_space(model: StateSpaceModel) -> None:
    law = model.law
    n, p, m = map(len, (model.state_names, model.output_names, model.input_names))
    codes = len(model.preprocessing.rows)
    _require(len(law.scale) == law.size + m, "the law does not fit the inputs")
    _require(len(law.sensor.outer) == p, "the law does not fit the outputs")
    if model.observer is None:
        window = model.delays * n + model.past * m + codes
        fits = law.size == window and law.moved == n
    else:
        _shapes(model.observer, moved=law.moved, n=n)
        whole = not m or model.past == model.delays - 1
        fits = whole and law.moved >= n and len(law.carried) >= codes
    _require(fits and model.stride == 1, "the law does not fit the window")
    _forecaster(model, law.size)


def _affine(family: Affine) -> None:
    _require(family.parameters.size, "there are no parameters")
    _require(len(family.widths) == len(family.coefficients), "each operator needs its coefficients")
    _require(0 < sum(family.widths) <= family.values.shape[1], "values has too few columns")
    if not any(map(callable, family.coefficients)):  # functions are checked against their witness
        counts = 1 + family.parameters.shape[1] * np.array(family.coefficients)
        _shapes(family, terms=int(np.dot(family.widths, counts)))


def _parametric(model: ParametricModel) -> None:
    _require(len(model.trained) == len(model.family.parameters), "each value needs its model")
    rank = model.decode.shape[1]
    for each in model.trained:
        m, p = len(each.input_names), len(each.output_names)
        _shapes(model, encoded=rank + 1 + m, given=each.size + m, size=each.size)
        _shapes(model.family, rows=rank + p, columns=rank + 1 + m)


def _inference(model: ParametricContinuousModel) -> None:
    found = model.regressions
    assert found is not None
    r = len(found.state_scale)
    family = found.family
    _require(found.input_count >= 0, "input_count is negative")
    _require((found.state_scale > 0).all(), "state_scale must be positive")
    if (basis := model.basis) is not None:
        _shapes(basis, r=r)
        _require(len(basis.energy) >= r and len(basis.errors), "the basis lacks its record")
        _require(len(basis.names) in (0, len(basis.vectors)), "names do not fit the basis")
    sizes = widths(model.operators, r, found.input_count)
    _require(not isinstance(family, Affine) or family.widths == sizes, "widths are wrong")
    _shapes(family, rows=r, columns=sum(sizes))
    _shapes(found, count=1 if isinstance(family, Affine) else len(family.parameters))
