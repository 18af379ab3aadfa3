import numpy as np
import pytest

from netlists.adc import SarAdc
from netlists.subcircuit import Subcircuit
from pyspice_flows.ngspice.jobs import Analysis, SpiceRun
from pyspice_flows.ngspice.simulator import Simulator


def convert(adc, cases, step=1e-10):
    """Return the code for each (level, mismatch, offset, noise). All but the mismatch are in codes."""
    analyses = (Analysis(f"tran {step} {adc.duration()} 0 {step}", ("time", "code"), adc.duration()),)
    codes = []
    with Simulator(adc.deck(0.0).text()) as spice:
        for level, mismatch, offset, noise in cases:
            values = adc.values(mismatch, noise * adc.lsb) | {"vin": level * adc.lsb}
            if not adc.comparator:
                values["v.xcomparator.voffset"] = offset * adc.lsb
            (vectors,) = spice.run(SpiceRun(analyses, values))
            codes.append(round(vectors["code"][-1]))
    return codes


@pytest.mark.parametrize("step", [1e-10, 1e-11])
def test_every_code_and_both_ends_whatever_the_time_step(step):
    levels = [-3.0, *(code + side for code in range(16) for side in (0.001, 0.999)), 20.0]
    codes = convert(SarAdc(4, 0.05, 5e-15, 0.05), [(v, np.zeros(5), 0, np.zeros(4)) for v in levels], step)
    assert codes == np.clip(np.floor(levels), 0, 15).tolist()


def test_a_wide_one_resolves_its_last_bit():
    levels = [1234567.01, 2097151.99, 2097152.01]
    codes = convert(SarAdc(22, 2.5e-7, 5e-15, 0.05), [(v, np.zeros(23), 0, np.zeros(22)) for v in levels])
    assert codes == [1234567, 2097151, 2097152]


def test_mismatch_offset_and_noise_move_the_thresholds():
    adc = SarAdc(4, 0.05, 5e-15, parasitic=0.25)
    perfect = np.zeros(5)
    quiet = np.zeros(4)
    large_msb = np.array([0, 0, 0, 0.1, 0])
    threshold = 16 * 8.8 / 16.8
    cases = [(threshold + side, large_msb, 0, quiet) for side in (-0.001, 0.001)]
    # The parasitic divides the signal by 1.25, but not the comparator's errors.
    cases += [(5 - 0.2 * 1.25 + side, perfect, 0.2, quiet) for side in (-0.001, 0.001)]
    cases += [(6.5, perfect, 0, np.array([0, 0, 0, 2.0])), (6.5, perfect, 0, np.array([0, -2.0, 0, 0]))]
    assert convert(adc, cases) == [7, 8, 4, 5, 8, 5]


def test_the_transistor_one_steps_through_every_code_whatever_the_time_step():
    adc = SarAdc(3, 0.06, 40e-15, 0.05, comparator=Subcircuit.built_in("strongarm"))
    cases = [(code + 0.5, np.zeros(4), 0, np.zeros(3)) for code in range(8)]
    assert convert(adc, cases, 2e-11) == convert(adc, cases, 5e-12) == list(range(8))
