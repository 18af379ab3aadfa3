"""Finding ngspice on this machine, and saying how to get it. Needs only the standard library."""

import ctypes.util
import os
import platform
import shutil
import sys
from pathlib import Path

_FILES = ("libngspice.so.0", "libngspice.so", "libngspice.0.dylib", "libngspice.dylib")
_COMMANDS = {
    "debian": "sudo apt-get install ngspice libngspice0",
    "fedora": "sudo dnf install ngspice libngspice",
    "arch": "sudo pacman -S ngspice",
}
_CONDA = "conda install -c conda-forge ngspice"


class NgspiceMissingError(Exception):
    """ngspice's shared library cannot be found or loaded."""


def install_advice() -> str:
    if platform.system() == "Darwin":
        return f"Install it with `brew install ngspice libngspice`, or `{_CONDA}`."
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        release = {}
    for family in f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".split():
        if family in _COMMANDS:
            return f"Install it with `{_COMMANDS[family]}`, or without root with `{_CONDA}`."
    return f"Install it with `{_CONDA}`."


def _prefixes() -> list[Path]:
    """`make` installs a conda build inside the virtual environment when it cannot use the system's tools."""
    conda = [Path(prefix)] if (prefix := os.environ.get("CONDA_PREFIX")) else []
    return [Path(sys.prefix, "ngspice"), Path(sys.prefix), *conda]


def _search(prefixes: list[Path]) -> str | None:
    return next((str(path) for p in prefixes for name in _FILES if (path := p / "lib" / name).exists()), None)


def find_library() -> str:
    """A path, or a name that the system's loader resolves."""
    if stated := os.environ.get("NGSPICE_LIBRARY_PATH"):
        path = Path(stated).expanduser()
        if path.is_file():
            return str(path.absolute())
        if stated in _FILES:
            return stated
        raise NgspiceMissingError(
            f"NGSPICE_LIBRARY_PATH is {stated}, which is not a file. Point it at libngspice, or unset it. "
            f"If the library is missing: {install_advice()}"
        )
    homebrew = [Path("/opt/homebrew"), Path("/usr/local"), Path("/home/linuxbrew/.linuxbrew")]
    if found := _search(_prefixes()) or ctypes.util.find_library("ngspice") or _search(homebrew):
        return found
    raise NgspiceMissingError(
        f"ngspice's shared library was not found. {install_advice()} "
        "If it is in an unusual place, set NGSPICE_LIBRARY_PATH to the file."
    )


def find_program() -> str | None:
    """The ``ngspice`` command, which only printed decks need."""
    return shutil.which(
        "ngspice", path=os.pathsep.join([*(str(p / "bin") for p in _prefixes()), *os.get_exec_path()])
    )
