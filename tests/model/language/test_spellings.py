"""One language: what is solved is what was written, in every place where a text may stand."""

import copy
import math
import pickle
import re
import threading
from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from scipy import special

import privfair_cvx as pf
from privfair_cvx._model.divergences.formulas import read_formula
from privfair_cvx._model.expressions.functions import FUNCTIONS
from privfair_cvx._model.expressions.jets import value_at
from privfair_cvx._model.expressions.trees import formula_text
from privfair_cvx._model.language.text import read_constraint, read_objective
from privfair_cvx.terms import convex, distortion, expected, information

FOUR = pf.Source([4, 3, 2, 1], axes=["Y"])
# Convex functions of x, and their values at 0.4.
SPELLINGS = {
    "abs(x − 1) + pos(x - 0.1) + neg(x - 1)": 1.5,
    "x² + x⁻¹ + x^3 + power(x - 1, 6) + square(x)": 0.16 + 2.5 + 0.064 + 0.6**6 + 0.16,
    "-ln(x) - log2(x) - log10(x) - log(x, 3)": (np.log(2.5) / np.log([np.e, 2, 10, 3])).sum(),
    "-np.log1p(x) + expm1(x) + math.exp(x) + 2^x": -np.log(1.4) + 2 * np.exp(0.4) - 1 + 2**0.4,
    "-sqrt(x) - cbrt(x) + inv_pos(x)": 2.5 - 0.4**0.5 - 0.4 ** (1 / 3),
    "max(x, 0.5) - min(x, 0.3) + maximum(x, 0.1) - minimum(x, 1)": 0.2,
    "max([x, 1 - x]) - min([x, 1 - x]) + sum([x, 2]) + [1, 2] @ [x, x]": 3.8,
    "norm([x, 0.3]) + norm1([x, -1]) + norm_inf([x, -1]) + hypot(x, 0.3)": 3.4,
    "norm([x, -1], 3) + norm([x, -1], inf) + sum_squares([x, 1])": 1.064 ** (1 / 3) + 2.16,
    "cosh(x) + sinh(1) × x ÷ 2 + multiply(e, x) · pi": np.cosh(0.4)
    + np.sinh(1) * 0.2
    + np.e * np.pi * 0.4,
    "logistic(x) + logaddexp(x, 1) + log_sum_exp([x, 2])": np.logaddexp(0.4, [0, 1, 2]).sum(),
    "-entr(x) + rel_entr(x, 2) + kl_div(x, 3) - xlogy(2, x)": 0.4 * np.log(0.4**3 / 6)
    + 2.6
    - 2 * np.log(0.4),
    "huber(x, 0.1) + quad_over_lin(x, 2) + xexp(BIT)  # A comment.": 0.15 + 2 * np.log(2),
}


def written(text, x):
    return re.sub(r"(?<![a-z])x(?![a-z])", x, text)


@pytest.mark.parametrize("text", SPELLINGS)
def test_a_text_means_the_same_in_every_place(text):
    meant, constant = pytest.approx(SPELLINGS[text], rel=1e-12), np.ones((4, 1))
    assert read_constraint(f"ldp() <= {written(text, '(0.4)')}").limit == meant
    assert value_at(read_formula(written(text, "t")), 0.4) == meant
    program = pf.Program(FOUR, minimize=expected(written(text, "q[0]"), of="Y"))
    assert program.evaluate(constant).objective == meant
    program = pf.Program(FOUR, minimize=convex(written(text, "W[0, 0]")), n_codes=2)
    assert program.evaluate(constant * [0.4, 0.6]).objective == meant


def test_every_function_is_tried_above():
    assert set(FUNCTIONS) <= set(re.findall(r"\w+", " ".join(SPELLINGS)))


@pytest.mark.parametrize(
    ("f", "limit"),
    [
        ("np.power(2-t, 6)-1", 100),
        ("(2 - t)⁶ - 1", 100),
        (lambda t: cp.power(2 - t, 6) - 1, 100),
        (lambda t: np.cbrt(2 - t) ** 4 - 1, 2),
        ("cbrt(2 - t)^4 - 1", 2),
    ],
)
def test_a_negative_base_has_its_powers(f, limit, tmp_path):
    """U = Y meets each limit, though one of its ratios is 5."""
    source, slack = pf.Source([4, 1], axes=["Y"]), information("Y", divergence=f) <= limit
    result = pf.Program(source, maximize="I(Y;U)", subject_to=slack).solve()
    assert result.objective == pytest.approx(special.entr([0.8, 0.2]).sum(), abs=1e-6)
    pf.save(tmp_path / "proof.json", result)
    assert pf.verify(tmp_path / "proof.json").optimal


