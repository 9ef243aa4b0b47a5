"""The kernels that paint and pack textures, against OpenCV and SciPy, and the bank of noise."""

import cv2
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from synth_renderers import patterns
from synth_renderers.kernels import painting
from synth_renderers.kernels.optics import TEXEL_WHITE, TEXTURE_LEVELS
from synth_renderers.labels import store_flow


@pytest.mark.parametrize("tile_shape", [(1, 1), (5, 9), (64, 33)])
def test_a_tile_is_laid_as_scipy_interpolates_it(tile_shape):
    rng = np.random.default_rng(0)
    tile, stains = rng.random(tile_shape, np.float32), rng.uniform(0.5, 1.5, (6, 6)).astype(np.float32)
    to_tile = np.array([[-0.03, 0.02, 0.7], [0.011, -0.05, 0.1]])
    paired = np.stack([tile, np.roll(tile, -1, 0)], -1)
    paired = np.hstack([paired, paired[:, :1]]).reshape(len(tile), -1)
    albedo = np.empty((37, 48), np.float32)
    painting.lay_tile(paired, to_tile, cv2.resize(stains, (48, 6)), albedo)
    y, x = np.mgrid[:37, :48]
    u, v = np.tensordot(to_tile, [x, y, np.ones_like(x)], 1)
    laid = map_coordinates(tile, [v * tile_shape[0], u * tile_shape[1]], order=1, mode="grid-wrap")
    np.testing.assert_allclose(albedo, (laid * cv2.resize(stains, (48, 37))).clip(0.01, 0.95), atol=2e-3)


@pytest.mark.parametrize("shape", [(32, 32), (64, 96)])
def test_each_level_of_a_pyramid_holds_itself_and_the_next_as_opencv_filters_them(shape):
    rng = np.random.default_rng(0)
    image, light = 3 * rng.random(shape, np.float32) ** 4, rng.uniform(0, 2, (4, 4)).astype(np.float32)
    levels = tuple(np.empty((shape[0] >> level, shape[1] >> level), np.uint16) for level in range(TEXTURE_LEVELS))
    texels = np.zeros(4 * image.size, np.int32)
    painting.light_texels(image, cv2.resize(light, (shape[1], 4)), levels[0])
    painting.pack_pyramid(levels, np.empty((3, shape[1] + 4), np.int32), texels)
    lit = image * cv2.resize(light, shape[::-1]) * TEXEL_WHITE
    np.testing.assert_allclose(levels[0], lit.clip(0, 0xFFFF), atol=0.6)
    taps = np.array([-1, 8, 18, 8, -1]) / 32
    for fine, coarse in zip(levels, levels[1:]):
        np.testing.assert_allclose(
            coarse, cv2.sepFilter2D(fine, cv2.CV_64F, taps, taps)[::2, ::2].clip(0, 0xFFFF), atol=0.5
        )
        pairs = texels[2 * fine.size : 4 * fine.size].view(np.uint16).reshape(*fine.shape, 2, 2)
        doubled = map_coordinates(coarse.astype(float), np.indices(fine.shape) / 2, order=1, mode="nearest")
        np.testing.assert_array_equal(pairs[:, :, 0, 0], fine)
        np.testing.assert_allclose(pairs[:, :, 0, 1], doubled, atol=0.5)
        np.testing.assert_array_equal(pairs[:-1, :, 1], pairs[1:, :, 0])


def test_noise_from_the_bank_has_the_spectrum_of_fresh_noise_and_repeats_no_tile():
    rng = np.random.default_rng(0)
    banked = np.fft.rfft2([patterns.fractal(rng) for _ in range(24)])
    fresh = np.fft.rfft2([patterns._fresh_fractal(rng, 3, 60, 1.1) for _ in range(24)])
    for low, high in [(2, 6), (6, 20), (20, 60), (60, 100)]:
        band = (low <= patterns._FREQUENCY) & (high > patterns._FREQUENCY)
        assert np.mean(abs(banked[:, band]) ** 2) == pytest.approx(np.mean(abs(fresh[:, band]) ** 2), rel=0.15)
    # At its best shift, and whatever its sign, no tile is near a copy of another.
    correlations = np.fft.irfft2(banked[1:] * banked[0].conj()) / 256**2
    assert abs(correlations).max() < 0.8


def test_noise_does_not_depend_on_what_was_painted_before():
    before = [patterns.fractal(np.random.default_rng(seed)) for seed in range(5)]
    patterns._banked_fractal.cache_clear()
    np.testing.assert_array_equal(patterns.fractal(np.random.default_rng(4)), before[4])


def test_flow_is_rounded_to_float16_as_numpy_rounds_it():
    rng = np.random.default_rng(0)
    sizes = np.r_[0, 60_000, 2 ** rng.uniform(-10, 15, 5000), np.arange(2040, 2100, 0.5)]
    flow = np.stack([sizes, -sizes], -1).astype(np.float32)
    stored = np.empty(flow.shape, np.float16)
    store_flow(flow, stored)
    assert stored.tobytes() == flow.astype(np.float16).tobytes()
