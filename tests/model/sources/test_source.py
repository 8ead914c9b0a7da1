import numpy as np
import pytest

import privfair_cvx as pf

GIVEN = np.array([[[0.5, 0.5], [0.2, 0.8]], [[0.9, 0.1], [1.0, 0.0]]])


def test_conditionals_multiply_out():
    source = pf.Source.from_conditionals([0.4, 0.6], [0.25, 0.75], GIVEN)
    assert source.joint[1, 0, 0] == pytest.approx(0.6 * 0.25 * 0.9)
    np.testing.assert_allclose(source.p_s, [0.4, 0.6])
    np.testing.assert_allclose(source.p_z, [0.25, 0.75])


def test_rounding_passes_and_an_impossible_group_needs_no_conditional():
    given = np.full((2, 2, 3), 0.3333)
    given[:, 1] = 0
    source = pf.Source.from_conditionals([0.5, 0.5], [1, 0], given)
    np.testing.assert_allclose(source.p_y, 1 / 3)


def test_samples_are_counted_with_their_weights_in_sorted_order():
    source = pf.Source.from_samples(
        y=["b", "a", "b"], s=[2, 1, 2], z=["m", "f", "f"], weights=[1, 2, 5]
    )
    assert (source.classes, source.groups, source.symbols) == ((1, 2), ("f", "m"), ("a", "b"))
    np.testing.assert_allclose(source.joint * 8, [[[2, 0], [0, 0]], [[0, 5], [0, 1]]])


def test_a_source_neither_aliases_nor_exposes_its_table():
    table = np.ones((2, 1, 2))
    source = pf.Source(table)
    table[0] = 9
    assert (source.joint == 0.25).all()
    with pytest.raises(ValueError, match="read-only"):
        source.joint[0] = 1


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: pf.Source([[[1, -1]], [[1, 1]]]), r"joint\[0, 0, 1\] is negative"),
        (lambda: pf.Source([[[1, np.nan]], [[1, 1]]]), "NaN"),
        (lambda: pf.Source([[[1, np.inf]], [[1, 1]]]), "infinite"),
        (lambda: pf.Source(np.ones((2, 2))), "3 non-empty axes"),
        (lambda: pf.Source([[[1, 2]], [[1]]]), "rectangular"),
        (lambda: pf.Source(np.zeros((2, 2, 2))), "sums to 0"),
        (lambda: pf.Source([[[1, 2]], [[0, 0]]]), "only one class"),
        (lambda: pf.Source(np.broadcast_to(1.0, (2, 2, 10**9))), "past the limit"),
        (lambda: pf.Source.from_conditionals([0.5, 0.5], [0.5, 0.5], 0.9 * GIVEN), "sums to 0.9"),
        (lambda: pf.Source.from_conditionals([0.5, 0.4], [0.5, 0.5], GIVEN), "p_s sums to 0.9"),
        (lambda: pf.Source.from_conditionals([0.5, 0.5], [1], GIVEN), "shape"),
        (lambda: pf.Source.from_samples(y=[1, 2], s=[0, 1], z=[0]), "differ in length"),
        (lambda: pf.Source.from_samples(y=["a", np.nan], s=[0, 1], z=[0, 0]), r"y\[1\] is missing"),
        (lambda: pf.Source.from_samples(y=[1, 2], s=[0, 1], z=[0, 0], weights=[1, -1]), "negative"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(pf.InputError, match=cause):
        make()
