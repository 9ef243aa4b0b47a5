import numpy as np
import pytest

from synth_core.color import linear_to_srgb


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_srgb_follows_the_standard_s_formula(dtype):
    linear = np.r_[-1, 0, 1, np.inf, np.geomspace(1e-7, 3, 4001)].astype(dtype).reshape(-1, 5)[:, ::2]
    held = linear.astype(float).clip(0, 1)
    expected = np.where(held <= 0.0031308, 12.92 * held, 1.055 * held ** (1 / 2.4) - 0.055)
    np.testing.assert_allclose(linear_to_srgb(linear), expected, rtol=0, atol=5e-7)
