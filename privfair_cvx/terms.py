"""The terms that a `Program` is written in. They combine with `+`, `-`, `*`, `<=` and `>=`."""

import typing as _typing

from privfair_cvx._model.language.text import TERMS as _TERMS

__all__ = list(_TERMS)


def __getattr__(name: str) -> _typing.Any:
    if name not in _TERMS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _TERMS[name]


def __dir__() -> list[str]:
    return __all__
