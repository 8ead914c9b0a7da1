import numpy as np
import pytest
from known import binary_entropy

import privfair_cvx as pf


def test_randomized_response_on_a_fair_bit():
    joint = np.einsum("zy,sy->szy", [[0.4, 0.2], [0.1, 0.3]], np.eye(2))
    profile = pf.leakage_profile(pf.Source(joint), [[0.8, 0.2], [0.2, 0.8]])
    assert profile.f_information["kl"] == pytest.approx(np.log(2) - binary_entropy(0.2))
    assert profile.f_information["tv"] == pytest.approx(0.3)
    assert profile.f_information["chi2"] == pytest.approx(0.36)
    assert profile.maximal_leakage == pytest.approx(np.log(1.6))
    assert profile.ldp_epsilon == pytest.approx(np.log(4))
    assert (profile.guess_y_before, profile.guess_y_after) == pytest.approx((0.5, 0.8))
    assert (profile.guess_z_before, profile.guess_z_after) == pytest.approx((0.6, 0.36 + 0.26))
    assert "LDP epsilon      2 bits" in profile.summary(unit="bits")


def test_a_copy_of_y_has_no_differential_privacy():
    profile = pf.leakage_profile(pf.Source(np.ones((2, 1, 4))), np.eye(4))
    assert profile.ldp_epsilon == profile.f_information["reverse_kl"] == np.inf
    assert profile.maximal_leakage == pytest.approx(np.log(4))
