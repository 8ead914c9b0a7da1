"""Private and fair representations by convex programming, with proofs of global optimality.

Names load on first use, so that importing the package costs nothing and the verifier runs
without CVXPY. Whatever is not listed in `__all__` is internal.
"""

import importlib as _importlib
import typing as _typing

__version__ = "0.4.0"

__all__ = [
    "ADMM",
    "BIT",
    "Certificate",
    "FDivergence",
    "Frontier",
    "Global",
    "Gradient",
    "InputError",
    "Joint",
    "Newton",
    "PrivFairClassifier",
    "PrivFairEncoder",
    "PrivFairError",
    "PrivFairWarning",
    "Problem",
    "Program",
    "Result",
    "SolverError",
    "Source",
    "check_optimality",
    "datasets",
    "divergence",
    "export",
    "frontier",
    "leakage_profile",
    "load",
    "plots",
    "save",
    "terms",
    "verify",
]

_HOMES = {
    "_blocks.optimality": ["check_optimality"],
    "_encoder.classifier": ["PrivFairClassifier"],
    "_encoder.estimator": ["PrivFairEncoder"],
    "_files.exporting": ["export"],
    "_files.saving": ["load", "save"],
    "_solve.frontier.points": ["Frontier"],
    "_model.language.profile": ["leakage_profile"],
    "_files.sweeps": ["frontier"],
    "_model.divergences.built_in": ["divergence"],
    "_base.errors": ["InputError", "PrivFairError", "PrivFairWarning", "SolverError"],
    "_base.units": ["BIT"],
    "_model.divergences.fdivergence": ["FDivergence"],
    "_model.language.results": ["Certificate", "Result"],
    "_model.sources.source": ["Source"],
    "_solve.local.settings": ["ADMM", "Global", "Gradient", "Joint", "Newton"],
    "_solve.problem": ["Problem"],
    "_solve.program": ["Program"],
    "_verify.verify": ["verify"],
}

if _typing.TYPE_CHECKING:
    from privfair_cvx import datasets, plots, terms
    from privfair_cvx._base.errors import InputError, PrivFairError, PrivFairWarning, SolverError
    from privfair_cvx._base.units import BIT
    from privfair_cvx._blocks.optimality import check_optimality
    from privfair_cvx._encoder.classifier import PrivFairClassifier
    from privfair_cvx._encoder.estimator import PrivFairEncoder
    from privfair_cvx._files.exporting import export
    from privfair_cvx._files.saving import load, save
    from privfair_cvx._files.sweeps import frontier
    from privfair_cvx._model.divergences.built_in import divergence
    from privfair_cvx._model.divergences.fdivergence import FDivergence
    from privfair_cvx._model.language.profile import leakage_profile
    from privfair_cvx._model.language.results import Certificate, Result
    from privfair_cvx._model.sources.source import Source
    from privfair_cvx._solve.frontier.points import Frontier
    from privfair_cvx._solve.local.settings import ADMM, Global, Gradient, Joint, Newton
    from privfair_cvx._solve.problem import Problem
    from privfair_cvx._solve.program import Program
    from privfair_cvx._verify.verify import verify
else:

    def __getattr__(name: str) -> _typing.Any:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(_importlib.import_module(f"{__name__}.{home}"), name)
        if name in __all__:
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
