"""Makes PySpice's shared-library ngspice strict, so that no doubtful result gets out.

A process can hold only one session, so only the server creates one.
"""

import hashlib
import logging
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from PySpice.Spice.NgSpice.Shared import NgSpiceShared, ffi

from device_models.array_types import Floats
from netlists.reader.statements import Statement, read_statements
from netlists.subcircuit import Transistor, Transistors
from pyspice_flows.ngspice._lint import check_value
from pyspice_flows.ngspice._messages import is_complaint
from pyspice_flows.ngspice.jobs import Analysis, SpiceError, SpiceRun, Vectors

_SETTLED_VOLTS = 1e-5
"""A transient operating point counts as settled if no node moves further than this in the next 100 s."""
_MOST_COMPLAINTS_SHOWN = 8
"""An error quotes this many different complaints at most, so that it stays readable."""
_DEFAULT_GATE_SIZE = 1e-4
"""ngspice gives a MOSFET this width and this length, in metres, unless its line states them."""
_LONGEST_LISTED_LINE = 4000
"""ngspice cuts a listed line short a little beyond this."""
_OPERATING_POINT_KEYS = ("id", "vgs", "vds", "vth", "vdsat", "gm", "gds")
_RAW_FILE = "recording.raw"
_REAL_BYTES = 8
_COMPLEX_BYTES = 16

# Each line of ngspice's listing of a deck starts with its number and a colon.
_LISTED_SETTING = re.compile(r"(?m)^\s*\d+ : \.(option|param).*")
_LISTED_MOSFET = re.compile(r"(?m)^\s*(?!1 :)\b\d+ : (m\S+)")
"""Line 1 is the title, which may start with any letter."""
_LISTED_STATEMENT = re.compile(r"(?m)^\s*(?!1 :)\b\d+ : (.*)")
_SIGN_OF_ZERO = re.compile(r"[ \t]*-?(?=0\.0+e\+00)")


def _require_whole_sweep(analysis: Analysis, vectors: Vectors) -> None:
    """Raise SpiceError if an analysis stopped before the end that it states."""
    if analysis.end is None:
        return
    scale = vectors[analysis.vectors[0]]
    # A relative tolerance alone would be no tolerance for a sweep that ends at 0.
    absolute_tolerance = 0 if analysis.end else 1e-12
    if not np.isclose(scale[-1], analysis.end, rtol=1e-6, atol=absolute_tolerance):
        raise SpiceError(f"{analysis.command!r} stopped at {scale[-1]:g}")


