"""A divergence's f from its text, such as `t * log(t) + 0.5 * chi2`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from privfair_cvx._base.errors import InputError
from privfair_cvx._model.expressions.parser import Scope
from privfair_cvx._model.expressions.trees import Symbolic, Tree, atom, tree_in

# Gives the tree of a divergence from its name and its parameter, or None if there is no such name.
Lookup = Callable[[str, float | None], Tree | None]


def read_formula(text: str, lookup: Lookup = lambda *_: None) -> Tree:
    return _RatioScope(lookup).read(text)


class _RatioScope(Scope):
    """The names are t, `inverse_ratio`, and the built-in divergences."""

    what = "a formula in t"
    example = "2 * t * log(t) + abs(t - 1)."
    max_parts = 200

    def __init__(self, lookup: Lookup) -> None:
        self._lookup, self._t = lookup, Symbolic("t")

    def finished(self, value: Any) -> Tree:
        return tree_in(value)

    def named(self, name: str, arguments: list[Any]) -> Any:
        if name == "t" and arguments:
            raise InputError("t is not a function. Write a product with its sign: t * (t - 1).")
        if name == "t":
            return self._t
        if name == "inverse_ratio":
            return Symbolic(atom(name, *map(tree_in, arguments)))
        if len(arguments) < 2 and (tree := self._lookup(name, *(arguments or [None]))) is not None:
            return Symbolic(tree)
        if len(name) == 1 and not arguments:
            raise InputError(f"A formula's variable is t, and {name!r} is not known.")
        return super().named(name, arguments)
