"""Programs written with entropies, or on several seen axes, are saved and verified as written."""

import copy
import math
from pathlib import Path

import numpy as np
import pytest
from known import random_channel

import privfair_cvx as pf
from privfair_cvx.terms import accuracy, information

NOISY_BIT = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])


@pytest.fixture(scope="module")
def equivocation(saved):
    limits = {"rate": "H(Y|U) >= 0.5 * BIT"}
    return saved(pf.Program(NOISY_BIT, minimize="H(S|U)", subject_to=limits).solve())


def test_entropies_are_saved_as_written(check, equivocation):
    assert check(equivocation).optimal
    assert check(equivocation, rigorous=True).optimal
    loaded = pf.load(check.path)
    assert str(loaded.problem).splitlines()[:2] == [
        "minimize   H(S|U)",
        f"subject to rate: H(Y|U) >= {0.5 * math.log(2)}",
    ]
    assert list(loaded.values) == ["I(S;U)", "I(Y;U)"]


def test_a_term_within_a_term_is_saved_as_written(check, saved):
    program = pf.Program(NOISY_BIT, maximize="accuracy(Y)", subject_to="per_code(I(S;U)) <= 0.1")
    assert "per_code(I(S;U)) <= 0.1" in check(saved(program.solve())).statement
    assert str(pf.load(check.path).problem) == str(program)


def written(document):
    return document["program"]["objective"]["written"]


@pytest.mark.parametrize(
    ("forge", "failed"),
    [
        (lambda d: written(d)["parts"][0][0].update(sides=[["Y"]]), "program"),
        (lambda d: written(d)["parts"][0][0].update(given=[]), "program"),
        (lambda d: written(d)["parts"][0][0].update(sides=[["S", "U"]], given=[]), "program"),
        (lambda d: written(d)["parts"][0][0].update(sides=[["T"]]), "program"),
        (lambda d: written(d)["parts"].append([{"sides": [["Y"]], "given": []}, 0.01]), "terms"),
        (lambda d: written(d).update(constant=0.01), "terms"),
    ],
)
def test_another_sum_than_was_solved_is_rejected(check, equivocation, forge, failed):
    document = copy.deepcopy(equivocation)
    forge(document)
    assert check(document).failed == failed


@pytest.mark.parametrize("secret", ["H(A|U) >= BIT", "H(A|U) >= H(A)", "I(A;U) <= 0"])
def test_perfect_privacy_is_exact_however_it_is_written(check, saved, secret):
    """Of two fair bits, the code can tell all of one and nothing of the other."""
    source = pf.Source(np.ones((2, 2)), axes=["A", "B"], sees=["B", "A"])
    result = pf.Program(source, maximize="I(B;U)", subject_to=secret).solve()
    assert (result.status, result.objective) == ("optimal", pytest.approx(math.log(2), abs=1e-6))
    assert result.price(secret) >= 0
    assert check(saved(result)).optimal


def test_weights_of_the_codes_entropy_may_cancel_within_rounding(check, saved):
    aim = "0.3 * H(U) - 0.1 * H(S,U) - 0.2 * H(U,Y)"
    assert check(saved(pf.Program(NOISY_BIT, maximize=aim).solve())).optimal
    assert pf.load(check.path).objective == pytest.approx(-0.0325083, abs=1e-6)


@pytest.mark.parametrize("sees", [["A"], ["C", "A"], ["A", "B", "C"]])
def test_a_device_that_sees_several_axes_is_one_that_sees_their_combination(check, saved, sees):
    counts = np.random.default_rng(0).integers(0, 5, size=(2, 3, 2))
    source = pf.Source(counts, axes=["A", "B", "C"], sees=sees)
    spelt_out = np.zeros((*counts.shape, len(source.symbols)))
    for index in np.ndindex(counts.shape):
        seen = tuple(index["ABC".index(axis)] for axis in sees)
        spelt_out[index][source.symbols.index(seen if sees[1:] else seen[0])] = counts[index]
    aim = accuracy(["B", "A"]) - information("A", given="C") - information(["C", "B"])
    aim -= information(None) + information("C", given={"A": 1})
    channel = random_channel(len(source.symbols), 2)
    certificate = pf.Program(source, maximize=aim).certify(channel, max_cells=8)
    plain = pf.Program(pf.Source(spelt_out, axes=["A", "B", "C", "Y"]), maximize=aim)
    assert certificate.objective == pytest.approx(plain.evaluate(channel).objective, abs=1e-12)
    assert check(saved(certificate)).ok
    assert pf.load(check.path).problem.source.sees == tuple(sees)


def test_the_samples_of_format_3_load_and_verify():
    """Rassouli, Rosas and Gündüz (2019): of the AND of two bits, 0.2157616 nats can be told."""
    samples = Path(__file__).parents[1] / "samples"
    found, loaded = (read(samples / "entropies-v3.json") for read in (pf.verify, pf.load))
    assert found.optimal
    assert found.lower_bound == pytest.approx(0.5623351 - 0.2157616, abs=1e-6)
    assert "counts" in found.statement
    assert list(loaded.prices) == ["first", "second", "each"]
    assert (str(loaded.problem.minimize), loaded.problem.source.sees) == ("H(S|U)", ("A", "B"))
    assert pf.verify(samples / "unbounded-v3.json").unbounded
    assert pf.load(samples / "unbounded-v3.json").objective == math.inf
