"""The public interface only grows. Each line of each interface*.txt is a promise.

Run this file as a script to print what is not recorded yet, and add that to the newest record.
"""

import argparse
import dataclasses
import inspect
from pathlib import Path

import privfair_cvx as pf
from privfair_cvx._blocks.blocks import Blocks
from privfair_cvx._encoder.audit.checks import BudgetCheck
from privfair_cvx._encoder.audit.frontier import HeldOutFrontier
from privfair_cvx._encoder.audit.results import AttributeAudit, Audit, GroupAudit
from privfair_cvx._encoder.release.model import Promise
from privfair_cvx._model.divergences.built_in import FAMILIES, FIXED
from privfair_cvx._model.language.profile import LeakageProfile
from privfair_cvx._model.language.results import BlockCertificate, Evaluation, Terms
from privfair_cvx._model.terms.algebra import Constraint
from privfair_cvx._present.commands.main import build_parser
from privfair_cvx._solve.frontier.points import Point
from privfair_cvx._solve.local.settings import METHODS
from privfair_cvx._solve.problem import NOTIONS
from privfair_cvx._verify.verify import Verification

RECORDED = {
    line
    for record in Path(__file__).parent.glob("interface*.txt")
    for line in record.read_text(encoding="utf-8").splitlines()
}
# Users get these, and never build them.
RETURNED = [Audit, Blocks, BlockCertificate, LeakageProfile, Point, Terms, Verification]
RETURNED += [BudgetCheck, Constraint, Evaluation, Promise]
RETURNED += [AttributeAudit, HeldOutFrontier]
RETURNED += [GroupAudit, pf.Certificate, pf.Frontier, pf.Result]


def arguments(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters):
        place = "" if parameter.kind is parameter.KEYWORD_ONLY else f" at {position}"
        need = " required" if parameter.default is parameter.empty else ""
        yield f"{name}({parameter.name}){place}{need}"
        if not need:
            yield f"{name}({parameter.name}) = {parameter.default!r}"


def members(name, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("privfair_cvx")]
    fields = {f.name for f in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    for member in fields.union(*(vars(base) for base in ours)):
        if not member.startswith(("_", "set_")):  # scikit-learn writes the set_ methods.
            yield f"{name}.{member}"
            item = None if member in fields else getattr(cls, member)
            if inspect.isroutine(item) and callable(item):
                yield from arguments(f"{name}.{member}", getattr(cls, member))


def library(prefix, module):
    for short in module.__all__:
        name, item = prefix + short, getattr(module, short)
        yield name
        if inspect.ismodule(item):
            yield from library(f"{name}.", item)
        elif inspect.isfunction(item):
            yield from arguments(name, item)
        elif isinstance(item, float):
            continue
        elif issubclass(item, Exception):
            yield from (f"{name} is a {base.__name__}" for base in item.__mro__[1:-1])
        elif item not in RETURNED:
            yield from arguments(name, item)
            yield from members(name, item)


def commands():
    (group,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    for name, parser in group.choices.items():
        for action in parser._actions:
            for flag in action.option_strings or [action.dest.upper()]:
                yield f"privfair {name} {flag}" + (" required" if action.required else "")
                yield from (f"privfair {name} {flag} takes {c}" for c in action.choices or ())
                if not action.required and action.default is not argparse.SUPPRESS:
                    yield f"privfair {name} {flag} = {action.default!r}"


def interface():
    lines = {*library("", pf), *commands()}
    encoder = pf.PrivFairEncoder(alpha=0).fit([[0], [1]] * 20, [0, 1] * 20)
    lines.update(f"PrivFairEncoder.{name}" for name in vars(encoder) if name[0] != "_")
    for cls in RETURNED:
        lines.update(members(cls.__name__, cls))
    for option, names in (
        ("privacy", FIXED | FAMILIES),
        ("fairness", NOTIONS),
        ("method", METHODS),
    ):
        lines.update(f"{option}={name}" for name in names)
    return lines


def test_nothing_public_disappears_or_moves():
    now = interface()  # An argument that was required may become optional.
    assert {line for line in RECORDED - now if line.removesuffix(" required") not in now} == set()


def test_nothing_becomes_public_unrecorded():
    assert interface() - RECORDED == set()


if __name__ == "__main__":
    print("\n".join(sorted(interface() - RECORDED)))
