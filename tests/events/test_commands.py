"""`info`, `preview` and `convert`, and the options for event files in the other commands."""

import tracemalloc

import av
import numpy as np
import pytest
from event_files import random_events
from PIL import Image

import synth
from synth_core.formats.events import npy, stream, table

EVENTS = random_events()
ODD_LAYOUT = ("--columns", "p,-,y,t,x", "--time-unit", "ns", "--size", "70,50")


@pytest.fixture
def odd_file(tmp_path):
    rows = np.column_stack([EVENTS["p"], EVENTS["x"], EVENTS["y"], 1000 * EVENTS["t"], EVENTS["x"]])
    np.savetxt(tmp_path / "odd.txt", rows, "%d")
    return tmp_path / "odd.txt"


def test_each_command_is_told_the_layout(odd_file, tmp_path, cli):
    status, said = cli("info", odd_file)
    assert status == 2 and "--columns" in said
    status, said = cli("info", odd_file, *ODD_LAYOUT)
    assert status == 0 and all(text in said for text in ("70x50", "2,000", f"to {EVENTS['t'][-1]} us", "nanoseconds"))
    status, said = cli("convert", odd_file, tmp_path / "e.h5", *ODD_LAYOUT)
    recording = synth.read_events(tmp_path / "e.h5")
    assert status == 0 and "column 2" in said and np.array_equal(recording.events, EVENTS) and recording.width == 70
    status, said = cli("calibrate", odd_file, "--out", tmp_path / "s.toml", *ODD_LAYOUT)
    assert status == 0 and "tick_us = 0.0\n" in said


def test_a_preview_shows_events_where_and_when_they_are(tmp_path, cli):
    events = random_events(duration_us=1_000_000)
    events["p"], events["x"] = True, events["x"] // 4 + 48 * (events["t"] > 500_000)  # left, and then right
    synth.write_events(tmp_path / "walk.raw", events, 64, 48)
    assert cli("preview", tmp_path / "walk.raw", "--out", tmp_path)[0] == 0
    with av.open(str(tmp_path / "walk-preview.mp4")) as video:
        is_red = [frame.to_ndarray(format="rgb24")[24:, :, 1] < 200 for frame in video.decode(video=0)]
    assert len(is_red) == 30 and Image.open(tmp_path / "walk-preview.png").width > 640
    assert np.nonzero(is_red[2])[1].max() < 85 and np.nonzero(is_red[-3])[1].min() > 235


def test_unix_times_and_the_size_go_through_every_format(tmp_path):
    events = EVENTS.copy()
    events["t"] += 1_700_000_000_123_456
    synth.write_events(source := tmp_path / "e.hdf5", events, 70, 50)
    for suffix in (".raw", ".aedat4", ".csv", ".npz", ".txt", ".h5", ".npy"):
        out = tmp_path / f"e{suffix}"
        assert synth.convert(source, out) == len(events)
        recording, source = synth.read_events(out), out
        assert np.array_equal(recording.events, events) and recording.width == (64 if suffix == ".npy" else 70)


def test_converting_replaces_nothing_unasked_and_leaves_nothing_if_it_fails(tmp_path):
    synth.write_events(source := tmp_path / "e.txt", EVENTS, 64, 48)
    (out := tmp_path / "e.h5").write_text("the user's own")
    (tmp_path / "link.txt").symlink_to(source)
    with pytest.raises(synth.SynthError, match="already exists"):
        synth.convert(source, out)
    with pytest.raises(synth.SynthError, match="also the input"):
        synth.convert(source, tmp_path / "link.txt", overwrite=True)
    with pytest.raises(synth.SynthError, match="outside its sensor"):
        synth.convert(source, out, size=(8, 8), overwrite=True)
    assert out.read_text() == "the user's own" and len(list(tmp_path.iterdir())) == 3


@pytest.fixture
def small_blocks(monkeypatch):
    for module, name in ((stream, "READ_EVENTS"), (table, "_SAMPLE_ROWS"), (npy, "_ROWS_AT_ONCE")):
        monkeypatch.setattr(module, name, 500)


def test_converting_sorts_stragglers_and_refuses_a_clock_that_starts_again(tmp_path, small_blocks, caplog):
    jittered = EVENTS[np.argsort(np.arange(len(EVENTS)) + np.random.default_rng(0).integers(0, 400, len(EVENTS)))]
    np.save(tmp_path / "e.npy", jittered)
    synth.convert(tmp_path / "e.npy", tmp_path / "sorted.npy")
    assert np.array_equal(np.load(tmp_path / "sorted.npy"), jittered[np.argsort(jittered["t"], kind="stable")])
    np.save(tmp_path / "twice.npy", np.tile(random_events(duration_us=2_000_000), 2))
    with pytest.raises(synth.SynthError, match="jumps back"):
        synth.convert(tmp_path / "twice.npy", tmp_path / "twice.h5")
    synth.read_events(tmp_path / "twice.npy")
    assert "mixes two recordings" in caplog.text


def test_converting_takes_flat_memory(tmp_path, small_blocks):
    peaks = []
    for count in (2000, 20_000, 200_000):  # The first run is for imports.
        np.save(tmp_path / "e.npy", random_events(count))
        tracemalloc.start()
        synth.convert(tmp_path / "e.npy", tmp_path / "e.raw", overwrite=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2 * peaks[1]
