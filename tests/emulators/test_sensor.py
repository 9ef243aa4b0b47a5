import numpy as np
import pytest
import torch

import synth
from synth import SynthError
from synth_core.backend import CPU
from synth_core.events import join_events
from synth_emulators.config import SENSOR_PRESETS
from synth_emulators.transfer import to_sensor_values

from support import SHARED, SMALL, clip_of, needs_shared


def ideal(**more):
    return {"name": "ideal"} | more


def ramp(levels, size=(3, 5)):
    return np.broadcast_to((np.exp(levels) - 0.01)[:, None, None], (len(levels), *size)).astype(np.float32)


def grating(fps, seconds=0.25, size=(24, 50)):
    t_s, (y, x) = np.arange(round(fps * seconds) + 1) / fps, np.indices(size)
    return (0.2 * np.exp(np.sin(0.41 * x + 0.173 * y + 97.3 * t_s[:, None, None]))).astype(np.float32)


def counts(events, size):
    return synth.count_frames(events, [-(2**60), 2**60], size)[0]


@pytest.mark.parametrize(("start_us", "sign"), [(0, 1), (100_000_000, 1), (100_000_000, -1)])
def test_a_ramp_gives_the_analytic_count_and_times(start_us, sign):
    t_us = np.arange(0, 30_001, 1000)
    levels = -2 + sign * 2.1 * t_us / 30_000
    lead = [0] * (start_us > 0)  # a still scene until then
    events = synth.emulate(ramp(np.r_[levels[lead], levels]), np.r_[lead, start_us + t_us].astype(int), sensor="ideal")
    assert len(events) == 10 * 15 and (events["p"] == (sign > 0)).all()
    assert (
        np.abs(events["t"].reshape(10, 15).T - (start_us + np.arange(1, 11) * 0.2 / 2.1 * 30_000).round(6)).max() <= 1
    )


