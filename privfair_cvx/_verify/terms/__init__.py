"""Each kind of term, derived afresh from its definition: its value, extremes and minorants."""

from collections.abc import Callable

from privfair_cvx._base.records import statements as saved
from privfair_cvx._verify.checks import Unverifiable
from privfair_cvx._verify.terms.accuracy import Accuracy
from privfair_cvx._verify.terms.expected import Expected
from privfair_cvx._verify.terms.information import Information
from privfair_cvx._verify.terms.ldp import ldp, lift
from privfair_cvx._verify.terms.named_codes import convex, distortion
from privfair_cvx._verify.terms.per_code import PerCode
from privfair_cvx._verify.terms.roles import Setting, Term
from privfair_cvx._verify.terms.sibson import MaximalLeakage, Sibson
from privfair_cvx._verify.terms.total_variation import TotalVariation

KINDS: dict[str, Callable[..., Term]] = {
    "accuracy": Accuracy,
    "convex": convex,
    "distortion": distortion,
    "information": Information,
    "expected": Expected,
    "ldp": ldp,
    "lift": lift,
    "per_code": lambda on, term: PerCode(term_of(term, on)),
    "maximal_leakage": MaximalLeakage,
    "sibson": Sibson,
    "total_variation": TotalVariation,
}


def term_of(record: saved.Term | saved.Inner, setting: Setting) -> Term:
    if record.kind not in KINDS:
        raise Unverifiable(f"the verifier has no formulas for the term {record.kind!r:.40}")
    return KINDS[record.kind](setting, **record.arguments)
