import pickle

import cvxpy as cp
import numpy as np
import pytest
from known import DIVERGENCES, SMOOTH, random_channel, slides

import privfair_cvx as pf
from privfair_cvx._base.records import statements
from privfair_cvx._base.records.values import strict_json
from privfair_cvx._model.divergences.tangents import fit_tangents
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.terms.f_information import Information
from privfair_cvx._verify.kernel.catalog import divergence_of
from privfair_cvx._verify.kernel.divergences import Hints

T = np.geomspace(0.02, 30, 23)
AT_FOUR = {
    "kl": 4 * np.log(4),
    "reverse_kl": -np.log(4),
    "js": (4 * np.log(8 / 5) + np.log(2 / 5)) / 2,
    "hellinger": 1,
    "chi2": 9,
    "neyman": 9 / 4,
    "le_cam": 9 / 10,
    "tv": 3 / 2,
    "hockey_stick:1.5": 5 / 2,
    "power:1.5": (8 - 1 - 4.5) / 0.75,
    "power:0.5": 2,
    "power:-1": 9 / 8,
    "power:1.37": (4**1.37 - 1 - 3 * 1.37) / (1.37 * 0.37),
}
OWN = {
    "power": (lambda t: cp.power(t, 3) - 1, lambda t: t**3 - 1),
    "exponential cone": (lambda t: -cp.entr(t) - cp.log(t), lambda t: (t - 1) * np.log(t)),
    "kink": (lambda t: cp.maximum(t - 1, 2 - 2 * t), lambda t: np.maximum(t - 1, 2 - 2 * t)),
    "quotient": (lambda t: cp.quad_over_lin(t - 1, t + 2), lambda t: (t - 1) ** 2 / (t + 2)),
    "stacked": (lambda t: cp.norm(cp.hstack([t - 1, 1])) - 1, lambda t: np.hypot(t - 1, 1) - 1),
}


def leakage_both_ways(divergence, f):
    """Σ p(y) p(u) f(t) by the definition, and as the least value of the conic form."""
    p_y, channel = np.array([0.2, 0.3, 0.5]), random_channel(3, 4, concentration=3)
    p_u = p_y @ channel
    rows, marginal = cp.Variable((3, 4)), cp.Variable(4)
    term = Information(Outcomes.of(pf.Source(p_y, axes=["Y"]), None), divergence._forms)
    expression, cones = term.of_rows(cp, p_y, rows, marginal)
    problem = cp.Problem(cp.Minimize(expression), [rows == channel, marginal == p_u, *cones])
    assert problem.is_dcp(dpp=True)
    return p_y @ f(channel / p_u) @ p_u, problem.solve(solver="CLARABEL")


@pytest.mark.parametrize("name", DIVERGENCES)
def test_values_match_the_definition(name):
    np.testing.assert_allclose(pf.divergence(name)([1, 4]), [0, AT_FOUR[name]], atol=1e-14)


@pytest.mark.parametrize("name", DIVERGENCES)
def test_the_conic_form_has_the_same_value(name):
    expected, conic = leakage_both_ways(pf.divergence(name), pf.divergence(name))
    assert conic == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("name", SMOOTH)
def test_derivatives_match_finite_differences(name):
    f, h = pf.divergence(name)._forms, 1e-5 * T
    np.testing.assert_allclose(f.slope(T), (f.value(T + h) - f.value(T - h)) / (2 * h), rtol=1e-6)
    measured = (f.slope(T + h) - f.slope(T - h)) / (2 * h)
    np.testing.assert_allclose(f.curvature(T), measured, rtol=1e-6)


@pytest.mark.parametrize("name", DIVERGENCES)
def test_the_conjugate_is_the_supremum(name):
    f, x = pf.divergence(name)._forms, np.array([-3, -1.2, -0.4, -0.1, 0.2])
    x = x[x < f.slope_limit]
    t = np.concatenate([np.geomspace(1e-16, 100, 400_001), [1, 1.5]])
    searched = (x[:, None] * t - f.value(t) + f.tilt * (t - 1)).max(axis=1)
    np.testing.assert_allclose((f.conjugate or f.lines.conjugate)(x), searched, atol=1e-7)


@pytest.mark.parametrize("name", ["kl", "reverse_kl", "chi2", "le_cam"])
def test_tangents_bound_the_conjugate_closely_from_above(name):
    f = pf.divergence(name)._forms
    x = f.slope(T)
    excess = fit_tangents(f.value, 50, 1e-7).conjugate(x) - f.conjugate(x - f.tilt) - f.tilt
    assert (excess >= 0).all()
    assert (excess < 1e-6 * np.maximum(1, np.maximum(T, np.abs(f.value(T))))).all()


