"""The sweep so far, as a frontier file that also says which call it belongs to."""

from __future__ import annotations

import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from privfair_cvx._base.errors import InputError
from privfair_cvx._base.records.values import strict_json
from privfair_cvx._base.storage import (
    Damaged,
    PathLike,
    check_writable,
    read_document,
    reading,
    write_document,
)
from privfair_cvx._files import documents
from privfair_cvx._model.language.results import Result
from privfair_cvx._solve.frontier.points import UNREACHED, Frontier, Point, with_channels

_SAME = 1e-9  # Another machine or release rounds a term's value differently by less than this.


class Checkpoint:
    """With no path, it holds nothing and writes nothing.

    Args:
        blank: The sweep with no point reached.
        problems: Each point's own problem.
        options: Whatever else decides the results.
    """

    def __init__(
        self, path: PathLike | None, blank: Frontier, problems: list[Any], options: dict[str, Any]
    ) -> None:
        self.path, self.blank, self.due = path, blank, 0.0
        self.problems = {_key(p.settings): own for p, own in zip(blank, problems, strict=True)}
        self.options = strict_json(options)
        if path is not None:
            check_writable(path)
            documents.frontier_document(blank)  # What no file can hold is refused before any work.

    def resume(self) -> list[Point]:
        if self.path is None or not Path(self.path).exists():
            return list(self.blank)
        document, grid = read_document(self.path), [point.settings for point in self.blank]
        with reading(self.path):
            saved = document.get("sweep") or {}
            same = all(saved.get(name, ...) == value for name, value in self.options.items())
            same = same and [point["settings"] for point in document["points"]] == grid
        if not same:
            raise self._refusal("its grid or its options differ")
        try:
            front = documents.from_document(
                document, self.path, like=lambda settings: self.problems[_key(settings)]
            )
        except Damaged:
            raise
        except InputError as error:
            raise self._refusal("its problem differs") from error
        if not all(_measures_alike(result) for _, result in with_channels(front)):
            raise self._refusal("a function of your own has changed")
        return [replace(point, settings=own) for point, own in zip(front, grid, strict=True)]

    def _refusal(self, reason: str) -> InputError:
        return InputError(
            f"{self.path} holds something other than this sweep: {reason}. Name a new checkpoint, "
            "or delete that one."
        )

    def write(self, points: list[Point], *, now: bool) -> None:
        """Rewrite the file, unless that would take over a tenth of the sweep's time."""
        began = time.monotonic()
        if self.path is not None and (now or began >= self.due):
            unfinished = any(point.error == UNREACHED for point in points)
            front = replace(self.blank, points=tuple(points), interrupted=unfinished)
            body = documents.frontier_document(front) | {"sweep": self.options}
            write_document(self.path, "frontier", body)
            self.due = began + 10 * (time.monotonic() - began)


def _measures_alike(result: Result) -> bool:
    """A file cannot hold every function that a user writes, but it holds their values."""
    now = result.problem.program.evaluate(result.channel).values
    return all(
        math.isclose(now[name], value, rel_tol=_SAME, abs_tol=_SAME)
        for name, value in result.values.items()
    )


def _key(settings: dict[str, Any]) -> frozenset[tuple[str, Any]]:
    return frozenset(settings.items())
