"""A problem or a program, declared by hand in a TOML or JSON file, or by flags."""

from __future__ import annotations

import ast
import json
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from privfair_cvx._base.errors import InputError, unknown
from privfair_cvx._base.storage import FORMAT, PathLike, read_bytes
from privfair_cvx._model.language.statement import require_distinct_names
from privfair_cvx._model.language.text import (
    CONSTANTS,
    TERMS,
    names_outside_terms,
    read_constraint,
    read_objective,
    split_name,
    syntax_tree,
)
from privfair_cvx._model.sources.source import Source, name_axes
from privfair_cvx._model.terms.algebra import as_real, named
from privfair_cvx._solve.local.settings import METHODS
from privfair_cvx._solve.problem import Problem
from privfair_cvx._solve.program import Program

_AIMS = ["maximize", "minimize"]
_PROGRAM_KEYS = [*_AIMS, "subject_to", "numbers"]
_SHARED_KEYS = ["source", "n_codes", "floor"]
_PRESET_KEYS = [field.name for field in fields(Problem) if field.name not in _SHARED_KEYS]
_SOLVE_KEYS = ["method", "seed", "start", "restarts"]
_FRONTIER_KEYS = ["sweep", "curve"]
_KEYS = [*_SHARED_KEYS, *_PRESET_KEYS, *_PROGRAM_KEYS, *_SOLVE_KEYS, *_FRONTIER_KEYS]
_CONDITIONALS = ["p_s", "p_z", "p_y_given_sz"]


@dataclass(frozen=True)
class ProgramText:
    """A program whose text may name numbers. Calling it with their values gives the `Program`.

    Attributes:
        aims: The text of `maximize` or of `minimize`, by that key.
        constraints: The name of each, if it has one, and its text.
        numbers: The values that a call does not give. One may be a text, such as a divergence.
        shared: The other arguments of `Program`.
    """

    aims: dict[str, str]
    constraints: list[tuple[str | None, str]]
    numbers: dict[str, float | str]
    shared: dict[str, Any]

    def __call__(self, /, **swept: float | str) -> Program:
        numbers = self.numbers | swept
        aim: Any = {name: read_objective(text, numbers) for name, text in self.aims.items()}
        constraints = [
            named(read_constraint(text, numbers), name) for name, text in self.constraints
        ]
        return Program(**self.shared, **aim, subject_to=constraints)

    def check_names(self, swept: Iterable[str] = ()) -> None:
        """Refuse to sweep a number that the text never names, and a name that has no number."""
        trees = [syntax_tree(text) for _, text in (*self.aims.items(), *self.constraints)]
        used = {n.id for tree in trees for n in ast.walk(tree) if isinstance(n, ast.Name)}
        for name in swept:
            if name not in used:
                raise InputError(
                    f"The program's text never names {name}. Write it where a number stands, as "
                    f"in 'ldp() <= {name}'."
                )
        for name in (name for tree in trees for name in names_outside_terms(tree)):
            if name not in (*swept, *self.numbers, *CONSTANTS, *TERMS):
                raise InputError(
                    f"{name} is not a term, and has no value. Give it one in the file, as in "
                    f"numbers = {{{name} = 1}}, or run `privfair frontier --sweep {name}=1,2`."
                )


def read_problem(
    path: PathLike, flags: dict[str, Any], also: Iterable[str] = ()
) -> tuple[Problem | ProgramText, dict[str, Any]]:
    """What the file declares, and the arguments of `solve` with any keys in `also`, unchecked."""
    declared = _parse(path)
    if declared.get("format") == FORMAT:
        raise InputError(
            f"{path} is a saved {declared.get('kind')}, not a declared problem. "
            "Read it with load(), or check it with `privfair verify`."
        )
    _require_known(declared, _KEYS, f"key in {path}:")
    declared["source"] = _source(declared.get("source"), path)
    if isinstance(declared.get("method"), dict):
        declared["method"] = _settings(declared["method"], path)
    stated, options = declare(declared, flags)
    return stated, options | _among(declared, list(also))


def declare(
    declared: dict[str, Any], flags: dict[str, Any]
) -> tuple[Problem | ProgramText, dict[str, Any]]:
    """The flags win over the other keys, but their constraints are added to those declared. A
    flag's constraint takes the place of a declared one of the same name."""
    given = declared | flags
    options = _among(given, _SOLVE_KEYS)
    if not _among(given, _PROGRAM_KEYS):
        keys = [*_SHARED_KEYS, *_PRESET_KEYS]
        return Problem(**_among(declared, keys))._at(_among(flags, keys)), options
    refuse_preset_keys(given)
    aims = _among(flags, _AIMS) or _among(declared, _AIMS)
    if len(aims) != 1:
        raise InputError('A program needs one of maximize and minimize, such as "information(S)".')
    for aim, text in aims.items():
        if not isinstance(text, str):
            raise InputError(f'{aim} must be one text, such as "information(S)", not {text!r}.')
    added = _constraints(flags)
    for pairs in (added, _constraints(declared)):
        require_distinct_names(name for name, _ in pairs)
    renamed = {name for name, _ in added if name}
    constraints = [pair for pair in _constraints(declared) if pair[0] not in renamed] + added
    return ProgramText(aims, constraints, _numbers(given), _among(given, _SHARED_KEYS)), options


