"""The flags that say how to read a table, and what each column is for."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from privfair_cvx._base.errors import InputError

if TYPE_CHECKING:
    from privfair_cvx._encoder.release.model import Names
    from privfair_cvx._encoder.tables.batches import Batch, Batches
    from privfair_cvx._encoder.tables.reading import Table
    from privfair_cvx._model.sources.source import Source

_QUANTISING = ("quantiser", "n_bins", "n_symbols", "min_count")


def add_columns_argument(group: Any, flag: str, help: str, *, required: bool = False) -> None:
    """A flag that takes column names, separated by commas or by repeating the flag."""
    group.add_argument(flag, action="append", metavar="A,B", required=required, help=help)


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    """Flags for what cannot always be detected in a file."""
    group = parser.add_argument_group("reading the table (detected unless given)")
    add_columns_argument(group, "--names", "names for the columns of a file with no header")
    group.add_argument("--separator", metavar="CHAR", help="one character, tab or space")
    group.add_argument("--encoding", metavar="NAME", help="such as utf-8 or cp1252")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="a point or a comma")
    group.add_argument("--sheet", metavar="NAME", help="the sheet of an Excel workbook")
    add_columns_argument(
        group, "--categorical", "columns of codes, such as postcodes, to take as written"
    )


def add_role_arguments(parser: argparse.ArgumentParser, *, required: bool) -> Any:
    """Flags for the label, the groups, the people and the weights. Returns their group."""
    group = parser.add_argument_group("columns")
    group.add_argument("--label", metavar="COL", required=required, help="the column to predict")
    sensitive = "the columns of the groups to treat alike; several form their intersections"
    add_columns_argument(group, "--sensitive", sensitive)
    group.add_argument("--id", metavar="COL", help="the person of each row, if some have several")
    group.add_argument("--sample-weight", metavar="COL", help="each row's weight")
    group.add_argument("--counts", metavar="COL", help="how many people each row stands for")
    group.add_argument(
        "--independent-rows",
        action="store_true",
        help="each row is another person, although the groups come in runs",
    )
    return group


def add_table_arguments(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    """Every flag that turns a table into a source."""
    group = add_role_arguments(parser, required=required)
    add_columns_argument(group, "--features", "the columns to encode (default: all others)")
    add_columns_argument(group, "--exclude", "columns to leave out of the features")
    add_columns_argument(group, "--ordinary-features", "features that look like ids and are not")
    add_reading_arguments(parser)
    group = parser.add_argument_group(
        "sorting rows into symbols (chosen from the table unless given)"
    )
    group.add_argument(
        "--quantiser",
        metavar="NAME",
        help="auto (default), cells (combinations of values) or scores (clusters of predictions)",
    )
    for flag, name, help in [
        ("--bins", "n_bins", "the most bins of a numeric column"),
        ("--symbols", "n_symbols", "the most symbols, under --quantiser scores"),
        ("--min-count", "min_count", "the fewest rows of a symbol; rarer ones are pooled"),
    ]:
        group.add_argument(flag, dest=name, type=int, metavar="N", help=help)


def quantising_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    """The quantising flags that were given, under the encoder's names."""
    given = {name: getattr(arguments, name) for name in _QUANTISING}
    given["ordinary_features"] = split(arguments.ordinary_features) or None
    return {name: value for name, value in given.items() if value is not None}


def split(flags: Sequence[str] | None, whole: Sequence[str] = ()) -> list[str]:
    """The names in a list flag. One of the `whole` names may hold a comma."""
    parts = ([flag] if flag in whole else flag.split(",") for flag in flags or ())
    return [name.strip() for names in parts for name in names if name.strip()]


def find_columns(table: Table, flags: Sequence[str] | None) -> list[str]:
    """The table's columns that a list flag names."""
    return list(dict.fromkeys(table.find(name) for name in split(flags, table.columns)))


