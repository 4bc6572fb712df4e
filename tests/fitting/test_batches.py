import numpy as np

import ocbook as oc
from ocbook.applied.simulator.batches import draw_pairs
from ocbook.core.fitting.samples import TYPICAL, Samples


def test_the_starts_of_very_many_runs_leave_room_for_their_later_samples():
    samples = Samples.of(oc.Trajectories(np.random.default_rng(0).normal(size=(5000, 100, 1))))
    pairs = draw_pairs(samples, TYPICAL, np.random.default_rng(0))
    assert 0.25 < np.mean(samples.windows.position[pairs] < 4) < 0.5