def test_the_power_of_an_older_file_prints_with_its_domain():
    again = read_formula(formula_text(("power", ("add", ("scale", -1.0, "t"), 2.0), 3.0)))
    assert value_at(again, 0.5) == pytest.approx(1.5**3)
    assert np.isnan(value_at(again, 3.0))


def test_an_odd_power_is_not_given_a_domain_to_make_it_convex():
    with pytest.raises(pf.InputError, match="not convex"):
        pf.divergence("(2 - t)**3 - 1")
    with pytest.raises(pf.InputError, match="Wrap it in abs or pos"):
        pf.Program(FOUR, minimize=convex("(W[0, 0] - 0.5)**3"), n_codes=2)


def test_a_run_of_superscripts_is_one_exponent():
    assert pf.divergence("t²³ - 1") == pf.divergence("t**23 - 1")
    with pytest.raises(pf.InputError, match="power of a power"):
        pf.divergence("t²^3 - 1")


@pytest.mark.parametrize(
    ("f", "is_saved"),
    [
        (lambda t: np.where(abs(t - 5) < 0.1, (t - 4.9) ** 2 / 0.4, np.maximum(t - 5, 0)), True),
        (lambda t: np.where((t - 5) ** 2 < 0.01, (t - 4.9) ** 2 / 0.4, np.maximum(t - 5, 0)), True),
        (lambda t: np.where((t > 4.9) & (t < 5.1), (t - 4.9) ** 2 / 0.4, (t - 5) * (t > 5)), True),
        (lambda t: np.where(np.log(t) > 0, (t - 1) ** 2, 0), True),
        (lambda t: np.where(t == 0, 0, t * np.log(t)), True),
        (lambda t: max(t**2 - 1, 3 * t - 3), True),
        (lambda t: np.where(t * np.log(t) > 0, (t - 1) ** 2, 0), False),
        (lambda t: np.fmax(np.log(t - 1) * 0, 0) + (t - 1) ** 2, False),
    ],
)
def test_a_condition_is_traced_exactly_or_not_at_all(f, is_saved):
    t, own = np.array([0.3, 1, 1.5, 3, 4.9, 4.95, 5, 5.05, 5.1, 7]), pf.divergence(f)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(own(t), [f(x) for x in t], atol=1e-12)
    assert own._forms.is_data == is_saved


@pytest.mark.parametrize(
    "f",
    [
        lambda t: np.where(abs(t - 5) < 1e-4, 100, (t - 1) ** 2),
        lambda t: np.where(t == 5, 100, (t - 1) ** 2),
    ],
)
def test_a_narrow_jump_is_refused(f):
    with pytest.raises(pf.InputError, match="jumps by 84"):
        pf.divergence(f)


@pytest.mark.parametrize(
    "f",
    [
        lambda t: cp.sum(cp.square(np.array([1, 2]) * t - np.array([1, 2]))),
        lambda t: np.array([1, 3]) @ cp.abs(cp.hstack([t - 1, t**0 - t])),
        lambda t: cp.log_sum_exp(cp.hstack([t, 1])) - 1 - np.log(2),
        lambda t: cp.sum_largest(cp.hstack([t - 1, 1 - t, 0]), 2),
        lambda t: cp.multiply(t, cp.log(2 * t / (1 + t))),
    ],
)
def test_a_cvxpy_function_has_the_values_that_cvxpy_gives_it(f):
    t = np.array([0.3, 1, 4])
    np.testing.assert_allclose(
        pf.divergence(f)(t), [f(cp.Constant(x)).value for x in t], atol=1e-12
    )


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_comment_ends_with_its_line(end):
    lines = ["I(S;U)  # It's the label: I(S;U", "- 0.1 * I(Y;U) # Privacy", "- information('#1')"]
    meant = information("S") - 0.1 * information("Y") - information("#1")
    assert read_objective(end.join(lines)) == meant
    assert pf.divergence(f"kl  # Note: both.{end}+ chi2") == pf.divergence("kl + chi2")
    assert expected(f"max(q) # One.{end}+ norm(q)", "Y") == expected("max(q) + norm(q)", "Y")
    fair = read_constraint(f"# Once: I(Z;U) <= 1{end}group #2: I(Z;U) <= 0.1")
    assert (fair, fair._name) == (information("Z") <= 0.1, "group #2")


def quotas_by_comprehension():
    return [convex(lambda W: FOUR.p_y @ W[:, u]) <= 0.3 for u in range(4)]  # noqa: B023


def quotas_by_global():
    scope = {"convex": convex, "p": FOUR.p_y, "quotas": []}
    exec("for u in range(4): quotas.append(convex(lambda W: p @ W[:, u]) <= 0.3)", scope)
    return scope["quotas"]


