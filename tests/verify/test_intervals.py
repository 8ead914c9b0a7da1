"""Intervals hold the exact values, by fractions and by decimals of 60 digits."""

import operator
from contextlib import nullcontext
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from privfair_cvx._verify.kernel import intervals
from privfair_cvx._verify.kernel.intervals import Interval, exact

FLOATS = st.floats(allow_nan=False, allow_infinity=False)
MODES = pytest.mark.parametrize("mode", [nullcontext, intervals.in_balls])


@settings(max_examples=150)
@given(FLOATS, FLOATS, FLOATS, st.sampled_from(["add", "sub", "mul", "truediv"]))
def test_arithmetic_rounds_outwards_at_any_size(a, b, c, name):
    operation, c = getattr(operator, name), (abs(c) or 1.0) if name == "truediv" else c
    with np.errstate(all="ignore"):
        found = operation(Interval(*np.sort([a, b])), c)
    for end in (a, b):
        assert float(found.low) <= operation(Fraction(end), Fraction(c)) <= float(found.high)


@MODES
@pytest.mark.parametrize("length", [1, 7, 300])
def test_sums_and_products_hold_what_cancels_and_stay_narrow(mode, length):
    rng = np.random.default_rng(length)
    a, b = rng.normal(size=(2, length)) * 10.0 ** rng.integers(-8, 8, length)
    with mode():
        totals = (exact(a) @ b[:, None])[0], (exact(a) * b).sum()
    truth = sum(Fraction(x) * Fraction(y) for x, y in zip(a, b, strict=True))
    for total in totals:
        assert float(total.low) <= truth <= float(total.high)
        assert total.high - total.low < 3e-14 * np.abs(a * b).sum()


@MODES
@pytest.mark.parametrize(
    ("ours", "truth"),
    [
        (intervals.exp, Decimal.exp),
        (lambda x: intervals.exp(-x), lambda x: (-x).exp()),
        (intervals.expm1, lambda x: x.exp() - 1),
        (intervals.log, Decimal.ln),
        (intervals.log1p, lambda x: (1 + x).ln()),
        (lambda x: x**0.3, lambda x: x ** Decimal.from_float(0.3)),
        (lambda x: x**-1.5, lambda x: x ** Decimal("-1.5")),
    ],
)
def test_functions_hold_their_values_and_stay_narrow(mode, ours, truth):
    points = np.append(np.geomspace(1e-20, 800, 60), 1.0)
    with mode(), np.errstate(all="ignore"), localcontext(prec=60):
        found = ours(exact(points))
        for x, low, high in zip(points, found.low, found.high, strict=True):
            assert Decimal(low) <= truth(Decimal(x)) <= Decimal(high)
            assert high - low <= 3e-15 * abs(high) + 1e-300
