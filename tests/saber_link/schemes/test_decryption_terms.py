"""The independent terms of a decryption, against real encryptions."""

import numpy as np
import pytest
from scipy import stats

from saber_link.numerics.random_streams import derive
from saber_link.schemes.registry import SCHEMES

CIPHERTEXTS = 300


@pytest.mark.parametrize("name", SCHEMES)
def test_their_phases_and_operands_are_distributed_as_those_of_real_ciphertexts(name):
    scheme = SCHEMES[name]
    sizes = scheme.operands
    seeds = derive(np.zeros(CIPHERTEXTS, np.uint64), np.arange(CIPHERTEXTS))
    keys = scheme.draw_keys(seeds)
    real = scheme.draw_inputs(keys, np.zeros((CIPHERTEXTS, sizes.degree), bool), derive(seeds, 1))

    rng = np.random.default_rng(0)
    terms = scheme.decryption_terms
    drawn = [terms.draw(rng, sizes.rank) for _ in range(CIPHERTEXTS)]
    phases = np.array([terms.phases(coefficients) for coefficients in drawn])
    # Ring-Binary-LWE's bits go together, so the ciphertexts are the independent samples.
    for statistic in (np.mean, np.std):
        assert stats.ttest_ind(statistic(phases, axis=1), statistic(real.phases, axis=1)).pvalue > 1e-3
    assert stats.ks_2samp(keys.operands.ravel(), np.ravel([one.key for one in drawn])).pvalue > 1e-3
    assert set(np.ravel([one.operand for one in drawn])) == set(real.operands.ravel())