@pytest.mark.parametrize("accuracy", [1e-6, 1e-11])
def test_the_verifier_can_bound_the_conjugate_up_to_the_last_slope_of_the_tangents(accuracy):
    f = pf.divergence("(t - 1) * log(t)")._forms
    lines = fit_tangents(f.value, 16, accuracy)
    checker = divergence_of(statements.Divergence(statements.CUSTOM, strict_json(f.tree)), None)
    x = np.array([lines.slope_limit * (1 - 1e-12)])
    assert (
        checker.conjugate(Hints(None, lines.points, lines.domain))(x) <= lines.conjugate(x) + 1e-9
    )


@pytest.mark.parametrize("name", OWN)
def test_a_users_own_f_has_its_value_in_numpy_and_in_cones(name):
    formula, f = OWN[name]
    np.testing.assert_allclose(pf.FDivergence(formula)(T), f(T), atol=1e-12)
    expected, conic = leakage_both_ways(pf.FDivergence(formula), f)
    assert conic == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("convert", "formula", "name"),
    [
        (pf.FDivergence.from_ratio, cp.log, "kl"),
        (pf.FDivergence.from_ratio, lambda t: t - 1, "chi2"),
        (pf.FDivergence.from_ratio, lambda t: 2 * (1 - cp.power(t, -0.5)), "hellinger"),
        (pf.FDivergence.from_inverse_ratio, lambda r: -cp.log(r), "kl"),
        (pf.FDivergence.from_inverse_ratio, lambda r: cp.square(r - 1), "neyman"),
    ],
)
def test_both_ways_of_the_slides_convert(convert, formula, name):
    channel = random_channel(9, 3)
    converted = slides(privacy=convert(formula)).evaluate(channel).leakage
    assert converted == pytest.approx(slides(privacy=name).evaluate(channel).leakage, rel=1e-12)
    expected, conic = leakage_both_ways(convert(formula), pf.divergence(name))
    assert conic == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    "method",
    [pf.ADMM(max_iterations=3), pf.Joint(max_iterations=5), pf.Gradient(max_iterations=20)],
)
def test_chi2_in_one_line_gives_the_built_in_answer(method):
    own = pf.FDivergence(lambda t: cp.square(t - 1))
    mine, built_in = (slides(n_codes=3, beta=0.05, privacy=f).solve(method) for f in (own, "chi2"))
    assert mine.objective == pytest.approx(built_in.objective, abs=1e-5)


def test_derivatives_open_newton_to_a_users_own_f():
    own = pf.FDivergence(
        lambda t: cp.square(t - 1), derivative=lambda t: 2 * t - 2, second_derivative=lambda t: 2
    )
    assert slides(beta=0.05, privacy=own).solve("newton").status == "converged"
    result = slides(beta=0.05, privacy=own).solve()
    assert result.status == "optimal"
    assert result.objective == pytest.approx(0.1801903815, abs=1e-6)


def test_a_users_own_f_pickles_and_keeps_the_value_that_was_checked():
    order = [2]
    own = pf.FDivergence(lambda t: cp.power(t, order[0]) - 1)
    order[0] = 3
    expected, conic = leakage_both_ways(pickle.loads(pickle.dumps(own)), pf.divergence("chi2"))
    assert conic == pytest.approx(expected, abs=1e-7)


