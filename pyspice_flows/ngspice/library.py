"""Finds ngspice on this machine, and says how to get it. This module needs only the standard library."""

import ctypes.util
import os
import platform
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

_LIBRARY_FILE_NAMES = ("libngspice.so.0", "libngspice.so", "libngspice.0.dylib", "libngspice.dylib")
_HOMEBREW_PREFIXES = (Path("/opt/homebrew"), Path("/usr/local"), Path("/home/linuxbrew/.linuxbrew"))
_LINUX_INSTALL_COMMANDS = {
    "debian": "sudo apt-get install ngspice libngspice0",
    "fedora": "sudo dnf install ngspice libngspice",
    "arch": "sudo pacman -S ngspice",
}
_CONDA_INSTALL_COMMAND = "conda install -c conda-forge ngspice"


class NgspiceMissingError(Exception):
    """ngspice's shared library cannot be found or loaded."""


def _linux_families() -> list[str]:
    """Return the id of this Linux distribution, and then the ids of those that it derives from."""
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return []
    return release.get("ID", "").split() + release.get("ID_LIKE", "").split()


OSDI_ADVICE = (
    "Verilog-A models need an ngspice with OSDI, such as Debian 13's or that of bookworm-backports, or one "
    "configured with --enable-osdi. NGSPICE_LIBRARY_PATH chooses it"
)


def install_advice() -> str:
    """Return a sentence with the command that installs ngspice on this system."""
    if platform.system() == "Darwin":
        return f"Install it with `brew install ngspice libngspice`, or `{_CONDA_INSTALL_COMMAND}`."
    for family in _linux_families():
        if family in _LINUX_INSTALL_COMMANDS:
            command = _LINUX_INSTALL_COMMANDS[family]
            return f"Install it with `{command}`, or without root with `{_CONDA_INSTALL_COMMAND}`."
    return f"Install it with `{_CONDA_INSTALL_COMMAND}`."


def _environment_prefixes() -> list[Path]:
    """Return the folders of the Python and conda environments that may hold an ngspice, the best first."""
    # `make` installs a conda build inside the virtual environment when it cannot use the system's tools.
    prefixes = [Path(sys.prefix, "ngspice"), Path(sys.prefix)]
    conda_prefix = os.environ.get("CONDA_PREFIX")
    if conda_prefix:
        prefixes.append(Path(conda_prefix))
    return prefixes


def _library_under(prefixes: Iterable[Path]) -> str | None:
    """Return the path of the first shared library in the ``lib`` folders of these prefixes, if any."""
    for prefix in prefixes:
        for file_name in _LIBRARY_FILE_NAMES:
            path = prefix / "lib" / file_name
            if path.exists():
                return str(path)
    return None


def _stated_library(stated: str) -> str:
    """Return the library that the user has named in ``NGSPICE_LIBRARY_PATH``."""
    path = Path(stated).expanduser()
    if path.is_file():
        return str(path.absolute())
    if stated in _LIBRARY_FILE_NAMES:
        return stated
    raise NgspiceMissingError(
        f"NGSPICE_LIBRARY_PATH is {stated}, which is not a file. Point it at libngspice, or unset it. "
        f"If the library is missing: {install_advice()}"
    )


def find_library() -> str:
    """Return ngspice's shared library, as a path or as a name that the system's loader resolves.

    It is looked for in ``NGSPICE_LIBRARY_PATH``, the Python and conda environments, the system and Homebrew,
    in that order.
    """
    stated = os.environ.get("NGSPICE_LIBRARY_PATH")
    if stated:
        return _stated_library(stated)
    library = (
        _library_under(_environment_prefixes())
        or ctypes.util.find_library("ngspice")
        or _library_under(_HOMEBREW_PREFIXES)
    )
    if not library:
        raise NgspiceMissingError(
            f"ngspice's shared library was not found. {install_advice()} "
            "If it is in an unusual place, set NGSPICE_LIBRARY_PATH to the file."
        )
    return library


def find_program() -> str | None:
    """Return the path of the ``ngspice`` command, if there is one. Only printed decks need it."""
    folders = [str(prefix / "bin") for prefix in _environment_prefixes()]
    folders += os.get_exec_path()
    return shutil.which("ngspice", path=os.pathsep.join(folders))
