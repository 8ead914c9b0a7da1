import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import privfair_cvx as pf

pytestmark = pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")


def staff(n=2000, seed=0):
    rng = np.random.default_rng(seed)
    grade = rng.integers(6, size=n)
    return pd.DataFrame(
        {
            "grade": grade,
            "pay": 1e9 + 10 * grade + rng.normal(0, 8, n),
            "paid": rng.random(n) < grade / 5,
            "age": rng.integers(18, 70, n),
            "sex": rng.choice(["f", "m"], n),
            "town": rng.choice(list("abcd"), n, p=[0.6, 0.37, 0.02, 0.01]),
        }
    )


def fit(table, label, groups, **settings):
    encoder = pf.PrivFairEncoder(**{"alpha": 1, "method": "newton", "n_codes": 6} | settings)
    return encoder.fit(table[["grade"]], table[label], sensitive_features=table[groups])


def audit(encoder, table, label, groups):
    return encoder.audit(table[["grade"]], table[label], sensitive_features=table[groups])


def reloaded(encoder, folder):
    pf.save(folder / "model.json", encoder)
    return pf.load(folder / "model.json")


@pytest.mark.parametrize("quantiser", ["cells", pytest.param("scores", marks=pytest.mark.slow)])
def test_a_continuous_label_decodes_to_each_codes_mean(tmp_path, quantiser):
    table, new = staff(), staff(500, 1)
    with pytest.warns(pf.PrivFairWarning, match="'pay' looks continuous.*decodes to its mean"):
        encoder = reloaded(fit(table, "pay", "sex", quantiser=quantiser), tmp_path)
    chances, means = encoder.channel_[encoder.quantise(table)], encoder.decode(np.arange(6))
    assert means - 1e9 == pytest.approx((table["pay"] - 1e9) @ chances / chances.sum(0), abs=1e-3)
    assert encoder.classes_[0].startswith("pay ≤ ")

    chances = encoder.channel_[encoder.quantise(new)]
    rows, codes = np.indices(chances.shape).reshape(2, -1)
    expected = r2_score(new["pay"][rows], means[codes], sample_weight=chances.ravel())
    assert audit(encoder, new, "pay", "sex").r2 == pytest.approx(expected)
    assert expected > 0.75


@pytest.mark.parametrize(
    ("values", "n_classes"),
    [
        (np.arange(300) % 4 / 2, 4),
        (np.arange(300) % 15, 15),
        (np.random.default_rng(0).integers(25, 350, 300), 5),
        (pd.Categorical(np.arange(300) % 22 / 7), 22),
    ],
)
def test_only_a_measurement_is_banded(values, n_classes):
    encoder = pf.PrivFairEncoder(utility="accuracy", alpha=0).fit(np.ones((300, 1)), values)
    assert len(encoder.classes_) == n_classes


def test_a_continuous_attribute_is_banded_and_an_audit_uses_the_same_bands(tmp_path):
    table, new = staff(), staff(900, 1)
    table.loc[:49, "age"] = np.nan
    with pytest.warns(pf.PrivFairWarning, match="'age' looks continuous.*categorical"):
        encoder = reloaded(fit(table, "paid", "age"), tmp_path)
    assert encoder.groups_.tolist() == [
        *("age ≤ 30", "30 < age ≤ 43", "43 < age ≤ 56", "age > 56", "(missing)")
    ]
    sizes = pd.cut(new["age"], [0, 30, 43, 56, 99]).value_counts(sort=False).tolist()
    assert [g.n_rows for g in audit(encoder, new, "paid", "age").groups] == sizes
    bare = encoder.audit(new[["grade"]], new["paid"], sensitive_features=new["age"].to_numpy())
    assert [g.n_rows for g in bare.groups] == sizes
    assert len(audit(encoder, new, "paid", "grade").groups) == 6
    assert len(fit(table, "paid", "age", categorical="age").groups_) == 53


def test_groups_are_named_with_their_columns_and_so_is_the_worst_pair():
    table = staff()
    table.loc[(table["sex"] == "f") & (table["age"] > 56), "grade"] = 0
    table.loc[(table["sex"] == "m") & (table["age"] <= 30), "grade"] = 5
    encoder = fit(table, "paid", ["sex", "age"], alpha=0)
    found = audit(encoder, table, "paid", ["sex", "age"])
    assert found.worst_pair == ("sex = f & age > 56", "sex = m & age ≤ 30")
    assert "between sex = f & age > 56 and sex = m & age ≤ 30" in str(found)
    swapped = audit(encoder, table, "paid", ["age", "sex"])
    assert swapped.total_variation == pytest.approx(found.total_variation)


def test_small_groups_are_named_and_can_be_pooled(tmp_path):
    table, new = staff(), staff(3000, 1)
    with pytest.warns(pf.PrivFairWarning, match=r"too few for a bound: town = d \(\d+\)"):
        encoder = fit(table, "paid", "town")
    with pytest.warns(pf.PrivFairWarning, match="too few for a bound"):
        audit(encoder, table, "paid", "town")
    with pytest.warns(pf.PrivFairWarning, match="Pooled the 2 smallest groups"):
        encoder = reloaded(fit(table, "paid", "town", min_group_size=50), tmp_path)
    assert encoder.groups_.tolist() == ["a", "b", "(other)"]
    assert json.loads((tmp_path / "model.json").read_text())["grouping"]["kept"] == [["a"], ["b"]]
    new.loc[0, "town"] = "new"
    assert audit(encoder, new, "paid", "town").groups[2].n_rows == (new["town"] > "b").sum()
    assert fit(table, "paid", "town", min_group_size=200).groups_.tolist() == ["a", "(other)"]
    with pytest.raises(pf.InputError, match="leaves no two groups"):
        fit(table, "paid", "town", min_group_size=1000)


def test_pooling_admits_more_groups_than_the_limit():
    table = staff().assign(town=["big"] * 1000 + [f"t{n % 400}" for n in range(1000)])
    with pytest.raises(pf.InputError, match=r"Too many groups.*min_group_size"):
        fit(table, "paid", "town")
    assert fit(table, "paid", "town", min_group_size=30).groups_.tolist() == ["big", "(other)"]
