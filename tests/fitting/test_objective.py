"""The tuned recipe's loss, against the same thing written out plainly in numpy."""

import numpy as np
import pytest
import torch

import ocbook as oc
from ocbook.applied.learned import objective
from ocbook.applied.simulator import batches
from ocbook.core.fitting.samples import Samples
from ocbook.core.fitting.training import TrainableNetwork


class Exact(TrainableNetwork):
    def tensor(self, values):
        return torch.tensor(values, dtype=torch.float64)


def setup(monkeypatch, stride=1, bounded=False):
    monkeypatch.setattr(torch.Tensor, "float", lambda tensor: tensor)
    generator = np.random.default_rng(0)
    data = oc.systems.Mems().simulate(8, steps=12, inputs=generator.normal(size=(8, 13, 1)))
    samples = Samples.of(data, stride, stride)
    network = Exact(oc.Neural(2, layers=1, width=5), samples.typical, generator, "cpu")
    size = samples.width + 2
    correction = torch.tensor(generator.normal(size=(size, size + 1 + stride)), requires_grad=True)
    batch = batches.draw_batch(samples, samples.windows.pairs, generator)
    return samples, batch, objective.Objective(samples, batch, network, correction, bounded, 0.01)


def white(values):
    return values @ np.linalg.inv(np.linalg.cholesky(values.T @ values / len(values))).T


@pytest.mark.parametrize("stride", [1, 2])
def test_the_loss_is_that_of_a_plain_rollout(monkeypatch, stride):
    samples, batch, loss = setup(monkeypatch, stride)
    found, windows = loss.matrices(), samples.windows

    def psi(rows):
        return samples.psi(windows.states(rows), found.features)

    error, rows = 0, batches.with_successors(samples, windows.pairs)
    for start, weights in zip(rows[batch.starts], batch.weight, strict=True):
        row = np.array([start])
        now = psi(row)[0]
        for weight in weights[weights.any(axis=1)]:
            now, row = found.K @ now + found.B @ samples.u(row)[0], row + stride
            truth = np.append(psi(row)[0, : 2 * stride], samples.y(row))
            error += weight @ (np.append(now[: 2 * stride], found.W_h @ now) - truth) ** 2

    pairs = windows.pairs
    misread = np.mean((samples.y(pairs) - psi(pairs) @ found.W_h.T) ** 2)
    left = psi(pairs + stride) - psi(pairs) @ found.K.T - samples.u(pairs) @ found.B.T
    spread = np.cov(psi(pairs)[:, :-1].T, bias=True)
    residual = np.trace(np.linalg.solve(spread, left[:, :-1].T @ left[:, :-1])) / left[:, 1:].size
    total = error + 0.3 * misread + 0.02 * residual
    assert loss().item() == pytest.approx(np.log(total), abs=1e-5)


def test_the_correction_is_added_to_least_squares_in_white_coordinates(monkeypatch):
    samples, _, loss = setup(monkeypatch)
    found, pairs = loss.matrices(), samples.windows.pairs
    now, later = (
        samples.psi(samples.windows.states(r), found.features) for r in (pairs, pairs + 1)
    )
    regressors = np.c_[np.roll(now, 1, axis=1), samples.u(pairs)]
    plain = regressors @ np.linalg.lstsq(regressors, later[:, :-1], rcond=None)[0]
    root = np.linalg.cholesky(np.cov(now[:, :-1].T, bias=True))
    added = white(regressors) @ (0.01 * loss.correction.detach().numpy()).T @ root.T
    step = now @ found.K.T + samples.u(pairs) @ found.B.T
    assert step[:, :-1] == pytest.approx(plain + added, abs=1e-6)


def test_the_gradient_matches_finite_differences(monkeypatch):
    _, _, loss = setup(monkeypatch, bounded=True)
    loss().backward()
    generator = np.random.default_rng(1)
    for parameter in [*loss.network.weights, loss.correction]:
        nudge, values = 1e-6 * torch.tensor(generator.normal(size=parameter.shape)), []
        with torch.no_grad():
            for step in (1, -2, 1):
                parameter += step * nudge
                values.append(loss().item())
        slope = (parameter.grad * nudge).sum().item()
        assert (values[0] - values[1]) / 2 == pytest.approx(slope, rel=1e-3)


def test_growth_costs_and_decay_does_not(monkeypatch):
    def penalty(largest):
        return objective.growth(torch.diag(torch.tensor([largest, 0.1]))).item()

    assert [penalty(2.0), penalty(0.9)] == pytest.approx([4 * np.log(2), 0], abs=1e-4)
    losses = []
    for bounded in (False, True):
        _, _, loss = setup(monkeypatch, bounded=bounded)
        with torch.no_grad():
            loss.correction[0, 1] = 150
        losses.append(loss().item())
    radius = np.abs(np.linalg.eigvals(loss.matrices().K)).max()
    assert radius > 1.2
    assert losses[1] - losses[0] == pytest.approx(0.1 * 64 * np.log(radius), rel=0.01)
