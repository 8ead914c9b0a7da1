"""Terms as text, names for constraints, limits near zero, and units."""

import math

import numpy as np
import pytest
from known import mrs_gerber

import privfair_cvx as pf
from privfair_cvx._model.language.text import read_constraint, read_objective
from privfair_cvx.terms import (
    accuracy,
    distortion,
    entropy,
    information,
    ldp,
    mutual_information,
    sibson,
    total_variation,
)

SLIDES = pf.datasets.make_slides_source()
NOISY_BIT = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])
BIT = math.log(2)
ODD_NAMES = ["None", "lambda", "BIT", "a b", "x;y|z", "I(a)", "it's", 'q"\\', "é", "ﬁ", "1", "a^2:"]


@pytest.mark.parametrize(
    "term",
    [
        information(None),
        information(None, given="S", divergence="hockey_stick:2"),
        accuracy(None, gain=[[-1e-20, 2]]),
        total_variation(None, given={"S": -1, "Z": None, "T": True, "V": "None"}),
        sibson(2, of=["S", "Z"]),
        -0.0 * ldp() - 1e22 * distortion([[0.5]]) - 3,
        *(information(name, given={name + "2": name}) for name in ODD_NAMES),
        *(mutual_information([name, "S"], "Z", given="U") - entropy(name) for name in ODD_NAMES),
    ],
    ids=str,
)
def test_every_term_reads_back(term):
    assert read_objective(str(term)) == term
    assert read_constraint(str(term <= -0.5)) == (term <= -0.5)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("I(age group;U)\xa0≤\u20090.1 × BIT", information("age group") <= 0.1 * BIT),
        ("I( A , B ; U | C ) >= 2^-1", information(["A", "B"], given="C") >= 0.5),
        ("ldp() <= log(4) / sqrt(4)", ldp() <= BIT),
        ("ldp() <= 3 – 1", ldp() <= 2),
        ("sibson(3 / 2) <= 1", sibson(1.5) <= 1),
        (
            "information(Y, divergence=1 - t^(1/2)) <= 1",
            information("Y", divergence="1 - t ** 0.5") <= 1,
        ),
    ],
)
def test_text_as_a_paper_prints_it(text, meant):
    assert read_constraint(text) == meant


@pytest.mark.parametrize("limit", ["== [0.8, 0.2]", ">= [4 / 5, 0]"])
def test_an_affine_function_takes_an_equation_or_a_list_of_limits(limit):
    """Moving a fair bit to shares of 0.8 and 0.2 changes it with probability 0.3."""
    shares = f"convex([0.5, 0.5] @ W) {limit}"
    errors = distortion(1 - np.eye(2))
    result = pf.Program(NOISY_BIT, minimize=errors, subject_to=shares).solve()
    assert result.objective == pytest.approx(0.3, abs=1e-6)


def test_a_name_may_stand_for_a_text():
    values = {"f": "hockey_stick:2", "K": "S", "leak": "ldp()", "limit": 0.5}
    meant = information("S", divergence="hockey_stick:2") + information("S") + ldp() <= 0.5
    assert read_constraint("information(K, divergence=f) + I(K;U) + leak <= limit", values) == meant
    with pytest.raises(pf.InputError, match="not a term or a number"):
        read_objective("a", {"a": "a + a"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("I(Z;U) == 0", "write <= 0"),
        ("0 <= I(Z;U) <= 1", "two constraints"),
        ("I(Z;U) < 1", "not < or >"),
        ("log(I(Z;U)) <= 1", "Cannot read"),
        ("ldp() <= log(-1)", "Cannot read"),
        ("ldp() <= 9 ** 9 ** 9", "Cannot read"),
        ("information(a-b) <= 1", "in quotes"),
        ("I('Z;U) <= 1", "Cannot read"),
        ("0.1 I(Z;U) <= 1", r"Cannot read '0\.1 I\(Z;U\) <= 1'"),
        pytest.param("ldp() + " * 10**6, "past the limit", id="long"),
    ],
)
def test_bad_text_names_its_cause(text, cause):
    with pytest.raises(pf.InputError, match=cause):
        read_constraint(text)


@pytest.mark.parametrize(
    "constraint",
    [
        total_variation("Z") <= 0.3 - 0.1 - 0.2,
        total_variation("Z") <= 0.1 + 0.2 - 0.3,
        total_variation("Z") + 0.1 + 0.2 <= 0.3,
        1e12 * information("Z") <= 1e12 * (0.3 - 0.1 - 0.2),
        ldp("Z") <= 0.3 - 0.1 - 0.2,
    ],
    ids=str,
)
def test_a_limit_within_rounding_of_zero_is_zero(constraint):
    (settled,) = pf.Program(SLIDES, maximize="I(S;U)", subject_to=constraint).subject_to
    assert settled.limit - settled.term._sum().constant == 0


