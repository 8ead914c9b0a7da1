"""The stand-in for the example in Jin and Lai's slides."""

from __future__ import annotations

import numpy as np

from privfair_cvx._model.sources.source import Source


def slides_source() -> Source:
    """Three equally likely classes, two groups with p(z) = (1/4, 3/4), and nine symbols.

    The slides give their conditionals only as a figure, which we do not have. In this stand-in,
    p(y|s,z) is a bell of width 1.2 centred on 1 + 2s + 2z.

    Returns:
        A source with the axes S, Z and Y.

    Examples:
        >>> import privfair_cvx as pf
        >>> pf.datasets.make_slides_source()
        Source(3 classes, 2 groups, 9 symbols)

    References:
        Jin and Lai, "Privacy Protection in Learning Fair Representations" (2022).
    """
    s, z, y = np.ogrid[:3, :2, :9]
    bell = np.exp(-((y - 1 - 2 * s - 2 * z) ** 2) / (2 * 1.2**2))
    return Source.from_conditionals(
        np.full(3, 1 / 3), [1 / 4, 3 / 4], bell / bell.sum(axis=2, keepdims=True)
    )
