"""What we rely on in CVXPY and its solvers, so that a change in one of them fails here."""

import time

import cvxpy as cp
import pytest

from privfair_cvx._blocks import solvers


def entropy_problem():
    x = cp.Variable(4)
    return x, cp.Problem(cp.Maximize(cp.sum(cp.entr(x))), [cp.sum(x) == 1])


@pytest.mark.parametrize("solver", solvers.installed())
def test_a_call_gives_the_answer_and_its_duals(solver):
    x, problem = entropy_problem()
    assert solvers.call(problem, solver, {}, time.monotonic() + 600) is None
    assert x.value == pytest.approx([0.25] * 4, abs=1e-4)
    assert problem.constraints[0].dual_value == pytest.approx(0.386294, abs=1e-3)


@pytest.mark.parametrize("solver", solvers.installed())
def test_a_problem_with_no_answer_is_reported(solver):
    x = cp.Variable()
    assert "infeasible" in solvers.call(cp.Problem(cp.Minimize(x), [x >= 1, x <= 0]), solver, {})


def test_an_inaccurate_answer_is_kept_without_a_warning(recwarn):
    x, problem = entropy_problem()
    assert solvers.call(problem, "CLARABEL", {"max_iter": 2}) is None
    assert x.value is not None
    assert not recwarn.list


def test_past_the_deadline_the_solver_is_told_so_and_none_stands_in(monkeypatch):
    problem, told = entropy_problem()[1], []
    chain = type(problem.get_problem_data("CLARABEL")[1])

    def failing(self, problem, data, warm_start, verbose, options):
        told.append(options["time_limit"])
        raise cp.SolverError

    monkeypatch.setattr(chain, "solve_via_data", failing)
    with pytest.raises(solvers.SolverError, match="time_limit passed"):
        solvers.solve_certified(problem, None, "CLARABEL", {}, deadline=time.monotonic() - 1)
    assert told == [pytest.approx(0.01)]
