"""Frames that are added along the motion, against scenes that can be drawn at any moment."""

import tracemalloc

import cv2
import numpy as np
import pytest

import synth
from synth_core.events import join_events, make_events
from synth_emulators import interpolation
from synth_emulators.timing_error import timing_error_ms

from support import SMALL, STILL_PLACE, clip_of

SIZE = (97, 131)  # Rows end within the runs of 16 pixels.
FINE = 32  # true frames for each of a video's


def texture(seed, size=(200, 400)):
    smooth = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=size).astype(np.float32), (0, 0), 2.5)
    return 0.15 * np.exp(0.6 * smooth / smooth.std())


def moved(image, x, y, size=SIZE):
    shift = np.array([[1, 0, x], [0, 1, y]], np.float32)
    return cv2.warpAffine(image, shift, size[::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT).clip(0)


def pan(moments, speed_px=(7.3, -2.6), size=SIZE):
    wall = texture(0)
    return np.stack([moved(wall, speed_px[0] * at - 100, speed_px[1] * at - 50, size) for at in moments])


def box_before_a_wall(moments):
    wall, box, (y, x) = texture(0, SIZE), 2 * texture(1), np.indices(SIZE)
    covers = [(20.5 - np.maximum(abs(x - 35 - 6.4 * at), abs(y - 48))).clip(0, 1) for at in moments]
    return np.float32([wall + cover * (moved(box, 6.4 * at, 0) - wall) for at, cover in zip(moments, covers)])


def emulate(frames, **options):
    return synth.emulate(frames, **{"fps": 30, "sensor": "ideal"} | options)


def gain(video, truth):
    end_us = round((len(video) - 1) * 1e6 / 30)
    plain, ours = (timing_error_ms(emulate(video, interpolate=choice), truth, end_us) for choice in (False, True))
    return plain / ours


def test_the_measure_counts_how_late_each_event_is():
    def events(*rows):
        return make_events(dict(zip("xytp", np.array(rows).reshape(-1, 4).T)))

    truth = events((0, 0, 1000, 1), (0, 1, 2000, 0))
    assert timing_error_ms(truth, truth, 10_000) == 0
    assert timing_error_ms(events((0, 1, 1500, 0), (0, 0, 4000, 1)), truth, 10_000) == 3.5
    assert timing_error_ms(events((1, 0, 1000, 1), (0, 1, 2000, 0)), truth, 10_000) == 18


@pytest.mark.parametrize(("scene", "least_gain"), [(pan, 5), (box_before_a_wall, 2)])
@pytest.mark.parametrize("turned", [False, True])
def test_events_come_closer_to_the_true_ones(scene, least_gain, turned):
    frames = scene(np.arange(4 * FINE + 1) / FINE)
    frames = frames.transpose(0, 2, 1) if turned else frames
    assert gain(frames[::FINE], emulate(frames, fps=30 * FINE, interpolate=False)) > least_gain


def test_a_clip_of_ours_comes_twice_as_close():
    config = SMALL | STILL_PLACE | {"preset": "standard", "clip.width": 256, "clip.height": 256, "clip.fps": 30}
    clip = clip_of(config | {"sensor": "ideal", "clip.outputs": ["gray", "events"], "render.gray_noise": False})
    assert gain(clip.gray, clip.events) > 2


@pytest.mark.parametrize("speed_px", [2.7, 12.3])
def test_a_sharp_edge_fires_as_it_passes_each_pixel_and_with_one_polarity(speed_px):
    covered = (np.arange(346) - 30 - speed_px * np.arange(6)[:, None, None] + np.zeros((260, 1))).clip(0, 1)
    events = emulate(0.6 - 0.5 * covered)
    edge_x = 30.5 + speed_px * 30 * events["t"] / 1e6
    assert events["p"].mean() > 0.995 and np.percentile(abs(events["x"] - edge_x), 95) < 1.5


def test_a_still_wall_stays_silent_beside_what_moves():
    events = emulate(box_before_a_wall(range(6)))
    assert len(events) > 5000 and np.mean(abs(events["y"] - 48) > 23) < 0.005


@pytest.mark.parametrize("kind", ["slow", "slow stripes", "noise", "flash"])
def test_footage_with_no_fast_motion_is_left_as_it_is(kind):
    frames = pan(range(8), (0.7, 0.2) if kind == "slow" else (0, 0))
    if kind == "slow stripes":
        frames = np.exp(np.sin((np.indices(SIZE)[1] + 0.8 * np.arange(8)[:, None, None]) / 2) - 1)
    if kind == "noise":
        frames = frames * np.random.default_rng(0).lognormal(0, 0.08, frames.shape)
    if kind == "flash":
        frames[3:5] *= 2
    plain = emulate(frames, interpolate=False)
    assert len(plain) > 1000 and np.array_equal(emulate(frames), plain)


def test_the_flow_is_seldom_sought_in_fast_footage_and_yet_a_start_is_seen(monkeypatch):
    looks, find_motion = [], interpolation.find_motion
    monkeypatch.setattr(interpolation, "find_motion", lambda *pair: looks.append(1) or find_motion(*pair))
    emulate(pan(np.arange(100) / 20), fps=1000)
    assert len(looks) == 4
    starting = pan(np.r_[np.zeros(20), 1:15])
    assert not np.array_equal(emulate(starting, fps=240), emulate(starting, fps=240, interpolate=False))


def test_a_cut_is_named_and_not_taken_for_motion(caplog):
    shots = np.stack([texture(seed, SIZE) for seed in (0, 0, 1, 1)])
    assert np.array_equal(emulate(shots), emulate(shots, interpolate=False))
    assert "1 interval(s), the first at 0.033 s" in caplog.text


@pytest.mark.parametrize("seed", range(4))
def test_any_split_thread_count_or_leftover_memory_gives_the_same_events(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    frames = (pan(range(7), rng.uniform(4, 9, 2), tuple(rng.integers(80, 140, 2))) * 255).clip(0, 255).astype(np.uint8)
    t_us = np.cumsum([0, 3, *rng.integers(1, 50_000, 5)])
    monkeypatch.setattr("synth_emulators.interpolation._MOST_PIXELS_AT_ONCE", 5 * frames[0].size)
    whole = synth.emulate(frames, t_us)
    assert (np.diff(whole["t"]) >= 0).all()
    assert not np.array_equal(whole, synth.emulate(frames, t_us, interpolate=False))

    class Soiled:  # The sensor refuses a NaN, so it may read only what was drawn.
        empty = staticmethod(lambda shape, dtype: np.full(shape, np.nan, dtype))

    monkeypatch.setattr(interpolation, "CPU", Soiled)
    monkeypatch.setattr("loky.cpu_count", lambda: 3)
    cuts = np.sort(rng.integers(len(frames), size=3))
    assert np.array_equal(
        join_events(list(synth.emulate_blocks(zip(np.split(frames, cuts), np.split(t_us, cuts))))), whole
    )


def test_memory_stays_flat_while_interpolating():
    frames, peaks = pan([0, 1, 2, 1]), []
    for count in (4, 8, 64):  # The first run is for imports and kernels.
        tracemalloc.start()
        for _ in synth.emulate_blocks((frames[None, index % 4], index * 33_333) for index in range(count)):
            pass
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


def test_a_crop_and_a_size_are_as_if_the_frames_had_been_cut_and_their_light_averaged():
    frames = pan(range(4))
    codes = (frames * 255).clip(0, 255).astype(np.uint8)
    assert np.array_equal(emulate(codes, crop=(5, 7, 70, 50)), emulate(codes[:, 7:57, 5:75]))
    # The middle 80x80 of the crop has the sensor's shape.
    averaged = frames[:, 10:90, 21:101].reshape(4, 40, 2, 40, 2).mean((2, 4))
    ours, expected = emulate(frames, crop="1,10,120,80", size=(40, 40)), emulate(averaged)
    assert len(expected) > 1000 and timing_error_ms(ours, expected, 100_000) < 0.01 * len(expected)
    # Black and white pixels give half the light, which is a code of 188 and not 128.
    checks = np.stack([np.indices((8, 8)).sum(0) % 2 * 255, np.full((8, 8), 188)]).astype(np.uint8)
    assert len(emulate(checks, size="2x2")) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crop": (100, 0, 32, 9)}, "outside the 131x97"),
        ({"crop": "1,2,3"}, "X,Y,W,H"),
        ({"size": (0, 5)}, r"input\.size"),
        ({"size": "davis"}, "davis346"),
    ],
)
def test_a_bad_window_is_named(options, message):
    with pytest.raises(synth.SynthError, match=message):
        emulate(pan(range(2)), **options)
