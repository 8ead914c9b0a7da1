"""A budget may name one of several sensitive columns."""

import numpy as np
import pandas as pd
import pytest

import privfair_cvx as pf
from privfair_cvx.terms import total_variation

pytestmark = pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")

# A table of counts. Each attribute alone moves the chance of the label.
PEOPLE = pd.DataFrame(
    [
        (race, sex, skill, label, round(1000 * (chance if label else 1 - chance)))
        for race in "ab"
        for sex in "fm"
        for skill in range(3)
        for chance in [0.05 + 0.2 * skill + 0.22 * (race == "b") + 0.28 * (sex == "m")]
        for label in (0, 1)
    ],
    columns=["race", "legal sex", "skill", "label", "n"],
)
X, Z = PEOPLE.iloc[:, :3], PEOPLE.iloc[:, :2]


def fit(subject_to, groups=Z, **settings):
    encoder = pf.PrivFairEncoder(utility="accuracy", subject_to=subject_to, **settings)
    return encoder.fit(X, PEOPLE["label"], sensitive_features=groups, counts=PEOPLE["n"])


def gap(encoder, *columns):
    """The largest difference in the rate of the second code, by plain sums."""
    table = PEOPLE.assign(yes=encoder.channel_[encoder.quantise(X), 1] * PEOPLE["n"])
    sums = table.groupby(list(columns))[["yes", "n"]].sum()
    return np.ptp(sums["yes"] / sums["n"])


def test_a_budget_binds_its_own_attribute_and_leaves_the_other_free():
    encoder = fit("total_variation(race) <= 0.02")
    assert gap(encoder, "race") == pytest.approx(0.02, abs=1e-6)
    assert gap(encoder, "legal sex") > 0.3


def test_two_attributes_and_their_intersection_each_keep_their_limit(tmp_path):
    limits = {"race": 0.02, "legal sex": 0.05, "Z": 0.06}
    encoder = fit([total_variation(axis) <= limit for axis, limit in limits.items()])
    gaps = [gap(encoder, "race"), gap(encoder, "legal sex"), gap(encoder, "race", "legal sex")]
    assert (np.array(gaps) <= np.array([*limits.values()]) + 1e-6).all()
    assert gaps[2] == pytest.approx(0.06, abs=1e-6)
    pf.save(tmp_path / "model.json", encoder)
    loaded = pf.load(tmp_path / "model.json")
    audit = loaded.audit(X, PEOPLE["label"], sensitive_features=Z, counts=PEOPLE["n"])
    assert [check.measured for check in audit.budgets] == pytest.approx(gaps)


@pytest.mark.parametrize(
    ("others", "n_aside"), [([], 6000), (['total_variation("legal sex") <= 0.2'], 3600)]
)
def test_a_promise_may_name_an_attribute(others, n_aside):
    encoder = fit(["total_variation(race) <= 0.1", *others], confidence=0.95)
    assert encoder.promise_.n_rows == pytest.approx(n_aside, rel=0.05)
    assert 0.02 < gap(encoder, "race") <= 0.1
    assert (gap(encoder, "legal sex") <= 0.2) == bool(others)


def test_a_misspelt_attribute_and_a_pool_of_several_are_refused():
    with pytest.raises(pf.InputError, match="Did you mean 'race'"):
        fit("total_variation(rase) <= 0.02")
    groups = Z.assign(race=Z["race"].mask(Z.index == 1, "c"))
    with pytest.raises(pf.InputError, match="the pool has no one value"):
        fit("total_variation(race) <= 0.02", groups, min_group_size=100)


def test_named_and_wrapped_constraints_survive_a_file(tmp_path):
    encoder = fit({"even": "total_variation(race) <= 0.02"})
    pf.save(tmp_path / "model.json", encoder)
    assert pf.load(tmp_path / "model.json").subject_to == ["even: total_variation(race) <= 0.02"]
    assert gap(fit("per_code(information(race)) <= 0.001"), "race") < 0.06
    with pytest.raises(pf.InputError, match="could break"):
        fit(["total_variation(race) <= 0.1", "I(S;Z|U) <= 0.1"], confidence=0.95)
