"""Compares the prices of behavioural blocks with those of our transistor-level circuits, at several sizes.

Usage: python benchmarks/cost_relations.py

Each circuit is simulated, and its specs are measured. A behavioural block with those specs is then priced.
"""

from dataclasses import replace

import numpy as np

from netlists.deck import GATE_CURRENT_TOLERANCE, Deck
from netlists.subcircuit import Subcircuit
from pyspice_flows.benches.figures_of_merit import measure_adc, measure_amplifier, measure_clocked_amplifier
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator
from saber_link.costs.circuit_bank import BankCircuits
from saber_link.costs.technology import BlockCost
from xbarlab._campaign.file import read_campaign
from xbarlab._hardware.architecture import MeasuredFigures
from xbarlab._hardware.block_costs import BankPricing, technology_of
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._hardware.sweep import expand

Keys = dict[str, object]

TIMEOUT = 60.0
NODE_NM = 32
TIAS = {
    "2 µA, 100 fF": (2e-6, 2e-13, 1e-13),
    "5 µA, 100 fF": (5e-6, 2e-13, 1e-13),
    "20 µA, 640 fF": (2e-5, 4e-13, 6.4e-13),
    "20 µA, 2.5 pF": (2e-5, 8e-13, 2.5e-12),
    "80 µA, 2.5 pF": (8e-5, 8e-13, 2.5e-12),
}
"""These are each TIA's bias current, Miller capacitor and load."""
FEW_ROWS: Keys = {"cell.selector": "transistor", "array.rows_per_read": 8, "readout.sensing": "integrating"}
FLASH = FEW_ROWS | {"adc.architecture": "flash"}
CONVERTERS: dict[str, Keys] = {
    "Flash of 4, latches of size 0.25": FLASH | {"adc.parameters.size": 0.25, "adc.parameters.load": 0.25},
    "Flash of 4, latches of size 4": FLASH | {"adc.parameters.size": 4, "adc.parameters.load": 4},
    "Flash of 4 in 0.5 ns": FLASH | {"adc.parameters.size": 2, "adc.bit_time": 5e-10},
    "4-bit SAR of 20 fF units": {"array.rows_per_read": 16, "adc.unit_capacitance": 2e-14},
    "7-bit SAR of 5 fF units": {},
    "7-bit SAR of 20 fF units": {"adc.unit_capacitance": 2e-14},
}


def crossbar_of(keys: Keys) -> Crossbar:
    """Return the hardware of these keys, priced from its circuits."""
    (point,) = expand(read_campaign(None, keys | {"cost.energies": "circuit"})).points
    return point.crossbar


def priced(crossbar: Crossbar, figures: MeasuredFigures) -> BankCircuits:
    """Return what a crossbar's blocks cost, given the data sheets of those that have transistors."""
    technology = technology_of(crossbar.settings, NODE_NM)
    return BankPricing(
        crossbar.settings, technology, crossbar.banks[0], crossbar.blocks[0], figures
    ).circuits()


def op_amp_specs(crossbar: Crossbar, load: float) -> Keys:
    """Return the gain, the gain-bandwidth product and the noise of a TIA's op-amp, with its loop open."""
    tia = crossbar.blocks[0].tia
    assert tia.subcircuit
    opened = {"r_feedback": 1e9, "c_feedback": 1e-18}
    op_amp: Subcircuit = replace(tia.subcircuit, parameters=(*tia.subcircuit.parameters, *opened.items()))
    lines = (
        GATE_CURRENT_TOLERANCE,
        *tia.process.transistors(),
        *tia.process.rails(),
        *op_amp.instances({"tia": "sum out vdd vss"}),
        "Vin in 0 dc 0 ac 1",
        "Cin in sum 1e-6",
        f"Cload out 0 {load}",
    )
    analyses = (
        Analysis("ac dec 1 1e3 1.1e7", ("frequency", "out")),
        Analysis("noise v(out) vin lin 2 1e7 2e7", ("inoise_spectrum",)),
    )
    with Simulator(Deck("Open loop", lines).text()) as spice:
        response, noise = spice.run(SpiceRun(analyses))
    return {
        "tia.gain": response["out"][0],
        "tia.bandwidth": response["out"][-1] * response["frequency"][-1],
        "tia.noise_density": noise["inoise_spectrum"][0],
    }


