"""Saving and loading: versioned JSON, written atomically."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from privfair_cvx._base.errors import InputError
from privfair_cvx._base.storage import PathLike, read_document, write_document
from privfair_cvx._files import documents
from privfair_cvx._model.divergences.fdivergence import CUSTOM, FDivergence
from privfair_cvx._model.language.results import Certificate, Result
from privfair_cvx._solve.frontier.curve import Curve
from privfair_cvx._solve.frontier.points import Frontier

_RATIOS = np.geomspace(0.01, 100, 41)  # Where two f's are compared.


def save(path: PathLike, item: Any, *, certificate: Certificate | None = None) -> None:
    """Write a result, a certificate, a frontier, a curve, an encoder or a classifier as JSON.

    All but a model's file hold the source, and so the training counts.

    Args:
        path: Replaced only once the new file is whole.
        item: What to save.
        certificate: For a result, the proof to store with it. The default is its own, if any.

    Examples:
        >>> import privfair_cvx as pf
        >>> problem = pf.Problem(pf.Source([[[0.45, 0.05]], [[0.05, 0.45]]]), beta=0.5)
        >>> pf.save("proof.json", problem.solve())
        >>> pf.verify("proof.json").optimal
        True
    """
    if certificate is not None and not (
        isinstance(item, Result) and isinstance(certificate, Certificate)
    ):
        raise InputError(
            "certificate= takes a Certificate, and goes with a Result. For an encoder, save "
            "encoder.result_ with encoder.certificate_ to a file of its own."
        )
    if isinstance(item, Result):
        kind, body = "result", documents.result_document(_with(item, certificate))
    elif isinstance(item, Certificate):
        kind, body = "certificate", documents.certificate_document(item)
    elif isinstance(item, Curve):
        kind, body = "curve", documents.curve_document(item)
    elif isinstance(item, Frontier):
        kind, body = "frontier", documents.frontier_document(item)
    else:
        return _save_encoder(path, item)
    return write_document(path, kind, body)


def _with(result: Result, certificate: Certificate | None) -> Result:
    if certificate is None:
        return result
    if not (
        np.array_equal(certificate.channel, result.channel)
        and documents.problem_document(certificate.problem)
        == documents.problem_document(result.problem)
    ):
        raise InputError("The certificate is for another channel or problem than the result.")
    if result.status == "optimal" and not certificate.optimal:
        result = replace(result, status="converged", message=certificate.message)
    return replace(result, certificate=certificate)


def _save_encoder(path: PathLike, item: Any) -> None:
    from privfair_cvx._encoder.classifier import model_in
    from privfair_cvx._files.model_file import save_model

    refusal = (
        f"Cannot save a {type(item).__name__}. The call is save(path, item), where item is a "
        "Result, a Certificate, a Frontier, or a fitted PrivFairEncoder or PrivFairClassifier."
    )
    save_model(path, model_in(item, refusal))


def load(path: PathLike, *, privacy: FDivergence | None = None) -> Any:
    """Read back what `save` or a command wrote. Loading checks no proof: `verify` does.

    A global gap above 1e-6 never loads as optimal, whatever tolerance the file states.

    Args:
        path: The file.
        privacy: Your own divergence, if the file does not hold it and you mean to solve again.

    Returns:
        A `Result`, a `Certificate`, a `Frontier`, or a fitted encoder or classifier.

    Examples:
        >>> import privfair_cvx as pf
        >>> problem = pf.Problem(pf.Source([[[0.45, 0.05]], [[0.05, 0.45]]]), beta=0.5)
        >>> pf.save("result.json", problem.solve())
        >>> result = pf.load("result.json")
        >>> result.problem.beta, round(result.objective, 4)
        (0.5, 0.0409)
    """
    document = read_document(path)
    if document.get("kind") == "model":
        from privfair_cvx._encoder.classifier import estimator_of
        from privfair_cvx._files.model_file import model_from_document

        return estimator_of(model_from_document(document, path))
    item = documents.from_document(document, path, privacy)
    if privacy is not None:
        parts = [point.result for point in item] if isinstance(item, Frontier) else [item]
        if not all(_was_solved_with(privacy, part) for part in parts if part):
            raise InputError(f"privacy= is not the divergence that {path} was solved with.")
    return item


def _was_solved_with(privacy: FDivergence, part: Result | Certificate) -> bool:
    """A saved f is compared with `privacy`. For an absent one, the saved figures must come out."""
    arguments = [a for term in part.problem.program._terms for a in term._arguments().values()]
    own = [
        f for f in arguments if isinstance(f, FDivergence) and (f.name == CUSTOM or f is privacy)
    ]
    if not any(f is privacy for f in own):
        return not own or any(np.allclose(f(_RATIOS), privacy(_RATIOS), rtol=1e-8) for f in own)
    if part.channel is None:
        return True
    figures = vars(part.problem.evaluate(part.channel))
    found = figures.pop("values", {}) | figures
    saved = getattr(part, "values", {}) | {"objective": part.objective}
    shared = saved.keys() & found.keys()
    return all(np.isclose(found[name], saved[name], rtol=1e-8, atol=1e-10) for name in shared)
