import json
import tracemalloc

import numpy as np
import pytest

import privfair_cvx as pf
from privfair_cvx._base.records.values import from_json


def _unpacked(value):
    is_packed = "packed" in value and all(value["shape"])
    return from_json(value, np.ndarray).tolist() if is_packed else value


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """What `save` writes, with its arrays as lists so that a test can edit them."""
    path = tmp_path_factory.mktemp("saved") / "proof.json"

    def save(item, **options):
        pf.save(path, item, **options)
        return json.loads(path.read_text(), object_hook=_unpacked)

    return save


@pytest.fixture(scope="session")
def check(tmp_path_factory):
    """Verify a document. It stays in `check.path`."""

    def verify(document, **options):
        verify.path.write_text(json.dumps(document))
        return pf.verify(verify.path, **options)

    verify.path = tmp_path_factory.mktemp("edited") / "proof.json"
    return verify


@pytest.fixture(scope="session")
def tightened():
    """A copy of a document that claims a bound which is better `by` so much."""

    def tighten(document, by=1e-8):
        certificate = dict(document["certificate"])
        if document.get("program", {}).get("aim") == "minimize":
            certificate["lower_bound"] += by
        else:
            certificate["upper_bound"] -= by
        certificate["global_gap"] -= by
        return document | {"certificate": certificate}

    return tighten


@pytest.fixture(scope="session")
def peak_megabytes():
    """The most memory that a condition takes to evaluate. It must hold."""

    def measure(condition):
        tracemalloc.start()
        try:
            assert condition()
            return tracemalloc.get_traced_memory()[1] / 1e6
        finally:
            tracemalloc.stop()

    return measure
