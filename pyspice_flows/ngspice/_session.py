"""PySpice's shared-library ngspice, made strict. One may exist per process, so only the server creates it."""

import hashlib
import logging
import re
from collections.abc import Iterable

import numpy as np
from PySpice.Spice.NgSpice.Shared import NgSpiceShared, ffi

from device_models.array_types import Floats
from netlists.subcircuit import Transistors
from pyspice_flows.ngspice._lint import check_value
from pyspice_flows.ngspice.jobs import Analysis, SpiceError, SpiceRun, Vectors

# Whatever else ngspice writes to stderr means that the result cannot be trusted.
_HARMLESS = re.compile(
    r"""\s*(
        $
      | Note:\ can't\ find\ (the\ )?init(ialization)?\ file
      | Warning:\ can't\ find\ the\ initialization\ file\ spinit
      | Note:\ No\ compatibility\ mode\ selected
      | Using\ (SPARSE|KLU)
      | Note:\ (Starting\ )?((dynamic|true|spice3)\ )?(gmin|source)\ stepping(\ completed)?$
      | Note:\ One\ successful\ (gmin|source)\ step
      | Warning:\ (Further\ gmin\ increment|Last\ gmin\ step\ failed)
      | Warning:\ ((Dynamic|True|spice3)\ )?(gmin|source)\ step(ping)?\ failed
      | Note:\ Transient\ op\ (started|finished\ successfully)
      | Warning:\ Multiple\ 'option\ seed
      | warning,\ can't\ find\ model\ '.*'\ from\ line  # If it is no parameter, an error follows.
      | (Trying\ gmin|Supplies\ reduced)
      | (Note|Warning):\ \S+:\ (has\ )?no\ (DC\ )?value
      | Note:\ \S+:\ dc\ value\ used\ for\ op
      | Reference\ value
    )""",
    re.VERBOSE | re.IGNORECASE,
)
# Some faults are reported on stdout alone, where a node named `error` is listed too, before its voltage.
_FAULT = re.compile(
    r"\s*((error|fatal)\b(?!\s+-?\d)|unrecognized parameter|warning: model issue)", re.IGNORECASE
)
_SETTLED_VOLTS = 1e-5
"""A transient operating point counts as settled if no node moves further in the next 100 s."""


def is_complaint(stream: str, line: str) -> bool:
    return not _HARMLESS.match(line) if stream == "stderr" else bool(_FAULT.match(line))


