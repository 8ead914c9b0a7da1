"""A table's own labels are read, and a table that could mean something else is refused."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import privfair_cvx as pf

COUNTS = np.array([[40, 10, 5], [2, 13, 30]])
VALUES = {"S": ("no", "yes"), "Y": ("a", "b", "c")}
CELLS = pd.DataFrame(
    [(s, y, COUNTS[i, j]) for i, s in enumerate(VALUES["S"]) for j, y in enumerate(VALUES["Y"])],
    columns=["S", "Y", "Freq"],
)
ROWS = CELLS.loc[CELLS.index.repeat(CELLS.Freq), ["S", "Y"]].reset_index(drop=True)
TABLE = pd.crosstab(ROWS.S, ROWS.Y)
LONG = pd.DataFrame({"Var1": [1, 2, 1, 2], "Var2": [1, 1, 2, 2], "Freq": [9, 1, 1, 9]})


@pytest.mark.parametrize(
    ("joint", "axes"),
    [
        (TABLE, None),
        (TABLE, ["S", "Y"]),
        (TABLE.T, ["S", "Y"]),
        (TABLE.T.rename_axis(index="y", columns="s"), ["S", "Y"]),
        (TABLE.rename_axis(index="paid", columns="job"), ["S", "Y"]),
        (TABLE.iloc[::-1, [2, 0, 1]].T, VALUES),
        (pd.DataFrame(COUNTS), VALUES),
        (TABLE.set_axis([0, 1]).set_axis([7, 8, 9], axis=1), VALUES),
        (pd.crosstab(ROWS.S, ROWS.Y, margins=True), ["S", "Y"]),
        (pd.crosstab(ROWS.S, ROWS.Y, margins=True, normalize=True), None),
        (TABLE.assign(Total=TABLE.sum(axis=1)), None),
        (ROWS.value_counts(), None),
        (CELLS.groupby(["Y", "S"])["Freq"].sum(), ["S", "Y"]),
        (pl.DataFrame(dict(zip("abc", COUNTS.T, strict=True))), VALUES),
        (
            SimpleNamespace(  # What is read of an array of xarray.
                dims=("Y", "S"),
                indexes={axis: pd.Index(own) for axis, own in VALUES.items()},
                values=COUNTS.T,
                to_pandas=None,
            ),
            ["S", "Y"],
        ),
    ],
)
def test_each_labelled_form_gives_the_same_source(joint, axes):
    source = pf.Source(joint, axes=axes)
    assert {axis: source.values(axis) for axis in source.axes} == VALUES
    assert source.axes == ("S", "Y")
    np.testing.assert_allclose(source.joint, COUNTS / 100, rtol=1e-14)


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=1, max_size=30), st.booleans())
def test_a_crosstab_of_three_variables_counts_what_the_samples_do(samples, margins):
    rows = pd.DataFrame([(0, 0, 0), (1, 1, 1), *samples], columns=["S", "Z", "Y"])
    expected = pf.Source.from_samples(y=rows.Y, s=rows.S, z=rows.Z)
    for joint in (pd.crosstab([rows.Z, rows.S], rows.Y, margins=margins), rows.value_counts()):
        source = pf.Source(joint)
        assert (source.axes, source.classes) == (expected.axes, expected.classes)
        assert (source.groups, source.symbols) == (expected.groups, expected.symbols)
        np.testing.assert_allclose(source.joint, expected.joint)


def test_one_name_for_a_whole_index_makes_its_labels_tuples():
    source = pf.Source(ROWS.value_counts(sort=False), axes=["Y"])
    assert source.symbols[0] == ("no", "a")
    assert source.p_y[0] == pytest.approx(0.4)


def test_a_uniform_table_has_no_margins():
    assert pf.Source(pd.DataFrame(1, ["a", "b"], ["a", "b"]), axes=["S", "Y"]).joint.shape == (2, 2)


def test_labels_of_pandas_survive_a_file(tmp_path):
    bands = pd.cut([1, 2, 5, 9], [0, 3, 10])
    source = pf.Source(pd.crosstab(np.array([True, False, True, True]), bands), axes=["S", "Y"])
    pf.save(tmp_path / "result.json", pf.Program(source, maximize="accuracy(S)").solve())
    assert pf.load(tmp_path / "result.json").problem.source.symbols == ("(0, 3]", "(3, 10]")


def test_priors_keep_their_labels():
    prior = pd.Series({"no": 0.4, "yes": 0.6})
    assert pf.Source.from_conditionals(prior, [1], [[[1, 0]], [[0, 1]]]).classes == ("no", "yes")


def two_way(joint, axes=("S", "Y")):
    return lambda: pf.Source(joint, axes=axes)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (two_way(TABLE.T.rename_axis(columns="paid")), "contradicts axes="),
        (two_way(TABLE, {"S": ["yes", "maybe"], "Y": "abc"}), "needs a list of 3"),
        (two_way(TABLE, VALUES | {"S": ["yes", "maybe"]}), "contradicts the values"),
        (two_way(COUNTS, VALUES | {"S": {"no", "yes"}}), "needs a list"),
        (two_way(TABLE, ["S", "Z", "Y"]), "3 non-empty axes"),
        (two_way(pd.crosstab(ROWS.S, ROWS.Y, margins=True, margins_name="Alle")), "iloc"),
        (two_way(pd.crosstab(ROWS.S, ROWS.Y, margins=True, normalize="index")), "'All' looks"),
        (two_way(pd.concat([TABLE, TABLE])), "'no' twice"),
        (two_way(CELLS), r"groupby\(\['S', 'Y'\]\)\['Freq'\]"),
        (two_way(LONG), "look like variables"),
        (two_way(LONG.rename(columns={"Freq": "k"}).set_axis([1, 2, 3, 4])), "look like variables"),
        (two_way(pa.table(LONG)), "look like variables"),
        (two_way(pd.DataFrame({"paid": [0, 1, 1, 0], "job": [3, 1, 2, 0]})), "value_counts"),
        (two_way(ROWS.replace("a", None).value_counts(dropna=False)), "label .* is missing"),
        (two_way(np.ma.masked_equal(COUNTS, 13)), r"joint\[1, 1\] is masked"),
        (two_way(list(np.ma.masked_equal(COUNTS, 13))), r"joint\[1, 1\] is masked"),
        (
            lambda: pf.Source.from_samples(y=np.ma.masked_equal([1, 9], 9), s=[0, 1], z=[0, 0]),
            r"y\[1\] is missing",
        ),
        (lambda: pf.Source.from_samples(y=ROWS.Y, s=ROWS.S[::-1], z=[0] * 100), "index of s"),
        (
            lambda: pf.Source.from_samples(
                y=CELLS.Y, s=CELLS.S, z=[0] * 6, weights=CELLS.Freq[::-1]
            ),
            "index of weights",
        ),
        (
            lambda: pf.Source.from_conditionals(
                pd.Series([0, 1, 1]).value_counts(normalize=True), [1], [[[1, 0]], [[0, 1]]]
            ),
            "sort_index",
        ),
    ],
)
def test_a_table_that_could_be_misread_is_refused(make, cause):
    with pytest.raises(pf.InputError, match=cause):
        make()
