"""An xlsx file: what must be checked and mended before openpyxl can stream its cells."""

from __future__ import annotations

import posixpath
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree
from xml.parsers import expat

from privfair_cvx._base.errors import InputError, optional_import
from privfair_cvx._base.threads import ignoring
from privfair_cvx._encoder.tables import limits

_DAMAGE = (zipfile.BadZipFile, zlib.error, expat.ExpatError, SyntaxError, EOFError, OSError)
_STRICT, _USUAL = b"http://purl.oclc.org/ooxml/", b"http://schemas.openxmlformats.org/"
# A workbook that has any of these is read from a copy in which they are replaced.
_REPLACED = {
    # Strict Open XML has other namespaces, in which openpyxl finds no sheet.
    _STRICT + b"spreadsheetml/main": _USUAL + b"spreadsheetml/2006/main",
    _STRICT + b"officeDocument/relationships": _USUAL + b"officeDocument/2006/relationships",
    # In capitals, openpyxl undoes this one escape, and text could no longer be told from another.
    b"_x005F_": b"_x005f_",
}
_OVERLAP = max(map(len, _REPLACED))
_BLOCK = 1 << 20


def unescaped(text: str) -> str:
    """A cell's text with escapes such as _x000D_ undone. Two of them can spell one character."""
    if "_x" not in text:
        return text
    from openpyxl.utils.escape import unescape

    return unescape(text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class Workbook:
    """A workbook within Excel's limits. `merged` holds each sheet's merged ranges, by its title."""

    def __init__(self, path: Path) -> None:
        self._openpyxl = optional_import("openpyxl", "formats", "Reading an Excel file")
        self.path, self._needs_copy = path, False
        with self._naming_damage(), zipfile.ZipFile(path) as archive:
            size = sum(part.file_size for part in archive.infolist())
            limits.check_limit(size, limits.MAX_WORKBOOK, f"bytes in {path}, unpacked", "Use CSV.")
            names = archive.namelist()
            if "[Content_Types].xml" not in names or "xl/workbook.bin" in names:
                raise InputError(
                    f"{path} is not an xlsx workbook, but another kind of zip file, such as ods "
                    "or xlsb. Unpack it, or save it as xlsx or CSV."
                )
            ranges = {n: self._survey(archive.open(n)) for n in names if n.endswith(".xml")}
            self.merged = {title: ranges.get(part, []) for title, part in _sheet_parts(archive)}

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (*_DAMAGE, LookupError, TypeError, ValueError, RuntimeError) as error:
            message = f"{self.path} is damaged or is not an xlsx workbook: {error}."
            raise InputError(message) from error

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """The workbook in openpyxl, to be read row by row."""
        with self._naming_damage(), ExitStack() as stack:
            # An open file, unlike a path, is read whatever its extension.
            file: IO[bytes] = stack.enter_context(self.path.open("rb"))
            if self._needs_copy:
                file = self._copy(file, stack.enter_context(tempfile.TemporaryFile(buffering=0)))
            with ignoring(UserWarning):  # openpyxl's are about styles.
                book = self._openpyxl.load_workbook(file, read_only=True, data_only=True)
            yield stack.enter_context(closing(book))

    def _survey(self, part: IO[bytes]) -> list[str]:
        """A sheet's merged ranges. One too large for Excel is refused before openpyxl builds it."""
        ranges, n_rows, n_cells = [], 0, 0

        def enter(tag: str, attributes: dict[str, str]) -> None:
            nonlocal n_rows, n_cells
            tag = tag.rpartition(":")[2]
            if tag == "row":
                n_rows, n_cells = int(float(attributes.get("r", n_rows + 1))), 0
            elif tag == "mergeCell":
                ranges.append(attributes["ref"])
            n_cells += tag == "c" and n_rows > 0
            if n_rows > limits.SHEET_ROWS or n_cells > limits.SHEET_COLUMNS:
                raise InputError(
                    f"Row {n_rows:,} of a sheet in {self.path} goes past Excel's limit of "
                    f"{limits.SHEET_ROWS:,} rows and {limits.SHEET_COLUMNS:,} columns."
                )

        parser = expat.ParserCreate()
        parser.StartElementHandler = enter
        for block, is_changed in _replaced(part):
            self._needs_copy |= is_changed
            parser.Parse(block)
        parser.Parse(b"", True)
        return ranges

    def _copy(self, file: IO[bytes], scratch: IO[bytes]) -> IO[bytes]:
        try:
            with (
                zipfile.ZipFile(file) as old,
                zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
            ):
                for name in dict.fromkeys(old.namelist()):
                    with new.open(name, "w", force_zip64=True) as part:
                        part.writelines(block for block, _ in _replaced(old.open(name)))
        except OSError as error:
            where = f"{self.path} to the temporary folder {tempfile.gettempdir()}"
            raise InputError(f"Cannot copy {where}: {error.strerror}.") from error
        return scratch


def _replaced(part: IO[bytes]) -> Iterator[tuple[bytes, bool]]:
    """A part's bytes in blocks, under `_REPLACED`, each with whether anything was replaced."""
    held = b""  # The end of the last block, which may begin something to replace.
    while more := part.read(_BLOCK):
        block = found = held + more
        for old, new in _REPLACED.items():
            block = block.replace(old, new)
        held = block[-_OVERLAP:]
        yield block[:-_OVERLAP], block != found
    yield held, False


def _sheet_parts(archive: zipfile.ZipFile) -> Iterator[tuple[str, str]]:
    """Each sheet's title, and the part of the archive that holds its cells."""
    folder, name = posixpath.split(_workbook_part(archive))
    links = ElementTree.fromstring(archive.read(posixpath.join(folder, "_rels", f"{name}.rels")))
    targets = {link.get("Id"): link.attrib["Target"] for link in links}
    for sheet in ElementTree.fromstring(archive.read(_workbook_part(archive))).iterfind(
        "*/{*}sheet"
    ):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        target = posixpath.join(folder, targets.get(link, ""))
        yield sheet.attrib["name"], posixpath.normpath(target).lstrip("/")


def _workbook_part(archive: zipfile.ZipFile) -> str:
    """The part that lists the sheets."""
    kinds = ElementTree.fromstring(archive.read("[Content_Types].xml")).iterfind("{*}Override")
    parts = (
        own.attrib["PartName"] for own in kinds if own.attrib["ContentType"].endswith("main+xml")
    )
    return next(parts, "xl/workbook.xml").lstrip("/")
