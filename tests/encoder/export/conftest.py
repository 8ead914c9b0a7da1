import math
import runpy
import shutil
import struct
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import privfair_cvx as pf

STRICT = "-std=c99 -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror"
SANITIZED = "-fsanitize=address,undefined -fno-sanitize-recover=all"


class CDevice:
    """An exported header, compiled with the harness."""

    def __init__(self, model, folder, flags):
        compiler = shutil.which("cc") or shutil.which("gcc") or shutil.which("clang")
        if compiler is None:
            pytest.skip("needs a C compiler")
        pf.export(folder / "model.h", model, to="c")
        self.program, harness = folder / "harness", Path(__file__).with_name("harness.c")
        flags = [*STRICT.split(), *SANITIZED.split(), *flags, "-I", folder]
        words = [compiler, *flags, harness, "-o", self.program, "-lm"]
        compiled = subprocess.run(words, capture_output=True, text=True, check=False)
        if compiled.returncode:
            raise RuntimeError(compiled.stderr)

    def _run(self, commands):
        output = subprocess.check_output([self.program], input=b"".join(commands))
        return np.array(output.split(), dtype=int)

    def encode(self, rows, random_bits=None):
        """The symbols and the codes of rows, which are lists of values in the features' order."""
        commands = []
        for at, row in enumerate(rows):
            for value in row:
                if isinstance(value, str):
                    commands.append(b"t" + value.encode() + b"\0")
                else:
                    commands.append(b"n" + struct.pack("d", math.nan if value is None else value))
            commands.append(b"e" + struct.pack("Q", 0 if random_bits is None else random_bits[at]))
        return self._run(commands).reshape(-1, 2).T

    def can_read(self, texts):
        return self._run(b"r" + text.encode() + b"\0" for text in texts).astype(bool)

    def features(self, names):
        return self._run(b"f" + name.encode() + b"\0" for name in names).tolist()


@pytest.fixture(scope="session")
def c_device(tmp_path_factory):
    return lambda model, *flags: CDevice(model, tmp_path_factory.mktemp("c"), flags)


@pytest.fixture(scope="session")
def python_device(tmp_path_factory):
    def load(model):
        path = tmp_path_factory.mktemp("python") / "model.py"
        pf.export(path, model, to="python")
        return SimpleNamespace(**runpy.run_path(str(path)))

    return load
