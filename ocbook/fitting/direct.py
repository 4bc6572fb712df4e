"""Provisional closed-form fit."""

from __future__ import annotations
import numpy as np
from ocbook.data.channels import Channels
from ocbook.data.windows import Windows
from ocbook.dictionaries import Polynomial, Radial, Custom
from ocbook.fitting.least_squares import regress
from ocbook.fitting.uncertainty import measure_uncertainty
from ocbook.model import Model, lift_windows
from dataclasses import replace


def fit_direct(
    train,
    dictionary=None,
    *,
    validation=None,
    delays=1,
    stride=1,
    stable=None,
    seed=0,
    device="cpu",
    progress=True,
):
    dictionary = dictionary or Radial(29)
    if not isinstance(dictionary, Polynomial | Radial | Custom):
        raise NotImplementedError("learned dictionaries")
    w = Windows.of(train, delays, stride)
    features = (dictionary.build(w.states(w.rows)),)
    now, later, psi = (
        lift_windows(features, w.states(r)) for r in (w.pairs, w.pairs + stride, w.rows)
    )
    size = psi.shape[1]
    C = regress(np.hstack([now[:, :-1], w.inputs(w.pairs)]), later[:, :-1])
    C = np.vstack([C, np.eye(C.shape[1])[-1]])
    W = np.array(
        [regress(psi[~np.isnan(y), :-1], y[~np.isnan(y), None])[0] for y in w.outputs(w.rows).T]
    ).reshape(-1, size)
    model = Model(
        K=np.delete(C, np.s_[size - 1 : -1], axis=1),
        B=C[:, size - 1 : -1],
        W_h=W,
        features=features,
        dt=train.dt,
        time_unit=train.time_unit,
        delays=delays,
        stride=stride,
        state_channels=Channels.of(train.states, train.state_names),
        output_channels=Channels.of(train.outputs, train.output_names),
        input_channels=Channels.of(train.inputs, train.input_names),
    )
    return replace(model, uncertainty=measure_uncertainty(model, train, validation))


def fit_dynamics(train, dictionary=None, **options):
    return fit_direct(train.without_outputs(), dictionary or Polynomial(1), **options)
