"""The noise filters and the EROS surface, against plain loops."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
import scipy.ndimage
import torch

import synth
from synth_core.events import events_to_torch, join_events, make_events

from support import SMALL, clip_of

SIZE = (30, 41)
NEIGHBOURS = [step for step in itertools.product((-1, 0, 1), repeat=2) if step != (0, 0)]
HOT = [(0, 0), (29, 40), (10, 10), (10, 11)]


def random_events(seed, count=1500):
    """Uniform noise with many equal times, and four hot pixels: two in corners, and two side by side."""
    rng = np.random.default_rng(seed)
    y, x = rng.integers(0, SIZE, (count, 2)).T
    y[::6], x[::6] = np.array(HOT)[rng.integers(0, len(HOT), len(y[::6]))].T
    t_us = np.sort(rng.integers(0, 1000, count)) * 1000
    return make_events({"x": x, "y": y, "t": t_us, "p": rng.random(count) < 0.5})


def plain_hot_pixels(events, ratio):
    counts = {}
    for x, y, _, _ in events.tolist():
        counts[y, x] = counts.get((y, x), 0) + 1
    around = {(y, x): sorted(counts.get((y + dy, x + dx), 0) for dy, dx in NEIGHBOURS) for y, x in counts}
    return {pixel for pixel, count in counts.items() if count > ratio * (around[pixel][-2] + 1)}


def plain_supported(events, support_us):
    fired_us, keep = {}, []
    for x, y, t_us, _ in events.tolist():
        keep.append(any(t_us - fired_us.get((y + dy, x + dx), -np.inf) <= support_us for dy, dx in NEIGHBOURS))
        fired_us[y, x] = t_us
    return events[keep]


def plain_eros(events, times_us, patch_px, decay, newest_first):
    surface, images, decay = np.zeros(SIZE, int), [], Fraction(str(decay))
    rows, columns = np.indices(SIZE) + patch_px // 2
    for start_us, end_us in itertools.pairwise([-1, *times_us]):
        window = events[(events["t"] >= start_us) & (events["t"] < end_us)].tolist()
        for x, y, _, _ in reversed(window) if newest_first else window:
            patch = (rows >= y) & (rows < y + patch_px) & (columns >= x) & (columns < x + patch_px)
            surface[patch] = surface[patch] * decay.numerator // decay.denominator
            surface[y, x] = 255
        images.append(surface.copy())
    return np.stack(images)


@pytest.mark.parametrize("seed, ratio", [(0, 5), (1, 1.5), (2, 1)])
def test_hot_pixels_are_those_of_a_plain_loop(seed, ratio):
    events = random_events(seed)
    hot = plain_hot_pixels(events, ratio)
    assert hot >= set(HOT)
    expected = events[[(y, x) not in hot for x, y, _, _ in events.tolist()]]
    assert np.array_equal(synth.drop_hot_pixels(events, SIZE, ratio), expected)


def test_hot_pixels_are_remembered_from_block_to_block():
    events, in_blocks = random_events(0), synth.HotPixelFilter(SIZE)
    kept = [in_blocks(block) for block in np.array_split(events, 50)]
    assert set(map(tuple, np.argwhere(in_blocks.hot_pixels()).tolist())) == set(HOT)
    late = join_events(kept[30:])
    assert len(late) > 400 and not {(y, x) for x, y, _, _ in late.tolist()} & set(HOT)


@pytest.mark.parametrize("support_us", [1000, 70_000])
def test_background_activity_is_that_of_a_plain_loop_in_any_blocks(support_us):
    events = random_events(3)
    expected = plain_supported(events, support_us)
    assert 0 < len(expected) < len(events)
    assert np.array_equal(synth.drop_background_activity(events, SIZE, support_us), expected)
    in_blocks = synth.BackgroundActivityFilter(SIZE, support_us)
    assert np.array_equal(join_events([in_blocks(block) for block in np.split(events, [0, 1, 700, 700])]), expected)


def test_the_filters_drop_a_sensor_s_noise_and_keep_its_signal():
    noise = {"sensor": "ideal", "sensor.shot_hz": 0.2, "sensor.hot_fraction": 0.002, "sensor.label_noise": True}
    size = (128, 128)
    events = clip_of(
        SMALL | noise | {"clip.width": 128, "clip.height": 128, "clip.frames": 16, "camera.speed": 0}
    ).events
    without_hot = synth.drop_hot_pixels(events, size)
    kept = synth.drop_background_activity(without_hot, size)
    noise_counts = [(~stage["signal"]).sum() for stage in (events, without_hot, kept)]
    assert noise_counts[1] < noise_counts[0] / 2 and noise_counts[2] < noise_counts[1] / 2
    assert kept["signal"].sum() > 0.9 * events["signal"].sum()


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("patch_px, decay", [(22, 0.98), (7, 0.842), (100, 1), (2, 0)])
def test_eros_is_that_of_a_plain_loop_in_any_blocks(patch_px, decay, newest_first):
    events, times_us = random_events(4), np.arange(0, 11) * 100_000
    expected = plain_eros(events, times_us, patch_px, decay, newest_first)
    assert np.array_equal(synth.eros_surfaces(events, times_us, SIZE, patch_px, decay, 1, newest_first), expected)

    surface, images = synth.ErosSurface(SIZE, patch_px, decay, 1, newest_first), []
    for block in np.array_split(events, 23):
        due_us = times_us[len(images) :]
        images.extend(surface(block, due_us[due_us <= block["t"][-1]]))
    images.extend(surface(events[:0], times_us[len(images) :]))
    assert np.array_equal(images, expected)


def test_eros_is_blurred_binomially_and_the_blur_does_not_build_up():
    events, times_us = random_events(5), [400_000, 900_000]
    weights = np.array([1, 4, 6, 4, 1]) / 16
    sharp = plain_eros(events, times_us, 22, 0.98, False).astype(float)
    expected = scipy.ndimage.convolve(sharp, np.outer(weights, weights)[None], mode="mirror")
    assert np.abs(synth.eros_surfaces(events, times_us, SIZE) - expected).max() <= 0.5


def test_tensors_and_lists_give_the_same_in_their_own_kind():
    arrays = [random_events(6), random_events(7), random_events(8)[:0]]
    tensors = [events_to_torch(events, "cpu") for events in arrays]
    for drop in (synth.drop_hot_pixels, synth.drop_background_activity):
        for events, kept in zip(arrays, drop(tensors, SIZE), strict=True):
            assert torch.is_tensor(kept["t"]) and np.array_equal(np.asarray(kept), drop(events, SIZE))
    times_us = torch.tensor([[1, 500_000], [300_000, 800_000], [1, 2]])
    images = synth.eros_surfaces(tensors, times_us, SIZE)
    assert images.dtype == torch.uint8
    assert np.array_equal(images, [synth.eros_surfaces(e, row, SIZE) for e, row in zip(arrays, times_us)])


@pytest.mark.parametrize(
    "stage", [synth.drop_hot_pixels, synth.drop_background_activity, lambda e, size: synth.eros_surfaces(e, [9], size)]
)
def test_bad_events_are_refused(stage):
    events, negative = random_events(0), random_events(0)
    negative["x"][3] = -1
    for bad, size, cause in [
        (events, SIZE[::-1], "within the size"),
        (negative, SIZE, "within the size"),
        (events[::-1], SIZE, "sorted"),
        (np.zeros((5, 4)), SIZE, "fields"),
    ]:
        with pytest.raises(synth.SynthError, match=cause):
            stage(bad, size)


def test_blocks_out_of_order_are_refused():
    first, second = np.array_split(random_events(0), 2)
    in_blocks, surface = synth.BackgroundActivityFilter(SIZE), synth.ErosSurface(SIZE)
    in_blocks(second)
    with pytest.raises(synth.SynthError, match="one block to the next"):
        in_blocks(first)
    surface(first, [900_000])
    with pytest.raises(synth.SynthError, match="before all its events"):
        surface(second, [1_000_000])
