"""One read of a real decryption on a new chip, made twice from the same draws: by ngspice and by the models.

ngspice's transient has no noise of its own, so noise is drawn here and added at each hold. Its size is
checked apart, against a noise analysis of the same circuit.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from device_models.array_types import Floats
from error_models.adc import decide
from error_models.amplifier import AmplifierInstances, AmplifierModel, AnyAmplifier
from error_models.column import ColumnModel
from netlists.chain import Chain
from netlists.column import ColumnState
from netlists.subcircuit import MismatchParameter
from pyspice_flows.benches.adc import AdcBench
from pyspice_flows.benches.chain import ChainBench, ChainRead, ChainResult, ChainStage
from pyspice_flows.ngspice.simulator import Simulator
from saber_link.chip.calibration import Trim, amplifier_trim, column_trim
from saber_link.chip.circuits import Circuits
from saber_link.chip.patterns import real_operands, widened
from saber_link.mapping.programming import input_bits, program
from xbarlab._hardware.crossbar import Crossbar

_DEEPEST = 10.0
"""Sigmas."""


def chain_bench(crossbar: Crossbar) -> ChainBench:
    """Up to the first round of SACs, and with the ADC if that round is the last."""
    blocks = crossbar.blocks[0]
    tia, sac = blocks.tia.bench, blocks.sacs[0].bench if blocks.sacs else None
    adc = blocks.adc.bench if crossbar.design.real_adc and len(blocks.sacs) < 2 else None
    weights, window = sac.weights if sac else (1,), tia.drive.window
    chain = Chain(
        blocks.column.bench.circuit,
        tia.drive.tia,
        sac.sac if sac else None,
        weights,
        adc.adc if adc else None,
        window.start,
        window.end,
    )
    return ChainBench(chain, (tia.drive,) * len(weights) + ((sac.drive,) if sac else ()), adc)


def _made(model: AnyAmplifier, variation: Floats) -> AmplifierInstances:
    return (
        model.made_of(variation[None])
        if isinstance(model, AmplifierModel)
        else AmplifierInstances.nominal((1,))
    )


def _one(value: float) -> Floats:
    return np.array([float(value)])


@dataclass
class _Column:
    """One column of the read, as the model sees it."""

    state: ColumnState
    on: Floats
    currents: Floats
    """Of each cell, or 0 where its row is inactive."""
    count: int
    sign: int
    loads: tuple[Floats, Floats]
    """At rest, and during the read."""
    made: AmplifierInstances
    trim: Trim
    noise_sigma: float
    thermal_variance: float
    """With the cells' thermal noise, as a noise analysis finds it."""


