"""With cost.energies = "circuit", nothing is free."""

import numpy as np
import pytest

from pyspice_flows.benches.figures_of_merit import measure_adc, measure_amplifier
from saber_link.costs.behavioural import published_envelope

CIRCUIT = {"cost__energies": "circuit"}
SACS = {"readout__design": "sac-basic"}
FEW_ROWS = {"readout__sensing": "integrating", "cell__selector": "transistor", "array__rows_per_read": 8}
FLASH = FEW_ROWS | {"adc__architecture": "flash"}


def costs(rig, keys, measure=None):
    crossbar = rig(**CIRCUIT | keys).crossbar
    figures = {}
    if measure:
        job = crossbar.blocks[0].tia if measure is measure_amplifier else crossbar.blocks[0].adc
        figures = {(job.id, name): value for (name, _), value in measure(job.bench, 60).figures.items()}
    return crossbar.costs({}, 1.0, figures) | {name: value for (_, name), value in figures.items()}


@pytest.mark.parametrize(
    ("design", "key", "worse", "better", "cost"),
    [
        ({}, "tia__noise_density", 4e-9, 2e-9, "tia_energy_j"),
        ({}, "tia__bandwidth", 1e9, 2e9, "tia_energy_j"),
        ({}, "tia__gain", 1000, 4000, "tia_energy_j"),
        ({}, "tia__offset_sigma", 1e-3, 5e-4, "tia_area_mm2"),
        ({}, "hold__capacitance", 1e-13, 2e-13, "tia_energy_j"),
        ({}, "adc__comparator_noise", 4e-4, 2e-4, "adc_energy_j"),
        ({}, "adc__unit_capacitance", 5e-15, 1e-14, "adc_energy_j"),
        ({}, "adc__bit_time", 1e-9, 5e-10, "adc_energy_j"),
        ({}, "adc__offset_sigma", 1e-3, 5e-4, "adc_area_mm2"),
        ({}, "adc__mismatch_sigma", 0.005, 0.003, "adc_area_mm2"),
        ({"adc__mismatch_sigma": "auto"}, "adc__unit_capacitance", 5e-15, 1e-14, "adc_area_mm2"),
        ({}, "array__read_voltage", 0.2, 0.3, "array_energy_j"),
        ({}, "cell__per_bit", 1, 2, "array_energy_j"),
        ({}, "readout__trim_bits", 8, 9, "calibration_area_mm2"),
        (SACS, "tia__noise_density", 4e-9, 2e-9, "sac_energy_j"),
        (SACS, "tia__bandwidth", 1e9, 2e9, "sac_energy_j"),
        (SACS, "tia__offset_sigma", 1e-3, 5e-4, "sac_area_mm2"),
        (SACS, "sac__unit_resistance", 3e4, 1e4, "sac_energy_j"),
        (FLASH, "tia__integration_capacitance", 1e-13, 2e-13, "tia_energy_j"),
        (FLASH, "tia__settling_time", 2e-9, 1e-9, "tia_energy_j"),
        (FLASH, "tia__offset_sigma", 1e-3, 1e-4, "tia_area_mm2"),
        (FLASH, "adc__comparator_noise", 4e-4, 2e-4, "adc_energy_j"),
        (FLASH, "adc__ladder_resistance", 2e3, 1e3, "adc_energy_j"),
        (FLASH, "adc__bit_time", 1e-9, 5e-10, "adc_energy_j"),
        (FLASH, "adc__offset_sigma", 1e-3, 5e-4, "adc_area_mm2"),
        (FLASH, "adc__mismatch_sigma", 0.005, 0.003, "adc_area_mm2"),
    ],
)
def test_a_better_behavioural_block_costs_more(rig, design, key, worse, better, cost):
    assert costs(rig, design | {key: better})[cost] > 1.001 * costs(rig, design | {key: worse})[cost]


