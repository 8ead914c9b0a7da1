"""A new term must state all its mathematics, and then needs no change to the engine."""

import numpy as np
import pytest
from known import binary_symmetric

import privfair_cvx as pf
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.terms import roles
from privfair_cvx._model.terms.algebra import COST, REWARD, Term
from privfair_cvx._verify.kernel import catalog as verifier
from privfair_cvx._verify.kernel import terms as checked
from privfair_cvx._verify.kernel.intervals import exact, maximum
from privfair_cvx.terms import ldp


def subclass(role, omitted):
    methods = {name: lambda self, *_: None for name in role.__abstractmethods__ - {omitted}}
    return type("Trial", (role,), methods)


@pytest.mark.parametrize(
    ("role", "rule"),
    [
        (roles.Cost, "at_zero"),
        (roles.Cap, "at_zero"),
        (roles.Cone, "minorant"),
        (roles.LevelledCost, "level"),
        (roles.BoxedReward, "secants"),
        (roles.PiecewiseLinear, "actions"),
        (roles.Coupled, "plane"),
        (Term, "_roles"),
    ],
)
def test_a_class_that_omits_a_rule_cannot_be_defined(role, rule):
    subclass(role, None)
    with pytest.raises(TypeError, match=f"Trial must define {rule}"):
        subclass(role, rule)


class Brier(roles.BoxedReward):
    """Σ_u p(u) Σ_k p(k|u)², which is Σ_k p(k) m h with h = p(k) x²."""

    def __init__(self, outcomes):
        self.outcomes, self._prior = outcomes, outcomes.prior[:, None]

    coordinates = property(lambda self: self.outcomes)

    def heights(self, x):
        return self._prior * x**2

    def secants(self, low, high):
        return self.heights(low), self.heights(high)

    def worth(self, rates):
        x, m = self.outcomes.ratios(rates)
        return self.outcomes.prior @ (m * self.heights(x))

    def by_code(self, channel):
        return self.worth(self.outcomes.rates(channel))[None]

    def extremes(self):
        return float((self._prior**2).sum()), float(self.worth(self.outcomes.given_k).sum())

    def tangent(self, channel):
        q = self._prior * self.outcomes.ratios(self.outcomes.rates(channel))[0]
        return 2 * q - (q**2).sum(axis=0)

    def decoder_rows(self):
        return self.outcomes.joint


class brier(Term):
    _roles = (REWARD,)

    def _arguments(self):
        return {}

    def _on(self, source, n_codes):
        return Brier(Outcomes.of(source, ["S"]))


class CheckedBrier(checked.Boxed):
    def __init__(self, on):
        self.outcomes = on.source.outcomes("S")
        self.width = len(self.outcomes)

    def by_code(self, rates):
        x, m = self.outcomes.ratios(rates)
        return (m * (self.outcomes.prior * x) ** 2).sum()[None]

    def minorant(self, hints):
        raise NotImplementedError

    def intercepts(self, weight, low, high, slopes):
        ends = (
            weight * self.outcomes.prior * exact(x) ** 2 - exact(slopes) * x for x in (low, high)
        )
        return maximum(*ends).high


def test_a_complete_reward_is_solved_proved_and_verified(monkeypatch, tmp_path):
    result = pf.Program(binary_symmetric(), maximize=brier(), subject_to=ldp() <= np.log(3)).solve()
    right = 0.75 * 0.9 + 0.25 * 0.1  # Under randomised response.
    assert result.status == "optimal"
    assert result.objective == pytest.approx(right**2 + (1 - right) ** 2, abs=1e-6)
    pf.save(tmp_path / "proof.json", result)
    assert "no formulas for the term 'brier'" in pf.verify(tmp_path / "proof.json").message
    monkeypatch.setitem(verifier.KINDS, "brier", CheckedBrier)
    assert pf.verify(tmp_path / "proof.json", rigorous=True).optimal


def test_a_term_keeps_to_the_roles_that_it_has():
    class boastful(brier):
        _roles = (REWARD, COST)

    with pytest.raises(TypeError, match="Brier does not have the role of a cost"):
        pf.Program(binary_symmetric(), maximize=boastful())
    with pytest.raises(pf.InputError, match="is a reward, but"):
        pf.Program(binary_symmetric(), minimize=brier())
