"""The column block: a crossbar column with its cells, selectors, bit line and word lines."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar

import numpy as np
import pandas as pd
from matplotlib.ticker import EngFormatter

from device_models.array_types import Floats
from device_models.cell import Cell, CellSigmas
from error_models.column import ColumnModel, ColumnRange
from error_models.column_fit import fit_column
from error_models.column_gain import ColumnGain, column_gain
from error_models.model import Kind
from error_models.storage import Model
from netlists import interfaces
from netlists.column import ColumnCircuit
from netlists.process import Process
from netlists.subcircuit import Subcircuit
from pyspice_flows.benches.column import ColumnBench, ColumnPattern
from pyspice_flows.benches.diagnosis import Finding, diagnose_column
from pyspice_flows.benches.figures_of_merit import measure_column, settling_time
from pyspice_flows.benches.probe import ProbeSetup
from pyspice_flows.ngspice.jobs import Analysis
from saber_link.chip.patterns import real_patterns
from saber_link.mapping.compiler import compile_plan
from saber_link.mapping.design import Design
from saber_link.mapping.plan import Bank, ImpossibleDesignError
from saber_link.schemes.registry import SCHEMES
from xbarlab._base.datasheet import Figures, Panel, Trace
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.schema import Settings
from xbarlab._hardware.blocks.analog import AnalogJob, sigma_limit
from xbarlab._hardware.blocks.imported import ImportedTable
from xbarlab._hardware.subcircuits import CircuitChoices

_CHIPS_PER_CHUNK = 200
_MAX_READS_PER_CHIP = 20
_COUPLED_ARRAYS = 10
"""So many whole arrays are solved to find the coupling between columns."""
_READS_PER_COUPLED_ARRAY = 10
_NOTABLE_IR_DROP = 0.02
"""This is a share of the read voltage."""
_LARGE_SIGMA = 0.2
_PROBED_STEPS = 500
_LEAST_USED_SIGMA = 0.0125
_LEAST_SELECTOR_SIGMA = 1e-9

_IMPORTED_BY_ROW = ("stored", "connected", "input", "word_line_load", "programming_error", "read_error")
_IMPORTED_BY_READ = (
    "chip",
    "typical",
    "first_count",
    "output",
    "conductance",
    "noise_power",
    "programming_sigma",
    "read_sigma",
    "off_programming_sigma",
    "off_read_sigma",
)


def _ohms(resistance: float) -> str:
    rounded = float(f"{resistance:.3g}")
    return str(EngFormatter("Ω")(rounded))


def _panels(gain: ColumnGain, time: Floats, current: Floats) -> list[Panel]:
    """Return the plots of a column's gain, its spread, and its current after a step of the inputs."""
    early = time <= max(3 * settling_time(time, current), time[3])
    return [
        Panel(
            x_label="Column's position",
            y_label="Gain",
            traces=[Trace.of(gain.position, gain.gain, shades=gain.count)],
            style="scatter",
            shade_label="Conducting cells",
        ),
        Panel(
            x_label="Conducting cells",
            y_label="Spread (LSB rms)",
            traces=[
                Trace.of(*gain.spread_per_percent, label="per 1% of cell sigma"),
                Trace.of(*gain.pattern_spread, label="from the pattern, untrimmed"),
            ],
            style="marked lines",
            y_from_zero=True,
        ),
        Panel(
            x_label="Time (ps)",
            y_label="Current into a virtual ground (LSB)",
            traces=[Trace.of(1e12 * time[early], current[early])],
        ),
    ]


