"""Counts of work on a few fixed programs. A heuristic that stops helping shows here.

Each limit is about twice the measured count, since another machine may round its way to one more
round of pricing.
"""

from collections import Counter

import pytest
from known import random_source

import privfair_cvx as pf
from privfair_cvx._blocks import one_code
from privfair_cvx._blocks.joint import JointBlock
from privfair_cvx._solve.column_generation.cell_newton import CellNewton
from privfair_cvx._solve.column_generation.cell_softmax import CellSoftmax
from privfair_cvx._solve.local.interior_point import InteriorPoint

SLIDES = pf.datasets.make_slides_source()
AIM = "I(S;U) - 0.02 * I(Y;U)"

KINDS = ("cells", "cell steps", "conic cells", "master steps", "conic masters")

# The source, the objective, the constraints, and the most of each kind of work.
PROGRAMS = {
    "the slides": (SLIDES, "I(S;U) - 0.1 * I(Y;U) - I(Z;U)", [], (2_000, 4_000, 20, 45, 0)),
    "five classes": (random_source(5, 2, 12), AIM, [], (3_000, 15_000, 20, 50, 0)),
    "a budget": (SLIDES, "I(S;U)", ["I(Y;U) <= 0.5"], (5_000, 6_000, 20, 75, 0)),
    "linear pieces": (SLIDES, AIM, ["total_variation(Z) <= 0.05"], (800, 12_000, 20, 0, 10)),
    "a cone": (SLIDES, "I(S;U)", ["ldp() <= 1"], (250, 3_500, 20, 0, 4)),
    "phase I": (SLIDES, "-I(Y;U)", ["I(S;U) >= 0.2"], (4_400, 10_000, 20, 0, 14)),
    "a conic cost": (SLIDES, "I(S;U)", ["sibson(2) <= 0.3"], (450, 0, 3_700, 0, 20)),
}


@pytest.fixture
def work(monkeypatch):
    counts = Counter()

    def count(owner, method, kind, size=lambda *arguments: 1):
        original = getattr(owner, method)

        def counted(self, *arguments, **options):
            counts[kind] += size(*arguments)
            return original(self, *arguments, **options)

        monkeypatch.setattr(owner, method, counted)

    count(CellNewton, "_step", "cell steps", len)
    count(CellSoftmax, "_step", "cell steps", lambda points, *_: len(points))
    count(InteriorPoint, "_step", "master steps")
    count(JointBlock, "solve", "conic masters")
    count(one_code.OneCode, "solve", "conic cells")
    return counts


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_proof_keeps_within_its_work(name, work):
    source, aim, constraints, most = PROGRAMS[name]
    result = pf.Program(source, maximize=aim, subject_to=constraints).solve()
    work["cells"] = result.certificate.n_cells
    assert result.status == "optimal"
    assert {k: work[k] for k, limit in zip(KINDS, most, strict=True) if work[k] > limit} == {}