def print_row(name: str, circuit: BlockCost, relation: BlockCost) -> None:
    """Print a circuit's energy and area, and the relation's over each."""
    ratios = np.array(relation[:2]) / circuit[:2]
    energy = (
        f"{1e15 * circuit.energy:,.3g} fJ" if circuit.energy < 1e-12 else f"{1e12 * circuit.energy:.3g} pJ"
    )
    print(f"| {name} | {energy} | {ratios[0]:.2f} | {circuit.area_um2:,.0f} µm² | {ratios[1]:.2f} |")


def compare_tia(name: str, bias: float, miller_capacitance: float, load: float) -> float:
    """Print the row of one TIA, and return the relation's time to wake over the circuit's."""
    keys: Keys = {"adc.input_capacitance": load, "tia.swing": 0.35}
    sizes = {"bias": bias, "c_miller": miller_capacitance, "r_zero": 700 * (2e-5 / bias) ** 0.7}
    crossbar = crossbar_of(keys | {"tia.level": "transistor", "tia.parameters": sizes})
    job = crossbar.blocks[0].tia
    sheet = measure_amplifier(job.bench, TIMEOUT).figures
    circuit = priced(crossbar, {(job.id, quantity): value for (quantity, _), value in sheet.items()}).tia
    # Its input pair of 3.3 µm² each has this offset by Pelgrom's law.
    relation = priced(crossbar_of(keys | op_amp_specs(crossbar, load) | {"tia.offset_sigma": 1.4e-3}), {}).tia
    print_row(f"TIA of {name}", circuit, relation)
    return relation.wake_time / circuit.wake_time


def compare_integrator() -> None:
    """Print the row of the integrator."""
    crossbar = crossbar_of(FLASH | {"tia.level": "transistor"})
    job = crossbar.blocks[0].tia
    sheet = measure_clocked_amplifier(job.bench, TIMEOUT).figures
    circuit = priced(crossbar, {(job.id, quantity): value for (quantity, _), value in sheet.items()}).tia
    print_row("Integrator", circuit, priced(crossbar_of(FLASH), {}).tia)


def compare_converter(name: str, keys: Keys) -> None:
    """Print the row of one converter. Neither has a trim of its own for the comparator's offset."""
    keys = keys | {"tia.swing": "auto" if "readout.sensing" in keys else 0.35}
    crossbar = crossbar_of(keys | {"adc.level": "transistor", "adc.ladder_resistance": 1e3})
    job = crossbar.blocks[0].adc
    sheet = measure_adc(job.bench, TIMEOUT).figures
    circuit = priced(crossbar, {(job.id, quantity): value for (quantity, _), value in sheet.items()}).adc
    ladder_noise = getattr(job.bench.adc, "ladder_noise", 0.0)
    noise = np.sqrt(sheet["comparator noise", "V"] ** 2 - ladder_noise**2)
    specs = {key: value for key, value in keys.items() if ".parameters." not in key}
    relation = priced(crossbar_of(specs | {"adc.comparator_noise": noise, "adc.offset_sigma": 0.1}), {}).adc
    print_row(name, circuit, relation)


if __name__ == "__main__":
    print("| Circuit | Its energy | The relation's over that | Its area | The relation's over that |")
    print("|---|---|---|---|---|")
    wake_ratios = [compare_tia(tia_name, *tia_sizes) for tia_name, tia_sizes in TIAS.items()]
    compare_integrator()
    for converter_name, converter_keys in CONVERTERS.items():
        compare_converter(converter_name, converter_keys)
    print(f"\nThe relation's time to wake is {min(wake_ratios):.1f} to {max(wake_ratios):.1f} times a TIA's.")
