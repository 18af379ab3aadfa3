"""Writes shift-and-add crossbars (SACs): one alone, or several stacked in rounds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from netlists.deck import Deck, built_in_circuit, instance_line, spice_number
from netlists.tia import PROBE_SOURCE, STEP_SOURCE, AmplifierCircuit, Tia

MAX_WEIGHT = 32
"""A cell holds six bits, so this is its largest power of two."""

Round = Sequence[Mapping[int, int]]
"""A round is a list of SACs. Each SAC maps the index of an input signal to that input's signed weight."""


def _total_weight(weights: Iterable[int]) -> int:
    """Return the sum of the weights' magnitudes."""
    return sum(abs(weight) for weight in weights)


@dataclass(frozen=True)
class Sac:
    """A column of cells with power-of-two conductances, whose TIA sums the weighted input voltages."""

    amplifier: AmplifierCircuit
    unit_resistance: float
    """The resistance of a cell with weight 1, in ohms."""
    wire_capacitance: float
    """The capacitance that each cell adds to the summing line, in farads."""
    thermal_noise: bool
    """Whether the cells have thermal noise."""

    def tia(self, weights: Sequence[int]) -> Tia:
        """Return the output stage. It divides by the total weight, so that full inputs give a full output."""
        return Tia(
            self.amplifier,
            feedback_resistance=self.unit_resistance / _total_weight(weights),
            wire_capacitance=self.wire_capacitance * len(weights),
        )

    def cells(self, suffix: str, inputs: Sequence[str], weights: Sequence[int]) -> list[str]:
        """Return a cell from each input node to the node ``sum<suffix>``.

        The cells are named ``weight0<suffix>``, ``weight1<suffix>`` and so on.
        """
        lines = [built_in_circuit("sac")]
        for index, (node, weight) in enumerate(zip(inputs, weights, strict=True)):
            magnitude = abs(weight)
            if magnitude > MAX_WEIGHT or magnitude.bit_count() != 1:
                raise ValueError(f"a SAC cell holds a power of two up to {MAX_WEIGHT}, not {weight}")
            cell = instance_line(
                f"weight{index}{suffix}",
                f"{node} sum{suffix}",
                "sac_cell",
                thermal=self.thermal_noise,
                r_weight=self.unit_resistance / magnitude,
                sign=weight / magnitude,
            )
            lines.append(cell)
        return lines

    def deck(self, rounds: Sequence[Round], voltages: Sequence[float]) -> Deck:
        """Return rounds of SACs, each fed by the one before. The last is one SAC, whose output is ``out``.

        All SACs of a round divide by that round's largest total weight.

        Args:
            rounds: The weights of each round's SACs.
            voltages: The inputs of the first round, in volts. They step up at time 0.
        """
        signals = [f"in{index}" for index in range(len(voltages))]
        lines = [STEP_SOURCE, PROBE_SOURCE]
        for node, voltage in zip(signals, voltages, strict=True):
            lines.append(f"E{node} {node} 0 step 0 {spice_number(voltage)}")

        for round_number, sacs in enumerate(rounds, start=1):
            weights_of_sacs = [list(sac.values()) for sac in sacs]
            tia = self.tia(max(weights_of_sacs, key=_total_weight))
            if round_number == len(rounds):
                suffixes = [""]
            else:
                suffixes = [f"_{round_number}_{index}" for index in range(len(sacs))]
            for suffix, sac in zip(suffixes, sacs, strict=True):
                inputs = [signals[index] for index in sac]
                lines += self.cells(suffix, inputs, list(sac.values()))
                lines += tia.elements(f"tia{suffix}", f"sum{suffix}", f"out{suffix}")
            signals = [f"out{suffix}" for suffix in suffixes]
        return Deck(f"Shift-and-add crossbar, {len(rounds)} round(s)", tuple(lines))
