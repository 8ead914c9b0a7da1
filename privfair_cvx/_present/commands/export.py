"""`privfair export`: write a model for a device, or for the server."""

from __future__ import annotations

import argparse
import sys

HELP = "write a model as Python or C for a device, or as the codes' meanings for a server"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument("model", help="a model file from `privfair fit`")
    parser.add_argument(
        "--to",
        required=True,
        choices=["python", "c", "server", "vectors"],
        help="a Python module or a C99 header that encodes rows; JSON that only decodes; "
        "or JSON test vectors for a port",
    )
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the file to write")


def run(arguments: argparse.Namespace) -> int:
    """Check the model, and write the file."""
    from privfair_cvx._files.exporting import export

    export(arguments.output, arguments.model, to=arguments.to)
    # Not on standard output, which may be where the file went.
    print(f"Wrote {arguments.output}.", file=sys.stderr)
    return 0
