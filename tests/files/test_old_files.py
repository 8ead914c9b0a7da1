"""Every file that a release saved still opens. Each sample was written by that release."""

import json
from pathlib import Path

import numpy as np
import pytest
from known import binary_symmetric

import privfair_cvx as pf

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.mark.parametrize("kind", ["result", "certificate", "frontier"])
@pytest.mark.parametrize(
    ("version", "claim"), [(1, "ok"), (2, "optimal"), (3, "optimal"), (4, "optimal")]
)
def test_each_format_version_opens_and_verifies(kind, version, claim):
    path = SAMPLES / f"{kind}-v{version}.json"
    assert json.loads(path.read_text())["format_version"] == version
    item = pf.load(path)
    item = item[0].result if kind == "frontier" else item
    assert item.objective == pytest.approx(0.1610055107, abs=1e-6)
    assert item.problem.evaluate(item.channel).objective == pytest.approx(item.objective, abs=1e-12)
    assert getattr(pf.verify(path), claim)


def test_the_result_of_format_version_1_loads_whole():
    result = pf.load(SAMPLES / "result-v1.json")
    problem, certificate = result.problem, result.certificate
    np.testing.assert_allclose(problem.source.joint, binary_symmetric().joint, atol=1e-16)
    assert (problem.alpha, problem.beta, problem.n_codes, problem.floor) == (3, 0.3, 2, 1e-9)
    assert (problem.privacy, problem.fairness) == ("kl", "demographic_parity")
    assert result.channel[0].tolist() == [0.9969345641100519, 0.0030654358899481486]
    assert (result.objective, result.utility) == (0.1610055082563643, 0.36271350540793934)
    assert (result.leakage, result.unfairness) == (0.6723599905052501, 0)
    assert (result.method, result.status, result.collapsed) == ("admm", "converged", False)
    assert (len(result.history), result.history[0].leakage) == (5, 0.368064207168497)
    assert [block.name for block in result.blocks] == ["row 0", "row 1", "marginal"]
    assert result.blocks[0].dual_bound == 0.09601905454868273
    assert (certificate.upper_bound, certificate.tolerance) == (0.16205148705864986, 1e-4)
    assert certificate.stationarity_gap == 1.9306997477319424e-06
    assert (certificate.optimal, certificate.limited, certificate.n_cells) == (False, True, 32)


def test_the_certificate_and_frontier_of_format_version_1_load_whole():
    certificate = pf.load(SAMPLES / "certificate-v1.json")
    assert (certificate.objective, certificate.feasible) == (0.16100551073156852, True)
    assert certificate.global_gap == 0.0010459763270831979
    front = pf.load(SAMPLES / "frontier-v1.json")
    assert [point.settings for point in front] == [{"beta": 0.3}, {"beta": 0.7}]
    assert [point.result.problem.beta for point in front] == [0.3, 0.7]
    assert (front[0].result.utility, front[0].result.method) == (0.3627256689051972, "joint")


@pytest.mark.parametrize(
    ("kind", "gap"),
    [("result", 0.0010459788022853522), ("certificate", 0.0010459763270832811), ("frontier", None)],
)
def test_format_version_1_verifies_as_it_did_and_after_saving_again(kind, gap, tmp_path):
    sample, again = SAMPLES / f"{kind}-v1.json", tmp_path / "again.json"
    pf.save(again, pf.load(sample))
    assert json.loads(again.read_text())["format_version"] == 4
    for found in map(pf.verify, (sample, again)):
        assert (found.ok, found.optimal, found.failed) == (True, False, None)
        assert found.global_gap == pytest.approx(gap, abs=1e-11)
