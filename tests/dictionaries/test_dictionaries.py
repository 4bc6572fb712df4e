import numpy as np
import pytest

import ocbook as oc

POINTS = np.random.default_rng(0).normal(size=(200, 2))


def test_monomials_match_their_names():
    monomials = oc.Polynomial(3).build(POINTS)
    values = dict(
        zip(monomials.names(("a", "b")), monomials(np.array([[2.0, 3.0]]))[0], strict=True)
    )
    assert values == {"a^2": 4, "a b": 6, "b^2": 9, "a^3": 8, "a^2 b": 12, "a b^2": 18, "b^3": 27}


@pytest.mark.parametrize("warp", [False, True])
def test_radial_functions_do_not_depend_on_units(warp):
    rescaled = POINTS * [1e-9, 1e6] + [1e-8, -3e6]
    values = [oc.Radial(9).build(x, warp=warp)(x) for x in (POINTS, rescaled)]
    assert np.allclose(*values)


def test_a_later_stage_gets_other_centres():
    first = oc.Radial(4).build(POINTS)
    both = np.vstack([first.centres, oc.Radial(3).build(POINTS, (first,)).centres])
    assert np.array_equal(both, oc.Radial(7).build(POINTS).centres)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x[0] ** 2, "one real number per row"),
        (lambda x: np.where(x[:, 0] > 0, 1, np.nan), "not finite at the state"),
    ],
)
def test_a_faulty_custom_function_is_named(function, message):
    with pytest.raises(ValueError, match=f"'mine' .*{message}"):
        oc.Custom({"mine": function}).build(POINTS)(POINTS)


@pytest.mark.parametrize("kind", [oc.Polynomial, oc.Radial, oc.Compressed, oc.Neural])
@pytest.mark.parametrize("size", [0, 2.5, True])
def test_sizes_are_positive_whole_numbers(kind, size):
    with pytest.raises(ValueError, match="whole number"):
        kind(size)
