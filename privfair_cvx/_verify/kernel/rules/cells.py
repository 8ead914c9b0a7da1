"""What a cell says about a code: a box that holds its ratios, and the actions that are best for it.

Within a cell, each reward lies under a linear function. Arrays of sides are [side, cell].
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from privfair_cvx._verify.kernel.checks import Array, Rejected
from privfair_cvx._verify.kernel.intervals import exact, maximum, sum_above, x_log_x
from privfair_cvx._verify.kernel.lagrangian import Lagrangian
from privfair_cvx._verify.kernel.program import Program
from privfair_cvx._verify.kernel.terms import Boxed, CodeEntropy, Decisions


class Cells:
    """The cells for some rewards. Each reward is known here by its place among them.

    Attributes:
        boxed: Each boxed reward, with its sides of the box.
        mass: The place of H(U), if it is there. The last side is then the code's probability.
        n_choices: The ways to take an action in each decision, which are numbered row-major.
        height: The rows that the work on one box needs.
    """

    def __init__(self, program: Program, rewards: Sequence[int]) -> None:
        self.program, self.rewards, self.n_sides = program, list(rewards), 0
        self.boxed: list[tuple[int, Boxed, slice]] = []
        self._decisions: list[tuple[int, Array]] = []
        self.mass: int | None = None
        for place, j in enumerate(rewards):
            term, start = program.terms[j], self.n_sides
            if isinstance(term, Boxed):
                self.n_sides += len(term.coordinates)
                self.boxed.append((place, term, slice(start, self.n_sides)))
            elif isinstance(term, Decisions):
                self._decisions += [(place, scores.high) for scores in term.actions()]
            elif isinstance(term, CodeEntropy) and self.mass is None:
                self.mass = place
            else:
                raise Rejected(f"term {j} is not a reward that a cell can bound")
        self.n_sides += self.mass is not None
        self._n_actions = [scores.shape[1] for _, scores in self._decisions]
        self.n_choices = math.prod(self._n_actions)
        self.height = 1 + sum(term.coordinates.height() for _, term, _ in self.boxed)
        self.steps = sum(term.cell_steps() for _, term, _ in self.boxed)

    def first_box(self) -> Array:
        """The ends [2, side] of a box that holds every code."""
        mass = np.empty((2, 0)) if self.mass is None else np.array([[0.0], [1.0]])
        return np.hstack([*(term.coordinates.ratio_range for _, term, _ in self.boxed), mass])

    def tighten(self, low: Array, high: Array) -> None:
        """The ratios average 1 in each context, so the others' ends bound each."""
        for _, term, sides in self.boxed:
            outcomes, below, above = term.coordinates, low[sides], high[sides]
            least = above - (outcomes.mean(above) - 1) * (1 / outcomes.share)
            most = below + (1 - outcomes.mean(below)) * (1 / outcomes.share)
            low[sides], high[sides] = np.fmax(below, least.low), np.fmin(above, most.high)

    def with_rewards(
        self, lagrangian: Lagrangian, scores: Array, choice: Array, box: Array, table: Array
    ) -> Array:
        """Scores [y, cell] with a linear function above each reward added, all but H(U)'s.

        `box` holds the low and high ends, and the first rows of `table` the slopes on its sides.
        """
        weights = [weight for _, weight in lagrangian.dual.rewards]
        actions = np.unravel_index(choice, [*self._n_actions, 1])
        for (place, gains), action in zip(self._decisions, actions, strict=False):
            scores = sum_above(scores, (weights[place] * exact(gains)).high[:, action])
        for place, term, sides in self.boxed:
            slopes, outcomes = table[sides], term.coordinates
            intercepts = term.intercepts(weights[place], box[0, sides], box[1, sides], slopes)
            line = sum_above(slopes, outcomes.mean(intercepts).high)
            scores = sum_above(scores, outcomes.scores(line).high)
        return scores

    def earned_by_sets(
        self, lagrangian: Lagrangian, scores: Array, box: Array, table: Array
    ) -> Array:
        """For each cell, a figure such that the highest of them bounds what all the codes earn.

        With H(U) at the price γ, a column w of probability m earns e(w), which is Σ_y p(y) w[y]
        score[y] + γ m log m. For t ≤ 1, e(tw) ≤ t e(w). Take t = max_y w[y], which sums over the
        codes to at most L, the lesser of `n_codes` and |Y|. So the codes earn at most L times the
        most that e can be on 0 ≤ w ≤ 1, or 0. On a cell, γ m log m ≤ slope × m + c.
        """
        p, c = self.program.p, exact(0.0)
        if self.mass is not None:
            (_, price), slope = lagrangian.dual.rewards[self.mass], table[-1]
            c = maximum(*(price * x_log_x(exact(m)) - slope * exact(m) for m in box[:, -1]))
            scores = sum_above(scores, slope)
        earned = p @ exact(scores.clip(0)) + c
        return (min(len(p), self.program.n_codes or len(p)) * earned.clip(0)).high
