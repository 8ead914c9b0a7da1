"""What a server needs: the meaning of each code, and nothing that reads a row or a group."""

from __future__ import annotations

from dataclasses import asdict

from privfair_cvx._encoder.export.layout import document_text
from privfair_cvx._encoder.release.decoding import best_actions
from privfair_cvx._encoder.release.model import Model

_SCOPE = (
    "ldp_epsilon and the promise are about one code of a person. Several codes of one person "
    "reveal more: k of them have k times ldp_epsilon, and the promise does not cover them."
)


def server_file(model: Model) -> str:
    """JSON in which `codes[u]` describes the code u."""
    decisions = model.amounts.means if model.amounts else [model.classes[s] for s in model.decoder]
    codes = [
        {"decision": decision, "probabilities": probabilities}
        for decision, probabilities in zip(decisions, model.class_given_code.tolist(), strict=True)
    ]
    if model.gains is not None:
        actions = best_actions(model.gains, model.class_given_code).tolist()
        codes = [code | {"action": action} for code, action in zip(codes, actions, strict=True)]
    return document_text(
        "server",
        {
            "fingerprint": model.fingerprint,
            "label": model.label,
            "classes": model.classes,
            "codes": codes,
            "ldp_epsilon": model.parameters["ldp_epsilon"],
            "promise": model.promise and asdict(model.promise) | {"text": str(model.promise)},
            "scope": _SCOPE,
        },
    )
