"""Drawing the codes that are released. Only drawn codes are safe: a row of W reveals Y."""

from __future__ import annotations

import hashlib
import hmac
import json
import math
import os
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from privfair_cvx._base.checks import check_count
from privfair_cvx._base.errors import InputError, PrivFairWarning
from privfair_cvx._encoder.tables.ids import id_text, id_text_of_version_1

MIN_KEY_BYTES = 16
DRAW_BITS = 53  # All that a double holds.
# A solver's floor of 1e-9 is drawn in steps of 2⁻⁵³, which moves a ratio by up to 1e-6.
EPSILON_TOLERANCE = 1e-5

BY_ID_ALONE = (
    "This model dates from format version 1, so its keyed draws depend on the id alone. A person "
    "whose row changes can then give away both the old symbol and the new, whatever ldp_epsilon "
    "says. A model fitted again does not have this fault, but its codes are a second release."
)


def _uniforms(random_bytes: bytes) -> np.ndarray:
    """Eight bytes a number in [0, 1)."""
    return (np.frombuffer(random_bytes, dtype=">u8") >> (64 - DRAW_BITS)) * 2.0**-DRAW_BITS


class Randomness:
    """The operating system's randomness or, under a seed, one stream that runs across calls."""

    def __init__(self) -> None:
        self._streams: dict[int, np.random.Generator] = {}

    def uniforms(self, n: int, seed: int | None) -> np.ndarray:
        """The next `n` numbers in [0, 1)."""
        if seed is None:
            return _uniforms(os.urandom(8 * n))
        if seed not in self._streams:
            check_count("release_seed", seed, 0)
            self._streams = {seed: np.random.default_rng(seed)}
        return self._streams[seed].random(n)


def check_key(key: Any) -> bytes:
    """A secret key's bytes. No message ever shows them."""
    secret = key.encode() if isinstance(key, str) else key
    if not isinstance(secret, bytes) or len(secret) < MIN_KEY_BYTES:
        raise InputError(
            f"The key must be text or bytes, at least {MIN_KEY_BYTES} bytes long. "
            "Make one with secrets.token_hex(32)."
        )
    return secret


def keyed_uniforms(
    key: Any, ids: Iterable[Any], symbols: np.ndarray, fingerprint: str | None
) -> np.ndarray:
    """For each row a number that never changes, and looks random to anyone without the key.

    It follows from the model's fingerprint, the row's symbol and its id, so releases that differ
    in any of them are independent. Without a fingerprint it follows from the id alone, as models
    of format version 1 require.
    """
    keyed = hmac.new(check_key(key), digestmod="sha256")
    texts = list(map(id_text_of_version_1 if fingerprint is None else id_text, ids))
    if "" in texts:
        raise InputError("A record id is missing. With a key, every row needs one.")
    if fingerprint is None:
        warnings.warn(BY_ID_ALONE, PrivFairWarning, stacklevel=4)
    else:
        keyed.update(f"{fingerprint}:".encode())
        texts = [f"{symbol}:{text}" for symbol, text in zip(symbols.tolist(), texts, strict=True)]
    digests = bytearray()
    for text in texts:
        own = keyed.copy()  # Half the cost of setting the key up again.
        own.update(text.encode("utf-8", "surrogatepass"))
        digests += own.digest()[:8]
    return _uniforms(bytes(digests))


def fingerprint_of(content: Any) -> str:
    """A name for plain data, which any change to the data changes."""
    # Other programs rewrite 1.0 as 1 and −0.0 as 0, which changes no model.
    same = json.loads(json.dumps(content), parse_int=float, parse_float=lambda n: float(n) + 0.0)
    text = json.dumps(same, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def cumulative(rows: np.ndarray) -> np.ndarray:
    """Each row's distribution function, without its last value, 1."""
    sums = rows.cumsum(axis=1)
    return np.asfortranarray(sums[:, :-1] / sums[:, -1:])


def thresholds(rows: np.ndarray) -> np.ndarray:
    """The same in whole numbers: a code is how many of them DRAW_BITS random bits reach."""
    return np.ceil(cumulative(rows) * 2.0**DRAW_BITS).astype(np.int64)


def drawn_epsilon(rows: np.ndarray) -> float:
    """The local differential privacy of codes as they are drawn from these rows."""
    chances = np.diff(thresholds(rows), prepend=0, append=2**DRAW_BITS)
    used = chances[:, chances.any(axis=0)]
    return float(np.log(used.max(axis=0) / used.min(axis=0)).max()) if used.all() else math.inf


def draw(sums: np.ndarray, symbols: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Invert each symbol's distribution function. `sums` is what `cumulative` gives."""
    codes = np.zeros(len(symbols), dtype=np.int64)
    for threshold in sums.T:
        codes += uniforms >= threshold[symbols]
    return codes