def refuse_preset_keys(keys: Iterable[str]) -> None:
    if mixed := [key for key in keys if key in _PRESET_KEYS]:
        raise InputError(
            f"{', '.join(mixed)} cannot be mixed with a program's maximize, minimize, subject_to "
            "or numbers. Write every weight, budget and divergence in the program's terms, as in "
            '"information(S) - 0.1 * information(Y, divergence=js)".'
        )


def _among(table: dict[str, Any], keys: list[str]) -> dict[str, Any]:
    return {key: table[key] for key in keys if table.get(key) is not None}


def _constraints(table: dict[str, Any]) -> list[tuple[str | None, str]]:
    given = table.get("subject_to")
    if given is None:
        return []
    texts = given if isinstance(given, list) else [given]
    if isinstance(given, dict):
        texts = list(given.values())
        if misplaced := [key for key in given if key in _KEYS]:
            raise InputError(
                f"{misplaced[0]} is among the constraints. Move it above [subject_to]."
            )
    if not all(isinstance(text, str) for text in texts):
        raise InputError(
            'subject_to must list texts, such as ["ldp() <= 2"], or name them, as in '
            f'{{private = "ldp() <= 2"}}, not {given!r}.'
        )
    if isinstance(given, dict):
        return [(name, split_name(text)[1]) for name, text in given.items()]
    return list(map(split_name, texts))


def _numbers(table: dict[str, Any]) -> dict[str, float | str]:
    given = {} if table.get("numbers") is None else table["numbers"]
    if not isinstance(given, dict):
        raise InputError(f"numbers must name each number, as in {{limit = 2}}, not {given!r}.")
    return {
        name: value if isinstance(value, str) else as_real(f"{name}, in numbers,", value)
        for name, value in given.items()
    }


def _parse(path: PathLike) -> dict[str, Any]:
    content = read_bytes(path)
    try:
        text = content.decode(json.detect_encoding(content))  # UTF-8, or the UTF-16 of PowerShell.
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"Line {line} of {path} is not UTF-8, which TOML and JSON must be. Save the file "
            "again with the encoding UTF-8."
        ) from error
    is_json = Path(path).suffix.lower() == ".json" or text.lstrip().startswith("{")
    try:
        if is_json:
            declared = json.loads(text, object_pairs_hook=_without_repeats)
        else:
            declared = tomllib.loads(re.sub(r"\r\n?", "\n", text))
    except (ValueError, RecursionError) as error:
        language = "JSON" if is_json else "TOML"
        raise InputError(f"{path} is truncated or is not valid {language}: {error}.") from error
    if not isinstance(declared, dict):
        raise InputError(f"{path} must hold an object with a 'source' and the problem's settings.")
    return declared


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key {key!r} is given twice")
        table[key] = value
    return table


def _require_known(table: dict[str, Any], known: list[str], kind: str) -> None:
    for key in table:
        if key not in known:
            raise unknown(kind, key, known)


def _source(table: Any, path: PathLike) -> Source:
    if isinstance(table, dict):
        if misplaced := [key for key in table if key in _KEYS]:
            raise InputError(
                f"{path} has {misplaced[0]} inside its source. Move it above [source]."
            )
        known = ["joint", "axes", "values", "sees", *_CONDITIONALS]
        _require_known(table, known, f"key in the source of {path}:")
        if table.keys() - {"axes", "values", "sees"} == {"joint"}:
            return _joint(table, path)
        if sorted(table) == sorted(_CONDITIONALS):
            return Source.from_conditionals(**table)
    raise InputError(
        f"{path} needs a source with either joint, which may have axes, or p_s, p_z and "
        "p_y_given_sz."
    )


def _joint(table: dict[str, Any], path: PathLike) -> Source:
    """The axes are a list, apart from their values, because tools reorder the keys of a table."""
    axes, values = table.get("axes"), table.get("values", {})
    if isinstance(axes, dict) or not isinstance(values, dict):
        raise InputError(
            f'{path} must list the axes in order, as in axes = ["S", "Y"], and may name their '
            'values apart, as in values = {S = ["no", "yes"]}.'
        )
    source = Source(table["joint"], axes=axes, sees=table.get("sees"))
    _require_known(values, list(source.axes), f"axis in the values of {path}:")
    for axis, given in values.items():
        if not isinstance(given, list) or any(isinstance(v, list | dict) for v in given):
            raise InputError(f"The values of {axis} must be a list of numbers or texts.")
        if len(set(given)) < len(given):
            raise InputError(f"A value of {axis} is listed twice in {given}.")
    return name_axes(source, *(values.get(axis, source.values(axis)) for axis in source.axes))


def _settings(table: dict[str, Any], path: PathLike) -> Any:
    table = dict(table)
    name = table.pop("name", None)
    if not isinstance(name, str) or name not in METHODS:
        raise unknown("method name", name, METHODS)
    known = [field.name for field in fields(METHODS[name])]  # type: ignore[arg-type]
    _require_known(table, known, f"setting of {name} in {path}:")
    return METHODS[name](**table)
