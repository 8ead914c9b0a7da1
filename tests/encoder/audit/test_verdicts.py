"""No verdict claims more than the rows show."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy

import privfair_cvx as pf
from privfair_cvx._encoder.audit import measuring

pytestmark = pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")


def rows(*cells):
    """A table from (how many, x, label, group)."""
    table = pd.DataFrame([cell[1:] for cell in cells for _ in range(cell[0])], columns=[*"xsz"])
    return table[["x"]], table["s"], table["z"]


EVEN = [(n, x, s, z) for z in "fm" for x in (0, 1) for n, s in ((900, x), (100, 1 - x))]


@pytest.fixture(scope="module")
def encoder():
    """Its code is the feature, which is the label in nine rows of ten."""
    X, s, z = rows(*EVEN)
    encoder = pf.PrivFairEncoder(utility="accuracy", alpha=0)
    return encoder.fit(X[::2], s[::2], sensitive_features=z[::2])


def check(encoder, cells, budget, **more):
    X, s, z = rows(*cells)
    (found,) = encoder.audit(X, s, sensitive_features=z, subject_to=budget, **more).budgets
    return found


# Among those with a label the groups are alike. In all, 50% and 80% have the feature.
UNEVENLY_LABELLED = [*EVEN, (3000, 1, None, "m")]


def test_parity_counts_the_rows_with_no_label(encoder):
    found = check(encoder, UNEVENLY_LABELLED, "total_variation(Z) <= 0.05")
    assert (found.verdict, found.measured) == ("refuted", pytest.approx(0.3))
    X, s, z = rows(*UNEVENLY_LABELLED)
    audit, bare = encoder.audit(X, s, sensitive_features=z), encoder.audit(X, sensitive_features=z)
    assert (audit.n_rows, audit.n_labelled, audit.accuracy) == (7000, 4000, pytest.approx(0.9))
    assert (audit.parity_difference, audit.four_fifths_ratio) == pytest.approx((0.3, 0.2 / 0.5))
    for name, value in vars(bare).items():
        assert not isinstance(value, float) or getattr(audit, name) == pytest.approx(value), name


@pytest.mark.parametrize("label", [None, 7])
def test_any_term_without_the_label_counts_rows_whose_label_is_missing_or_unknown(encoder, label):
    found = check(encoder, [*EVEN, (400, 1, label, "m")], "information(Z) <= 0.001")
    joint = np.array([[1000, 1000], [1000, 1400]]) / 4400
    expected = (joint * np.log(joint / np.outer(joint.sum(1), joint.sum(0)))).sum()
    assert (found.verdict, found.measured) == ("refuted", pytest.approx(expected))


def test_a_gap_within_classes_says_what_it_assumes_of_missing_labels(encoder):
    found = check(encoder, UNEVENLY_LABELLED, "total_variation(Z, given=S) <= 0.2")
    assert found.verdict == "confirmed"
    assert "Some rows have no label. This assumes" in str(found)


def test_a_verdict_on_weighted_rows_states_its_assumption_even_if_they_look_even(encoder):
    budget = "total_variation(Z) <= 0.1"
    assert "weight" not in check(encoder, EVEN, budget).note
    for weight in (1, 0.5):
        found = check(encoder, EVEN, budget, sample_weight=np.full(4000, weight))
        assert found.verdict == "confirmed"
        assert "far larger weight" in str(found)


def test_sibsons_information_is_judged_on_the_rows_and_not_on_even_shares(encoder):
    skewed = [(n, x, x, z) for z in "fm" for n, x in ((90, 0), (10, 1))]
    found = check(encoder, skewed, "sibson(1.5) <= 0.6")
    assert found.measured == pytest.approx(3 * np.log(0.9 ** (2 / 3) + 0.1 ** (2 / 3)), abs=1e-4)
    assert (found.verdict, found.scope) == ("confirmed", "these rows")
    found = check(encoder, EVEN, "sibson(1.5) <= 0.6")
    assert (found.verdict, found.measured) == ("refuted", pytest.approx(np.log(2), abs=1e-4))


def test_a_property_of_the_channel_is_judged_on_symbols_that_no_row_has(encoder):
    found = check(encoder, [(50, 0, 0, "f"), (50, 0, 1, "m")], "maximal_leakage() <= 0.1")
    assert (found.verdict, found.scope) == ("refuted", "every row")
    assert found.measured == pytest.approx(np.log(2))


REVERSED = [(n, x, 1 - s, z) for n, x, s, z in EVEN]


@pytest.mark.parametrize(
    ("budget", "measured", "verdict"),
    [
        ("accuracy(S) >= 0.8", 0.1, "refuted"),
        ("-accuracy(S) <= -0.8", -0.1, "refuted"),
        ("accuracy(S, gain=[[2, 0], [0, 2]]) >= 1.6", 0.2, "refuted"),
        ("1e-9 * accuracy(S) >= 8e-10", 1e-10, "refuted"),
        ("accuracy(S) <= 0.8", 0.9, "refuted"),  # A cap is about the best guess, whoever makes it.
        ("accuracy(Z) >= 0.4", None, "not checked"),
        ("accuracy(S, given=Z) >= 0.8", None, "not checked"),
        ("expected('max(q)', S) >= 0.8", None, "not checked"),
    ],
)
def test_a_floor_on_accuracy_scores_the_deployed_decoder(encoder, budget, measured, verdict):
    found = check(encoder, REVERSED, budget)
    assert (found.verdict, found.measured) == (verdict, measured and pytest.approx(measured, 1e-4))


def test_entropies_are_those_of_the_rows_and_a_budget_keeps_its_name(encoder):
    found = check(encoder, REVERSED, {"vague": "H(S|U) >= 0.3"})
    assert (found.budget, found.verdict) == ("vague: H(S|U) >= 0.3", "confirmed")
    assert found.measured == pytest.approx(entropy([0.9, 0.1]), abs=1e-5)
    found = check(encoder, UNEVENLY_LABELLED, "H(U) - I(Y;U) + H(Y) <= 0.5")
    assert (found.verdict, found.scope) == ("refuted", "these rows")
    assert found.measured == pytest.approx(entropy([2, 5]), abs=1e-5)


@pytest.mark.parametrize(
    ("term", "value", "scope"),
    [
        ("lift(S)", np.log(5), "these rows"),
        ("accuracy(S, given=Z)", 0.9, "these rows"),
        ("expected('sum_squares(q)', S)", 0.82, "these rows"),
        ("ldp(S, delta=0.1)", np.log(8), "these rows"),
        ("ldp(S, metric=[[0, 2], [2, 0]])", np.log(3), "these rows"),
        ("total_variation(Y)", 1, "every row"),
    ],
)
def test_each_cap_is_measured_by_its_definition(encoder, term, value, scope):
    found = check(encoder, EVEN, f"{term} <= 0.5")
    assert (found.verdict, found.scope) == ("refuted", scope)
    assert found.measured == pytest.approx(value, abs=1e-4)


def test_a_matrix_is_not_applied_to_other_groups_than_it_was_written_for(encoder):
    others = [(n, x, s, {"f": "m", "m": "x"}[z]) for n, x, s, z in EVEN]
    budget = "accuracy(Z, gain=[[1, 0], [0, 2]]) <= 5"
    assert check(encoder, EVEN, budget).verdict == "confirmed"
    assert check(encoder, others, budget).verdict == "not checked"


def test_a_term_or_an_argument_that_the_audit_does_not_know_is_not_checked(encoder, monkeypatch):
    monkeypatch.delitem(measuring._KNOWN, "sibson")
    monkeypatch.setitem(measuring._KNOWN, "information", measuring._KNOWN["maximal_leakage"])
    for budget in ("sibson(2) <= 5", "information(Z, given=S) <= 5"):
        found = check(encoder, EVEN, budget)
        assert (found.verdict, found.measured, found.met) == ("not checked", None, False)


def test_a_budget_that_needs_what_the_rows_lack_is_not_checked(encoder):
    X, s, z = rows(*EVEN)
    budgets = ["total_variation(Z) <= 0.1", "information(S) >= 0.1", "information(Y) <= 1"]

    def verdicts(*labels, **groups):
        found = encoder.audit(X, *labels, **groups, subject_to=budgets).budgets
        return [own.verdict == "confirmed" for own in found if own.verdict != "refuted"]

    assert verdicts(sensitive_features=z) == [True, False, True]
    assert verdicts(s) == [False, True, True]
    assert verdicts() == [False, False, True]


def test_rows_of_a_single_class_are_audited(encoder):
    X, s, z = rows(*((100, 1, 1, z) for z in "fm"))
    audit = encoder.audit(X, s, sensitive_features=z)
    assert (audit.accuracy, audit.drift) == pytest.approx((1, 0.5))
    assert (audit.auc, audit.groups[0].false_positive_rate) == (None, None)


@pytest.fixture(scope="module")
def by_attribute():
    """The feature tells both attributes apart by 40 points, and a budget limits one."""
    cells = [
        (sex, age, 0.1 + 0.4 * (sex == "m") + 0.4 * (age == "old"))
        for sex in "fm"
        for age in ("old", "young")
    ]
    table = pd.DataFrame(
        [(int(at < 1000 * share), sex, age) for sex, age, share in cells for at in range(1000)],
        columns=["x", "sex", "age"],
    )
    encoder = pf.PrivFairEncoder(utility="accuracy", subject_to="total_variation(sex) <= 0.1")
    return encoder.fit(table[["x"]], table["x"], sensitive_features=table[["sex", "age"]]), table


@pytest.mark.parametrize(
    "groups",
    [
        lambda table: table[["age", "sex"]],
        lambda table: table[["sex", "age"]].to_numpy(),
        lambda table: table[["sex", "age"]].rename(columns=str.upper),
        lambda table: table["sex"],
    ],
)
def test_a_budget_on_one_attribute_finds_its_column(by_attribute, groups):
    encoder, table = by_attribute
    (found,) = encoder.audit(table[["x"]], sensitive_features=groups(table)).budgets
    assert (found.scope, found.measured) == ("the population", pytest.approx(0.1, abs=1e-5))


def test_each_attribute_has_its_own_figures(by_attribute):
    encoder, table = by_attribute
    audit = encoder.audit(
        table[["x"]], sensitive_features=table[["sex", "age"]], subject_to="information(age) <= 1"
    )
    yes = encoder.decode(np.arange(encoder.n_codes_)) == 1
    chances = pd.Series(encoder.channel_[encoder.quantise(table[["x"]])] @ yes)
    assert [own.name for own in audit.attributes] == ["sex", "age"]
    for own in audit.attributes:
        rates = chances.groupby(table[own.name]).mean()
        assert own.selection_rates == pytest.approx(rates.to_dict())
        assert own.four_fifths_ratio == pytest.approx(rates.min() / rates.max())
    assert audit.total_variation == pytest.approx(0.2, abs=1e-5)
    assert 0 < audit.budgets[0].measured < audit.unfairness
    (found,) = encoder.audit(table[["x"]], sensitive_features=table["age"]).budgets
    assert (found.verdict, found.note) == ("not checked", "It needs the sensitive column 'sex'.")


def test_the_models_budget_on_other_groups_says_so():
    X, s, z = rows(*EVEN)
    encoder = pf.PrivFairEncoder(utility="accuracy", max_total_variation=0.1)
    encoder.fit(X, s, sensitive_features=z)
    other = pd.Series(np.arange(4000) % 2 == 0, name="town")
    assert "Z is the group by town" in encoder.audit(X, sensitive_features=other).budgets[0].note
