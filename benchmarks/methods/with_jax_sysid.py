"""jax-sysid's residual network, with the penalties and optimisers that its README gives."""

import jax
import numpy as np
from jax_sysid.models import Model

import ocbook as oc

UNITS = 12  # in each of the two networks
WINDOW = 50  # samples from which the first state is found


def step(x, u, params):
    """A linear step and one layer of sigmoids."""
    A, B, inner, bias, outer, offset = params[:6]
    return A @ x + B @ u + outer @ jax.nn.sigmoid(inner @ jax.numpy.append(x, u) + bias) + offset


def readout(x, u, params):
    """The same for the output, without feedthrough."""
    C, inner, bias, outer, offset = params[6:]
    return C @ x + outer @ jax.nn.sigmoid(inner @ x + bias) + offset


def first_weights(states: int) -> list[np.ndarray]:
    """Those of the step and then of the readout, for one input and one output."""
    normal = np.random.default_rng(0).normal
    inner = np.hstack([normal(0, 0.1, (UNITS, states)), normal(0, 0.5, (UNITS, 1))])
    return [
        0.5 * np.eye(states),
        normal(0, 0.1, (states, 1)),
        inner,
        np.zeros(UNITS),
        normal(0, 0.5, (states, UNITS)),
        np.zeros(states),
        normal(0, 0.1, (1, states)),
        normal(0, 0.5, (UNITS, states)),
        np.zeros(UNITS),
        normal(0, 0.5, (1, UNITS)),
        np.zeros(1),
    ]


def fit(train: oc.Trajectories, iterations: int, states: int):
    """A function from a record to its outputs, simulated from the first ``WINDOW`` samples."""
    (u,), (y,) = train.inputs, train.outputs
    model = Model(states, 1, 1, state_fcn=jax.jit(step), output_fcn=jax.jit(readout))
    model.init(params=first_weights(states))
    model.loss(rho_x0=1e-4, rho_th=1e-4)
    model.optimization(adam_epochs=iterations, lbfgs_epochs=iterations)
    model.fit((y - y.mean()) / y.std(), (u - u.mean()) / u.std())

    def simulate(test: oc.Trajectories) -> np.ndarray:
        inputs = (test.inputs[0] - u.mean()) / u.std()
        history = (test.outputs[0][:WINDOW] - y.mean()) / y.std()
        outputs, _ = model.predict(model.learn_x0(inputs[:WINDOW], history), inputs)
        return np.ravel(outputs) * y.std() + y.mean()

    return simulate