def test_a_transistor_tia_with_more_bias_is_faster_and_takes_its_supply_current(rig):
    keys = {"tia__level": "transistor", "tia__parameters__c_miller": 4e-13}
    slow, fast = (costs(rig, keys | {"tia__parameters__bias": it}, measure_amplifier) for it in (1e-5, 2e-5))
    assert fast["bandwidth"] > slow["bandwidth"]
    assert fast["tia_energy_j"] > 1.5 * slow["tia_energy_j"]
    # Its mirrors take 1, 10 and 15 times the bias, from 1 V for 11 ns.
    assert fast["energy per read"] == pytest.approx(26 * 2e-5 * 11e-9, rel=0.1)
    # It sleeps while its converter serves seven other columns, and wakes for each read.
    per_read = fast["tia_energy_j"] / fast["reads"]
    assert per_read == pytest.approx(fast["energy per read"] * (1 + fast["wake time"] / 11e-9), rel=0.15)
    assert fast["gate area"] == pytest.approx(200 * 0.032**2 * (4 * 26 + 2 * 31))
    assert fast["ngspice_energies"] == "tia"


@pytest.mark.slow
def test_a_larger_latch_is_quieter_by_the_root_of_its_size_and_costs_that_size(rig):
    def sized(size):
        keys = {"adc__level": "transistor", "adc__ladder_resistance": 1, "adc__input_capacitance": 1e-14}
        return costs(rig, FLASH | keys | {"adc__parameters": {"size": size, "load": size}}, measure_adc)

    small, large = sized(0.5), sized(2)
    assert small["comparator noise"] / large["comparator noise"] == pytest.approx(2, rel=0.05)
    assert large["gate area"] == pytest.approx(4 * small["gate area"])
    assert large["adc_energy_j"] > small["adc_energy_j"]
    assert large["adc_area_mm2"] > 2 * small["adc_area_mm2"]


@pytest.mark.parametrize(
    "keys", [{}, SACS, FLASH | {"retry__policy": "rotate"}, {"operation": "decapsulate"}]
)
def test_the_parts_add_up(rig, keys):
    row = rig(**CIRCUIT | keys).crossbar.costs({}, 1.5, {})
    for total in ("energy_j", "area_mm2"):
        parts = [
            value for name, value in row.items() if name.endswith(f"_{total}") and name != "key_energy_j"
        ]
        assert sum(parts) == pytest.approx(row[total])
    assert all(row[f"{part}_energy_j"] > 0 for part in ("wiring", "clock", "leakage", "register"))
    assert (row["retry_energy_j"] > 0) == ("retry__policy" in keys)


def test_an_integrator_waits_for_its_conversions_and_a_tia_does_not(rig):
    slots = 16 * 10
    assert costs(rig, FLASH)["latency_s"] == pytest.approx(slots * (11e-9 + 8e-9), rel=0.07)
    with_tia = costs(rig, FLASH | {"readout__sensing": "tia"})
    assert with_tia["latency_s"] == pytest.approx(slots * 11e-9, rel=0.01)


def test_the_envelope_is_that_of_a_59_decibel_converter_for_7_bits_with_a_twentieth_of_noise():
    effective_bits = (59.13 - 1.76) / 6.02
    assert published_envelope(128, 0.05) == pytest.approx(0.27e-12 + 0.145e-18 * 4**effective_bits, rel=0.01)


def test_what_may_be_priced_too_low_draws_a_warning(rig):
    crossbar = rig(**CIRCUIT, **FLASH, adc__comparator_noise=1e-3, tia__offset_sigma=0).crossbar
    warnings = " ".join(crossbar.cost_warnings({(crossbar.blocks[0].adc.id, "noise"): 0.08}))
    assert "best published ADCs" in warnings
    assert "tia.offset_sigma = 0 would cost without limit" in warnings
    assert np.isfinite(crossbar.costs({}, 1.0, {})["area_mm2"])
    assert not list(rig(**CIRCUIT).crossbar.cost_warnings({}))
    assert "so small a DAC" in next(rig(**CIRCUIT, adc__unit_capacitance=1e-15).crossbar.cost_warnings({}))
    assert "is ideal" in next(rig(**CIRCUIT, tia__level="ideal").crossbar.cost_warnings({}))
    assert '"circuit" to price' in next(rig(**FLASH).crossbar.cost_warnings({}))


def test_a_dacs_mismatch_follows_from_its_capacitors_area(rig):
    assert rig(adc__mismatch_sigma="auto", adc__unit_capacitance=8e-15).blocks.adc.bench.mismatch_sigma == (
        pytest.approx(0.01 / 4**0.5)
    )
