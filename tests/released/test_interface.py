"""Each line of interface.txt is a name, an argument or a flag that the released manual shows.

Defaults, and whatever the manual leaves out, are free to change. New names need no record.
"""

import argparse
import dataclasses
import inspect
from pathlib import Path

import pytest

import privfair_cvx as pf
from privfair_cvx._present.commands.main import build_parser

RECORDED = set((Path(__file__).parent / "interface.txt").read_text(encoding="utf-8").splitlines())


def arguments(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters):
        yield f"{name}({parameter.name})"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{name}({parameter.name}) at {position}"


def members(name, cls):
    fields = {f.name for f in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    for member in fields.union(dir(cls)):
        yield f"{name}.{member}"
        if inspect.isroutine(item := getattr(cls, member, None)) and is_ours(item):
            yield from arguments(f"{name}.{member}", item)


def is_ours(item):
    return str(getattr(item, "__module__", None)).startswith("privfair_cvx")


def library(prefix, module):
    for short in module.__all__:
        name, item = prefix + short, getattr(module, short)
        yield name
        if inspect.ismodule(item):
            yield from library(f"{name}.", item)
        elif inspect.isclass(item) and issubclass(item, Exception):
            yield from (f"{name} is a {base.__name__}" for base in item.__mro__)
        elif callable(item):
            yield from arguments(name, item)


def classes(base=object):
    """Many types are only returned, so they are found by their names, wherever they live."""
    for cls in type.__subclasses__(base):
        if is_ours(cls):
            yield cls
        yield from classes(cls)


def commands():
    (group,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    for name, parser in group.choices.items():
        for action in parser._actions:
            for flag in action.option_strings or [action.dest.upper()]:
                yield f"privfair {name} {flag}"
                yield from (f"privfair {name} {flag} takes {c}" for c in action.choices or ())


def test_nothing_that_the_manual_shows_disappears_or_moves():
    lines = {*library("", pf), *commands()}
    rows, labels = [[0], [1]] * 20, [0, 1] * 20
    encoder = pf.PrivFairEncoder(alpha=0).fit(rows, labels)
    lines.update(f"PrivFairEncoder.{name}" for name in vars(encoder))
    pf.Problem(pf.Source([[[9, 1]], [[1, 9]]])).blocks()  # Its class is imported late.
    for cls in set(classes()):
        lines.update(members(cls.__name__, cls))
    assert RECORDED - lines == set()


@pytest.mark.parametrize(
    "privacy",
    "chi2 hellinger hockey_stick:2 js kl le_cam neyman power:1.5 reverse_kl tv".split(),  # noqa: SIM905
)
@pytest.mark.parametrize("fairness", ["demographic_parity", "equalized_odds"])
def test_each_divergence_and_notion_keeps_its_name(privacy, fairness):
    problem = pf.Problem(pf.Source([[[9, 1]], [[1, 9]]]), privacy=privacy, fairness=fairness)
    assert problem.evaluate([[1.0], [1.0]]).leakage == pytest.approx(0, abs=1e-12)
