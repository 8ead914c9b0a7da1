"""However a value is written or the header is compiled, an export agrees or refuses."""

import datetime
import platform
import subprocess
import unicodedata
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import privfair_cvx as pf

pytestmark = pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")

WORDS = [
    "ガス",
    "パン",
    "Việt",
    "한국",
    "가",
    "café",
    "Ångström",
    "ΟΔΟΣ",
    "𞤀𞤣",
    "שָׁלוֹם",
    "inf",
    "-inf",
]
NUMBERS = [0.1, 0.7, 12.0, -3.0, 1.0]
GAPS = [pd.NA, pd.NaT, np.float32("nan"), np.datetime64("NaT"), Decimal("NaN"), np.ma.masked]


def fitted(values, **settings):
    """A model of one column, in which each value has its own symbol."""
    column = pd.Series(list(values) * 30, dtype=object)
    encoder = pf.PrivFairEncoder(quantiser="cells", utility="accuracy", alpha=0, **settings)
    return encoder.fit(column.to_frame("x"), np.arange(len(column)) % len(values) % 2)


def symbols(encoder, values):
    return encoder.quantise(pd.Series(values, dtype=object).to_frame("x")).tolist()


@pytest.fixture(scope="module")
def encoder():
    return fitted([*WORDS, *NUMBERS, None])


@pytest.fixture(scope="module")
def in_c(encoder, c_device):
    return c_device(encoder)


SAME = {
    "ｶﾞｽ": "ガス",
    "ﾊﾟﾝ": "パン",
    "Vi\u00ea\u0323t": "Việt",  # As a Vietnamese keyboard types it.
    "VIE\u0302\u0323T": "Việt",
    "ㄱㅏ": "가",
    "𝐜𝐚𝐟é．": "café",
    "\u212bngstro\u0308m": "Ångström",
    "οδος": "ΟΔΟΣ",
    "𞤢𞤣": "𞤀𞤣",
    "\ufb2a\u05b8ל\ufb4bם": "שָׁלוֹם",
    "１２": 12.0,
    "−３": -3.0,
    "０．７": 0.7,
    "ＴＲＵＥ": 1.0,
    "Ｎ／Ａ": None,
    "-nan": None,
    "Infinity": "inf",
    "-INFINITY": "-inf",
} | {unicodedata.normalize("NFD", word): word for word in WORDS}


def test_c_reads_every_unicode_form(encoder, in_c):
    expected = symbols(encoder, list(SAME.values()))
    assert min(expected) >= 0
    assert symbols(encoder, list(SAME)) == expected
    assert in_c.encode([[text] for text in SAME])[0].tolist() == expected
    assert in_c.can_read(SAME).all()


def test_c_agrees_wherever_it_says_that_it_can_read(encoder, in_c):
    rng = np.random.default_rng(0)
    pieces = [*"0127..--+e%$() ", "ｶ", "ﾞ", "ｽ", "ス", "\u0301", "\u0323", "cafe", "١٢", "inf", "x"]
    texts = ["".join(rng.choice(pieces, rng.integers(1, 4))) for _ in range(3000)]
    texts += ["$12", "7e-1", "70%", "(3)", "١٢"]
    differs = in_c.encode([[text] for text in texts])[0] != symbols(encoder, texts)
    can_read = in_c.can_read(texts)
    assert differs[-5:].all()
    assert not (differs & can_read).any()
    assert can_read.sum() > 500


def test_c_refuses_categories_that_it_cannot_tell_apart(tmp_path):
    with pytest.raises(pf.InputError, match="how their accents are stored"):
        pf.export(tmp_path / "model.h", fitted(["caf\u00e9", "cafe\u00ad\u0301"]), to="c")


def gcc_version():
    try:
        macros = subprocess.check_output(["cc", "-dM", "-E", "-"], input="", text=True)
    except OSError:
        return 0
    defined = dict(line.split()[1:3] for line in macros.splitlines() if len(line.split()) == 3)
    return 0 if "__clang__" in defined else int(defined.get("__GNUC__", 0))


@pytest.mark.skipif(gcc_version() < 12, reason="needs GCC 12")
@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("-fsingle-precision-constant", "without_fsingle_precision_constant"),
        ("-freciprocal-math", "must round as written"),
        ("-funsafe-math-optimizations", "must round as written"),
        ("-ffast-math", "need NaN"),
    ],
)
def test_c_does_not_compile_under_a_flag_that_changes_numbers(encoder, c_device, flag, cause):
    with pytest.raises(RuntimeError, match=cause):
        c_device(encoder, flag, "-fsyntax-only")


@pytest.mark.skipif(not gcc_version() or platform.machine() != "x86_64", reason="needs x87")
def test_c_agrees_in_registers_of_extra_precision(encoder, c_device):
    device = c_device(encoder, "-O1", "-mfpmath=387", "-std=gnu99", "-fno-sanitize=all")
    values = [*NUMBERS, *map(str, NUMBERS)]
    assert device.encode([[value] for value in values])[0].tolist() == symbols(encoder, values)


@pytest.mark.parametrize("categorical", [None, ["x"]])
def test_python_takes_every_kind_of_gap_as_missing(categorical, python_device):
    encoder = fitted(["a", "b", None], categorical=categorical)
    device, (missing,) = python_device(encoder), symbols(encoder, [None])
    assert missing >= 0
    assert [device.symbol({"x": gap}) for gap in GAPS] == [missing] * len(GAPS)
    assert symbols(encoder, GAPS) == [missing] * len(GAPS)


def test_python_takes_gaps_as_missing_under_a_model_of_version_1(python_device):
    device = python_device(Path(__file__).parents[2] / "samples" / "model_scores_v1.json")
    found = {device.symbol({"job": gap, "age": gap}) for gap in [None, *GAPS]}
    assert len(found) == 1


DAYS = [datetime.date(2024, 1, day) for day in range(1, 25)]


@pytest.mark.parametrize(
    ("training", "value", "cause"),
    [
        (DAYS, "01/02/2024", "in doubt"),
        (DAYS, 45300, "held dates in training"),
        (DAYS, np.datetime64("2024"), "datetime module"),
        (range(24), DAYS[0], "held plain numbers in training"),
        (range(24), np.timedelta64(5, "m"), "datetime module"),
    ],
)
def test_python_refuses_a_value_that_it_would_misread(training, value, cause, python_device):
    with pytest.raises(ValueError, match=cause):
        python_device(fitted(training, n_bins=4)).symbol({"x": value})
