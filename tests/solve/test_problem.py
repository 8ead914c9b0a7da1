import tracemalloc

import numpy as np
import pytest
from known import random_source, slides

import privfair_cvx as pf
from privfair_cvx.terms import accuracy, information


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: slides(alpha=-1), "alpha must not be negative"),
        (lambda: slides(beta=float("nan")), "beta must be finite"),
        (lambda: slides(beta="1"), "beta must be a number"),
        (lambda: slides(alpha=1e12), "max_unfairness=0"),
        (lambda: slides(n_codes=0), "n_codes must be a whole number"),
        (lambda: slides(n_codes=11, floor=0.1), "floor × codes"),
        (lambda: slides(beta=1, max_leakage=1), "beta or max_leakage, not both"),
        (lambda: slides(privacy="chi"), "Did you mean 'chi2'"),
        (lambda: slides(privacy=abs), r"f\(1\) must be 0"),
        (lambda: slides(fairness="equalised_odds"), "Did you mean 'equalized_odds'"),
        (lambda: pf.Problem(np.ones((2, 2, 2))), "must be a Source"),
        (lambda: slides().solve("newtom"), "Did you mean 'newton'"),
        (lambda: slides().solve(pf.ADMM), "with brackets"),
        (lambda: slides().solve(restarts=0), "restarts"),
        (lambda: slides().solve(seed=-1), "seed"),
        (lambda: slides().solve(n_jobs=0), "n_jobs"),
        (lambda: slides().solve(start=np.eye(3)), "9 symbols"),
        (lambda: slides(n_codes=2).solve(start=np.eye(9)), "start has 9 codes"),
        (lambda: slides(privacy="tv").solve("newton"), "two derivatives"),
        (lambda: slides().certify(0.9 * np.eye(9)), r"channel\[0\] sums to 0.9"),
        (lambda: slides().certify(np.eye(9), tolerance=0), "tolerance must be above zero"),
        (lambda: slides().certify(np.eye(9), tolerance=1e-12), "allowance for rounding"),
        (lambda: pf.verify(slides()), "file's path"),
        (lambda: slides().blocks().row(9), "not a symbol"),
        (lambda: pf.ADMM(solver="clarabell"), "Did you mean 'CLARABEL'"),
        (lambda: pf.ADMM(fairness_step="froze"), "Did you mean 'frozen'"),
        (lambda: pf.ADMM(rho=0), "rho must be above zero"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(pf.InputError, match=cause):
        call()


@pytest.mark.parametrize(
    ("n_symbols", "n_codes", "method", "way_out"),
    [
        (600, 4, "admm", "method='newton'"),
        (20_000, 16, "joint", "method='newton'"),
        (9, 10**8, "newton", "fewer codes"),
        (9, 10**8, "gradient", "fewer codes"),
        (130_000, 16, "global", "method='newton'"),
    ],
)
def test_a_problem_too_big_is_refused_before_memory_is_taken(n_symbols, n_codes, method, way_out):
    problem = pf.Problem(random_source(2, 2, n_symbols), n_codes=n_codes, alpha=1, beta=0.1)
    tracemalloc.start()
    try:
        with pytest.raises(pf.InputError, match=way_out):
            problem.solve(method)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def test_a_result_displays_in_bits_and_as_html():
    result = slides().solve()
    assert f"{result.utility / np.log(2):.7f} bits" in result.summary(unit="bits")
    assert "Globally optimal" in result._repr_html_()
    np.testing.assert_allclose(result.p_u @ result.p_s_given_u, 1 / 3)


@pytest.mark.parametrize(("unit", "scale"), [("nats", 1), ("bits", 1 / np.log(2))])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_printed_bound_holds_the_optimum(sign, unit, scale):
    source = pf.Source(np.ones(3), axes=["Y"])
    gain = -0.25 * information("Y") + accuracy("Y")
    aim = {"maximize": gain} if sign > 0 else {"minimize": -gain}
    certificate = pf.Program(source, **aim).solve().certificate
    optimum = np.log((np.exp(4) + 2) / 3) / 4  # By Gibbs' variational principle.
    shown = float(certificate.summary(unit=unit).splitlines()[1].split()[2])
    assert optimum * scale <= sign * shown <= optimum * scale + 2e-6
