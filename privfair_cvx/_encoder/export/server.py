"""What a server needs: the meaning of each code, and nothing that reads a row or a group."""

from __future__ import annotations

import numpy as np

from privfair_cvx._encoder.export.layout import document_text
from privfair_cvx._encoder.release.decoding import best_actions
from privfair_cvx._encoder.release.model import Model
from privfair_cvx._files.model_file import promise_fields


def server_file(model: Model) -> str:
    """JSON in which `codes[u]` describes the code u."""
    decisions = model.amounts.means if model.amounts else [model.classes[s] for s in model.decoder]
    codes = [
        {"decision": decision, "probabilities": probabilities}
        for decision, probabilities in zip(decisions, model.p_s_given_u.tolist(), strict=True)
    ]
    if isinstance(gains := model.settings.get("utility"), list):
        actions = best_actions(np.array(gains), model.p_s_given_u).tolist()
        codes = [code | {"action": action} for code, action in zip(codes, actions, strict=True)]
    return document_text(
        "server",
        {
            "fingerprint": model.fingerprint,
            "label": model.names.label,
            "classes": model.classes,
            "codes": codes,
            "ldp_epsilon": model.settings["ldp_epsilon"],
            "promise": promise_fields(model.promise),
        },
    )