class Session(NgSpiceShared):  # type: ignore[misc]
    def __init__(self, library: str) -> None:
        logging.getLogger("PySpice").setLevel(logging.CRITICAL)  # It calls every recent version unsupported.
        self._library = library
        self._complaints: list[str] = []
        self._values: dict[str, float] = {}
        self._parameters: dict[str, float] = {}
        self._last_line = ""
        self._used_transient_op = False
        self._transient_op_holds = False
        super().__init__()
        self._complaints.clear()  # Start-up complains of optional code models that no deck here uses.
        self._command("set num_threads=1")

    @property
    def library_path(self) -> str:
        return self._library

    def send_char(self, message: str, ngspice_id: int) -> int:
        self._error_in_stdout = self._error_in_stderr = False  # PySpice's own verdict is wrong both ways.
        stream, _, line = message.partition(" ")
        is_echo = self._last_line.rstrip().endswith("' from line")  # It only repeats a line of the deck.
        if is_complaint(stream, line) and not is_echo:
            self._complaints.append(line.strip())
        self._used_transient_op |= "Transient op finished" in line
        self._last_line = line
        return 0

    def _raise_complaints(self) -> None:
        if self._complaints:
            raise SpiceError("ngspice: " + " | ".join(list(dict.fromkeys(self._complaints))[:8]))

    def _command(self, command: str) -> None:
        try:
            self.exec_command(command)
        except NameError as error:  # PySpice's exception for a non-zero return code.
            self._complaints.append(str(error))
        self._raise_complaints()

    def load(self, deck: str) -> tuple[Transistors, str]:
        """Load the only circuit of this session's life, so that no earlier one can answer in its place.

        Returns its transistors, and a digest of every value that its expressions came to.
        """
        try:
            self.load_circuit(deck)
        except NameError as error:
            self._complaints.append(str(error))
        self._raise_complaints()
        self._command("listing expand")
        listing = re.sub(r"(?m)^\s*\d+ : \.(option|param).*", "", self.stdout)
        listing = re.sub(r"[ \t]*-?(?=0\.0+e\+00)", "", listing)  # A random draw times 0 may be -0.
        names = re.findall(r"(?m)^\s*\d+ : (m\S+)", listing)
        return {name: self._transistor(name) for name in names}, hashlib.sha256(listing.encode()).hexdigest()

    def _transistor(self, name: str) -> tuple[float, float]:
        width, length, count = (float(self._vector(f"@{name}[{key}]")[0]) for key in ("w", "l", "m"))
        shift = self._ngspice_shared.ngGet_Vec_Info(f"@{name}[delvto]".encode())
        self._complaints.clear()  # The oldest MOS models have no delvto, which only matters if it is set.
        # Until the first analysis, what a line leaves to ngspice's defaults reads as 0.
        return (width or 1e-4) * (length or 1e-4) * (
            count or 1
        ), 0.0 if shift == ffi.NULL else shift.v_realdata[0]

    def _commands(self, commands: Iterable[str]) -> None:
        """Several to a line, which is nearly twice as fast."""
        line = ""
        for command in commands:
            if len(line) + len(command) >= self.MAX_COMMAND_LENGTH:
                self._command(line)
                line = ""
            line += f"{command};"
        if line:
            self._command(line)

    def simulate(self, job: SpiceRun) -> list[Vectors]:
        if job.parameters != self._parameters:
            self._commands(f"alterparam {name} = {float(value)!r}" for name, value in job.parameters.items())
            self._command("reset")  # It parses the deck again, which undoes every alter.
            self._parameters, self._values = dict(job.parameters), {}
        changes = {device: value for device, value in job.values.items() if self._values.get(device) != value}
        for device, value in changes.items():
            check_value(device, value)
        self._commands(f"alter {device} = {float(value)!r}" for device, value in changes.items())
        self._values |= changes
        results = [self._analyse(analysis) for analysis in job.analyses]
        if self._used_transient_op and not self._transient_op_holds:
            self._check_transient_op()
            self._transient_op_holds = True
        return results

    def _node_voltages(self) -> dict[str, float]:
        self._command("destroy all")
        self._command("op")
        plot = self.last_plot
        names = self._convert_string_array(self._ngspice_shared.ngSpice_AllVecs(plot.encode()))
        nodes = (name for name in names if "#branch" not in name and not name.startswith("@"))
        return {node: float(self._vector(node, f"{plot}.")[0]) for node in nodes}

    def _check_transient_op(self) -> None:
        """Where DC methods fail, ngspice takes the end of a 10 µs transient for the operating point.

        It then reports success for a singular circuit too, and for one that has not settled.
        """
        self._command("ac lin 1 0 0")  # This factors the DC matrix.
        early = self._node_voltages()
        self._command("optran 0 0 0 1 100 0")
        late = self._node_voltages()
        self._command("optran 1 1 1 100n 10u 0")  # ngspice's defaults.
        node = max(early, key=lambda node: abs(late[node] - early[node]))
        if abs(late[node] - early[node]) > _SETTLED_VOLTS:
            raise SpiceError(
                f"only a transient found an operating point, and it had not settled: node {node} went on "
                f"from {early[node]:.4g} V to {late[node]:.4g} V. A .nodeset may help"
            )

    def _analyse(self, analysis: Analysis) -> Vectors:
        self._command("destroy all")  # Stale vectors would pass for results, and slow every later run.
        self._command(analysis.command)
        plots = [name for name in self.plot_names if name != "const"]
        if not plots:
            raise SpiceError(f"{analysis.command!r} produced nothing")
        vectors = {name: self._vector(name, f"{plots[-1]}.") for name in analysis.vectors}
        if not analysis.phasors:
            vectors = {name: np.abs(v) if np.iscomplexobj(v) else v for name, v in vectors.items()}
        if analysis.end is not None:
            last = vectors[analysis.vectors[0]][-1]
            if not np.isclose(last, analysis.end, rtol=1e-6, atol=0 if analysis.end else 1e-12):
                raise SpiceError(f"{analysis.command!r} stopped at {last:g}")
        return vectors

    def _vector(self, name: str, plot: str = "") -> Floats:
        """Reads one vector; PySpice's own reader would copy and wrap all of them."""
        info = self._ngspice_shared.ngGet_Vec_Info(f"{plot}{name}".encode())
        if info == ffi.NULL or not info.v_length:
            raise SpiceError(f"ngspice returned no vector {name!r}")
        if info.v_compdata == ffi.NULL:
            vector = np.frombuffer(ffi.buffer(info.v_realdata, 8 * info.v_length)).copy()
        else:
            vector = np.frombuffer(ffi.buffer(info.v_compdata, 16 * info.v_length), dtype=complex).copy()
        if not np.isfinite(vector).all():
            raise SpiceError(f"ngspice returned a value of {name!r} that is not finite")
        return vector
