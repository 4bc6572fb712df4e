"""What a verdict recommends for a small plate must hold at a dose that the plate lacks."""

from functools import partial

import numpy as np

import ocbook as oc
from ocbook.applied.report import fits
from ocbook.applied.uncertainty.baselines import baseline_forecasts


def plate(seed):
    """Three to eight doses in two to four replicates, and four wells at a dose between them."""
    random = np.random.default_rng(seed)
    levels = np.append(0, np.geomspace(0.02, 2, random.integers(3, 9)))
    is_new = np.arange(len(levels)) == random.integers(1, len(levels) - 1)
    doses = np.repeat(levels, np.where(is_new, 4, random.integers(2, 5)))
    half, steepness = 10 ** random.uniform(-1.5, 0), random.choice([1, 2])
    effect, burden = random.choice([0, 0.3, 3, 30]), random.uniform(0, 0.3)
    induced = doses**steepness / (doses**steepness + half**steepness)
    density = 0.01 * random.lognormal(0, random.uniform(0.05, 0.3), len(doses))
    reporter, readings = np.zeros(len(doses)), []
    for _ in range(36):
        readings.append([0.08 + density, 50 + reporter])
        grown = 0.35 * (1 - burden * induced * (effect > 0)) * density * (1 - density / 1.3)
        reporter = 0.99 * reporter + (1 + effect * induced) * (200 * grown + 5 * density)
        density = density + grown
    x = np.transpose(readings, (2, 0, 1))
    x = x * random.lognormal(0, random.uniform(0.01, 0.05), x.shape)
    wells = oc.Trajectories(x, conditions={"dose": doses})
    return wells[doses != levels[is_new]], wells[doses == levels[is_new]]


def error_ratio(found, new):
    """The recommended forecast's error at the new dose over that of interpolating, or NaN."""
    known, model = found.data, found.refitted()
    later = slice(model.start + 1, None)
    truth, x = np.array(new.states)[:, later], np.array(known.states)
    if found.useful_horizon and "Keep to the recorded values" not in found.verdict[0]:
        forecast = model.predict_from(new).states[:, 1:]
    elif "to forecast a new" in found.verdict[-1]:
        windows = model.windows(new)
        every = baseline_forecasts(model, known, new, windows, windows.firsts, 100)
        key = max((key for key in every if key[1] in found.verdict[-1]), key=lambda k: len(k[1]))
        forecast = model.preprocessing.unlogged(every[key], model.state_names).reshape(truth.shape)
    else:
        return np.nan
    doses, dose = np.array(known.conditions["dose"]), new.conditions["dose"][0]
    neighbours = doses[doses < dose].max(), doses[doses > dose].min()
    between = np.mean([x[doses == each].mean(axis=0) for each in neighbours], axis=0)[later]
    used = [name in found.verdict[0] or "only" not in found.verdict[0] for name in new.state_names]
    own, theirs = (((f - truth) / x.std(axis=(0, 1)))[..., used] for f in (forecast, between))
    return np.sqrt(np.mean(own**2) / np.mean(theirs**2))


def test_no_recommendation_errs_twice_as_much_as_interpolating(monkeypatch):
    def quick(train, dictionary=None, **options):
        return oc.fit_direct(train, oc.Polynomial(1), **options)

    monkeypatch.setattr(fits, "fit_direct", quick)
    assess = partial(oc.assess, progress=False)
    ratios = [error_ratio(assess(known), new) for known, new in map(plate, range(50))]
    assert np.isfinite(ratios).sum() >= 15 and np.nanmax(ratios) < 2
