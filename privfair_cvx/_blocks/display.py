"""Each block as the mathematics that a notebook shows for it."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

import cvxpy as cp
import numpy as np

from privfair_cvx._blocks.split import MarginalBlock, RowBlock
from privfair_cvx._model.language.instance import Instance

_AUGMENTED = r"+ \Lambda \cdot \delta - \frac{\rho}{2} \|\delta\|^2"
# Only plain names go into a formula. Any other term is a letter there, and is named below it.
_INFORMATION = re.compile(
    r"(?:information|I)\(([A-Za-z])(?:;U)?(?:(?:, given=|\|)([A-Za-z]))?(, divergence=.+)?\)"
)


class Shown(cp.Problem):
    """An ordinary CVXPY problem, with its statement in Markdown."""

    markdown: str | None = None

    def _repr_markdown_(self) -> str | None:
        return self.markdown


def row(block: RowBlock, y: int) -> str:
    instance = block.instance
    held = block.terms.keys() - {*block.leakages, *block.rests}
    return _statement(
        rf"**Equation (6)**: the row $x = P_{{U \mid y={y}}}$ of the channel $W$, which is "
        rf"$W_{{{y}}}$ below. The other rows "
        r"and $m = P_U$ are held, and $\delta = m - \sum_y p(y) W_y$.",
        _Terms(instance, held, split=block.leakages),
        instance.weights,
        floor=block.floor,
    )


def marginal(block: MarginalBlock) -> str:
    instance = block.instance
    weights = instance.weights * np.isin(np.arange(len(instance.weights)), block.leakages)
    return _statement(
        r"**Equation (7)**: the distribution $m = P_U$ of the code. The channel $W$ is held, and "
        r"$\delta = m - \sum_y p(y) W_y$.",
        _Terms(instance, (), split=block.leakages),
        weights,
        floor=block.floor,
        variable="m",
    )


def joint(instance: Instance) -> str:
    terms = _Terms(instance, instance.rewards, split=())
    lines = [
        rf"\text{{maximize}} & {terms.sum(instance.weights, instance.constant)}",
        rf"\text{{subject to}} & \sum_u W_{{yu}} = 1, \quad W \ge {_number(instance.floor)}",
        *(
            rf"& {terms.sum(budget.coefficients, better=-1)} \le {_number(budget.limit)}"
            for budget in instance.budgets
        ),
    ]
    title = r"**Equations (1) and (2)**, in the whole channel $W = P_{U \mid Y}$."
    return _page(title, lines, terms)


def _statement(
    title: str, terms: _Terms, weights: Any, *, floor: float, variable: str = "x"
) -> str:
    lines = [
        rf"\text{{maximize}} & {terms.sum(weights)} {_AUGMENTED}",
        rf"\text{{subject to}} & \sum_u {variable}_u = 1, \quad {variable} \ge {_number(floor)}",
    ]
    return _page(
        title + " The solver's value leaves out the terms that are constant.", lines, terms
    )


def _page(title: str, lines: list[str], terms: _Terms) -> str:
    formula = r"\begin{array}{ll} " + r" \\ ".join(lines) + r" \end{array}"
    return "\n\n".join([title, f"$${formula}$$", "\n".join(terms.legend.values())])


def _number(value: float) -> str:
    return re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", f"{value + 0.0:.4g}").removeprefix(
        r"1 \cdot "
    )


class _Terms:
    """Writes sums of an instance's terms, and collects a line of legend for each symbol."""

    def __init__(self, instance: Instance, held: Collection[int], split: Collection[int]) -> None:
        self._instance, self._held, self._split = instance, held, split
        self.legend: dict[str, str] = {}

    def sum(self, weights: Any, constant: float = 0.0, better: int = 1) -> str:
        parts = [_number(constant)] if constant else []
        for j in np.flatnonzero(weights).tolist():
            # A term that is both a reward and a cost is held only where more of it is better.
            is_exact = weights[j] * better < 0 and j in self._instance.rewards
            symbol = self._symbol(j, is_held=j in self._held and not is_exact)
            size = "" if abs(weights[j]) == 1 else _number(abs(weights[j])) + r"\,"
            parts.append(f"{'-' if weights[j] < 0 else '+'} {size}{symbol}")
        return " ".join(parts).removeprefix("+ ") or "0"

    def _symbol(self, j: int, *, is_held: bool) -> str:
        name = self._instance.describe(j)
        letter, arguments = f"T_{{{j + 1}}}", ""
        if match := _INFORMATION.fullmatch(name):
            letter = f"I_{{f_{{{j + 1}}}}}" if match[3] else "I"
            arguments = rf"({match[1]};U \mid {match[2]})" if match[2] else f"({match[1]};U)"
        symbol, remark = letter + arguments, ""
        if is_held:
            symbol = rf"\tilde{{{letter[0]}}}{letter[1:]}{arguments}"
            remark = " with the beliefs held, which makes it linear (Lemma 1)"
        elif j in self._split:
            f = f"f_{{{j + 1}}}" if len(self._split) > 1 else "f"
            symbol = rf"\sum_{{y,u}} p(y)\, m_u\, {f}(W_{{yu}} / m_u)"
        fence = "`" * (name.count("`") + 1)
        self.legend[symbol] = f"- ${symbol}$ is {fence}{name}{fence}{remark}."
        return symbol
