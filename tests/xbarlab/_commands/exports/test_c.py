"""The C header is sampled as a whole, and each of its parts is probed with known normals."""

import io
import subprocess

import numpy as np
import pytest
from scipy import stats

from .reference import CELL, FIXED, NOISE, SIGNAL, agree, probed_cell, probed_stage

pytestmark = pytest.mark.filterwarnings("ignore::xbarlab.CampaignWarning")

C_PROGRAM = """
#include <stdio.h>
#include "xbarlab.h"
int main(void) {
    unsigned long long s = 1;
    printf("%g %g %g\\n", xbarlab_column(PROBE), xbarlab_adc(PROBE), xbarlab_read(PROBE));
    printf("%g %g 0\\n", xbarlab_cell(0, FIXED, NOISE), xbarlab_cell(1, FIXED, NOISE));
    for (int n = 0; n < 40000; n++) {
        double sum = 0, first = 0;
        for (int k = 0; k < 8; k++) sum += first = xbarlab_cell(1, xbarlab_normal(&s), xbarlab_normal(&s));
        double level = xbarlab_column(sum * 1e6, xbarlab_normal(&s), xbarlab_normal(&s));
        double code = xbarlab_quantize(xbarlab_adc(level, xbarlab_normal(&s), xbarlab_normal(&s)));
        printf("%g %g %g\\n", first, level, code);
    }
    return !isnan(xbarlab_column(17, 0, 0));
}
"""


@pytest.mark.parametrize("compiler", [["cc", "-std=c99"], ["c++", "-xc++", "-DXBARLAB_API="]])
def test_c(export, model, ours, tmp_path, compiler):
    export("c")
    (tmp_path / "main.c").write_text(C_PROGRAM)
    probes = f"-DFIXED={FIXED}", f"-DNOISE={NOISE}", f"-DPROBE={SIGNAL},FIXED,NOISE"
    strict = "-Wall", "-Wextra", "-pedantic", "-Werror"
    subprocess.run([*compiler, *probes, *strict, "main.c", "-lm"], cwd=tmp_path, check=True)
    printed = np.loadtxt(io.BytesIO(subprocess.check_output(tmp_path / "a.out")))
    assert list(printed[0]) == [probed_stage(model, name) for name in ("column", "adc", "read")]
    assert list(printed[1, :2]) == [probed_cell(model, on) for on in (0, 1)]
    cells, levels, codes = printed[2:].T
    assert agree(cells, CELL) and agree(levels, ours["level"]) and agree(codes, ours["code"])
    assert stats.skew(cells) == pytest.approx(3 * (0.12**4 + 0.08**4) / (1e6 * CELL[1]) ** 3, abs=0.04)