def test_built_ins_pickle():
    assert pickle.loads(pickle.dumps(pf.divergence("power", 1.5))) == pf.divergence("power:1.5")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: pf.FDivergence(cp.log), "concave"),
        (lambda: pf.FDivergence(cp.square), r"f\(1\) must be 0"),
        (lambda: pf.FDivergence(lambda t: t.upper()), "NumPy function"),
        (lambda: pf.FDivergence(lambda t: 0), "measures nothing"),
        (lambda: pf.FDivergence(lambda t: cp.power(t - 1, 1.5)), "both sides of t = 1"),
        (lambda: pf.FDivergence.from_ratio(lambda t: 1 / t - t), "not convex"),
        (lambda: pf.FDivergence(lambda t: cp.square(t - 1), derivative=np.exp), "both"),
        (
            lambda: pf.FDivergence(
                lambda t: cp.square(t - 1), derivative=np.exp, second_derivative=np.exp
            ),
            "finite differences",
        ),
        (lambda: pf.divergence("helinger"), "Did you mean 'hellinger'"),
        (lambda: pf.divergence("power"), "needs one finite number"),
        (lambda: pf.divergence("hockey_stick", 0.5), "γ ≥ 1"),
        (lambda: pf.divergence("kl:2"), "no parameter"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(pf.InputError, match=cause):
        make()


@pytest.mark.parametrize("name", DIVERGENCES)
def test_a_built_in_is_its_own_formula(name):
    built_in = pf.divergence(name)
    spelled = pf.divergence(str(1 * built_in))
    assert spelled.name == "custom"
    np.testing.assert_allclose(spelled(T), built_in(T), atol=1e-12)
    expected, conic = leakage_both_ways(spelled, built_in)
    assert conic == pytest.approx(expected, abs=1e-7)


FORMULAS = {
    "(t - 1) * log(t)": lambda t: (t - 1) * np.log(t),
    "(t-1)^2 / (t + 2)": lambda t: (t - 1) ** 2 / (t + 2),
    "exp(t - 1) - t": lambda t: np.exp(t - 1) - t,
    "1 - t**0.0003": lambda t: 1 - t**0.0003,
    "kl_div(t, (1 + 2*t) / 3)": lambda t: t * np.log(3 * t / (1 + 2 * t)) + (1 - t) / 3,
    "2 * kl + 0.5 * chi2": lambda t: 2 * t * np.log(t) + (t - 1) ** 2 / 2,
    "inverse_ratio(t**3 - 1) + (t - 1)**4": lambda t: t**-2.0 - t + (t - 1) ** 4,
}


@pytest.mark.parametrize("text", FORMULAS)
def test_a_formula_has_its_value_and_derives_its_derivatives(text):
    own, f, h = pf.divergence(text), FORMULAS[text], 1e-5 * T
    forms = own._forms
    np.testing.assert_allclose(own(T), f(T), rtol=1e-12, atol=1e-14)
    np.testing.assert_allclose(forms.slope(T), (f(T + h) - f(T - h)) / (2 * h), rtol=1e-5)
    measured = (forms.slope(T + h) - forms.slope(T - h)) / (2 * h)
    np.testing.assert_allclose(forms.curvature(T), measured, rtol=1e-5)
    assert pf.divergence(str(own)) == own
    expected, conic = leakage_both_ways(own, f)
    assert conic == pytest.approx(expected, rel=1e-6, abs=1e-7)


def test_jeffreys_is_the_sum_of_the_two_kls_and_needs_five_codes():
    summed = pf.divergence("kl") + pf.divergence("reverse_kl")
    own = pf.FDivergence(lambda t: -cp.entr(t) - cp.log(t))
    results = [slides(beta=0.02, privacy=f).solve() for f in (summed, own)]
    assert [result.status for result in results] == ["optimal"] * 2
    assert results[0].objective == pytest.approx(results[1].objective, abs=1e-6)
    assert results[1].channel.shape[1] <= 6
    assert slides(beta=0.02, privacy=own).solve("newton").status == "converged"


@pytest.mark.parametrize(("method", "n_codes"), [("joint", 3), ("global", None)])
def test_a_tiny_exponent_is_compiled_as_it_is_evaluated(method, n_codes):
    """As the order falls to 0, (1 − t^a)/a tends to −log t."""
    own = pf.FDivergence(lambda t: (1 - cp.power(t, 0.0003)) / 0.0003)
    mine, limit = (
        slides(n_codes=n_codes, beta=0.02, privacy=f).solve(method) for f in (own, "reverse_kl")
    )
    assert mine.objective == pytest.approx(limit.objective, abs=1e-4)


@pytest.mark.parametrize("method", ["auto", "joint", pf.ADMM(max_iterations=3), "gradient"])
def test_an_f_with_a_limited_domain_keeps_the_ratios_inside_it(method):
    own = pf.FDivergence(lambda t: -cp.log(2 - t))
    assert own([2.5])[0] == np.inf
    result = slides(n_codes=4, alpha=0, beta=0.01, privacy=own).solve(method)
    assert (result.channel < 2 * result.p_u).all()
    assert result.objective > (0.1 if method in ("auto", "joint") else 0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("t**2 -", "Cannot read"),
        ("__import__('os').getcwd()", "cannot be part of a formula"),
        ("lg(t)", "Did you mean 'log'"),
        ("huber(t - 1, t)", "needs a number"),
        ("log(t)", "concave"),
        ("exp(t) * log(t)", "not convex"),
        ("(t - 1) / 0", "division by zero"),
        ("1e999 * (t - 1)**2", "inf"),
        ("+".join(["t"] * 300), "past the limit"),
    ],
)
def test_a_bad_formula_names_its_cause(text, cause):
    with pytest.raises(pf.InputError, match=cause):
        pf.divergence(text)
