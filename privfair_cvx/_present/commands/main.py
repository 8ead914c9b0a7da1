"""The entry point: builds the parser, runs one command, and turns errors into one line."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from privfair_cvx import __version__
from privfair_cvx._base.errors import PrivFairError, PrivFairWarning, unknown

# Each is a module beside this one with HELP, add_arguments(parser) and run(arguments). They
# import nothing heavy outside run(), so that --help answers at once.
COMMANDS = [
    "demo",
    "solve",
    "fit",
    "transform",
    "audit",
    "export",
    "frontier",
    "verify",
    "notebooks",
]

BAD_INPUT = 2
INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"privfair: error: {message} (see {self.prog} --help)\n")


def build_parser() -> argparse.ArgumentParser:
    """The parser of every command. Flags cannot be abbreviated, so new ones break no script."""
    parser = _Parser(
        prog="privfair",
        description="Turn data into a short code that tells a label, while it keeps the data "
        "private and treats groups alike. Prove that no other code does better.",
        epilog="Start with `privfair demo`. `privfair COMMAND --help` lists a command's flags.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"privfair {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"{__package__}.{name}")
        sentence = f"{module.HELP[0].upper()}{module.HELP[1:]}."
        command = commands.add_parser(
            name, help=module.HELP, description=sentence, allow_abbrev=False
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def _say(kind: str, message: object) -> None:
    print(f"privfair: {kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _say("note", message)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    words = sys.argv[1:] if argv is None else list(argv)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # A console may not know a column's name.
    try:
        if words and not words[0].startswith("-") and words[0] not in COMMANDS:
            raise unknown("command", words[0], COMMANDS)
        arguments = build_parser().parse_args(words or ["--help"])
        with warnings.catch_warnings():
            warnings.simplefilter("default", PrivFairWarning)
            warnings.showwarning = _show_warning
            return arguments.run(arguments)
    except BrokenPipeError:
        # The reader has left; keep the interpreter's last flush from complaining about it.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except PrivFairError as error:
        _say("error", error)
        return BAD_INPUT
    except OSError as error:
        _say("error", f"{error.filename}: {error.strerror}." if error.filename else error)
        return BAD_INPUT
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return INTERRUPTED