def test_such_a_limit_is_proved_as_zero_is(tmp_path):
    fair = total_variation("Z") <= 0.3 - 0.1 - 0.2
    result = pf.Program(SLIDES, maximize="I(S;U)", subject_to=fair).solve()
    assert (result.status, result.objective) == ("optimal", pytest.approx(0.0969264, abs=1e-6))
    assert result.price(fair) > 0
    pf.save(tmp_path / "proof.json", result)
    assert pf.verify(tmp_path / "proof.json").optimal
    assert pf.Problem(SLIDES, max_total_variation=fair.limit).max_total_variation == 0


@pytest.mark.parametrize(
    "constraint",
    [
        information("Z") <= 1e-14,
        1e-12 * information("Z") <= 1e-18,
        accuracy("Z", gain=1e-20 * np.eye(2)) <= 0.8e-20,
        distortion(1e-20 * np.ones((9, 2))) <= 2e-20,
    ],
    ids=lambda constraint: str(constraint)[:30],
)
def test_a_limit_on_a_small_scale_is_kept(constraint):
    assert pf.Program(SLIDES, maximize="I(S;U)", subject_to=constraint).subject_to == (constraint,)


@pytest.mark.parametrize(
    ("text", "weight"),
    [("ldp() / BIT <= 1", 1 / BIT), ("1e12 - 1e12 * ldp() >= 1e12 * (1 - BIT)", 1e12)],
)
def test_a_limit_on_a_multiple_of_a_cap_is_a_limit_on_the_cap(text, weight):
    """Randomised response is right with probability p = e^ε / (1 + e^ε), of slope p(1 − p)."""
    result = pf.Program(NOISY_BIT, maximize="accuracy(Y)", subject_to=text).solve()
    assert result.objective == pytest.approx(2 / 3, abs=1e-6)
    assert weight * result.price(text) == pytest.approx(2 / 9, abs=1e-4)


def test_constraints_take_names():
    rate = information("Y") <= 0.2
    by_dict = pf.Program(NOISY_BIT, maximize="I(S;U)", subject_to={"rate": rate, "ε": "ldp() <= 9"})
    by_text = pf.Program(
        NOISY_BIT, maximize="I(S;U)", subject_to=[f"rate: {rate}", "ε: ldp() <= 9"]
    )
    assert str(by_dict) == str(by_text)
    result = by_dict.solve()
    slope = (mrs_gerber(0.2 + 1e-6) - mrs_gerber(0.2 - 1e-6)) / 2e-6
    assert result.prices == pytest.approx({"rate": slope, "ε": 0}, abs=2e-3)
    for key in ("rate", rate, "I(Y;U) <= 0.2"):
        assert result.price(key) == pytest.approx(slope, abs=2e-3)
    with pytest.raises(pf.InputError, match="Did you mean 'rate'"):
        result.price("rat")
    with pytest.raises(pf.InputError, match="2 constraints are named 'a'"):
        pf.Program(NOISY_BIT, maximize="I(S;U)", subject_to=["a: ldp() <= 1", "a: ldp() <= 2"])
    with pytest.raises(pf.InputError, match="name must be a text"):
        pf.Program(NOISY_BIT, maximize="I(S;U)", subject_to={1: rate})


def price_in(summary):
    (line,) = (line for line in summary.splitlines() if line.startswith("price"))
    name, price = line.removeprefix("price of ").rsplit(maxsplit=1)
    return name, float(price)


def test_a_summary_in_bits_has_its_limits_and_prices_in_bits():
    """The rate at an accuracy of 0.9 is 1 − h(0.1) bits, whose slope is log2(9)."""
    rate = pf.Program(NOISY_BIT, minimize="I(Y;U)", subject_to="accuracy(Y) >= 0.9").solve()
    summary = rate.summary(unit="bits")
    assert price_in(summary) == ("accuracy(Y) >= 0.9", pytest.approx(math.log2(9), abs=1e-3))
    assert "nats" not in summary
    assert "bits below this one" in summary

    limit = "I(Y;U) <= 0.531004 * BIT"
    gain = pf.Program(NOISY_BIT, maximize="accuracy(Y)", subject_to=limit).solve()
    expected = "I(Y;U) <= 0.531004 bits", pytest.approx(1 / math.log2(9), abs=1e-3)
    assert price_in(gain.summary(unit="bits")) == expected

    none = pf.Program(NOISY_BIT, minimize="I(Y;U)", subject_to="I(S;U) >= 0.75 * BIT").solve()
    assert none.summary(unit="bits").endswith("no channel meets I(S;U) >= 0.75 bits.")