@pytest.mark.parametrize("fps", [50, 20_000])
def test_the_low_pass_is_exact_at_any_frame_rate_and_slower_in_the_dark(fps):
    t_us = np.r_[0, 1 + np.arange(0, 100_001, 1_000_000 // fps)]
    first_us = {}
    for level in (1.0, -4.5):
        events = synth.emulate(ramp(level + 0.9 * (t_us > 0)), t_us, sensor=ideal(cutoff_hz=100))
        first_us[level] = np.unique(events["t"])
    np.testing.assert_allclose(
        first_us[1.0], -np.log(1 - np.arange(1, 5) * 0.2 / 0.9) / (2 * np.pi * 100) * 1e6, atol=3
    )
    assert 10 < first_us[-4.5][0] / first_us[1.0][0] < 14


def test_the_refractory_period_resets_the_reference_as_it_ends():
    t_us = np.arange(0, 10_001, 250)
    events = synth.emulate(ramp(-3 + t_us / 2500, (1, 1)), t_us, sensor=ideal(refractory_us=700))
    np.testing.assert_allclose(events["t"], 500 + 1200 * np.arange(8), atol=1)


@needs_shared
def test_counts_match_v2e():
    saved = np.load(SHARED / "v2e-counts.npz")
    off = dict.fromkeys(("threshold_sigma", "cutoff_hz", "leak_hz", "shot_hz", "refractory_us"), 0)
    off |= {key: float(saved[key]) for key in ("threshold_on", "threshold_off")}
    emulated = counts(
        synth.emulate(saved["frames"], fps=float(saved["fps"]), sensor={"name": "v2e"} | off), saved["frames"].shape[1:]
    )
    assert ((emulated[0] == saved["off"]) & (emulated[1] == saved["on"])).mean() >= 0.999


@pytest.mark.parametrize(
    ("key", "radiance", "share", "on_share"),
    [("leak_hz", 0.5, 1, 1), ("shot_hz", 0, 1, 0.5), ("shot_hz", 1, 0.25, 0.5)],
)
def test_noise_comes_at_its_rate_evenly_from_the_start(key, radiance, share, on_share):
    sensor = ideal(**{key: 0.8 / share}, noise_spread_decades=0.2, label_noise=True, refractory_us=300)
    events = synth.emulate(np.full((11, 300, 400), radiance, np.float32), fps=10, sensor=sensor)
    np.testing.assert_allclose(np.histogram(events["t"], 7, (0, 1e6))[0] * 7 / 120_000, 0.8, rtol=0.05)
    assert events["p"].mean() == pytest.approx(on_share, abs=0.01) and not events["signal"].any()
    assert len(np.unique(events["t"] % 100_000)) > 50_000


def test_hot_and_dead_pixels_and_threshold_spread():
    t_us = np.arange(0, 1_000_001, 50_000)
    sensor = ideal(hot_fraction=0.01, hot_hz=500, dead_fraction=0.02, threshold_sigma=0.03, label_noise=True)
    events = synth.emulate(ramp(-4 + t_us / 1e5, (100, 100)), t_us, sensor=sensor)
    fired = counts(events, (100, 100)).sum(0)
    assert (fired == 0).sum() == 200 and 85 < (fired > 150).sum() <= 100
    assert np.std(10 / (fired[(fired > 0) & (fired < 120)] + 0.5)) == pytest.approx(0.03, rel=0.1)
    assert events["signal"][(fired < 100)[events["y"], events["x"]]].all() and not events["signal"].all()


def test_latency_jitter_and_tick():
    frames, t_us = ramp(np.array([-1, -0.7, -0.7]), (100, 100)), [0, 3000, 9000]
    times = synth.emulate(frames, t_us, sensor=ideal(latency_us=300, jitter_us=40))["t"]
    assert (times.mean(), times.std()) == pytest.approx((2300, 40), abs=2) and (np.diff(times) >= 0).all()
    assert set(synth.emulate(frames, t_us, sensor=ideal(tick_us=700))["t"]) == {1400}


def test_timestamps_do_not_depend_on_the_frame_rate():
    slow, fast = (synth.emulate(grating(fps), fps=fps, sensor="davis346") for fps in (1000, 2000))
    assert len(slow) == pytest.approx(len(fast), rel=0.02)
    for events, fps in ((slow, 1000), (fast, 2000)):
        assert np.abs(np.exp(2j * np.pi * fps * events["t"] / 1e6).mean()) < 0.02


def test_a_clip_has_no_quiet_start():
    config = SMALL | {
        "clip.width": 128,
        "clip.height": 128,
        "camera.path": "orbit",
        "sensor": "standard",
        "scene.contrast": 0.5,
    }
    rates = np.histogram(
        np.concatenate([clip_of(config, index).events["t"] for index in range(4)]), [0, 10_000, 200_000], density=True
    )[0]
    assert 0.7 < rates[0] / rates[1] < 1.4


@pytest.mark.parametrize("name", SENSOR_PRESETS)
def test_any_split_batch_or_thread_count_gives_the_same_events(name, monkeypatch):
    frames, rng = (grating(500, 0.1, (47, 91)) * 400).astype(np.uint8), np.random.default_rng(1)
    t_us, options = np.cumsum(rng.integers(1, 4000, len(frames))), {"sensor": {"name": name, "shot_hz": 20}, "seed": 5}
    whole = synth.emulate(frames, t_us, **options)
    assert len(whole) > 1000 and (np.diff(whole["t"]) >= 0).all()
    cuts = np.sort(rng.integers(len(frames), size=9))
    assert np.array_equal(
        join_events(list(synth.emulate_blocks(zip(np.split(frames, cuts), np.split(t_us, cuts)), **options))), whole
    )
    assert np.array_equal(synth.emulate(torch.from_numpy(np.stack([frames[::-1], frames])), t_us, **options)[1], whole)
    assert not np.array_equal(synth.emulate(frames, t_us, **options | {"seed": 6}), whole)
    for threads in (1, 3):
        monkeypatch.setattr("loky.cpu_count", lambda threads=threads: threads)
        assert np.array_equal(synth.emulate(iter(frames), t_us, **options), whole)


def test_a_full_buffer_grows():
    events = synth.emulate(
        ramp(np.array([-4, 4.001, -4.001]), (30, 30)), fps=10, sensor=ideal(threshold_on=0.01, threshold_off=0.01)
    )
    assert (counts(events, (30, 30)) == 800).all()


def test_pixel_types_are_read_as_documented():
    codes = np.array([60, 200], np.uint8)[:, None, None] * np.ones((1, 2, 2), np.uint8)

    def fired(frames, **options):
        return len(synth.emulate(frames, fps=10, **{"sensor": "ideal"} | options)) // 4

    assert fired(codes) == fired(np.stack([codes] * 3, -1)) == fired(codes / 255, transfer="srgb") == 11
    assert fired(codes, transfer="linear") == fired(codes.astype(np.uint16) * 257) == fired(codes / 255) == 5
    assert fired(codes, sensor={"name": "v2e-clean", "threshold_sigma": 0}) == int(np.log(200 / 60) / 0.2)


GOOD = np.full((3, 4, 4), 0.5)


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        (GOOD * [[[np.nan]], [[1]], [[1]]], {"fps": 10}, "NaN"),
        (GOOD * [[[1]], [[1]], [[-1]]], {"fps": 10}, "negative"),
        (GOOD, {"t_us": [0, 20, 10]}, "frame 2 is at 10 us"),
        (GOOD, {"t_us": [0, 20]}, "3 finite times"),
        ([GOOD[0], GOOD[0, :3]], {"fps": 10}, "one size"),
        (GOOD, {"fps": 10, "sensor": ideal(threshold_on=0)}, "threshold_on"),
        (GOOD, {"fps": 10, "sensor": "davis"}, "davis346"),
        (GOOD[:1], {"fps": 10}, "two frames"),
        (GOOD.astype(int), {"fps": 10}, "uint8"),
        (GOOD, {}, "t_us"),
    ],
)
def test_bad_input_is_named(frames, options, message):
    with pytest.raises(SynthError, match=message):
        synth.emulate(frames, **options)


