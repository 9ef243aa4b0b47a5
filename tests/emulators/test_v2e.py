"""The adapter, with a stand-in for v2e, and with the real one where it is installed."""

import atexit
import gc
import importlib.util
import sys
import types
import weakref

import numpy as np
import pytest
import torch

import synth

from support import SMALL, clip_of

FRAMES = (128 + 100 * np.sin(0.2 * np.arange(50) + 0.05 * np.arange(60)[:, None, None] + np.zeros((24, 1)))).astype(
    np.uint8
)


@pytest.fixture
def stand_in(monkeypatch):
    """Has v2e's interface: rows of (seconds, x, y, +-1) in no order, or None; torch's generator; an exit handler."""

    class EventEmulator:
        def __init__(self, **arguments):
            EventEmulator.arguments = arguments
            self.alive.add(self)
            atexit.register(self.cleanup)

        def cleanup(self):
            pass

        def generate_events(self, frame, t_s):
            if t_s == 0:
                return None
            return np.array([[t_s, 3, 2, -1], [t_s - 0.001, torch.randint(50, ()).item(), 1, 1]])

    EventEmulator.alive = weakref.WeakSet()
    monkeypatch.setitem(sys.modules, "v2ecore.emulator", types.SimpleNamespace(EventEmulator=EventEmulator))
    return EventEmulator


def test_settings_and_events_are_translated(stand_in):
    sensor = {"name": "v2e", "threshold_on": 0.3, "threshold_off": 0.4, "refractory_us": 250}
    events = synth.emulate(FRAMES[:3], [5_000_000, 5_010_000, 5_020_000], sensor=sensor, emulator="v2e")
    assert events[["t", "y", "p"]].tolist() == [
        (5_009_000, 1, True),
        (5_010_000, 2, False),
        (5_019_000, 1, True),
        (5_020_000, 2, False),
    ]
    given = [stand_in.arguments[name] for name in ("pos_thres", "neg_thres", "refractory_period_s")]
    assert given == pytest.approx([0.3, 0.4, 250e-6])


def test_the_seed_decides_and_torch_s_generator_is_left_alone(stand_in):
    state = torch.get_rng_state()
    first, again, other = (synth.emulate(FRAMES, fps=100, emulator="v2e", seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_v2e_is_shown_whole_frames_along_the_motion(stand_in, monkeypatch):
    shown = []
    monkeypatch.setattr(stand_in, "generate_events", lambda self, frame, t_s: shown.append((frame.copy(), t_s)))
    covered = (np.arange(160) - 30 - 8 * np.arange(2)[:, None, None] + np.zeros((96, 1))).clip(0, 1)
    synth.emulate(np.uint8(200 - 150 * covered), fps=10, emulator="v2e")
    assert len(shown) > 8
    for frame, t_s in shown:
        assert (frame[48] > 125).sum() == pytest.approx(31 + 80 * t_s, abs=1) and frame.min() > 49


def test_no_instance_outlives_its_clip(stand_in):
    assert len(clip_of(SMALL | {"emulator": "v2e", "render.rate_hz": 100}).events)
    gc.collect()
    assert not stand_in.alive


def test_a_missing_v2e_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "v2ecore.emulator", None)
    with pytest.raises(synth.SynthError, match="SensorsINI/v2e"):
        synth.emulate(FRAMES, fps=500, emulator="v2e")


@pytest.mark.skipif(importlib.util.find_spec("v2ecore") is None, reason="v2e is not installed")
def test_the_real_v2e_agrees_with_ours_and_is_freed():
    from v2ecore.emulator import EventEmulator

    def counts(emulator):
        events = synth.emulate(FRAMES, fps=500, sensor={"name": "v2e-clean", "threshold_sigma": 0}, emulator=emulator)
        return np.histogramdd([events["p"].astype(int), events["y"], events["x"]], (2, 24, 50))[0]

    by_v2e, by_native = counts("v2e"), counts("native")
    assert np.abs(by_v2e - by_native).max() <= 1 and by_v2e.sum() > 1000
    # A default scene may be a plain, dim room that gives few events in any emulator, so this one is fixed.
    scene = SMALL | {"preset": "standard", "sensor": {"name": "v2e-clean", "threshold_sigma": 0}}
    by_v2e, by_native = (len(clip_of(scene | {"emulator": name}).events) for name in ("v2e", "native"))
    assert by_v2e > 100 and by_v2e == pytest.approx(by_native, rel=0.01)
    gc.collect()
    assert not any(type(thing) is EventEmulator for thing in gc.get_objects())
