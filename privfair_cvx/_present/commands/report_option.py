"""The flag --report, shared by the commands that write one."""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from privfair_cvx._base.errors import PrivFairWarning, optional_import


def add_report_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", metavar="FILE", help="also write a page of HTML for a reviewer")


def check_report(arguments: argparse.Namespace) -> None:
    """Refuse a report that cannot be drawn, before the work that it would describe."""
    if arguments.report is not None:
        optional_import("matplotlib.figure", "plot", "--report")


@contextmanager
def noting() -> Iterator[list[str]]:
    """Keep the text of each of our own warnings, so that a report can repeat it.

    Of one that names a few people, the text without their names is kept.
    """
    notes: list[str] = []
    shown: set[str] = set()
    show = warnings.showwarning

    def keep(message: Warning | str, *details: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            show(message, *details)
            if isinstance(message, PrivFairWarning):
                notes.append(getattr(message, "anonymous", str(message)))

    with warnings.catch_warnings():
        warnings.showwarning = keep  # type: ignore[assignment]
        yield notes