@dataclass(frozen=True)
class ColumnJob(AnalogJob):
    """A column, simulated with the patterns of real keys and ciphertexts."""

    block: ClassVar[str] = "column"

    bench: ColumnBench
    scheme: str
    design: Design
    key_bound: int
    """This picks the bank that patterns are drawn for. Banks with the same bound hold like patterns."""

    @property
    def subcircuit(self) -> Subcircuit | None:
        return self.bench.circuit.selector

    @property
    def process(self) -> Process:
        return self.bench.circuit.process

    @property
    def _reads_per_chip(self) -> int:
        """More reads of each chip are faster, but a fit needs some hundreds of chips."""
        return min(max(self.samples // _CHIPS_PER_CHUNK, 1), _MAX_READS_PER_CHIP)

    @property
    def _chunk_size(self) -> int:
        return _CHIPS_PER_CHUNK * self._reads_per_chip

    def patterns(self, rng: np.random.Generator, reads: int = 1, per_key: int = 8) -> Iterator[ColumnPattern]:
        """Yield columns without end, ``per_key`` from each new key, each with the inputs of so many reads."""
        scheme = SCHEMES[self.scheme]
        banks = compile_plan(scheme.operands, self.design).banks
        bank = next(bank for bank in banks if bank.product.key_bound == self.key_bound)
        return real_patterns(scheme, bank, reads, rng, per_key)

    def first_pattern(self) -> ColumnPattern:
        """Return the pattern that stands for all in a deck or a data sheet."""
        return next(self.patterns(self.random_stream(0)))

    def deck(self) -> str:
        return self.bench.printable(self.first_pattern())

    @property
    def interface(self) -> interfaces.Interface:
        return interfaces.WHOLE_CELL if self.bench.circuit.has_user_cell else interfaces.SELECTOR

    def diagnose(self, timeout: float) -> list[Finding]:
        return diagnose_column(self.bench)

    def probe_setup(self, settings: Settings) -> ProbeSetup:
        pattern = self.first_pattern()
        *_, inputs = pattern
        deck = self.bench.circuit.stepped_deck(
            self.bench.state(pattern), inputs[0], settings.array.wire_capacitance
        )
        end = settings.array.read_time
        return ProbeSetup(
            deck, Analysis(f"tran {end / _PROBED_STEPS!r} {end!r}", ("time",), end=end), ("current",)
        )

    def _sample(self, chunk: range, rng: np.random.Generator, timeout: float) -> pd.DataFrame:
        reads = self._reads_per_chip
        chips = math.ceil(len(chunk) / reads)
        patterns = islice(self.patterns(rng, reads), chips)
        table = self.bench.sample(patterns, rng, timeout).head(len(chunk))
        return table.assign(chip=table["chip"] + chunk.start // reads)

    def fit(self, kind: Kind, table: pd.DataFrame) -> Model:
        bench = self.bench
        coupling = None
        if bench.couples:
            rng = self.random_stream(self.samples)
            arrays = islice(self.patterns(rng, _READS_PER_COUPLED_ARRAY, per_key=1), _COUPLED_ARRAYS)
            coupling = bench.coupling(arrays, rng)
        valid_range = ColumnRange(
            rows=self.design.rows,
            columns=self.design.columns,
            leak=bench.cell.leak,
            distribution=bench.cell.shapes.name,
            sigma_limit=bench.sigma_limit,
            driver_share=bench.driver_share(self.design.columns),
            gated=bool(self.subcircuit),
            nonlinear=bool(bench.circuit.nonlinearity) or bench.circuit.has_user_cell,
        )
        return fit_column(kind, table, coupling, valid_range)

    def _measure(self, model: Model, table: pd.DataFrame, settings: Settings) -> tuple[Figures, list[Panel]]:
        assert isinstance(model, ColumnModel)
        array = settings.array
        measured = measure_column(
            self.bench, self.first_pattern(), array.wire_capacitance, array.read_time, settings.model.timeout
        )
        gain = column_gain(table, self.bench.cell, self.bench.sigma_limit.on)
        figures = {
            ("gain", ""): float(gain.gain.mean()),
            ("gain at the farthest column", ""): float(gain.trend[gain.position.argmax()]),
            ("pattern spread", "LSB rms"): float(gain.pattern_error.std()),
            ("selector mismatch per cell", ""): model.selector_sigma,
            ("thermal noise density", "LSB/√Hz"): gain.noise_density,
            ("mean read", "LSB"): float(table.loc[table["typical"].astype(bool), "output"].mean()),
        }
        if curve := self.bench.state_curve:
            on_state, off_state = curve.states_for(
                1 / np.array([self.bench.cell.r_on, self.bench.cell.r_off])
            )
            figures |= {
                ("state of an ON cell", ""): float(on_state),
                ("state of an OFF cell", ""): float(off_state),
            }
        return figures | measured.figures, _panels(gain, *measured.curves["step"])

    def complete_imported(self, table: ImportedTable) -> pd.DataFrame:
        for column in _IMPORTED_BY_ROW:
            table.lists(column, self.design.rows)
        for column in _IMPORTED_BY_READ:
            table.numbers(column)
        cell_errors = table.lists("programming_error") + table.lists("read_error")
        if not cell_errors.any():
            raise CampaignError(
                f"{table.name}: some of its cells must have errors, to show how a read follows them"
            )
        if "variation" in table:
            return table.completed(variation=table.lists("variation"))
        return table.completed(variation=np.empty((len(table), 0)))

    def _varies(self, model: Model) -> bool:
        assert isinstance(model, ColumnModel)
        return model.selector_sigma > _LEAST_SELECTOR_SIGMA

    def _misfit_cause(self) -> str:
        circuit = self.bench.circuit
        r_on = self.bench.cell.r_on
        columns = self.design.columns
        bit_line = circuit.rows * circuit.bit_line_resistance
        word_line = columns * circuit.word_line_resistance + circuit.driver_resistance
        # A quarter of a bit line's cells conduct and half of a word line's, on average through a third of it.
        ir_drop = (bit_line * self.design.rows_per_read / 4 + word_line * columns / 2) / (3 * r_on)
        if ir_drop > _NOTABLE_IR_DROP:
            return (
                f"the IR drop along {_ohms(bit_line)} of bit line and {_ohms(word_line)} of word line, "
                f"with ON cells of {_ohms(r_on)}: "
                "raise cell.r_on, or lower array.wire_resistance or the array's size"
            )
        if circuit.selector:
            return f"the voltage across {circuit.selector.name}, which bends the cells' currents"
        if circuit.nonlinearity:
            return "cell.nonlinearity, which bends the cells' currents"
        if self.bench.sigma_limit.on > _LARGE_SIGMA:
            return "the cells' large sigma, which takes some of them to zero conductance"
        return "the IR drop, which changes with the pattern"


def size_column(
    settings: Settings, choices: CircuitChoices, cell: Cell, sigmas: CellSigmas, bank: Bank
) -> ColumnJob:
    """Return the job of a bank's columns, whose cells vary by ``sigmas`` in all."""
    array = settings.array
    rows_per_read = bank.layout.groups[0].stop
    selector = choices.selector
    if selector and rows_per_read < array.rows and not selector.uses_last_pin:
        raise ImpossibleDesignError(f"{selector.name} ignores its gate, so it cannot select a group of rows")

    # A bit's cells lie side by side, which lengthens the word line and puts their bit lines in parallel.
    cells_per_bit = settings.cell.per_bit
    circuit = ColumnCircuit(
        rows=array.rows,
        read_voltage=array.read_voltage,
        word_line_resistance=array.word_line_resistance * cells_per_bit,
        bit_line_resistance=array.bit_line_resistance / cells_per_bit,
        driver_resistance=array.driver_resistance,
        nonlinearity=choices.nonlinearity,
        selector=selector,
        process=choices.process(selector),
        compact_state=choices.compact_state,
    )
    limits = CellSigmas(sigma_limit(sigmas.on), sigma_limit(sigmas.off))
    used_sigmas = None
    if choices.compact_state:
        used_sigmas = CellSigmas(
            *(sigma_limit(sigma, _LEAST_USED_SIGMA) for sigma in (sigmas.on, sigmas.off))
        )

    # The patterns do not depend on what follows the column, so all readouts share one job.
    design = Design(array.rows, array.columns, rows_per_read, array.multiplier, array.encoding, array.flip)
    return ColumnJob(
        seed=settings.seed,
        samples=settings.model.samples,
        bench=ColumnBench(circuit, cell, limits, used_sigmas),
        scheme=settings.scheme,
        design=design,
        key_bound=bank.product.key_bound,
    )
