"""The kernel against frozen proofs, a corrupt elaborator, and edits of each kind of evidence."""

import copy
import dataclasses
import json
import lzma
from pathlib import Path

import numpy as np
import pytest
from known import TERMS, TERMS_SOURCE, random_channel

import privfair_cvx as pf
from privfair_cvx._base.records.reading import claims, record_of
from privfair_cvx._verify.elaborator.duals import elaborate
from privfair_cvx._verify.kernel.checks import Rejected, Unverifiable, Work
from privfair_cvx._verify.kernel.program import Program, as_program
from privfair_cvx._verify.kernel.rules.bound import proved_bound
from privfair_cvx._verify.kernel.source import Source

# Proofs that releases 0.3 and 0.4 saved, with the bounds that their own verifiers gave.
CORPUS, FORMAT_4 = (
    json.loads(lzma.decompress((Path(__file__).parents[1] / "samples" / name).read_bytes()))
    for name in ("corpus-v3.json.xz", "corpus-v4.json.xz")
)
CORPUS["true"] |= FORMAT_4


@pytest.mark.parametrize("name", CORPUS["true"])
def test_a_released_proof_gives_its_old_bounds(check, name):
    case = CORPUS["true"][name]
    found = check(case["file"])
    assert found.ok, found.message
    assert [found.lower_bound, found.upper_bound] == pytest.approx(case["bounds"], abs=2e-9)


@pytest.mark.parametrize("name", CORPUS["false"])
def test_a_released_proof_of_a_false_claim_is_refused(check, name):
    assert check(CORPUS["false"][name]).message.startswith("Rejected")


def levels(n_classes, n_symbols):
    """Equally spaced levels through Gaussian noise."""
    distance = np.linspace(-1, 1, n_classes)[:, None] - np.linspace(-1.5, 1.5, n_symbols)
    return pf.Source(np.exp(-(distance**2) / 0.18), axes=["S", "Y"])


BOTTLENECK = "I(S;U) - 0.2 * I(Y;U)"
SKEWED = pf.Source([5, 3, 2, 7, 1], axes=["Y"])
SECRET = pf.Source([[5, 1, 2, 7, 1, 3], [1, 4, 3, 2, 6, 2]], axes=["Z", "Y"])
RULES = {
    "ranges": lambda: pf.Program(levels(5, 12), maximize=BOTTLENECK).solve(),
    "quotients": lambda: pf.Program(
        pf.Source(np.eye(6)[:, ::-1].reshape(3, 2, 6) + np.array([0.3, 0.1, 0, 0.2, 0, 0.4])),
        maximize="I(S;U|Z) - 0.3 * I(Y;U)",
    ).solve(),
    "merges": lambda: pf.Program(levels(24, 20), maximize=BOTTLENECK).solve(
        pf.Global(tolerance=5e-3)
    ),
    "codes": lambda: pf.Program(levels(3, 12), maximize="I(S;U)", n_codes=3).solve(),
    "entropy": lambda: pf.Program(levels(3, 12), maximize="I(S;U) - 0.2 * H(U)").solve(),
    "patterns": lambda: pf.Program(SKEWED, maximize="I(Y;U)", subject_to="ldp() <= 1").solve(),
    "vertices": lambda: pf.Program(SECRET, maximize="I(Y;U)", subject_to="I(Z;U) <= 0").solve(),
    "worst": lambda: pf.Program(
        TERMS_SOURCE, maximize="min(I(S;U), 3 * I(Z;U))", subject_to="I(Y;U) <= 0.3"
    ).solve(),
    "prices": lambda: pf.Program(SECRET, maximize="I(Y;U)", subject_to="I(Y;U) <= 0.3").solve(),
    "tree": lambda: pf.Program(levels(2, 6), maximize=BOTTLENECK, n_codes=2, floor=0.05).solve(),
}


@pytest.fixture(scope="module")
def proofs(saved):
    return {name: saved(solve()) for name, solve in RULES.items()}


def proof_of(document):
    return document["certificate"]["proof"]


def shaken(numbers, rng):
    """The numbers times factors near 1 or far from it, with a few replaced outright."""
    numbers, size = np.asarray(numbers, float), rng.choice([0, 1e-6, 1e-3, 0.1, 1, 30])
    moved = numbers * (1 + size * rng.normal(size=numbers.shape)) + size * rng.normal()
    return np.where(rng.random(numbers.shape) < size / 100, rng.choice([0, -1e300, 1e300]), moved)


def corrupt(rng):
    """An elaborator that spoils some parts of what the true one gives."""

    def spoil_cost(cost):
        price, shares = abs(float(shaken(cost.price, rng))), shaken(cost.shares, rng)
        return cost._replace(
            price=price, shares=shares, slopes=lambda *x: shaken(cost.slopes(*x), rng)
        )

    def spoil_cone(cone):
        return cone._replace(duals=lambda table: [shaken(x, rng) for x in cone.duals(table)])

    ways = {
        "prices": lambda prices: abs(shaken(prices, rng)),
        "cases": lambda cases: abs(shaken(cases, rng)),
        "multipliers": lambda multipliers: shaken(multipliers, rng),
        "floor": lambda floor: None if floor is None else abs(shaken(floor, rng)),
        "table": lambda table: shaken(table, rng),
        "rewards": lambda rewards: [(j, abs(float(shaken(w, rng)))) for j, w in rewards],
        "moved": lambda moved: [*moved, (0, 1, 1)],
        "costs": lambda costs: [spoil_cost(cost) for cost in costs if rng.random() < 0.9],
        "cones": lambda cones: [spoil_cone(cone) for cone in cones if rng.random() < 0.9],
    }

    def elaborator(program, proof):
        dual, chosen = elaborate(program, proof), rng.choice(list(ways), rng.integers(1, 4))
        return dataclasses.replace(dual, **{n: ways[n](getattr(dual, n)) for n in chosen})

    return elaborator


