"""A proof by extreme rays.

A constraint confines each code to a polyhedral cone, so each column is a sum of that cone's extreme
rays. Once the costs are linear, what a column earns is convex and homogeneous, and so is at most
what those rays earn. The highest score is then the most that a ray earns for each unit of p(u).
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from privfair_cvx._base.records import proofs
from privfair_cvx._verify.kernel.caps import LDP
from privfair_cvx._verify.kernel.checks import Array, Rejected, Work
from privfair_cvx._verify.kernel.independence import STEPS_PER_NUMBER, equations
from privfair_cvx._verify.kernel.intervals import Interval, exact, exp, sum_above, where
from privfair_cvx._verify.kernel.lagrangian import Elaborator, Lagrangian
from privfair_cvx._verify.kernel.program import Program, Total
from privfair_cvx._verify.kernel.terms import Sum


def bound_on_rays(program: Program, proof: proofs.Rays, elaborate: Elaborator) -> float:
    lagrangian = Lagrangian(program, dual := elaborate(program, proof))
    constant, named = lagrangian.shared_rows()
    scores = (lagrangian.less_costs(named, dual.table) * program.p[:, None]).T
    n_rays, rays_of = _rays(program, program.constraints[proof.constraint])
    highest = []
    for batch in lagrangian.batches(n_rays):
        rays = rays_of(batch)
        earned = (scores @ rays).max()
        for j, weight in dual.rewards:
            term = program.terms[j]
            if not isinstance(term, Sum):
                raise Rejected(f"term {j} is not a reward that a ray can bound")
            earned += weight * term.by_code(term.outcomes.rates(rays)).max()
        highest.append((earned / (program.p @ rays)).high.max())
    return lagrangian.bound(float(sum_above(constant, np.max(highest))))


def _rays(program: Program, total: Total) -> tuple[int, Callable[[slice], Interval]]:
    """How many rays a constraint's cone has, and a way to get some of them as [y, ray]."""
    term, size = None if total.alone is None else program.terms[total.alone], len(program.p)
    if isinstance(term, LDP) and term.outcomes.is_data:
        # Under its largest entry of 1, a column lies in a cube, whose corners are these patterns.
        program.work.plan(f"the patterns of {size} symbols", steps=2.0 ** min(size, 100))
        shrink, places = exp(-exact(total.constant)), np.arange(size)[:, None]
        return 2**size - 1, lambda batch: where(
            (np.arange(batch.start, batch.stop) + 1) >> places & 1 == 1, 1.0, shrink
        )
    if term is None or total.constant > 0 or term.blur() != 0:
        raise Rejected(f"{total.name} has no cone whose rays are known")
    whole = _solutions(equations(program.source, term.outcomes), program.work).T
    nearest = (whole / whole.max(axis=0)).astype(float)
    rays = Interval(np.nextafter(nearest, 0), np.nextafter(nearest, 2) * (whole != 0))
    return whole.shape[1], lambda batch: rays[:, batch]


def _solutions(equations: Array, work: Work) -> Array:
    """Whole vectors [ray, y] that include each extreme ray of the cone w ≥ 0, E w = 0.

    The equations are added one by one. A new extreme ray is an old one that meets the equation, or
    a mixture of two on opposite sides of it. After i equations, an extreme ray has at most i + 1
    symbols, and the cone has no other ray on just those symbols.
    """
    size = equations.shape[1]
    work.plan("the rays", steps=size**2, entries=size**2)
    rays = np.eye(size, dtype=int).astype(object)
    for i, equation in enumerate(equations, start=1):
        side, used = rays @ equation, 1.0 * (rays != 0)
        above, below = np.flatnonzero(side > 0), np.flatnonzero(side < 0)
        n_pairs = len(above) * len(below)
        work.plan("the rays", steps=n_pairs * size, entries=n_pairs)
        n_symbols = size - (1 - used[above]) @ (1 - used[below]).T
        a, b = np.nonzero(n_symbols <= i + 1)
        a, b = above[a], below[b]
        work.plan("the rays", steps=STEPS_PER_NUMBER * len(a) * size, entries=len(a) * size)
        distinct = np.unique(used[a] + used[b] > 0, axis=0, return_index=True)[1]
        a, b = a[distinct], b[distinct]
        mixed = side[a, None] * rays[b] - side[b, None] * rays[a]
        rays = np.vstack([rays[side == 0], mixed // np.gcd.reduce(mixed, axis=1)[:, None]])
    return rays
