#!/bin/sh
# Creates the virtual environment, installs the project into it, and installs ngspice if it is missing.
# Usage: setup.sh VENV REQUIREMENT    (the Makefile calls it; a REQUIREMENT of - sees to ngspice alone)
set -eu
venv=$1
requirement=$2
python=${PYTHON:-python3}

have() { command -v "$1" >/dev/null 2>&1; }
fail() { printf 'setup: %s\n' "$1" >&2; exit 1; }
is_root() { [ "$(id -u)" = 0 ]; }
apt_needs_no_password() { have apt-get && { is_root || { have sudo && sudo -n true 2>/dev/null; }; }; }
apt_can_ask() { have apt-get && have sudo && [ -t 0 ]; }

apt_install() {
    echo "Installing $* with apt"
    if is_root; then sudo=; else sudo=sudo; fi
    $sudo apt-get update -qq || echo "apt-get update failed; trying the package lists at hand"
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends "$@" >/dev/null
}

has_ngspice() {
    "$venv/bin/python" -c '
from pyspice_flows.ngspice.library import find_library, find_program
find_library()
assert find_program()' 2>/dev/null
}

install_ngspice() {
    if apt_needs_no_password; then
        apt_install ngspice libngspice0
        return
    fi
    for conda in micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}"; do
        if [ -n "$conda" ] && have "$conda"; then
            echo "Installing ngspice from conda-forge into $venv/ngspice"
            "$conda" create -y -q -p "$(cd "$venv" && pwd)/ngspice" --override-channels -c conda-forge ngspice
            return
        fi
    done
    if have brew; then
        brew install ngspice libngspice
    elif apt_can_ask; then
        apt_install ngspice libngspice0
    fi
}

"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    fail "$python is not Python 3.11 or newer; name one, as in: make PYTHON=python3.12"

if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
    # Debian ships Python without the part that puts pip into an environment.
    if ! "$python" -c 'import ensurepip' 2>/dev/null; then
        package=$("$python" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')
        apt_needs_no_password || apt_can_ask || fail "Python cannot create environments; install $package"
        apt_install "$package"
    fi
    "$python" -m venv "$venv"
fi

if [ "$requirement" != - ]; then
    echo "Installing $requirement into $venv"
    "$venv/bin/python" -m pip install --quiet --constraint constraints.txt --editable "$requirement"
fi

has_ngspice || install_ngspice
has_ngspice || "$venv/bin/xbarlab" doctor