def kernel_program(statement):
    stated = as_program(statement)
    return Program(stated, Source(stated.joint, stated.axes, Work(), stated.sees), None)


def bound_under(elaborator, program, claim):
    with np.errstate(all="ignore"):
        return proved_bound(program, claim.certificate.proof, elaborator)


@pytest.mark.parametrize(
    "slopes",
    [
        lambda table, scores: np.full((1, *scores.shape), np.log(2)),
        lambda table, scores: 0 * np.subtract(scores, 1, out=scores),
    ],
    ids=["of another shape", "that overwrite the scores"],
)
def test_slopes_cannot_lower_a_bound(saved, slopes):
    def elaborator(program, proof):
        dual = elaborate(program, proof)
        return dataclasses.replace(dual, costs=[c._replace(slopes=slopes) for c in dual.costs])

    result = pf.Program(levels(2, 4), maximize=BOTTLENECK).solve()
    ((_, statement, claim),) = claims(record_of(saved(result)))
    program = kernel_program(statement)
    try:
        bound = bound_under(elaborator, program, claim)
    except Rejected:
        bound = np.inf
    assert bound >= result.objective


def require_sound(document, n_trials):
    ((_, statement, claim),) = claims(record_of(document))
    rng, bounds = np.random.default_rng(0), []
    for _ in range(n_trials):
        program = kernel_program(statement)
        try:
            bounds.append(bound_under(corrupt(rng), program, claim))
        except (Rejected, Unverifiable, IndexError):
            continue
    assert len(bounds) > n_trials / 4
    assert min(bounds) >= program.sign * claim.objective - 1e-9


@pytest.mark.parametrize("rule", RULES)
def test_no_corrupt_elaborator_proves_less_than_a_channel_scores(proofs, rule):
    require_sound(proofs[rule], 30)


@pytest.mark.parametrize("text", TERMS)
def test_nor_does_it_under_a_limit_on_any_term(saved, text):
    channel = random_channel(5, 3, seed=1, concentration=8.0)
    limit = f"{text} <= {float(TERMS[text](TERMS_SOURCE.joint[..., None] * channel))}"
    program = pf.Program(TERMS_SOURCE, maximize="accuracy(S)", subject_to=limit)
    require_sound(saved(program.solve()), 20)


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_holds_in_ball_arithmetic_and_refuses_a_better_bound(
    check, proofs, tightened, rule
):
    document = proofs[rule]
    assert check(document, rigorous=True).ok
    assert (
        check(tightened(document, document["certificate"]["global_gap"] + 1e-7)).failed == "bound"
    )


def narrower_ranges(document):
    """A higher target narrows every range, and is then itself the bound."""
    proof_of(document)["reduction"]["target"] += 1e-3


def other_multipliers_behind_the_ranges(document):
    narrowings = proof_of(document)["reduction"]["narrowings"]
    narrowings["table"] = (np.array(narrowings["table"]) - 0.3 * np.eye(6, 1)).tolist()


def other_classes_in_a_merge(document):
    classes = proof_of(document)["reduction"]["merged"][0]["classes"]
    classes[:] = sorted(classes, key=lambda c: c % 2)


def one_root_for_every_passed_cell(document):
    cover = proof_of(document)["reduction"]["merged"][0]
    cover["roots"] = [0] * (len(cover["roots"]) - 1) + [max(cover["roots"])]


def a_cell_that_is_not_passed_on(document):
    cover = proof_of(document)["reduction"]["merged"][0]
    del cover["passed"][0], cover["roots"][0]


def a_cost_under_another_f(document):
    for term in document["program"]["terms"][1:]:
        term["arguments"]["divergence"] = {"type": "divergence", "name": "chi2"}


def the_patterns_of_a_smaller_epsilon(document):
    document["program"]["subject_to"][0]["limit"] += 0.01


def a_limit_that_is_not_quite_zero(document):
    document["program"]["subject_to"][0]["limit"] = 1e-3


def one_more_code(document):
    document["program"]["n_codes"] += 1


def all_the_weight_on_one_case(document):
    proof_of(document)["duals"]["cases"] = [0, 1]


@pytest.mark.parametrize(
    ("rule", "forge"),
    [
        ("ranges", narrower_ranges),
        ("ranges", other_multipliers_behind_the_ranges),
        ("ranges", a_cost_under_another_f),
        ("merges", narrower_ranges),
        ("merges", other_classes_in_a_merge),
        ("merges", one_root_for_every_passed_cell),
        ("merges", a_cell_that_is_not_passed_on),
        ("patterns", the_patterns_of_a_smaller_epsilon),
        ("vertices", a_limit_that_is_not_quite_zero),
        ("codes", one_more_code),
        ("entropy", lambda document: proof_of(document).update(argument="boxes")),
        ("worst", all_the_weight_on_one_case),
    ],
)
def test_evidence_that_is_edited_to_claim_more_is_refused(check, proofs, rule, forge):
    document = copy.deepcopy(proofs[rule])
    forge(document)
    assert check(document).failed in ("bound", "cover", "terms")


def test_the_patterns_prove_nothing_of_privacy_for_another_variable(check, saved):
    source = pf.Source(np.eye(4) + 0.2, axes=["Z", "Y"])
    document = saved(pf.Program(source, maximize="I(Y;U)", subject_to="ldp() <= 1").solve())
    assert proof_of(document)["argument"] == "rays"
    document["program"]["terms"][1]["arguments"]["of"] = "Z"
    document["values"] = []
    assert "no cone whose rays are known" in check(document).message
