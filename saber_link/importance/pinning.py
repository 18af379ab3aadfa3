"""Puts the values that a local model has drawn into whole chips, and into the noise of their reads."""

from collections import defaultdict
from typing import Any, Literal

import numpy as np

from device_models.array_types import Floats
from error_models.amplifier import AmplifierInstances, AnyAmplifier
from saber_link.chip.calibration import adc_offsets
from saber_link.chip.chip import Chip, ChipColumns
from saber_link.engines.dense.pinned_draws import PinnedDraws, Source
from saber_link.importance.local.hardware import CoveredConverter, drawn_devices, programming_shares
from saber_link.importance.local.model import LocalModel
from saber_link.importance.local.records import Stuck
from saber_link.importance.local.sites import LineSite, Place, ReadSite


def _columns_of(chip: Chip, site: LineSite) -> ChipColumns:
    return chip.reference if site.is_reference and chip.reference else chip.columns


def _place_of(site: LineSite) -> Literal["columns", "reference"]:
    return "reference" if site.is_reference else "columns"


def _set_instance(instances: AmplifierInstances, index: Any, model: AnyAmplifier, normals: Floats) -> None:
    for errors, error in zip(instances, model.mix(normals), strict=True):
        errors[index] = error


class Pins:
    """The values of a local model, sorted by where a whole trial needs them.

    Attributes:
        draws: The chosen noise of each pass, by its bank, attempt and ballot.
        converter_noise: Likewise the normals of each conversion, by its index and its output column.
    """

    def __init__(self, model: LocalModel) -> None:
        self._model = model
        variables = model.network.variables
        self._values: dict[str, dict[Any, Floats]] = defaultdict(dict)
        for name, block in model.names.variables.blocks.items():
            what, *where = name
            self._values[what][tuple(where)] = variables[block.indices]

        self.draws: dict[tuple[int, int, int], PinnedDraws] = defaultdict(PinnedDraws)
        for site, index in model.names.reads.items():
            self._pin_read(site, model.network.reads[index])
        self._pin_sums()
        self.converter_noise: dict[tuple[int, int, int], dict[tuple[int, int], Floats]] = defaultdict(dict)
        for (place, index), conversion in zip(
            model.names.conversions, model.network.conversions, strict=True
        ):
            if (place, index) in self._values["ADC noise"]:
                sampling, *decisions = self._values["ADC noise"][place, index]
                normals = np.append(sampling, np.roll(decisions, conversion["first_decision"]))
                self.converter_noise[place.bank, place.attempt, place.ballot][index, place.column] = normals

    def _pin_read(self, site: ReadSite, read: Any) -> None:
        line = site.line
        place = _place_of(line)
        draws = self.draws[line.bank, site.attempt, site.ballot]
        draws.pin(Source("column noise", place), site.position, read["noise_sigmas"])
        draws.pin(Source("ON cells", place), site.position, read["on_errors"])
        draws.pin(Source("OFF cells", place), site.position, read["off_errors"])
        residual = self._model.network.variables[read["residual"]]
        draws.pin(Source("residual", place), (line.block, line.group, site.cycle, line.column), residual)

    def _draws_at(self, place: Place) -> PinnedDraws:
        return self.draws[place.bank, place.attempt, place.ballot]

    def _pin_sums(self) -> None:
        for (place, round_index, index), (normal,) in self._values["SAC noise"].items():
            self._draws_at(place).pin(Source("SAC noise", round_index), (index, place.column), normal)
        for (place, round_index, index), (normal,) in self._values["relative noise"].items():
            self._draws_at(place).pin(Source("TIA noise", round_index), (index, place.column), normal)
        for (place, round_index, source), normals in self._values["buffer"].items():
            self._draws_at(place).pin(
                Source("buffer", round_index), (source, place.column), self._weight_error(normals)
            )

    def _weight_error(self, normals: Floats) -> float:
        circuits = self._model.design.banks[0].circuits
        return float(
            circuits.cell.weight_distribution.from_normal(normals, np.array(circuits.sac_weight_sigma))[0]
        )

    def _pin_cells(self, chip: Chip, site: LineSite) -> None:
        """Give a line's cells their fixed errors, as ``draw_cell_errors`` would."""
        circuits = chip.circuits
        columns = _columns_of(chip, site)
        cells = (site.block, chip.bank.layout.groups[site.group], site.column)
        on = columns.on[cells][:, None]
        targets = columns.targets[cells][:, None].astype(float)
        devices = drawn_devices(circuits)

        def variables(what: str, per_row: int) -> Floats:
            return self._values[what].get((site,), np.zeros(len(on) * per_row)).reshape(-1, per_row)

        on_shares, off_shares = programming_shares(circuits, variables("programming", devices))
        programmed = targets * (1 + devices * np.where(on, on_shares, off_shares))
        conductances = circuits.faults.drifted(programmed, on, variables("drift", devices))
        stuck = variables("stuck", devices)
        conductances = np.select(
            [stuck == Stuck.ON, stuck == Stuck.OFF], [1.0, circuits.cell.leak], conductances
        )

        transfers = np.broadcast_to(columns.transfers, columns.on.shape)[cells]
        selector_errors = targets**2 * circuits.column.selector_sigma * variables("selector", 1)
        columns.fixed_errors[site.copy][cells] = (conductances - targets).mean(
            axis=1
        ) * transfers + selector_errors[:, 0]

    def _pin_sacs(self, chip: Chip, bank: int) -> None:
        for (of_bank, round_index, cell, column), normals in self._values["weight"].items():
            if of_bank == bank:
                sacs = chip.sacs[round_index]
                terms = sacs.plan.cell == cell
                sacs.weights[terms, column] = sacs.plan.weight[terms] * (1 + self._weight_error(normals))
        for (of_bank, round_index, instance, column), normals in self._values["SAC"].items():
            if of_bank == bank:
                sacs = chip.sacs[round_index]
                _set_instance(sacs.instances, (sacs.plan.instance == instance, column), sacs.model, normals)
        for sacs in chip.sacs:
            sacs.trim = sacs.calibrate(chip.circuits)

    def _pin_converters(self, chip: Chip, bank: int) -> None:
        adc = chip.circuits.adc
        for (of_bank, converter), normals in self._values["ADC"].items():
            if of_bank == bank and isinstance(adc, CoveredConverter):
                weights, offsets = adc.mix(normals[None])
                routes, columns = np.nonzero(chip.bank.conversions.adc == converter)
                chip.adc_weights[routes, :, columns] = weights
                chip.adc_offsets[routes, columns] = adc_offsets(chip.circuits, offsets)

    def pin_chip(self, chip: Chip, bank: int) -> None:
        """Change the parts of an ordinary chip that the local model has, and calibrate it again."""
        for site in self._model.names.lines:
            if site.bank == bank and chip.circuits.has_cell_errors:
                self._pin_cells(chip, site)
        for (site,), normals in self._values["TIA"].items():
            if site.bank == bank:
                index = (site.copy, site.block, 0, site.column)
                _set_instance(_columns_of(chip, site).tias, index, chip.circuits.tia, normals)
        if self._values["TIA"]:
            chip.trim = chip.columns.calibrate(chip.bank.layout)
        self._pin_sacs(chip, bank)
        self._pin_converters(chip, bank)
