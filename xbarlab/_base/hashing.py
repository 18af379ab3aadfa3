"""Names values, and the code itself, by their hashes."""

import hashlib
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba", "PySpice")
"""These are the libraries whose version can change a result."""
_PACKAGES = (
    "device_models",
    "netlists",
    "pyspice_flows",
    "error_models",
    "saber_link",
    "logic_pim",
    "xbarlab",
)
_SOURCE_SUFFIXES = (".py", ".cir", ".toml")


def digest(*parts: object) -> str:
    """Return 32 hexadecimal digits that name these values. Each value's repr must say all about it."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def short_name(*parts: object) -> str:
    """Return a digest short enough for a table. Its first letter keeps spreadsheets from seeing a number."""
    return "x" + digest(*parts)[:11]


def source_files() -> list[Path]:
    """Return every file of the installed packages that can change a result, in sub-packages too."""
    paths = []
    for package in _PACKAGES:
        spec = find_spec(package)
        assert spec and spec.origin
        folder = Path(spec.origin).parent
        paths += [path for path in folder.rglob("*") if path.suffix in _SOURCE_SUFFIXES]
    return paths


@cache
def code_digest() -> str:
    """Return a name for the source code and the versions of its libraries.

    Cached work is reused only by the very code that did it, which a version number cannot promise in a clone.
    """
    contents = sorted(path.read_bytes() for path in source_files())
    versions = [version(name) for name in LIBRARIES]
    return digest(contents, versions)