def quotas_by_one_function_of_a_changing_array():
    chosen, quotas = np.zeros(4), []

    def share(W):
        return FOUR.p_y @ W @ chosen

    for row in np.eye(4):
        chosen[:] = row
        quotas.append(convex(share) <= 0.3)
    return quotas


CHOSEN = 0


def chosen_share(W, scale=1):
    return scale * FOUR.p_y @ W[:, CHOSEN]


def quotas_by_an_importable(function):
    global CHOSEN
    quotas = []
    for u in range(4):
        CHOSEN = u
        quotas.append(convex(function) <= 0.3)
    return quotas


@pytest.mark.parametrize(
    "quotas",
    [
        quotas_by_comprehension,
        quotas_by_global,
        quotas_by_one_function_of_a_changing_array,
        lambda: quotas_by_an_importable(chosen_share),
        lambda: quotas_by_an_importable(lambda W: chosen_share(W, 2) / 2),
        lambda: quotas_by_an_importable(partial(chosen_share, scale=1)),
        lambda: pickle.loads(pickle.dumps(quotas_by_comprehension())),
    ],
)
def test_a_function_keeps_the_values_that_it_was_written_with(quotas):
    """A tenth must leave the first code, and pushes a tenth out of the second."""
    errors = distortion(abs(np.arange(4) - np.arange(4)[:, None]))
    result = pf.Program(FOUR, minimize=errors, subject_to=quotas()).solve()
    assert result.objective == pytest.approx(0.2, abs=1e-6)


def test_an_f_that_is_used_by_its_values_keeps_them():
    fs = [pf.divergence(lambda t: math.pow(t, a) - 1) for a in (2, 3)]  # noqa: B023
    assert [f([2.0])[0] for f in fs] == [3, 7]


def test_copying_a_function_leaves_the_class_of_its_object_alone():
    scale = [1]

    class Share:
        def __call__(self, W):
            return scale[0] * W

    convex(share := Share())
    scale[0] = 2
    assert share(1) == 2


def test_a_deep_copy_of_a_term_reads_the_same_parameter():
    scale = cp.Parameter(nonneg=True, value=1.0)
    term = copy.deepcopy(convex(lambda W: scale * cp.sum(W)))
    scale.value = 2.0
    assert pf.Program(FOUR, minimize=term, n_codes=2).solve().objective == pytest.approx(8)


def test_a_pickled_term_with_its_own_parameter_is_another_term():
    scale = cp.Parameter(nonneg=True, value=1.0)
    term = convex(lambda W: scale * cp.sum(W))
    other, other_scale = pickle.loads(pickle.dumps((term, scale)))
    other_scale.value = 2.0
    result = pf.Program(FOUR, minimize=term + other, n_codes=2).solve()
    assert result.objective == pytest.approx(4 + 8)


def test_a_function_that_cannot_be_copied_is_refused():
    lock = threading.Lock()
    with pytest.raises(pf.InputError, match="cannot be copied"):
        convex(lambda W: lock and cp.sum(W))


AFFINE = {
    "upper_tri": lambda W: cp.upper_tri(W) - np.ones((6, 1)),
    "diag": lambda W: cp.diag(cp.diag(W)) - cp.trace(W),
    "cumsum": lambda W: cp.diff(cp.cumsum(W, axis=1), axis=0),
    "kron": lambda W: cp.kron(np.array([[1.0, 2.0]]), W),
    "convolve": lambda W: cp.convolve(np.array([1.0, -2.0]), W[0]),
    "bmat": lambda W: cp.bmat([[W, -W.T]]),
    "fancy": lambda W: W[[0, 2], [1, 3]] - cp.mean(W[np.eye(4, dtype=bool)]),
    "vec_to_upper_tri": lambda W: cp.vec_to_upper_tri(W[0, :3]),
    "outer": lambda W: cp.outer(np.arange(3.0), W[1]),
    "concatenate": lambda W: cp.concatenate([W, 2 * W], axis=1),
    "three axes": lambda W: cp.sum(cp.reshape(W, (2, 2, 4), order="C"), axis=1),
}


@pytest.mark.parametrize("name", AFFINE)
def test_any_affine_operation_may_stand_inside_an_atom(name):
    channel, variable = np.random.default_rng(0).dirichlet(np.ones(4), 4), cp.Variable((4, 4))
    term = convex(lambda W: cp.sum(cp.abs(AFFINE[name](W) - 0.1)))
    direct = cp.Problem(cp.Minimize(term.function(variable)), [variable == channel])
    direct.solve("CLARABEL", canon_backend="SCIPY")
    program = pf.Program(FOUR, minimize=term, n_codes=4)
    assert program.evaluate(channel).objective == pytest.approx(direct.solution.opt_val, abs=1e-6)
    assert program._measures[0].expression is not None
