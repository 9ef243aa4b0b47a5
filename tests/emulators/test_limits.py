"""Too many events are refused before they take the memory."""

import tracemalloc

import numpy as np
import pytest

import synth
from synth.recording import Recorder
from synth_emulators.config import SensorConfig
from synth_emulators.limits import noise_hz

from support import SMALL, as_flags, clip_of

LOUD = [{"shot_hz": 10_000}, {"leak_hz": [0, 10_000]}, {"hot_hz": 100_000, "hot_fraction": 0.1}]


def test_the_expected_noise_is_what_a_dark_scene_gives():
    sensor = {"name": "ideal", "leak_hz": 20, "shot_hz": 30, "hot_hz": 2000, "hot_fraction": 0.02}
    events = synth.emulate(np.zeros((3, 150, 150), np.float32), fps=2, sensor=sensor)
    assert len(events) / 150**2 == pytest.approx(noise_hz(dict(SensorConfig(**sensor))), rel=0.05)


@pytest.mark.parametrize("sensor", LOUD)
def test_loud_noise_is_refused_before_any_work(tmp_path, cli, monkeypatch, sensor):
    monkeypatch.setattr("synth_emulators.factory.NativeEmulator", None)
    config = {f"sensor.{key}": value for key, value in sensor.items()}
    status, said = cli("generate", "--workers", 1, "--out", tmp_path / "out", *as_flags(config))
    assert status == 2 and "noise asks for" in said
    with pytest.raises(synth.SynthError, match="noise asks for"):
        synth.stream(config)
    with pytest.raises(synth.SynthError, match="noise asks for"):
        synth.sweep({"mine": dict}, {"camera.speed": [1, 2]}, config | {"workers": 1}, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("frames", "fps", "span"), [(2, 1, "between two frames"), (100, 50, "given at once")])
def test_emulate_refuses_loud_noise_before_any_work(monkeypatch, frames, fps, span):
    monkeypatch.setattr("synth_emulators.factory.NativeEmulator", None)
    with pytest.raises(synth.SynthError, match=span):
        synth.emulate(np.zeros((frames, 200, 200), np.uint8), fps=fps, sensor={"name": "ideal", "shot_hz": 10_000})


def test_a_noisy_sensor_gives_the_same_events_in_smaller_blocks(monkeypatch):
    blocks, sensor = [(np.zeros((50, 20, 20), np.float32), 10_000 * np.arange(50))], {"name": "ideal", "shot_hz": 500}
    whole = np.concatenate(list(synth.emulate_blocks(blocks, sensor)))
    monkeypatch.setattr("synth_emulators.emulation._NOISE_IN_A_BLOCK", 10_000)
    parts = list(synth.emulate_blocks(blocks, sensor))
    assert max(map(len, parts)) < 11_000 and np.array_equal(np.concatenate(parts), whole)


def test_tiny_thresholds_are_refused_without_storing_their_events(monkeypatch):
    limit = 3_000_000
    monkeypatch.setattr("synth.recording.MOST_EVENTS_IN_A_CLIP", limit)
    monkeypatch.setattr("synth.recording._EVENTS_ALWAYS_KEPT", 1000)
    config = SMALL | {"sensor": "ideal", "camera.path": "orbit", "clip.frames": 31, "render.rate_hz": 100}
    config |= {"clip.outputs": ["events"]}

    def peak_bytes(threshold):
        tracemalloc.start()
        try:
            clip_of(config | {"sensor.threshold_on": threshold, "sensor.threshold_off": threshold})
        except synth.SynthError as error:
            return tracemalloc.get_traced_memory()[1], str(error)
        else:
            return tracemalloc.get_traced_memory()[1], ""
        finally:
            tracemalloc.stop()

    peak_bytes(1)  # Imports and kernels.
    (usual, no_error), (refused, error) = peak_bytes(1), peak_bytes(0.001)
    assert not no_error and "limit of 3,000,000 events" in error
    assert refused - usual < limit  # An event takes 13 bytes.


def test_a_clip_that_fits_after_a_fast_start_is_whole(monkeypatch):
    config = SMALL | {"camera.path": "orbit", "render.rate_hz": 500, "sensor": "ideal"}
    config |= {"scene.flicker": 1, "scene.flicker_hz": 10}  # Events come in bursts.
    expected = clip_of(config)
    monkeypatch.setattr("synth.recording.frames_per_block", lambda *_: 8)
    monkeypatch.setattr("synth.recording._EVENTS_ALWAYS_KEPT", 0)
    monkeypatch.setattr("synth.recording.MOST_EVENTS_IN_A_CLIP", len(expected.events))
    filmings, record = [], Recorder.record
    monkeypatch.setattr(Recorder, "record", lambda *a, **k: filmings.append(k) or record(*a, **k))
    clip = clip_of(config)
    assert np.array_equal(clip.events, expected.events) and np.array_equal(clip.gray, expected.gray)
    assert len(filmings) == 2


def flickering_frames():
    return np.exp(np.random.default_rng(0).normal(-1, 0.5, (60, 20, 21))).astype(np.float32)


@pytest.mark.parametrize("most_events", [1000, 200_000])  # less than one frame gives, and more
@pytest.mark.parametrize("sensor", ["ideal", "dvxplorer"])
def test_dense_events_come_in_small_parts_and_are_the_same(monkeypatch, sensor, most_events):
    sensor = {"name": sensor, "threshold_on": 0.01, "threshold_off": 0.01, "refractory_us": 0, "label_noise": True}
    blocks = [(flickering_frames(), 5000 * np.arange(60))]
    whole = np.concatenate(list(synth.emulate_blocks(blocks, sensor)))
    monkeypatch.setattr("synth_emulators.emulation._EVENTS_IN_A_BLOCK", most_events)
    parts = list(synth.emulate_blocks(blocks, sensor))
    assert len(whole) > 600_000 and max(map(len, parts)) < 200_000
    assert np.array_equal(np.concatenate(parts), whole)


def test_a_block_past_the_limit_is_refused_and_not_split(monkeypatch):
    monkeypatch.setattr("synth_emulators.emulation._EVENTS_IN_A_BLOCK", 100_000)
    monkeypatch.setattr("synth_emulators.native.MOST_EVENTS_IN_A_BLOCK", 500_000)
    sensor = {"name": "ideal", "threshold_on": 0.01, "threshold_off": 0.01}
    with pytest.raises(synth.SynthError, match="limit of 500,000 events"):
        synth.emulate(flickering_frames(), fps=200, sensor=sensor)
