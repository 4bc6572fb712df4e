"""How well a fit knows its weights, by leaving out one frequency of the record at a time.

Successive errors are correlated, so leaving out one sample would mislead. Their Fourier transform
is nearly uncorrelated whatever the colour of the noise, and least squares gives the same weights
on it. Leaving out its row x, whose error is e, changes them by G⁻¹ x e / (1 − xᵀ G⁻¹ x), where G
is the regressors' Gram matrix. The squares of those changes add up to the weights' covariance.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy

from ocbook.core.base import Array
from ocbook.core.data.windows import Windows
from ocbook.core.models.koopman import Model

DRAWS = 31  # rows of the root: more give steadier standard errors, and a larger file
LEVERAGE = 0.75  # at most: a row that fixes a weight alone leaves no error to go by
RIDGE = 1e-12  # lets redundant observables through
BAND = 9  # frequencies over which the noise's power is averaged: fewer follow chance
LAGS = (2, 8)  # of instruments: near ones share the noise, and far ones foretell little
MOST_WEIGHTS = 2**14  # beyond which the root would dwarf the model
MOST_ROWS = 2048  # and eight times as many for each input, which may move only now and then
PIECES = 8  # of a record that has more rows than that


def jackknife(
    slopes: Array, errors: Array, prior: Array | float = 0.0, variance: float = 0.0
) -> Array:
    """A root of the covariance of the w that minimises ‖errors − slopes · w‖² + prior · w².

    Args:
        slopes, errors: By frequency: (frequencies, rows, weights) and (frequencies, rows, targets).
        variance: That of an error. Where the prior decides, the truth may lie √(variance / prior)
            from its centre.

    Returns:
        (DRAWS, targets, weights). Each is the sum of some frequencies' changes, with random signs.
    """
    count = len(slopes)
    inverse = _inverse_gram(slopes, prior)
    influence = np.tensordot(slopes, inverse, 1)
    leverage = np.mean(np.sum(slopes * influence, axis=2), axis=1).clip(0, LEVERAGE)
    left_out = errors / (1 - leverage)[:, None, None]
    # A regressor holds past errors of its own frequency, so the two beside it lend theirs.
    k = np.arange(count)
    beside = np.abs(k - 2) + 1, count - 1 - np.abs(count - 2 - k)
    generator = np.random.default_rng(0)
    signs = generator.choice([-1, 1], (2, count, 1, 1)) / np.sqrt(2)
    lent = signs * left_out[np.minimum(beside, count - 1)]
    first, second = (_dealt(each).swapaxes(1, 2) @ _dealt(influence) for each in lent)
    of_prior = generator.choice([-1, 1], first.shape) * np.sqrt(variance * prior / DRAWS)
    return first + np.roll(second, DRAWS // 2, axis=0) + of_prior @ inverse


def _dealt(rows: Array) -> Array:
    """The frequencies dealt out to the draws in turn, so that no draw gets all the low ones."""
    padded = np.concatenate([rows, np.zeros((-len(rows) % DRAWS, *rows.shape[1:]))])
    rounds = padded.reshape(-1, DRAWS, *rows.shape[1:])
    return rounds.swapaxes(0, 1).reshape(DRAWS, -1, rows.shape[2])


def by_frequency(series: Array) -> Array:
    """(samples, rows, ·) as (frequencies, 2 rows, ·): real parts, then imaginary ones.

    Sums of products over all the rows stay as they were.
    """
    spectrum = np.sqrt(2) * scipy.fft.rfft(series, axis=0, norm="ortho")
    spectrum[0] /= np.sqrt(2)
    return np.hstack([spectrum.real, spectrum.imag])


def with_weight_errors(model: Model, windows: Windows) -> Model:
    """The model with the ``weight_root`` that these training windows give, if they can."""
    m = model.B.shape[1]
    fitted = model.fitted_rows
    targets = len(fitted) + len(model.W_h)
    columns = model.size + m
    if not model.uncertainty or targets * columns > MOST_WEIGHTS or len(windows.pairs) <= columns:
        return model
    rows = pieces(windows.pairs, max(MOST_ROWS * (1 + 8 * m), 16 * columns))
    both = np.union1d(rows, rows + model.stride)
    psi = model.lifted(windows.states(both))
    now = psi[both.searchsorted(rows)]
    later = psi[both.searchsorted(rows + model.stride)]
    u = windows.inputs(rows)
    of_steps = (later - model.step(now, u))[:, fitted]
    errors = np.hstack([of_steps, windows.outputs(rows) - now @ model.W_h.T])
    # An output that is seldom read has few errors, and each of them weighs more.
    errors = np.nan_to_num(errors) / np.isfinite(errors).mean(axis=0).clip(1e-9)
    regressors = np.hstack([now, u])
    centre = regressors.mean(axis=0)
    centre[model.size - 1] = 0
    slopes = by_frequency((regressors - centre)[:, None])
    spectra = by_frequency(errors[:, None])
    if model.delays > 1:
        biases = [bias(slopes, spectra, len(model.state_names))]
    else:
        instruments = (_instruments(model, windows, rows, lag) for lag in LAGS)
        biases = [_foretold(regressors - centre, errors, each) for each in instruments]
    root = np.vstack([jackknife(slopes, spectra), biases])
    root *= np.sqrt(len(rows) / len(windows.pairs))
    root[..., model.size - 1] -= root @ centre
    known = replace(model.uncertainty, weight_root=root.reshape(len(root), -1))
    return replace(model, uncertainty=known)


def bias(slopes: Array, errors: Array, states: int, prior: Array | float = 0.0) -> Array:
    """The change in the weights if each frequency counted inversely to its noise.

    A window of noisy readings biases least squares, and so does a prior. This step removes most
    of either bias, and is counted as one more error. The leading ``states`` targets set the noise.
    """
    power = np.sum(errors[..., :states] ** 2, axis=1)
    power = np.mean(power / (power.mean(axis=0) + 1e-300), axis=1)
    noise = scipy.ndimage.uniform_filter1d(power, BAND).clip(1e-6)
    slopes, errors = (each / np.sqrt(noise)[:, None, None] for each in (slopes, errors))
    return np.tensordot(errors, slopes, axes=((0, 1), (0, 1))) @ _inverse_gram(slopes, prior)


def _foretold(regressors: Array, errors: Array, instruments: Array) -> Array:
    """The change in the weights that would explain what the instruments foretell of the errors.

    They foretell some where noise in the states has biased the fit. This is the step to two-stage
    least squares, times the share of each direction that they predict, so weak ones add little.
    """
    foretold = instruments @ (_inverse_gram(instruments) @ (instruments.T @ errors))
    return foretold.T @ regressors @ _inverse_gram(regressors)


def _instruments(model: Model, windows: Windows, rows: Array, lag: int) -> Array:
    """ψ up to ``lag`` samples earlier in the same run, and the inputs since."""
    wanted = rows - windows.age(rows).clip(0, lag)
    earlier = windows.rows[windows.rows.searchsorted(wanted)]  # or the first after a gap
    since = np.minimum(windows.ahead(earlier, lag), rows[:, None])
    psi = model.lifted(windows.states(earlier))
    varying = np.hstack([psi[:, :-1], windows.u[since].reshape(len(rows), -1)])
    return np.hstack([varying - varying.mean(axis=0), psi[:, -1:]])


def _inverse_gram(slopes: Array, prior: Array | float = 0.0) -> Array:
    rows = slopes.reshape(-1, slopes.shape[-1])
    gram = rows.T @ rows + prior * np.eye(rows.shape[1])
    sizes = np.sqrt(np.diag(gram))
    sizes[sizes == 0] = 1
    scales = np.outer(sizes, sizes)
    return np.linalg.inv(gram / scales + RIDGE * np.eye(len(gram))) / scales


def pieces(rows: Array, most: int) -> Array:
    """At most this many rows, in a few unbroken pieces that are spread over all of them."""
    if len(rows) <= most:
        return rows
    starts = np.linspace(0, len(rows) - most // PIECES, PIECES).astype(int)
    return rows[starts[:, None] + np.arange(most // PIECES)].ravel()
