"""The changes of brightness that `event-pose` sees beside a surface."""

import numpy as np
import pytest

from synth_core.events import EVENT_DTYPE
from synth_training.keypoints.brightness import BLANK, REACH_US, UNCHANGED_LEVEL, brightness_changes
from synth_training.keypoints.frames import surface_frames
from synth_training.keypoints.surfaces import Surfaces
from synth_training.keypoints.windows import Window

from support import SMALL, clip_of

SIZE = 12, 16


def random_events(seed, count=6000, until_us=3_000_000):
    rng, events = np.random.default_rng(seed), np.zeros(count, EVENT_DTYPE)
    events["y"], events["x"] = rng.integers(SIZE, size=(count, 2)).T
    events["t"], events["p"] = np.sort(rng.integers(until_us, size=count)), rng.random(count) < 0.5
    return events


def test_it_is_the_brightness_now_less_its_mean_over_time():
    """Against brightness that is rebuilt at each millisecond, and averaged under a triangle."""
    events, now_ms = random_events(0), 1500
    events["t"] = events["t"] // 1000 * 1000 + 500
    steps = np.zeros((3001, *SIZE))
    np.add.at(steps, (events["t"] // 1000 + 1, events["y"], events["x"]), np.where(events["p"], 1, -1))
    brightness, ahead_ms = steps.cumsum(0), np.arange(3001) - now_ms
    around = (1 - np.abs(ahead_ms) / 500).clip(0)
    before = (1 + ahead_ms / 100).clip(0) * (np.sign(-ahead_ms) + 1)
    in_events = np.sinh((brightness_changes(events, 1000 * now_ms, SIZE) - float(UNCHANGED_LEVEL)) / 36)
    for channel, (weights, sides) in enumerate([(around, 2), (before, 1)]):
        expected = sides * (brightness[now_ms] - np.average(brightness, 0, weights))
        np.testing.assert_allclose(in_events[..., channel], expected, rtol=0.02, atol=0.04)


@pytest.mark.parametrize("rows_in_a_block", [1, 7])
def test_images_wait_for_later_events_and_no_longer(rows_in_a_block):
    events, t_us = random_events(1), np.arange(1, 61) * 50_000
    whole = dict(Surfaces(SIZE).images([(events, t_us)]))
    given_until_us = []

    def blocks():
        for own_us in np.split(t_us, range(rows_in_a_block, len(t_us), rows_in_a_block)):
            first, end = np.searchsorted(events["t"], [own_us[0] - 50_000, own_us[-1]])
            given_until_us.append(own_us[-1])
            yield events[first:end], own_us

    for time_us, image in Surfaces(SIZE).images(blocks()):
        np.testing.assert_array_equal(image, whole.pop(time_us))
        assert given_until_us[-1] - time_us < REACH_US + 50_000 * rows_in_a_block
    assert not whole


def test_it_learns_from_the_images_that_it_predicts_from():
    clip = clip_of(SMALL | {"camera.path": "orbit"})
    frames = surface_frames(clip, len(clip.t_us) - 1, np.random.default_rng(0), varies=False)
    images = [image for _, image in Surfaces((clip.height, clip.width)).images([(clip.events, clip.t_us)])]
    np.testing.assert_array_equal([frame.image for frame in frames], images[1:])
    assert images[0][..., 1].std() > 1  # Later events show the first frame.


def test_nothing_changes_outside_the_image():
    assert (Window(100, 100, 30).cut(np.zeros((*SIZE, 3), np.uint8)) == BLANK).all()


def test_events_with_no_polarity_show_no_change():
    events = random_events(2)
    events["p"] = False
    assert (brightness_changes(events, 1_000_000, SIZE) == UNCHANGED_LEVEL).all()
