import cvxpy as cp
import numpy as np
import pytest
from known import DIVERGENCES, random_channel, slides

import privfair_cvx as pf
from privfair_cvx._blocks import solvers

CHANNEL = random_channel(9, 4, concentration=3)


def need(solver):
    if solver not in solvers.installed():
        pytest.skip(f"{solver} has no wheel for this Python")


def variable(block, name):
    return next(v for v in block.variables() if v.name() == name)


@pytest.mark.parametrize("privacy", DIVERGENCES)
def test_every_block_is_dpp_and_certifies_at_the_solvers_value(privacy):
    blocks = slides(privacy=privacy).blocks(CHANNEL)
    for block in (blocks.row(4), blocks.marginal(), blocks.joint()):
        assert block.is_dcp(dpp=True)
        assert str(block).startswith("maximize")
        block.solve(solver="CLARABEL")
        certificate = blocks.certify(block)
        assert -1e-12 <= certificate.gap < 1e-6
        assert certificate.primal_value == pytest.approx(block.solution.opt_val, abs=1e-6)


def test_the_row_block_is_the_augmented_lagrangian():
    """Under KL with p(z|u) frozen and ρ near zero, the row has the Blahut-Arimoto closed form."""
    problem = slides()
    joint, p_y = problem.source.joint, problem.source.p_y
    p_u, p_su, p_zu = p_y @ CHANNEL, joint.sum(axis=1) @ CHANNEL, joint.sum(axis=0) @ CHANNEL
    score = joint[:, :, 4].sum(axis=1) @ np.log(p_su / p_u)
    score -= joint[:, :, 4].sum(axis=0) @ np.log(p_zu / p_u)
    expected = p_u * np.exp(7 * score / p_y[4])
    block = problem.blocks(CHANNEL, rho=1e-9, fairness_step="frozen").row(4)
    block.solve(solver="CLARABEL")
    found = variable(block, "p_u_given_y4").value
    np.testing.assert_allclose(found, expected / expected.sum(), atol=1e-4)


@pytest.mark.parametrize("solver", ["CLARABEL", "ECOS", "SCS"])
def test_each_solver_runs_both_methods_and_its_duals_have_our_signs(solver):
    need(solver)
    for method in (
        pf.ADMM(solver=solver, max_iterations=2),
        pf.Joint(solver=solver, max_iterations=1),
    ):
        result = slides(n_codes=4).solve(method, start=CHANNEL)
        assert {block.solver for block in result.blocks} == {solver}
        assert all(-1e-12 <= block.gap < 1e-6 for block in result.blocks)
        assert max(block.dual_residual for block in result.blocks) < 1e-2


@pytest.mark.parametrize(
    ("kind", "name"), [("row", "p_u_given_y4"), ("marginal", "p_u"), ("joint", "p_u_given_y")]
)
def test_a_spoiled_solution_fails_its_certificate(kind, name):
    blocks = slides().blocks(CHANNEL)
    block = blocks.row(4) if kind == "row" else getattr(blocks, kind)()
    block.solve(solver="CLARABEL")
    assert blocks.certify(block).ok
    solution = variable(block, name)
    solution.value = 0.9 * solution.value + 0.1 * np.eye(4)[0]
    assert block.status == "optimal"
    assert not blocks.certify(block).ok


def test_an_unsolved_block_has_no_certificate():
    blocks = slides().blocks()
    with pytest.raises(pf.InputError, match="no solution yet"):
        blocks.certify(blocks.row(0))


def break_solvers(monkeypatch, broken, how):
    pose, unpack, asked = cp.Problem.get_problem_data, cp.Problem.unpack, []

    def refusing(problem, solver, **options):
        asked.append(solver)
        if solver in broken and how == "raise":
            raise cp.SolverError
        return pose(problem, solver, **options)

    def lying(problem, solution):
        unpack(problem, solution)
        if asked[-1] in broken:
            channel = variable(problem, "p_u_given_y")
            channel.value = channel.value[::-1]

    monkeypatch.setattr(cp.Problem, "get_problem_data", refusing)
    monkeypatch.setattr(cp.Problem, "unpack", lying)


@pytest.mark.parametrize(
    ("how", "recorded"), [("raise", "raised an error"), ("lie", "failed its certificate")]
)
def test_a_failing_solver_is_replaced_and_recorded(monkeypatch, how, recorded):
    method = pf.Joint(max_iterations=2)
    expected = slides().solve(method, start=CHANNEL)
    break_solvers(monkeypatch, ["CLARABEL"], how)
    result = slides().solve(method, start=CHANNEL)
    assert result.objective == pytest.approx(expected.objective, abs=1e-4)
    assert result.blocks[0].solver != "CLARABEL"
    assert any(event.startswith(f"CLARABEL {recorded}") for event in result.fallbacks)


def test_when_all_solvers_fail_the_error_says_so(monkeypatch):
    break_solvers(monkeypatch, solvers.OPTIONS, "raise")
    with pytest.raises(pf.SolverError, match="CLARABEL raised an error"):
        slides(n_codes=2).solve("joint")


def test_a_missing_solver_is_named(monkeypatch):
    monkeypatch.setattr(solvers, "installed", lambda: ("CLARABEL", "SCS"))
    with pytest.raises(pf.InputError, match="ECOS is not installed"):
        slides(n_codes=2).solve(pf.Joint(solver="ecos"))


def test_a_solver_that_lacks_a_cone_says_so():
    need("ECOS")
    result = slides(privacy="power:1.37", n_codes=2).solve(
        pf.Joint(solver="ECOS", max_iterations=1)
    )
    assert result.fallbacks == {"ECOS has no power cone; used CLARABEL": 1}


def test_an_edited_block_is_sent_to_check_optimality():
    blocks = slides().blocks()
    row = blocks.row(0)
    with pytest.raises(pf.InputError, match="check_optimality"):
        blocks.certify(cp.Problem(row.objective, row.constraints))


def test_a_block_shows_its_equation_and_which_terms_are_held():
    problem = slides(alpha=2, beta=0.25)
    leakage = r"0.25\,\sum_{y,u} p(y)\, m_u\, f(W_{yu} / m_u)"
    row, frozen = (problem.blocks(fairness_step=s).row(4) for s in ("exact", "frozen"))
    assert "Equation (6)" in row._repr_markdown_()
    assert rf"\tilde{{I}}(S;U) - {leakage} - 2\,I(Z;U) +" in row._repr_markdown_()
    assert r"- 2\,\tilde{I}(Z;U)" in frozen._repr_markdown_()
    marginal = problem.blocks().marginal()._repr_markdown_()
    assert "Equation (7)" in marginal
    assert rf"& - {leakage} + \Lambda" in marginal


def test_the_joint_block_shows_its_limits_and_keeps_names_out_of_its_formula():
    source = pf.Source(slides().source.joint, axes=["S", "a$`b", "Y"])
    limits = [pf.terms.information("a$`b") <= 1e-5, "I(S;U) <= 0.3"]
    program = pf.Program(source, maximize="I(S;U)", subject_to=limits)
    _, formula, legend = program.blocks().joint()._repr_markdown_().split("$$")
    assert r"& \tilde{I}(S;U) \\" in formula
    assert r"T_{2} \le 10^{-5} \\ & I(S;U) \le 0.3" in formula
    assert "``information('a$`b')``" in legend
