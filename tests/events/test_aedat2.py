import numpy as np
import pytest

import synth
from synth_core.formats.events import records

from support import SHARED


def write(path, chip, addresses, t_us, line_end=b"\r\n", first_line=b"#!AER-DAT2.0"):
    lines = [first_line, b"# Timestamps tick is 1 us", b"# AEChip: " + chip.encode(), b"#", b""]
    body = np.column_stack([addresses, t_us]).astype(np.int64).astype(">u4")
    path.write_bytes(line_end.join(lines) + body.tobytes())
    return path


def davis_address(x, y, is_on):
    return y << 22 | x << 12 | is_on << 11


@pytest.mark.parametrize("line_end", [b"\r\n", b"\n"])
def test_a_dvs128_counts_from_the_bottom_right_and_has_on_as_zero(tmp_path, line_end):
    addresses = [0, 5 << 8 | 2 << 1 | 1, 0x8000]  # The last is a trigger.
    path = write(tmp_path / "a.aedat", "ch.unizh.ini.jaer.chip.retina.DVS128", addresses, [7, 8, 9], line_end)
    recording = synth.read_events(path)
    assert (recording.width, recording.height) == (128, 128)
    assert recording.events.tolist() == [(127, 127, 7, True), (125, 122, 8, False)]


@pytest.mark.parametrize("first_x", [0, 160, 208])  # With y = 140, the data starts with "#", "#\n" and "#\r".
def test_a_davis_gives_its_events_alone_through_a_wrap_of_the_clock(tmp_path, monkeypatch, first_x):
    monkeypatch.setattr(records, "RECORDS_AT_ONCE", 64)
    rng = np.random.default_rng(0)
    x, y, is_on = rng.integers(0, [[346], [260], [2]], (3, 300))
    x[0], y[0] = first_x, 140
    t_us = 2**31 - 1000 + 10 * np.arange(300)
    other_bits = np.r_[0, rng.choice([0, 0, 1 << 31, 1 << 10], 299)]  # gray pixels, and triggers
    path = write(tmp_path / "a.aedat", "eu.seebetter.Davis346red", davis_address(x, y, is_on) | other_bits, t_us)
    events, kept = synth.read_events(path).events, other_bits == 0
    for name, values in {"x": 345 - x, "y": 259 - y, "t": t_us, "p": is_on}.items():
        np.testing.assert_array_equal(events[name], values[kept])


def test_what_cannot_be_read_is_named(tmp_path, caplog):
    path = tmp_path / "a.aedat"
    for chip, address, first_line, message in (
        ("DAVIS240C", 0, b"#!AER-DAT1.0", "only AEDAT 2.0"),
        ("CochleaAMS1c", 0, b"#!AER-DAT2.0", "CochleaAMS1c"),
        ("DAVIS240C", davis_address(240, 0, 0), b"#!AER-DAT2.0", "outside its sensor of 240x180"),
    ):
        with pytest.raises(synth.SynthError, match=message):
            synth.read_events(write(path, chip, [address], [0], first_line=first_line))
    assert len(synth.read_events(write(path, "DAVIS240C", [], [])).events) == 0
    path.write_bytes(write(path, "DAVIS240C", [0, 0], [1, 2]).read_bytes()[:-3])
    events = synth.read_events(path).events
    assert len(events) == 1 and "cut off" in caplog.text
    with pytest.raises(synth.SynthError, match="writes"):
        synth.write_events(tmp_path / "b.aedat", events, 240, 180)


def test_real_recordings_open():
    if not (SHARED / "people").is_dir():
        pytest.skip("needs the real recordings")
    walking = synth.read_events(SHARED / "people" / "dvs128_walking.aedat")
    assert walking.width == 128 and len(walking.events) > 60_000 and np.ptp(walking.events["t"]) < 60e6
    assert synth.read_events(SHARED / "people" / "pedro" / "0.npz").width == 346