def open_given(
    path: str, arguments: argparse.Namespace, expected: Sequence[str], usual: Sequence[str] = ()
) -> Table:
    """Open a table as the reading flags say. `usual` names the columns if it has no header."""
    from privfair_cvx._encoder.tables.reading import ReadOptions, open_table

    options = ReadOptions(
        names=split(arguments.names),
        separator=arguments.separator,
        encoding=arguments.encoding,
        decimal=arguments.decimal,
        sheet=arguments.sheet,
    )
    table = open_table(path, options, expected=expected, usual_names=usual)
    table.categorical.update(find_columns(table, arguments.categorical))
    return table


def labelled_batches(
    table: Table,
    features: Sequence[str],
    label: str | None,
    sensitive: Sequence[str],
    arguments: argparse.Namespace,
) -> Batches:
    """A table's rows, a chunk at a time. With no `label`, each row's is missing."""
    import numpy as np

    from privfair_cvx._encoder.tables.batches import Batch, weighting_of, weights_of
    from privfair_cvx._encoder.tables.columns import Column
    from privfair_cvx._encoder.tables.people import Ids

    weighting, ids = weighting_of(arguments.sample_weight, arguments.counts, arguments.id), Ids()
    weight, person = _about_rows(table, arguments)

    def read() -> Iterator[Batch]:
        for chunk in table.chunks([*features, *sensitive, *filter(None, [label, weight, person])]):
            columns = {name: table.column(chunk, name) for name in chunk}
            n_rows = len(next(iter(columns.values())))
            yield Batch(
                [columns[name] for name in features],
                columns[label] if label else Column.of("", np.full(n_rows, np.nan)),
                [columns[name] for name in sensitive],
                weights_of(columns[weight], weighting) if weight else np.ones(n_rows),
                weighting,
                ids.people(columns[person]) if person else None,
            )

    return read


def _about_rows(table: Table, arguments: argparse.Namespace) -> list[str | None]:
    """The table's columns of weights and of ids, or None for one that it is not said to have."""
    given = arguments.sample_weight or arguments.counts, arguments.id
    return [table.find(name) if name else None for name in given]


def training_table(
    path: str, arguments: argparse.Namespace, *, needs_groups: bool = True
) -> tuple[Batches, Names]:
    """The rows to fit on, and the names of their columns."""
    from privfair_cvx._encoder.release.model import Names
    from privfair_cvx._encoder.tables.limits import check_features

    if not arguments.label or (needs_groups and not split(arguments.sensitive)):
        raise InputError(
            "A table needs --label and --sensitive. A fit that asks only for privacy, as with "
            "--ldp-epsilon, can do without --sensitive."
        )
    expected = [arguments.label, *split(arguments.sensitive), *split(arguments.features)]
    table = open_given(path, arguments, expected)
    label, sensitive = table.find(arguments.label), find_columns(table, arguments.sensitive)
    weight, person = _about_rows(table, arguments)
    others = [name for name in table.columns if name not in (label, weight, *sensitive)]
    excluded = [*find_columns(table, arguments.exclude), person]
    chosen = find_columns(table, arguments.features) if arguments.features else others
    features = [name for name in chosen if name not in excluded]
    if not features:
        raise InputError(f"{path} has no column left to encode. Name some with --features.")
    check_features(len(features))
    if label in sensitive:
        raise InputError(f"{label!r} cannot be both the label and sensitive.")
    declared = tuple(name for name in (label, *sensitive) if name in table.categorical)
    headerless = tuple(split(arguments.names))
    names = Names(tuple(features), True, label, tuple(sensitive), headerless, declared)
    return labelled_batches(table, features, label, sensitive, arguments), names


def source_from_table(path: str, arguments: argparse.Namespace) -> Source:
    """The source that `fit` would solve for. It follows --fairness and --seed, if there are any."""
    from privfair_cvx._encoder.quantise.quantising import Quantising, quantise
    from privfair_cvx._encoder.tables.people import as_fitted

    settings = Quantising(
        **quantising_flags(arguments),
        jointly=getattr(arguments, "fairness", None) == "equalized_odds",
        seed=getattr(arguments, "seed", None) or 0,
    )
    batches, _ = training_table(path, arguments)
    return quantise(as_fitted(batches), settings).source