class PairedRead:
    """The draws that can cause a misread are standard normals, in ``normals``."""

    def __init__(
        self,
        crossbar: Crossbar,
        circuits: Circuits,
        mismatch_parameters: dict[str, list[MismatchParameter]],
        rng: np.random.Generator,
    ) -> None:
        assert isinstance(circuits.column, ColumnModel)
        # The chained circuit has lone columns, so the rest of the array is left out of the model too.
        self._model = circuits.column.model_copy(update={"coupling": None})
        self._crossbar, self._circuits, self._rng, self._mismatch_parameters = (
            crossbar,
            circuits,
            rng,
            mismatch_parameters,
        )
        self._bench, self._bank = chain_bench(crossbar), crossbar.banks[0]
        self._variation: dict[str, Floats] = {
            group: rng.standard_normal(len(own)) for group, own in mismatch_parameters.items()
        }
        self._weights, self._nulled = np.array(self._bench.chain.weights), circuits.calibration == "trim"
        self._pick_read()
        self.truth = int(sum(w * c.sign * c.count for w, c in zip(self._weights, self._columns, strict=True)))
        self._prepare_sac()
        self._slopes = self._find_slopes()
        self.normals = {name: rng.standard_normal(slope.shape) for name, slope in self._slopes.items()}

    def _pick_read(self) -> None:
        bank, rng, layout, circuits = self._bank, self._rng, self._bank.layout, self._circuits
        key, (operand,) = real_operands(self._crossbar.scheme, rng)
        cells, reads = program(bank, key), np.array([rng.integers(len(bank.reads.weight))])
        if bank.rounds:
            sums = bank.rounds[0]
            reads = np.split(sums.source, sums.starts[1:])[
                rng.choice(np.flatnonzero(sums.loads == sums.loads.max()))
            ]
        block, group, cycle = (
            int(axis[reads[0]]) for axis in (bank.reads.block, bank.reads.group, bank.reads.cycle)
        )
        selected, rows = np.zeros(layout.rows, dtype=bool), layout.groups[group]
        selected[rows] = True
        self._active = (
            input_bits(bank, widened(operand, self._crossbar.scheme, bank, rng))[block, cycle] & selected
        )
        self._columns: list[_Column] = []
        for p, column in enumerate(
            rng.integers(bank.product.output_columns) * layout.bit_slices + bank.reads.bit_slice[reads]
        ):
            array, position = divmod(int(column), layout.columns)
            on = cells.on[block, :, array * layout.columns : (array + 1) * layout.columns]
            targets = circuits.cell.targets(on)
            currents = (targets * self._model.transfers(targets[None], layout.columns, layout.groups)[0])[
                :, position
            ]
            own, made = targets[:, position], _made(circuits.tia, self._variation[f"tia{p}"])
            rest, power = self._model.source(_one(own[rows].sum() if self._model.gated else own.sum()))
            count, typical = int((on[:, position] & self._active).sum()), _one(layout.typical_count)
            load = self._model.loaded(rest, _one(count))
            amplifier = amplifier_trim(circuits.tia, typical, (rest, self._model.loaded(rest, typical)), made)
            calibration = "trim" if self._nulled else "none"
            self._columns.append(
                _Column(
                    state=ColumnState(targets / circuits.cell.r_on, position, selected),
                    on=1.0 * on[:, position],
                    currents=currents * self._active,
                    count=count,
                    sign=-1 if bank.rounds and cells.flipped[block, group, column] else 1,
                    loads=(rest, load),
                    made=made,
                    trim=column_trim(
                        calibration, amplifier, currents[rows].sum() / own[rows].sum(), circuits.cell.leak
                    ),
                    noise_sigma=math.sqrt(
                        circuits.tia.noise_variance(load, power * circuits.thermal_noise)[0]
                    ),
                    thermal_variance=circuits.tia.noise_variance(load, power)[0],
                )
            )

    def _prepare_sac(self) -> None:
        if self._bank.rounds:
            self._sac, load = self._circuits.sacs[0], _one(np.abs(self._weights).sum())
            self._sac_loads = load, load
            self._sac_made = _made(self._sac, self._variation["tiasac"])
            typical = _one(np.linalg.norm(self._weights) * self._bank.layout.typical_count)
            trim = amplifier_trim(self._sac, typical, self._sac_loads, self._sac_made)
            self._sac_trim = trim if self._nulled else Trim(_one(1), _one(0))

    def _sigmas(self, kind: str, column: _Column) -> Floats:
        spread = self._circuits.programming if kind == "programming" else self._crossbar.noise.cells
        return column.on * spread.on + (1 - column.on) * spread.off

    def _find_slopes(self) -> dict[str, Floats]:
        """Roughly how far each normal moves the converter's input."""
        slopes, extra = {}, self._crossbar.noise.tia
        for p, (weight, column) in enumerate(zip(self._weights, self._columns, strict=True)):
            for kind in ("programming", "read"):
                slopes[f"{kind}{p}"] = weight * column.sign * column.currents * self._sigmas(kind, column)
            slopes[f"noise{p}"] = _one(
                weight * column.sign * math.hypot(column.noise_sigma, extra * column.count)
            )
        if self._bank.rounds:
            counts = np.array([column.sign * column.count for column in self._columns])
            slopes["weights"] = self._weights * counts * self._circuits.sac_weight_sigma
            slopes["sac noise"] = np.sqrt(self._sac.noise_variance(self._sac_loads[1]))
        adc = self._circuits.adc if self._bench.adc else None
        slopes["sampling"] = _one(adc.sigmas.sampling_noise * self.step if adc else 0)
        return slopes | {"decisions": np.zeros(adc.bits if adc else 0)}

    @property
    def step(self) -> int:
        return self._bank.conversions.step if len(self._bank.rounds) < 2 else 1

    def _towards_misread(self, sign: int) -> Floats:
        """The likeliest draws, in the order of ``normals``, that move the read by half a code up or down."""
        slopes, adc = dict(self._slopes), self._circuits.adc if self._bench.adc else None
        if adc:  # Of the comparator's decisions, only that of the highest bit to change matters.
            code = math.floor(self.truth / self.step + self._bank.conversions.zero_code + 0.5)
            decisive = np.arange(adc.bits) == (code ^ (code + sign)).bit_length() - 1
            slopes["decisions"] = decisive * adc.comparator_noise * self.step
        direction = np.concatenate(list(slopes.values()))
        sigma = float(np.linalg.norm(direction))
        return sign * direction / sigma * min(0.5 * self.step / sigma, _DEEPEST) if sigma else direction

    def inflate(self, sign: int) -> tuple[float, float]:
        """Inflate the draws towards a misread upwards (1), downwards (-1) or not at all (0).

        Half of all reads are left alone, and a quarter go each way. Returns this one's weight in that
        mixture, and its depth in sigmas.
        """
        pushes = np.array([self._towards_misread(way) for way in (1, -1)])
        normals = np.concatenate(list(self.normals.values())) + (pushes[0 if sign > 0 else 1] if sign else 0)
        ends = np.cumsum([len(part) for part in self.normals.values()])
        self.normals = dict(zip(self.normals, np.split(normals, ends[:-1]), strict=True))
        sizes = np.linalg.norm(pushes, axis=1)
        weight = 1 / (0.5 + 0.25 * np.exp(pushes @ normals - sizes**2 / 2).sum())
        return float(weight), float(np.max(pushes @ normals / np.maximum(sizes, 1e-30)))

    def _signal(self, p: int, column: _Column) -> tuple[ColumnState, float]:
        """The column as drawn, and the current that the model expects of it."""
        circuits, targets = (
            self._circuits,
            column.state.array[:, column.state.position] * self._circuits.cell.r_on,
        )
        kinds = (
            circuits.cell.programming(circuits.programming),
            circuits.cell.reading(self._crossbar.noise.cells),
        )
        errors = sum(
            np.where(
                column.on,
                *(own.law.from_normal(self.normals[f"{name}{p}"], np.array(own.sigma)) for own in kind),
            )
            for name, kind in zip(("programming", "read"), kinds, strict=True)
        )
        drift = replace(
            circuits.faults, stuck_on=0.0, stuck_off=0.0
        )  # Too rare to meet, and no model's work.
        actual = drift.apply(
            self._rng, targets * np.maximum(1 + errors, 0), column.on > 0, circuits.cell.leak
        )
        drawn = column.currents @ (actual / targets - 1)
        selectors = self._variation[f"column{p}"].reshape(len(targets), -1) @ np.array(
            self._model.selector_weights
        )
        drawn += (self._active * targets**2) @ selectors
        array = column.state.array.copy()
        array[:, column.state.position] = actual / circuits.cell.r_on
        return replace(column.state, array=array), column.currents.sum() + float(
            self._model.sensitivity(_one(column.count))[0]
        ) * drawn

    def _stage(self, trim: Trim, sign: int, noise: float) -> ChainStage:
        gain = sign * float(trim.gain[0])
        return ChainStage(gain, gain * noise - sign * trim.leak * int(self._active.sum()), self._nulled)

    def _amplified(
        self, model: AnyAmplifier, signal: float, loads: tuple[Floats, Floats], made: AmplifierInstances
    ) -> float:
        """Less its output at rest, if a trim takes that off."""
        rest = model.output(_one(0), loads[0], made)[0]
        return float(model.output(_one(signal), loads[1], made)[0] - self._nulled * rest)

    def compare(self, spice: Simulator) -> dict[str, float]:
        """Errors at the converter's input, in codes: the model's, ngspice's, and each block's miss."""
        circuits, columns, rng = self._circuits, self._columns, self._rng
        states, signals = zip(*(self._signal(p, column) for p, column in enumerate(columns)), strict=True)
        noises = [
            float(self._slopes[f"noise{p}"][0] * self.normals[f"noise{p}"][0] / (w * c.sign))
            for p, (w, c) in enumerate(zip(self._weights, columns, strict=True))
        ]
        stages = [self._stage(c.trim, c.sign, noise) for c, noise in zip(columns, noises, strict=True)]
        held = [
            s.gain * self._amplified(circuits.tia, x, c.loads, c.made) + s.shift
            for s, x, c in zip(stages, signals, columns, strict=True)
        ]
        weights, level = 1.0 * self._weights, held[0]
        if self._bank.rounds:
            weights = weights * (
                1
                + circuits.cell.weight_law.from_normal(
                    self.normals["weights"], np.full(len(weights), circuits.sac_weight_sigma)
                )
            )
            stages.append(
                self._stage(self._sac_trim, 1, float(self._slopes["sac noise"] @ self.normals["sac noise"]))
            )
            level = (
                stages[-1].gain * self._amplified(self._sac, weights @ held, self._sac_loads, self._sac_made)
                + stages[-1].shift
            )

        # The converter counts from its lowest code, and its trim and its sampling noise come before it.
        adc, bench, zero = (
            circuits.adc if self._bench.adc else None,
            self._bench.adc,
            self._bank.conversions.zero_code + 0.5,
        )
        mismatch: Floats = np.empty(0)
        noise, offset = mismatch, 0.0
        if adc and bench:
            normals, decisions = rng.standard_normal(adc.bits + 1), self.normals["decisions"]
            if isinstance(bench, AdcBench):
                mismatch, noise = bench.draw_mismatch(normals), decisions * bench.noise_sigma / bench.adc.lsb
            offset = float(adc.offsets(self._variation["adc"]))
        lift = self.step * (zero - self._nulled * offset) + float(
            self._slopes["sampling"] @ self.normals["sampling"]
        )
        stages[-1] = replace(stages[-1], shift=stages[-1].shift + lift)
        read = ChainRead(list(states), self._active, stages, self._variation, weights, mismatch, noise)
        result = self._bench.run(spice, read, self._mismatch_parameters)

        predicted, simulated = (level + lift) / self.step, result.held[-1] / self.step
        codes, misses = (
            (math.floor(predicted), math.floor(simulated)),
            self._misses(result, states, signals, stages, weights),
        )
        random = (
            sum(float(self._slopes[name] @ normals) for name, normals in self.normals.items()) / self.step
        )
        if adc:
            bit_weights, added = (
                adc.weights(adc.mismatch_of(normals), self._variation["adc"]),
                decisions * adc.comparator_noise,
            )
            codes = int(decide(_one(predicted + offset), bit_weights, added)[0]), result.code
            # Both are judged at ngspice's last decision: the level that its residue stands for.
            tried = (result.code | 1) >> np.arange(adc.bits) & 1
            bend = (result.code | 1) - tried @ bit_weights + offset + added[0]
            seen = (result.code | 1) + result.residue / adc.input_gain
            random += added[0]
            misses["adc"], predicted, simulated = seen - (simulated + bend), predicted + bend, seen
        right = self.truth / self.step + zero
        return {
            "model": predicted - right,
            "ngspice": simulated - right,
            "random": random,
            "model_misread": codes[0] != math.floor(right),
            "ngspice_misread": codes[1] != math.floor(right),
            "residual_variance": self._model.pattern_variance
            * float(self._weights**2 @ [c.count for c in columns])
            / self.step**2,
            **self._noises(result),
            **misses,
        }

    def _noises(self, result: ChainResult) -> dict[str, float]:
        """Variances: the circuit's over the model's."""
        ratios = {"tia noise": result.noise_variances[0] / self._columns[0].thermal_variance}
        if self._bank.rounds and (expected := float(self._slopes["sac noise"][0])):
            ratios["sac noise"] = result.noise_variances[1] / expected**2
        bench, adc = self._bench.adc, self._circuits.adc
        if isinstance(bench, AdcBench) and adc:  # A transient cannot show kT/C.
            ratios["adc noise"] = (bench.adc.sampling_sigma / bench.adc.lsb / adc.sigmas.sampling_noise) ** 2
        return ratios

    def _conductance(self, state: ColumnState) -> float:
        return float(state.array[state.selected if self._model.gated else slice(None), state.position].sum())

    def _misses(
        self,
        result: ChainResult,
        states: tuple[ColumnState, ...],
        signals: tuple[float, ...],
        stages: list[ChainStage],
        weights: Floats,
    ) -> dict[str, float]:
        """What each block gave in ngspice, less what its model gives for ngspice's input to it."""
        columns, outputs = self._columns, result.outputs - self._nulled * result.rests
        # A TIA's input is not quite at 0 V, which draws current through the cells as they were drawn.
        conductances = [
            column.loads[1][0] * self._conductance(state) / self._conductance(column.state)
            for column, state in zip(columns, states, strict=True)
        ]
        nortons = result.currents + result.voltages * conductances
        expected = [
            self._amplified(self._circuits.tia, x, c.loads, c.made)
            for x, c in zip(nortons, columns, strict=True)
        ]
        gains = weights * [stage.gain for stage in stages[: len(columns)]] / self.step
        misses = {"column": gains @ (nortons - signals), "tia": gains @ (outputs[: len(columns)] - expected)}
        if self._bank.rounds:
            summed = self._amplified(
                self._sac, float(weights @ result.held[:-1]), self._sac_loads, self._sac_made
            )
            misses["sac"] = stages[-1].gain * (outputs[-1] - summed) / self.step
        return misses