class Session(NgSpiceShared):  # type: ignore[misc]
    """The ngspice of this process, which raises SpiceError at any complaint and at any incomplete result.

    Args:
        library: The path or the name of ngspice's shared library.
    """

    def __init__(self, library: str) -> None:
        logging.getLogger("PySpice").setLevel(logging.CRITICAL)  # It calls every recent version unsupported.
        self._library = library
        self._complaints: list[str] = []
        self._previous_line = ""
        # What earlier jobs have set need not be sent again.
        self._current_values: dict[str, float] = {}
        self._current_parameters: dict[str, float] = {}
        self._used_transient_op = False
        self._checked_transient_op = False
        super().__init__()
        self._complaints.clear()  # Start-up complains of optional code models that no deck here uses.
        self._execute("set num_threads=1")
        self._execute(
            "set enable_noisy_r"
        )  # Else a resistor whose value follows the temperature has no noise.

    @property
    def library_path(self) -> str:
        """Tell PySpice which library to load."""
        return self._library

    def send_char(self, message: str, ngspice_id: int) -> int:
        """Judge one line of ngspice's output. PySpice calls this with the stream's name before the line."""
        # PySpice's own verdict both misses faults and raises false alarms.
        self._error_in_stdout = False
        self._error_in_stderr = False
        stream, _, line = message.partition(" ")
        only_repeats_the_deck = self._previous_line.rstrip().endswith("' from line")
        if is_complaint(stream, line) and not only_repeats_the_deck:
            self._complaints.append(line.strip())
        if "Transient op finished" in line:
            self._used_transient_op = True
        self._previous_line = line
        return 0

    def load(self, deck: str) -> None:
        """Load the only circuit of this session's life, so that no earlier one can answer in its place."""
        try:
            self.load_circuit(deck)
        except NameError as error:  # This is PySpice's exception for a non-zero return code.
            self._complaints.append(str(error))
        self._raise_complaints()

    def _listing(self) -> str:
        """Return the deck with its subcircuits and expressions worked out. Long lines are cut short."""
        self._execute("listing expand")
        return str(self.stdout)

    def transistors(self, parameters: Mapping[str, float] | None = None) -> Transistors:
        """Return the circuit's MOSFETs, after setting any ``.param`` values that are given."""
        if parameters:
            self._set_parameters(parameters)
        return {name: self._read_transistor(name) for name in _LISTED_MOSFET.findall(self._listing())}

    def listing(self) -> list[Statement]:
        """Return the circuit's statements without subcircuits, and with full names for everything."""
        return read_statements("\n".join(_LISTED_STATEMENT.findall(self._listing())))

    def passives(self) -> dict[str, float]:
        """Return the ohms of each resistor and the farads of each capacitor, by their full names."""
        self._operating_point()  # A value that a model gives is not known before an analysis.
        quantities = {"r": "resistance", "c": "capacitance"}
        return {
            element.head: self._read_device_parameter(element.head, quantities[element.letter])
            for element in self.listing()
            if element.letter in quantities
        }

    def digest(self) -> str:
        """Return a hash of every value that the circuit's expressions came to."""
        listing = _LISTED_SETTING.sub("", self._listing())
        if any(len(line) > _LONGEST_LISTED_LINE for line in listing.splitlines()):
            self._execute("showmod m")  # This shows the ends of long model cards too.
            listing += self.stdout
        listing = _SIGN_OF_ZERO.sub("", listing)  # A random draw times 0 may be -0.
        return hashlib.sha256(listing.encode()).hexdigest()

    def simulate(self, job: SpiceRun) -> list[Vectors]:
        """Apply a job's parameters and values, and return the vectors of each of its analyses."""
        self._set_parameters(job.parameters)
        self._set_values(job.values)
        results = [self._analyse(analysis) for analysis in job.analyses]
        if self._used_transient_op and not self._checked_transient_op:
            self._check_transient_op()
            self._checked_transient_op = True
        return results

    def operating_points(self) -> dict[str, dict[str, float]]:
        """Solve for the operating point, and return each MOSFET's currents, voltages and conductances."""
        names = self.transistors()
        self._operating_point()
        points = {}
        for name in names:
            points[name] = {key: self._read_optional_parameter(name, key) for key in _OPERATING_POINT_KEYS}
            points[name]["vth"] = points[name]["vth"] or self._read_optional_parameter(name, "von")
        return points

    def record(self, analysis: Analysis) -> tuple[Vectors, bytes]:
        """Run an analysis, and return all of its vectors, and ngspice's raw file of them."""
        self._analyse(analysis)
        self._execute(f"write {_RAW_FILE}")
        plot = self.last_plot
        vectors = {name: self._read_vector(name, f"{plot}.") for name in self._vector_names(plot)}
        return vectors, Path(_RAW_FILE).read_bytes()

    def has_osdi(self) -> bool:
        """Return whether this ngspice can load compiled Verilog-A models."""
        try:
            self._execute("osdi")
        except SpiceError as error:  # With the command, it complains only that no file is named.
            self._complaints.clear()
            return "no such command" not in str(error)
        return True

    def _vector_names(self, plot: str) -> list[str]:
        return list(self._convert_string_array(self._ngspice_shared.ngSpice_AllVecs(plot.encode())))

    def _raise_complaints(self) -> None:
        """Raise SpiceError if ngspice has complained of anything."""
        if self._complaints:
            distinct_complaints = list(dict.fromkeys(self._complaints))
            raise SpiceError("ngspice: " + " | ".join(distinct_complaints[:_MOST_COMPLAINTS_SHOWN]))

    def _execute(self, command: str) -> None:
        """Run one line at ngspice's prompt, and raise SpiceError if ngspice complains."""
        try:
            self.exec_command(command)
        except NameError as error:  # This is PySpice's exception for a non-zero return code.
            self._complaints.append(str(error))
        self._raise_complaints()

    def _execute_all(self, commands: Iterable[str]) -> None:
        """Run commands several to a line, which is nearly twice as fast as one by one."""
        line = ""
        for command in commands:
            if len(line) + len(command) >= self.MAX_COMMAND_LENGTH:
                self._execute(line)
                line = ""
            line += f"{command};"
        if line:
            self._execute(line)

    def _set_parameters(self, parameters: Mapping[str, float]) -> None:
        """Set ``.param`` values, unless they are those of the previous job."""
        if parameters == self._current_parameters:
            return
        self._execute_all(f"alterparam {name} = {float(value)!r}" for name, value in parameters.items())
        self._execute("reset")  # It parses the deck again, which undoes every alter.
        self._current_parameters = dict(parameters)
        self._current_values = {}

    def _set_values(self, values: Mapping[str, float]) -> None:
        """Alter the devices that do not hold these values yet."""
        current_values = self._current_values
        changes = {device: value for device, value in values.items() if current_values.get(device) != value}
        for device, value in changes.items():
            check_value(device, value)
        self._execute_all(f"alter {device} = {float(value)!r}" for device, value in changes.items())
        current_values.update(changes)

    def _analyse(self, analysis: Analysis) -> Vectors:
        """Run one analysis, and return the vectors that it asks for."""
        self._execute("destroy all")  # Stale vectors would pass for results, and slow every later run.
        self._execute(analysis.command)
        # A "plot" is ngspice's word for a set of vectors. The one named const is always there.
        plots = [name for name in self.plot_names if name != "const"]
        if not plots:
            raise SpiceError(f"{analysis.command!r} produced nothing")

        vectors: Vectors = {}
        for name in analysis.vectors:
            vector = self._read_vector(name, plot_prefix=f"{plots[-1]}.")
            if np.iscomplexobj(vector) and not analysis.phasors:
                vector = np.abs(vector)
            vectors[name] = vector
        _require_whole_sweep(analysis, vectors)
        return vectors

    def _check_transient_op(self) -> None:
        """Raise SpiceError unless an operating point that came from a transient is a true one.

        Where DC methods fail, ngspice takes the end of a 10 µs transient for the operating point.
        It then reports success for a singular circuit too, and for one that has not settled.
        """
        self._execute("ac lin 1 0 0")  # This factors the DC matrix, and so complains of a singular one.
        early_volts = self._operating_point()
        self._execute("optran 0 0 0 1 100 0")  # No DC methods, and a transient of 100 s in steps of 1 s.
        late_volts = self._operating_point()
        self._execute("optran 1 1 1 100n 10u 0")  # These are ngspice's defaults.

        drifts = {node: abs(late_volts[node] - early_volts[node]) for node in early_volts}
        node = max(drifts, key=drifts.__getitem__)
        if drifts[node] > _SETTLED_VOLTS:
            raise SpiceError(
                f"only a transient found an operating point, and it had not settled: node {node} went on "
                f"from {early_volts[node]:.4g} V to {late_volts[node]:.4g} V. A .nodeset may help"
            )

    def _operating_point(self) -> dict[str, float]:
        """Solve for the operating point, and return each node's voltage."""
        self._execute("destroy all")
        self._execute("op")
        plot = self.last_plot
        names = self._vector_names(plot)
        # The other vectors are branch currents and device parameters.
        nodes = [name for name in names if "#branch" not in name and not name.startswith("@")]
        return {node: float(self._read_vector(node, plot_prefix=f"{plot}.")[0]) for node in nodes}

    def _read_transistor(self, name: str) -> Transistor:
        """Return one of the circuit's MOSFETs."""
        # Until the first analysis, what a line leaves to ngspice's defaults reads as 0.
        width = self._read_device_parameter(name, "w") or _DEFAULT_GATE_SIZE
        length = self._read_device_parameter(name, "l") or _DEFAULT_GATE_SIZE
        multiplier = self._read_device_parameter(name, "m") or 1

        fingers = self._read_optional_parameter(name, "nf") or 1
        return Transistor(width, length, multiplier, fingers, self._read_optional_parameter(name, "delvto"))

    def _read_optional_parameter(self, device: str, parameter: str) -> float:
        """Return a parameter that the oldest MOS models lack, or 0. That matters only if it is set."""
        info = self._ngspice_shared.ngGet_Vec_Info(f"@{device}[{parameter}]".encode())
        self._complaints.clear()
        return 0.0 if info == ffi.NULL else float(info.v_realdata[0])

    def _read_device_parameter(self, device: str, parameter: str) -> float:
        """Return the present value of one parameter of a device."""
        return float(self._read_vector(f"@{device}[{parameter}]")[0])

    def _read_vector(self, name: str, plot_prefix: str = "") -> Floats:
        """Return a copy of one vector. PySpice's own reader would copy and wrap all of them."""
        info = self._ngspice_shared.ngGet_Vec_Info(f"{plot_prefix}{name}".encode())
        if info == ffi.NULL or not info.v_length:
            raise SpiceError(f"ngspice returned no vector {name!r}")
        if info.v_compdata == ffi.NULL:
            memory = ffi.buffer(info.v_realdata, _REAL_BYTES * info.v_length)
            vector = np.frombuffer(memory).copy()
        else:
            memory = ffi.buffer(info.v_compdata, _COMPLEX_BYTES * info.v_length)
            vector = np.frombuffer(memory, dtype=complex).copy()
        if not np.isfinite(vector).all():
            raise SpiceError(f"ngspice returned a value of {name!r} that is not finite")
        return vector
