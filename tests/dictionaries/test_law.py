"""The law's hand-made derivatives, against automatic ones."""

import numpy as np
import pytest
import torch

from ocbook.applied.simulator.law import Law
from ocbook.applied.simulator.terms import Terms
from ocbook.core.dictionaries import Polynomial

WIDTH = 7  # three moved states, two carried ones, an input and the constant


def random_terms(values, sizes, squares, generator):
    features = (Polynomial(2).build(generator.normal(size=(50, 2))),) if squares else ()
    seen = 2 * np.eye(2, WIDTH) if squares else None
    terms = Terms(np.zeros((values, WIDTH + 3 * squares)), (), features, seen)
    terms = terms.with_units(sizes, generator) if sizes else terms
    return terms.with_weights(generator.normal(0, 0.2, len(terms.weights)))


def value(terms, weights, e):
    matrices = terms.outer, *terms.layers
    parts = torch.split(weights, [matrix.size for matrix in matrices])
    outer, *layers = (part.reshape(like.shape) for part, like in zip(parts, matrices, strict=True))
    units = e[:-1]
    for layer in layers:
        units = torch.tanh(layer @ torch.cat([units, e[-1:]]))
    squares = 4 * torch.stack([e[0] ** 2, e[0] * e[1], e[1] ** 2])
    return outer @ torch.cat([e, squares[: 3 * len(terms.features)], units if layers else e[:0]])


@pytest.mark.parametrize("sizes", [(), (4,), (5, 4)])
@pytest.mark.parametrize("squares", [False, True])
@pytest.mark.parametrize("substeps", [1, 3])
def test_derivatives_agree_with_torch(sizes, squares, substeps):
    generator = np.random.default_rng(0)
    rate = random_terms(3, sizes, squares, generator)
    sensor = random_terms(2, sizes, squares, generator)
    law = Law(rate, sensor, np.zeros(6), np.ones(6), substeps=substeps, carried=(0, 4))
    z, v = np.hsplit(generator.normal(0, 0.5, (4, 6)), [5])

    def step(start, weights):
        e = torch.cat([start, torch.ones(1)])
        for _ in range(substeps):
            e = torch.cat([e[:3] + value(rate, weights, e) / substeps, e[3:]])
        return torch.cat([e[:3], start[[0, 4]]])

    def read(start, weights):
        return value(sensor, weights, torch.cat([start, torch.ones(1)]))

    for oracle, terms, slopes in (step, rate, law.step_slopes), (read, sensor, law.read_slopes):
        found = slopes(z, v, of_weights=True)
        arguments = torch.tensor(np.append(z[2], v[2])), torch.tensor(terms.weights)
        by_start, by_weights = torch.func.jacrev(oracle, (0, 1))(*arguments)
        assert np.allclose(found[0][2], oracle(*arguments).numpy())
        assert np.allclose(found[1][2], by_start.numpy())
        assert np.allclose(found[2][2], by_weights[:3].numpy())
    assert np.allclose(law.simulate(z, np.stack([v, v]))[1, :, :5], law.step(z, v))


def test_coordinates_are_undone_and_have_the_stated_slope():
    terms = Terms(np.zeros((3, 4)))
    law = Law(terms, terms, np.array([1.0, 2, 3]), np.array([2.0, 3, 4]), knees=np.array([0.1, 5]))
    s = np.array([[3.0, -1, 2]])
    assert np.allclose(law.decode(law.encode(s)), s)
    assert np.allclose((law.decode(law.encode(s) + 1e-9) - s) / 1e-9, law.stretch(s), rtol=1e-4)
