"""A user's own f: the verifier's rules for convexity, bands and domains."""

import copy
import json
import math

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from known import binary_symmetric, random_source

import privfair_cvx as pf
from privfair_cvx._model.divergences.formulas import read_formula
from privfair_cvx._model.expressions import jets
from privfair_cvx._model.expressions.trees import as_tree
from privfair_cvx._verify.kernel.intervals import Interval
from privfair_cvx._verify.kernel.own_f.formulas import Expansion

SOURCE = random_source(2, 2, 4, seed=1)


def tree(text):
    return json.loads(json.dumps(read_formula(text)))


def charges(document):
    return document["certificate"]["proof"]["charges"]


def test_a_saved_f_needs_nothing_more(check, saved, tightened):
    own = pf.FDivergence(lambda t: cp.power(t, 3) - 1)
    document = saved(pf.Problem(binary_symmetric(), beta=0.05, privacy=own).solve())
    assert check(document).optimal
    assert check(document, rigorous=True).optimal
    assert check(tightened(document)).failed == "bound"
    assert check(document, f=lambda t: t**3 - 1).optimal
    assert check(document, f=lambda t: t**2 - 1).failed == "terms"
    with pytest.raises(pf.InputError, match="NumPy array"):
        check(document, f=lambda t: cp.power(t, 3) - 1)


@pytest.mark.parametrize(
    "f", ["abs(t - 1)**3", "pos(t - 2)**1.5", "inverse_ratio(abs(t - 1)**1.5)"]
)
def test_a_power_whose_base_touches_zero_is_defined_there(check, saved, tightened, f):
    document = saved(pf.Problem(binary_symmetric(), beta=0.05, privacy=f).solve())
    assert check(document).optimal
    assert check(tightened(document)).failed == "bound"


def test_an_f_with_an_unlisted_atom_must_be_passed(check, saved):
    own = pf.FDivergence(lambda t: np.asarray(t, float) ** 2 - t)
    document = saved(pf.Problem(binary_symmetric(), beta=0.1, privacy=own).solve())
    assert check(document, f=own).optimal
    assert check(document, f=lambda t: t**3 - 1).failed == "terms"
    assert check(document).message.startswith("Cannot verify")


@pytest.mark.parametrize(
    "formula",
    [
        tree("1 - t**2"),
        tree("min(t - 1, 0)"),
        tree("(t**2 - 1)**2"),
        tree("power(abs(t - 3) - 0.5, 3) - 3.375"),  # Its domain has a hole.
        tree("t**2"),
        tree("power(t - 1, 3)"),
        ["sin", "t"],
        ["power", "t", "t"],
    ],
)
def test_an_f_that_is_no_divergence_is_rejected(check, saved, formula):
    document = saved(pf.Problem(binary_symmetric(), beta=2).solve())
    document["problem"].update(privacy="custom", formula=formula)
    assert check(document).failed == "divergence"


@pytest.mark.parametrize(
    "f", ["hockey_stick:1.2", "pos(t - 1.2) + pos(0.9 - t)", "pos(t - 1.2)**2 + t - 1"]
)
def test_a_band_must_hold_all_of_where_f_is_flat(check, saved, f):
    document = saved(pf.Problem(SOURCE, max_leakage=0, privacy=f).solve())
    assert check(document, rigorous=True).optimal
    (cone,) = (charge for charge in charges(document) if charge["role"] == "cone")
    for band in ([cone["band"][0], 1.1999], [0.9001, 1.2], [1, 1]):
        cone["band"] = band
        if f.startswith("hockey_stick"):  # The kernel knows the band of a built-in f.
            assert check(document).optimal
        else:
            assert "flat" in check(document).message
    document["certificate"]["proof"] = {"argument": "constant"}
    assert "no constraint makes the channel constant" in check(document).message


@pytest.mark.parametrize("f", ["abs(t - 1)", "(t - 1)**4 + t - 1", "max(t**2 - 1, 3 * t - 3)"])
def test_an_information_of_zero_means_independence_where_f_bends_at_one(check, saved, f):
    for variable in "YZ":
        constraints = [pf.terms.information(variable, divergence=f) <= 0]
        program = pf.Program(SOURCE, maximize="information(S)", subject_to=constraints)
        assert check(saved(program.solve()), rigorous=True).optimal


def test_a_domain_must_hold_all_of_where_f_is_finite(check, saved):
    f = "log(0.5) - log(1.5 - t) + sqrt(0.4) - sqrt(t - 0.6)"
    document = saved(pf.Problem(SOURCE, beta=0.02, privacy=f).solve(pf.Global(tolerance=1e-4)))
    assert check(document, tolerance=1e-4).optimal
    for domain in ([0.6, 1.499], [0.601, 1.5]):
        forged = copy.deepcopy(document)
        charges(forged)[-1]["domain"] = domain
        assert "finite beyond" in check(forged).message


NUMBERS = st.sampled_from([-2.0, -1.0, -0.5, 0.5, 1.0, 1.5, 2.0, 3.0])
TREES = st.recursive(
    st.just("t") | NUMBERS.map(lambda c: ["add", "t", c]),
    lambda part: st.one_of(
        st.tuples(st.sampled_from(["exp", "log", "entr", "abs", "inverse_ratio"]), part),
        st.tuples(st.just("scale"), NUMBERS, part),
        st.tuples(st.just("power"), part, NUMBERS | st.just(0.0)),
        st.tuples(st.just("huber"), part, NUMBERS.map(abs)),
        st.tuples(st.sampled_from(["add", "maximum", "minimum"]), part, part | NUMBERS),
        st.tuples(st.sampled_from(["multiply", "rel_entr", "quad_over_lin"]), part, part),
    ).map(list),
    max_leaves=4,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(TREES, st.sampled_from([0.3, 0.49, 0.97, 1.9]))
def test_a_series_holds_the_differences_of_the_solvers_values(formula, left):
    """A divided difference of order j is a mean of the j-th derivative over j!."""
    t = np.linspace(left, left + 0.12, 4)
    with np.errstate(all="ignore"):
        found = Expansion(formula, Interval(t[:1] - 1e-9, t[-1:] + 1e-9), 3)
        y = jets.value(as_tree(formula), t) + 0 * t
    if not (np.isfinite(y).all() and found.margin.low[0] > 0):
        return
    slack = 1e-9 * (1 + np.abs(y).max())
    for order in range(4):
        differences = np.diff(y, order) / 0.04**order / math.factorial(order)
        assert not (differences < found[order].low - slack).any()
        assert not (differences > found[order].high + slack).any()
