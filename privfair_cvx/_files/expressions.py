"""A user's convex function as its saved record, and back."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from privfair_cvx._base.errors import unknown
from privfair_cvx._base.records import expressions as saved
from privfair_cvx._model.expressions.atoms import ATOMS
from privfair_cvx._model.expressions.expression import Expression, Layer


def expression_record(expression: Expression) -> saved.Expression:
    table = sparse.hstack([expression.inputs, expression.links], format="csr").tocoo()
    return saved.Expression(
        size=expression.inputs.shape[1] - 1,
        layers=[
            saved.Layer(layer.atom.name, layer.atom.number, layer.arity, layer.count)
            for layer in expression.layers
        ],
        entries=np.array([table.row, table.col, table.data]),
    )


def expression_from(name: str, record: saved.Expression) -> Expression:
    """A damaged record raises a ValueError. Whether it is convex is for the verifier to say."""
    for layer in record.layers:
        if layer.atom not in ATOMS:
            raise unknown("atom", layer.atom, ATOMS)
    layers = tuple(Layer(ATOMS[at.atom](at.number), at.arity, at.count) for at in record.layers)
    n_rows, start = 1 + sum(layer.arity * layer.count for layer in layers), record.size + 1
    row, column, weight = record.entries.reshape(3, -1)
    if n_rows > 1_000 * (1 + len(weight)):
        raise ValueError("a function has far more arguments than weights.")
    shape = n_rows, start + sum(layer.count for layer in layers)
    table = sparse.csr_array((weight, (row.astype(int), column.astype(int))), shape=shape)
    return Expression(name, layers, table[:, :start], table[:, start:])
