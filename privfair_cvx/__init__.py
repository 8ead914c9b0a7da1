"""Private and fair representations by convex programming, with proofs of global optimality.

Names load on first use, so that importing the package costs nothing and the verifier runs
without CVXPY.
"""

import importlib as _importlib
import typing as _typing

__version__ = "0.1.0"

_HOMES = {
    "_core.errors": ["InputError", "PrivFairError", "PrivFairWarning", "SolverError"],
    "_core.source": ["Source"],
    "_core.fdivergence": ["FDivergence"],
    "_core.divergences": ["divergence"],
    "_core.results": ["Certificate", "Result"],
    "_methods.settings": ["ADMM", "Global", "Gradient", "Joint", "Newton"],
    "_problem": ["Problem"],
    "_applications.encoder": ["PrivFairEncoder"],
    "_applications.files": ["load", "save"],
    "_applications.sweep": ["frontier"],
    "_applications.frontiers": ["Frontier"],
    "_applications.profile": ["leakage_profile"],
    "_verifier.verify": ["verify"],
}
_SUBMODULES = ["datasets", "plots"]


def __getattr__(name: str) -> _typing.Any:
    if name in _SUBMODULES:
        return _importlib.import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(_importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
