"""Formats that are not read, each known by its first bytes, so that an error can name it."""

from __future__ import annotations

import re

from privfair_cvx._base.errors import InputError

_CONVERT = "Save it as CSV or Parquet."
_UNPACK = "Unpack it first; only gzip is read as it is."
_BINARY = {
    rb"\xd0\xcf\x11\xe0": ("an old or encrypted Excel file", "Save it as xlsx or CSV."),
    rb"ARROW1\0|FEA1.{0,4}\0": ("an Arrow or Feather file", _CONVERT),
    rb"SQLite format 3\0": ("a SQLite database", _CONVERT),
    rb"<stata_dta>": ("a Stata file", _CONVERT),
    rb"\$FL[23]@": ("an SPSS file", _CONVERT),
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": ("a SAS file", _CONVERT),
    rb"\x89HDF": ("an HDF5 file", _CONVERT),
    rb"\x93NUMPY": ("a NumPy array", _CONVERT),
    rb"\x80[\x02-\x05]": ("a Python pickle", _CONVERT),
    rb"RD[AX][23]\n|X\n\0\0\0": ("a file of R's data", _CONVERT),
    rb"%PDF-": ("a PDF", _CONVERT),
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": ("compressed", _UNPACK),
}
_TEXT = {
    r"(\s*+%.*+)*+\s*@relation\s": (
        "an ARFF file",
        "Save it as CSV with a header; scipy.io.arff.loadarff reads it.",
    ),
    r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:': ("JSON", _CONVERT),
    r"\s*<(\?xml|!doctype|html|table)\b": ("HTML or XML", _CONVERT),
}


def refuse_other_format(start: bytes | str, path: object) -> None:
    """Refuse a file that begins with these bytes or this text, if they show another format."""
    signatures = _BINARY if isinstance(start, bytes) else _TEXT
    for signature, (kind, way_out) in signatures.items():
        if re.match(signature, start, 0 if signatures is _BINARY else re.IGNORECASE):  # type: ignore
            raise InputError(f"{path} is {kind}, which is not read. {way_out}")
