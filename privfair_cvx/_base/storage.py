"""Atomic writes, and the versioned JSON envelope that every saved file shares."""

from __future__ import annotations

import json
import os
import secrets
import signal
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from privfair_cvx._base.errors import InputError

FORMAT = "privfair_cvx"
FORMAT_VERSION = 4

PathLike = str | os.PathLike[str]
Schema = TypeVar("Schema")

# These end a process without running its `finally` blocks. Windows has only the first.
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Damaged(InputError):
    """A saved file does not hold what its format says."""


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The first argument must be a file's path, not a {type(path).__name__}.")
    return Path(path)


def check_writable(path: PathLike) -> None:
    """Refuse an output path before the work that would fill it."""
    target = _as_path(path).resolve()
    if target.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Name a file.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {Path(path).parent} does not exist.")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: permission denied.")


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Let the block clean up before a signal ends the process. A program's own handlers stay."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    taken = [n for n in _ENDING_SIGNALS if in_main_thread and signal.getsignal(n) == signal.SIG_DFL]
    received: list[int] = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:  # A second signal must not cut the cleaning short.
            raise SystemExit(128 + number)

    try:
        for number in taken:
            signal.signal(number, unwind)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


def _copy_access(target: Path, scratch: Path) -> None:
    """Open the scratch file to those who may use the target, and to no one else."""
    old = target.stat()
    mode = stat.S_IMODE(old.st_mode)
    if scratch.stat().st_gid != old.st_gid:
        try:
            os.chown(scratch, -1, old.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG  # Another group must not inherit the old one's rights.
    scratch.chmod(mode)


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield an empty scratch file that replaces `path` only if the block ends without an error.

    The block must write into that file, which keeps its permissions, and not put another there.
    """
    check_writable(path)
    target = Path(path).resolve()
    scratch = target.with_name(f".{secrets.token_hex(6)}.tmp{target.suffix}")
    try:
        if Path(path).exists() and not Path(path).is_file():
            yield Path(path)  # A pipe or a device is written to, never replaced.
            return
        with _unwinding_on_signals():
            try:
                scratch.touch(0o600 if target.exists() else 0o666, exist_ok=False)
                yield scratch
                with scratch.open("rb+") as written:
                    os.fsync(written.fileno())
                if target.exists():
                    _copy_access(target, scratch)
                os.replace(scratch, target)
            finally:
                scratch.unlink(missing_ok=True)
    except OSError as error:
        if error.errno is None or str(error.filename or scratch) != str(scratch):
            raise
        # The system names the scratch file or none, and the user knows only the target.
        raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from error


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def enveloped(kind: str, body: dict[str, Any]) -> dict[str, Any]:
    """A document's fields, after those that say what it is."""
    return {"format": FORMAT, "format_version": FORMAT_VERSION, "kind": kind, **body}


def write_document(path: PathLike, kind: str, body: dict[str, Any]) -> None:
    """Write strict JSON under the envelope, one top-level key a line."""
    lines = [
        f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}"
        for key, value in enveloped(kind, body).items()
    ]
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")


def read_bytes(path: PathLike) -> bytes:
    """A file's content, with the system's refusal as one of our errors."""
    try:
        return _as_path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_document(path: PathLike) -> dict[str, Any]:
    """Read a file that this package wrote, in any Unicode encoding, and check its envelope."""
    content = read_bytes(path)
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is truncated or is not JSON: {error}. It must be a file that privfair_cvx "
            "saved: a model or a result."
        ) from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} was not saved by privfair_cvx.")
    version = document.get("format_version")
    if type(version) is not int or version < 1:
        raise InputError(f"{path} has no valid format_version: found {version!r}.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, newer than this release reads "
            f"({FORMAT_VERSION}). Upgrade privfair_cvx."
        )
    return document


def convert(document: Any, schema: type[Schema], path: PathLike) -> Schema:
    """A document as an instance of its schema. A wrong or missing field is refused by name."""
    try:
        return msgspec.convert(document, schema)
    except (msgspec.ValidationError, RecursionError) as error:
        raise Damaged(f"{path} is damaged: {error}") from error


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Report a missing or malformed field, met while rebuilding an object, as a damaged file."""
    try:
        yield
    except Damaged:
        raise
    except KeyError as error:
        raise Damaged(f"{path} is damaged: the field {error} is missing.") from error
    except (TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
        raise Damaged(f"{path} is damaged: {error}") from error
