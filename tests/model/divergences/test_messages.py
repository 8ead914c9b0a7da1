"""Slips that a newcomer makes, and warnings that one could not act on."""

import warnings

import pytest

import privfair_cvx as pf


def test_another_letter_than_t_is_named_as_the_fault():
    with pytest.raises(pf.InputError, match="variable is t, and 'x'"):
        pf.divergence("x * log(x)")


def test_a_power_that_takes_many_cones_is_posed_without_a_warning():
    problem = pf.Problem(pf.datasets.make_slides_source(), privacy="power:2.75", beta=0.05)
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert problem.blocks().joint().is_dcp()
