"""Entropies and mutual informations, against the joint distribution of source and code."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from known import random_channel
from scipy.stats import entropy as shannon

import privfair_cvx as pf
from privfair_cvx.terms import entropy, information, mutual_information

COUNTS = np.random.default_rng(0).integers(1, 30, size=(2, 3, 2))
SOURCE = pf.Source(COUNTS, axes=["A", "B", "C"])
CHANNEL = random_channel(2, 3)
JOINT = COUNTS[..., None] * CHANNEL
NOISY_BIT = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])


def h(*variables):
    kept = {"ABCU".index(name) for names in variables for name in names}
    return shannon(np.ravel(JOINT.sum(axis=tuple({0, 1, 2, 3} - kept))))


def variables(least):
    return st.lists(st.sampled_from("ABCU"), min_size=least, max_size=3, unique=True)


@settings(max_examples=150)
@given(a=variables(1), b=variables(1), c=variables(0), is_entropy=st.booleans())
def test_every_form_has_its_textbook_value_and_reads_back(a, b, c, is_entropy):
    b = a if is_entropy else b
    term = entropy(a, given=c) if is_entropy else mutual_information(a, b, given=c)
    expected = h(a, c) + h(b, c) - h(a, b, c) - h(c)
    if "U" in a and "U" in b and "U" not in c:
        with pytest.raises(pf.InputError, match=r"H\(U\) is a cost"):
            pf.Program(SOURCE, maximize=term)
        as_cost = pf.Program(SOURCE, minimize=term)
        assert as_cost.evaluate(CHANNEL).objective == pytest.approx(expected, abs=1e-12)
        term, expected = term - 0.5 * entropy("U") - 0.5 * entropy(["U", "A"]), expected
        expected -= (h("U") + h("UA")) / 2
    for aim in (term, str(term)):
        program = pf.Program(SOURCE, maximize=aim)
        assert program.evaluate(CHANNEL).objective == pytest.approx(expected, abs=1e-12)
        assert str(program.maximize) == str(term)


def test_an_information_with_the_code_is_the_same_term():
    assert mutual_information("U", ["A", "B"], given="C") == information(["A", "B"], given="C")
    assert str(mutual_information("U", ["A", "B"], given="C")) == "I(A,B;U|C)"


def test_an_expansion_is_made_afresh_on_another_source():
    program = pf.Program(NOISY_BIT, minimize="H(S|U)")
    moved = pf.Program(pf.Source(np.ones((3, 2)), axes=["S", "Y"]), minimize=program.minimize)
    assert moved.evaluate(np.eye(2)).objective == pytest.approx(math.log(3))
    assert str(pickle.loads(pickle.dumps(program)).minimize) == "H(S|U)"


def test_a_result_gives_any_entropy_and_shows_what_was_written():
    result = pf.Program(NOISY_BIT, minimize="H(S|U)").solve()
    assert result.value("H(U)") == pytest.approx(shannon(result.p_u))
    assert result.objective == pytest.approx(shannon([0.1, 0.9]), abs=1e-6)
    rows = dict(line.split(maxsplit=1) for line in result.summary(unit="bits").splitlines())
    assert rows["H(S|U)"].startswith("0.46899")
    assert rows["I(S;U)"].startswith("0.53100")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: pf.Program(SOURCE, minimize="H(a|U)"), r"H\(a\|U\): Unknown variable 'a'. Did"),
        (lambda: pf.Program(SOURCE, maximize="H(U|C)"), "H.U. is a cost.*Set n_codes"),
        (lambda: pf.Program(SOURCE, minimize="I(A,B)"), r"Write I\(A;B\)"),
        (lambda: pf.Program(SOURCE, minimize="I(A;B;U)"), r"Write I\(A;B\)"),
        (lambda: pf.Program(SOURCE, minimize="H(A|)"), r"Write I\(A;B\)"),
        (lambda: pf.Program(SOURCE, minimize="I(A;U|B=1)"), r"information\(Z, given="),
        (lambda: entropy("A", given={"B": 1}), r"information\(K, given="),
        (lambda: pf.Program(pf.Source([1, 1], axes=["U"]), minimize="H(U)"), "rename"),
        (lambda: pf.Program(pf.Source(np.eye(2), axes=["S", "U"]), minimize="I(S;U)"), "rename"),
    ],
)
def test_what_cannot_be_posed_says_what_comes_nearest(make, cause):
    with pytest.raises(pf.InputError, match=cause):
        make()
