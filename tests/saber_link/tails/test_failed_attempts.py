"""The arithmetic of failed attempts against closed forms."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from saber_link.tails.failed_attempts import any_of, either, first_all_fail, independent


@given(st.floats(1e-70, 1), st.floats(1e-70, 1), st.integers(1, 3000))
def test_independent_causes_combine_without_losing_precision(first, second, count):
    failed = either(any_of(independent(np.array(first), 4), count), independent(np.array(second), 4))
    if 1 in (first, second):
        probability = 1.0
    else:
        probability = -math.expm1(count * math.log1p(-first) + math.log1p(-second))
    assert first_all_fail(failed) == pytest.approx(probability ** np.arange(1, 5), rel=1e-8, abs=0)
