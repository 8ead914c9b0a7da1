"""`privfair transform`: release one code for each row of a table."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from typing import Any

from privfair_cvx._base.errors import InputError
from privfair_cvx._base.storage import read_bytes
from privfair_cvx._present.commands.problem_options import check_paths
from privfair_cvx._present.commands.table_options import (
    add_columns_argument,
    add_reading_arguments,
    find_columns,
    open_given,
    split,
)

HELP = "encode a table's rows with a model; they need no label and no sensitive columns"

_CODE, _MODEL = "code", "model"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument("model", help="a model file from `privfair fit`")
    parser.add_argument("data", help="the table to encode")
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="a .csv, .tsv, .parquet or .xlsx file"
    )
    add_columns_argument(parser, "--keep", "columns to copy beside the codes, unprotected")
    parser.add_argument(
        "--fingerprint", action="store_true", help="add a column that names the model"
    )
    group = parser.add_argument_group("releasing (default: fresh randomness from the system)")
    group.add_argument("--id", metavar="COL", help="with a key, one id always gets the same draw")
    group.add_argument("--key-file", metavar="FILE", help="a file that holds the secret key")
    group.add_argument(
        "--release-seed", type=int, metavar="N", help="predictable draws, for experiments only"
    )
    add_reading_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    """Stream the table through the model."""
    inputs = [arguments.model, arguments.data, arguments.key_file]
    check_paths(inputs=inputs, outputs=[arguments.output])
    if (arguments.id is None) != (arguments.key_file is None):
        raise InputError("A repeatable release needs both --id and --key-file.")
    if arguments.key_file is not None and arguments.release_seed is not None:
        raise InputError("--key-file fixes the draws by itself. Leave out --release-seed.")

    import numpy as np

    from privfair_cvx._encoder.quantise.quantising import Unseen
    from privfair_cvx._encoder.release.draws import Randomness, check_key
    from privfair_cvx._encoder.tables.columns import as_numpy
    from privfair_cvx._encoder.tables.writing import write_table
    from privfair_cvx._files.model_file import load_model

    key = None if arguments.id is None else check_key(read_bytes(arguments.key_file).strip())
    model = load_model(arguments.model)
    expected = [*model.features, *split(arguments.keep)]
    table = open_given(arguments.data, arguments, expected, model.names)
    features = [table.find(column.name) for column in model.quantiser.columns]
    kept = find_columns(table, arguments.keep)
    ids = [] if key is None else [table.find(arguments.id)]
    added = [_CODE, _MODEL] if arguments.fingerprint else [_CODE]
    if taken := [name for name in added if name in kept]:
        raise InputError(f"Cannot keep the column {taken[0]!r}: the output has its own. Rename it.")
    randomness, unseen, n_rows = Randomness(), Unseen(), 0

    def encoded() -> Iterator[list[Any]]:
        nonlocal n_rows
        # A model that reads no column still gives each row a code.
        for chunk in table.chunks([*features, *kept, *ids] or table.columns[:1]):
            n = len(next(iter(chunk.values())))
            symbols = unseen.symbols(model.quantiser, [table.column(chunk, f) for f in features], n)
            if key is None:
                uniforms = randomness.uniforms(n, arguments.release_seed)
            else:
                uniforms = model.keyed_uniforms(key, as_numpy(chunk[ids[0]]), symbols)
            n_rows += n
            marks = [np.full(n, model.fingerprint, object)] if arguments.fingerprint else []
            yield [*(chunk[name] for name in kept), model.release(symbols, uniforms), *marks]

    types = {name: own for name, own in table.arrow_types.items() if name in kept}
    write_table(arguments.output, [*kept, *added], encoded(), types | {_CODE: "int64"})
    unseen.report(model.quantiser)
    # Not on standard output, which may be where the codes went.
    done = f"Wrote {n_rows:,} codes to {arguments.output}, from the model {model.fingerprint}."
    print(done, file=sys.stderr)
    return 0