def test_no_events_is_a_result_in_tonic_s_types():
    events = synth.emulate(GOOD, fps=10, sensor="ideal")
    assert len(events) == 0 and events.dtype == np.dtype([("x", "i2"), ("y", "i2"), ("t", "i8"), ("p", "?")])


@pytest.mark.parametrize("name", ["standard", "v2e", "ideal"])
def test_8_bit_frames_give_the_events_of_their_values(name):
    codes = np.random.default_rng(0).integers(0, 256, (9, 47, 91), np.uint8)
    values = to_sensor_values(codes, "auto", name == "v2e", CPU)
    from_codes, from_values = (synth.emulate(frames, fps=500, sensor=name) for frames in (codes, values))
    assert len(from_codes) > 10_000 and np.array_equal(from_codes, from_values)


@pytest.mark.parametrize("interval_us", [500, 5000, 50_000, 1_000_000])
def test_a_step_settles_at_the_same_times_within_any_interval(interval_us):
    t_us = np.r_[0, 1 + np.arange(0, max(interval_us, 10_000) + 1, interval_us)]
    events = synth.emulate(ramp(1 + 2.1 * (t_us > 0), (1, 1)), t_us, sensor=ideal(cutoff_hz=100))
    expected_us = -np.log(1 - np.arange(1, 11) * 0.2 / 2.1) / (2 * np.pi * 100) * 1e6
    np.testing.assert_allclose(events["t"], expected_us, atol=3)


def test_the_fastest_low_pass_over_a_long_interval_is_as_none():
    frames, t_us = ramp(np.array([-2, 0.1, 0.1, -1.95])), np.arange(4) * 1_000_000_000
    ours, expected = (synth.emulate(frames, t_us, sensor=ideal(cutoff_hz=hz)) for hz in (1e7, 0))
    np.testing.assert_allclose(ours["t"], expected["t"], rtol=2e-5)


@pytest.mark.parametrize("tick_us", [200, 999_983])
def test_timestamps_are_rounded_to_the_tick_past_32_bits_too(tick_us):
    frames = np.exp(np.random.default_rng(0).normal(-1, 0.8, (12, 4, 4))).astype(np.float32)
    exact, ticked = (
        synth.emulate(frames, t_us=np.arange(12) * 10**9, sensor={"name": "ideal", "tick_us": tick}, interpolate=False)
        for tick in (0, tick_us)
    )
    assert exact["t"].max() > 2**33 and np.array_equal(ticked["t"], exact["t"] - exact["t"] % tick_us)
