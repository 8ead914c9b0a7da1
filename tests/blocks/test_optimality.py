"""`check_optimality` on every kind of cone, with right answers and with wrong ones."""

import cvxpy as cp
import numpy as np
import pytest
from known import random_channel, slides

import privfair_cvx as pf
from privfair_cvx._blocks import optimality, solvers

TARGET = np.array([0.9, 0.5, -0.4])


def on_simplex(objective):
    x = cp.Variable(3)
    return cp.Problem(cp.Minimize(objective(x)), [cp.sum(x) == 1, x >= 0])


def semidefinite():
    X = cp.Variable((3, 3), PSD=True)
    return cp.Problem(
        cp.Minimize(cp.trace(np.outer(TARGET, TARGET) @ X)), [cp.diag(X) == [1, 9, 1]]
    )


def in_cone(cone):
    x = cp.Variable(3)
    return cp.Problem(cp.Minimize(cp.norm1(x - [1, 0.5, 2])), [cone(x)])


def edited_block():
    block = slides().blocks(random_channel(9, 4, concentration=3)).row(4)
    x = block.variables()[0]
    return cp.Problem(block.objective, [*block.constraints, x <= 0.26])


PROBLEMS = {
    "linear": lambda: on_simplex(lambda x: TARGET @ x),
    "quadratic": lambda: on_simplex(lambda x: cp.sum_squares(x - TARGET) + 5),
    "norm": lambda: on_simplex(lambda x: cp.norm(x - TARGET)),
    "entropy": lambda: on_simplex(lambda x: TARGET @ x - cp.sum(cp.entr(x))),
    "at the domain's edge": lambda: on_simplex(lambda x: 90 * TARGET @ x - cp.sum(cp.entr(x))),
    "exponential cone": lambda: in_cone(lambda x: cp.ExpCone(x[0], x[1], x[2])),
    "second-order cone": lambda: in_cone(lambda x: cp.SOC(x[0], x[1:])),
    "edited block": edited_block,
    "joint block": lambda: slides().blocks(random_channel(9, 4)).joint(),
    "power cone": lambda: in_cone(lambda x: cp.PowCone3D(x[0], x[1], x[2], 0.3)),
    "long power cone": lambda: in_cone(lambda x: cp.PowConeND(x[:2], x[2], np.array([0.3, 0.7]))),
    "semidefinite": semidefinite,
}
NOT_FOR_ECOS = ("power cone", "long power cone", "semidefinite")


@pytest.mark.parametrize(
    ("name", "solver"),
    [(n, s) for n in PROBLEMS for s in solvers.installed() if s != "ECOS" or n not in NOT_FOR_ECOS],
)
def test_an_accurate_answer_passes_and_a_changed_one_fails(name, solver):
    problem = PROBLEMS[name]()
    assert solvers.call(problem, solver, {}) is None
    before = [variable.value.copy() for variable in problem.variables()]
    check = pf.check_optimality(problem)
    assert check.ok, str(check)
    assert check.dual_value == pytest.approx(problem.solution.opt_val, abs=1e-5)
    for variable, value in zip(problem.variables(), before, strict=True):
        np.testing.assert_array_equal(variable.value, value)
        variable.value = 1.001 * value
    assert not pf.check_optimality(problem).ok


def test_a_loose_answer_fails_though_its_solver_calls_it_optimal():
    problem = PROBLEMS["joint block"]()
    problem.solve("SCS", eps=1e-3)
    check = pf.check_optimality(problem)
    assert (problem.status, check.ok) == ("optimal", False)
    assert "fails" in str(check)


@pytest.mark.parametrize(("scale", "constant"), [(1, 0), (1e-9, 0), (1e6, 0), (1, 1e7)])
def test_a_feasible_point_fails_by_its_gap_in_any_unit(scale, constant):
    problem = on_simplex(lambda x: scale * TARGET @ x + constant)
    (x,) = problem.variables()
    x.value = [0, 0.001, 0.999]
    check = pf.check_optimality(problem)
    assert (check.primal_residual, check.ok) == (pytest.approx(0, abs=1e-15), False)
    assert check.primal_value - check.dual_value == pytest.approx(scale * 9e-4, rel=1e-3)
    x.value = [0, 0, 1]
    assert pf.check_optimality(problem).ok


@pytest.mark.parametrize("name", ["exponential cone", "second-order cone", *NOT_FOR_ECOS[:2]])
def test_a_point_outside_a_cone_has_a_residual(name):
    problem = PROBLEMS[name]()
    problem.variables()[0].value = [1, 0.5, 2]
    assert 0.05 < pf.check_optimality(problem).primal_residual < 1


@pytest.mark.parametrize(("miss", "is_ok"), [(1e-10, True), (1e-4, False)])
def test_a_value_outside_an_atoms_domain_counts_by_its_distance(miss, is_ok):
    problem = PROBLEMS["at the domain's edge"]()
    problem.variables()[0].value = [-miss, miss, 1]
    check = pf.check_optimality(problem)
    assert check.ok == is_ok
    assert miss <= check.primal_residual < 100 * miss


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_dual_vector_outside_its_cone_is_seen(name):
    problem = PROBLEMS[name]()
    data, chain, _ = problem.get_problem_data("CLARABEL", solver_opts={"use_quad_obj": False})
    z = np.array(chain.solve_via_data(problem, data).z)
    with np.errstate(all="ignore"):
        assert max(optimality._from_dual_cones(z, data["dims"])) < 1e-9
        if name != "linear":  # The first parts are those of the linear constraints.
            z[data["dims"].zero + data["dims"].nonneg :] *= -1
            assert max(optimality._from_dual_cones(z, data["dims"])) > 1e-3


def test_a_solver_that_stops_early_is_not_believed(monkeypatch):
    problem = PROBLEMS["entropy"]()
    problem.solve("CLARABEL")
    monkeypatch.setattr(optimality, "CLARABEL_TRIES", [{"max_iter": 1}])
    assert pf.check_optimality(problem).dual_residual > 1e-4


def test_what_cannot_be_checked_is_refused():
    x, n = cp.Variable(name="x"), cp.Variable(integer=True)
    for problem, message in [
        (slides(), "takes a cvxpy.Problem"),
        (cp.Problem(cp.Maximize(cp.square(x))), "DCP"),
        (cp.Problem(cp.Minimize(n), [n >= 0]), "integer"),
        (cp.Problem(cp.Minimize(cp.square(x))), "x has no value"),
    ]:
        with pytest.raises(pf.InputError, match=message):
            pf.check_optimality(problem)
    x.value = 0
    with pytest.raises(pf.SolverError, match="unbounded"):
        pf.check_optimality(cp.Problem(cp.Minimize(x)))
