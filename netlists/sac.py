"""Shift-and-add crossbars: one alone, or several stacked in rounds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from netlists.deck import Deck, built_in_circuit, instance_line, spice_number
from netlists.tia import PROBE, STEP, AmplifierCircuit, Tia

MAX_WEIGHT = 32
"""A cell holds six bits."""

Round = Sequence[Mapping[int, int]]
"""For each SAC of a round, its signed weights by the index of the signal that they take."""


@dataclass(frozen=True)
class Sac:
    amplifier: AmplifierCircuit
    unit_resistance: float
    """Of a cell with weight 1."""
    wire_capacitance: float
    """Per cell."""
    thermal_noise: bool

    def tia(self, weights: Sequence[int]) -> Tia:
        """Its output stage, which divides by the total weight so that full inputs give a full output."""
        total = sum(map(abs, weights))
        return Tia(self.amplifier, self.unit_resistance / total, self.wire_capacitance * len(weights))

    def cells(self, suffix: str, inputs: Sequence[str], weights: Sequence[int]) -> list[str]:
        """``weight0<suffix>``, ``weight1<suffix>``, ... from the input nodes to ``sum<suffix>``."""
        lines = [built_in_circuit("sac")]
        for cell, (node, weight) in enumerate(zip(inputs, weights, strict=True)):
            if abs(weight) > MAX_WEIGHT or abs(weight).bit_count() != 1:
                raise ValueError(f"a SAC cell holds a power of two up to {MAX_WEIGHT}, not {weight}")
            sizes = {"r_weight": self.unit_resistance / abs(weight), "sign": weight / abs(weight)}
            lines.append(
                instance_line(
                    f"weight{cell}{suffix}",
                    f"{node} sum{suffix}",
                    "sac_cell",
                    thermal=self.thermal_noise,
                    **sizes,
                )
            )
        return lines

    def deck(self, rounds: Sequence[Round], voltages: Sequence[float]) -> Deck:
        """Rounds that end in one SAC, with output ``out``. A round's SACs all divide by its largest total."""
        signals = [f"in{index}" for index in range(len(voltages))]
        lines = [
            f"E{node} {node} 0 step 0 {spice_number(volts)}"
            for node, volts in zip(signals, voltages, strict=True)
        ]
        for depth, sacs in enumerate(rounds, start=1):
            tia = self.tia(max((list(sac.values()) for sac in sacs), key=lambda w: sum(map(abs, w))))
            suffixes = [""] if depth == len(rounds) else [f"_{depth}_{index}" for index in range(len(sacs))]
            for suffix, sac in zip(suffixes, sacs, strict=True):
                lines += self.cells(suffix, [signals[signal] for signal in sac], list(sac.values()))
                lines += tia.elements(f"tia{suffix}", f"sum{suffix}", f"out{suffix}")
            signals = [f"out{suffix}" for suffix in suffixes]
        return Deck(f"Shift-and-add crossbar, {len(rounds)} round(s)", (STEP, PROBE, *lines))
