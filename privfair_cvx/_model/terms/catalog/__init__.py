"""The terms, one to a file. Each file here is loaded, and a term in it joins `KINDS`."""

import importlib
import pkgutil

from privfair_cvx._model.terms.algebra import Term

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

KINDS: dict[str, type[Term]] = {
    kind.__name__: kind
    for kind in sorted(Term.__subclasses__(), key=lambda kind: kind.__name__)
    if kind.__module__.startswith(f"{__name__}.")
}
