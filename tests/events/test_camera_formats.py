"""The formats that cameras' own software writes."""

import struct

import dv_processing
import evt3
import numpy as np
import pytest
from event_files import (
    aedat31_file,
    dat_file,
    davis_file,
    evt2_words,
    evt3_words,
    evt21_words,
    random_events,
    write_bag,
)
from rosbags import rosbag1

import synth
from synth_core.formats.events import raw

from support import SHARED, needs_shared

EVENTS = random_events(300)
WORDS = {
    "% evt 2.0\n": evt2_words,
    "% format EVT21;height=48;width=64\n": evt21_words,
    "% evt 2.1\n% endianness legacy\n": lambda events: evt21_words(events, legacy=True),
    "% evt 3.0\n": evt3_words,
}


def read(path, data, **options):
    path.write_bytes(data)
    return synth.read_events(path, **options)


def later(events, by_us):
    events = events.copy()
    events["t"] += by_us
    return events


@pytest.mark.parametrize("version", WORDS)
@pytest.mark.parametrize("is_stated", [True, False])
def test_each_evt_is_read_through_a_wrap_with_or_without_its_version(tmp_path, monkeypatch, version, is_stated):
    monkeypatch.setattr(raw, "_BYTES_AT_ONCE", 1000)
    monkeypatch.setattr(raw, "_EVENTS_AT_ONCE", 7)
    events = later(EVENTS, (2**24 if "3.0" in version else 2**34) - 250_000)
    header = "% Date 2020-01-01\n" + version * is_stated
    assert np.array_equal(read(tmp_path / "e.raw", header.encode() + WORDS[version](events)).events, events)


@pytest.mark.parametrize("version", WORDS)
def test_events_before_the_first_time_word_are_dropped(tmp_path, version):
    time_word_bytes = {"2.0": 4, "3.0": 2}.get(version.split()[2], 8)
    events = later(EVENTS, 5_000_000)
    data = version.encode() + WORDS[version](events)[time_word_bytes:]
    assert np.array_equal(read(tmp_path / "e.raw", data).events, events[1:])


def test_a_raw_header_gives_the_size_and_must_match_the_data(tmp_path):
    path, words = tmp_path / "e.raw", evt2_words(EVENTS)
    for header, size in ((b"% system_ID 21\n", (640, 480)), (b"% geometry 70x50\n% end\n", (70, 50))):
        recording = read(path, header + words)
        assert (recording.width, recording.height) == size
    starts_with_percent = later(EVENTS, 0x0A25 << 6)
    starts_with_percent["t"][0] = 0x0A25 << 6
    assert len(read(path, b"% evt 2.0\n" + evt2_words(starts_with_percent)).events) == len(EVENTS)
    for data, message in (
        (b"% evt 3.0\n" + words, "says EVT 3.0, and its data looks like EVT 2.0"),
        (b"% format EVT4\n" + words, "EVT4"),
        (b"% geometry 32x48\n" + words, "outside its sensor of 32x48"),
        (b"% evt 3.0\n" + np.random.default_rng(0).bytes(4000), "damaged"),
        (np.random.default_rng(0).bytes(4000), "none of EVT"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ):
        with pytest.raises(synth.SynthError, match=message):
            read(path, data)
    with pytest.raises(synth.SynthError, match="Leave out --columns and --time-unit"):
        read(path, words, time_unit="ns")


def test_a_camera_s_rare_garbled_event_is_dropped_aloud(tmp_path, caplog):
    events = random_events()
    events["y"][5] = 900
    recording = read(tmp_path / "e.raw", b"% geometry 64x48\n" + evt2_words(events))
    assert np.array_equal(recording.events, np.delete(events, 5)) and "1 events outside" in caplog.text


def test_dat_goes_through_a_wrap_and_names_a_file_of_triggers(tmp_path):
    events = later(EVENTS, 2**32 - 250_000)
    recording = read(tmp_path / "e.dat", dat_file(events))
    assert np.array_equal(recording.events, events) and (recording.width, recording.height) == (64, 48)
    with pytest.raises(synth.SynthError, match="triggers"):
        read(tmp_path / "e.dat", dat_file(events, kind=14))


def test_dhp19_has_four_cameras_in_one_file(tmp_path, caplog):
    events, cameras = random_events(400, 346, 260), np.arange(400) % 4
    events[0] = (345 - 160, 259 - 140, 0, False)  # The data starts with "#\n", and camera 1.
    cameras[0] = 1
    data = davis_file(events, "MultiDAVIS346BCameraChip", cameras=cameras)
    for view in range(4):
        assert np.array_equal(read(tmp_path / "e.aedat", data, view=view).events, events[cameras == view])
    assert not caplog.text
    assert np.array_equal(read(tmp_path / "e.aedat", data).events, events[cameras == 0]) and "--view" in caplog.text
    with pytest.raises(synth.SynthError, match="0, 1, 2, 3"):
        read(tmp_path / "e.aedat", data, view=4)


@pytest.mark.parametrize("size", [(240, 180), (346, 260)])
def test_an_aedat_that_names_no_camera_is_known_by_its_addresses(tmp_path, size):
    events = random_events(300, *size)
    recording = read(tmp_path / "e.aedat", davis_file(events, "", size))
    assert np.array_equal(recording.events, events) and (recording.width, recording.height) == size
    with_stray_bits = davis_file(events, "", size, cameras=0x21A)  # as in some files from MATLAB
    assert np.array_equal(read(tmp_path / "e.aedat", with_stray_bits).events, events)
    corner = events[(events["x"] > 120) & (events["y"] > 100)]
    assert np.array_equal(read(tmp_path / "e.aedat", davis_file(corner, "", size), size=size).events, corner)


def test_the_first_bytes_settle_which_aedat_it_is(tmp_path):
    synth.write_events(tmp_path / "e.aedat4", EVENTS, 64, 48)
    for data in (aedat31_file(EVENTS), (tmp_path / "e.aedat4").read_bytes(), davis_file(EVENTS)):
        assert np.array_equal(read(tmp_path / "e.aedat", data).events, EVENTS)


@pytest.mark.parametrize(
    ("source", "size"),
    [
        (b"#Source 1: DAVIS240C", (240, 180)),
        (b"# Source 1: DAVIS346B", (346, 260)),
        (b"#Source 2: File,dvsSizeX=128,dvsSizeY=120,apsSizeX=0,apsSizeY=0\r\n#-Source 1: DVS128", (128, 120)),
    ],
)
def test_the_source_of_an_aedat_31_gives_its_size(tmp_path, source, size):
    recording = read(tmp_path / "e.aedat", aedat31_file(EVENTS).replace(b"#Source 1: DVS128", source))
    assert np.array_equal(recording.events, EVENTS) and (recording.width, recording.height) == size


def test_either_camera_of_a_stereo_aedat4_is_picked(tmp_path):
    path, by_camera = tmp_path / "e.aedat4", {"DVX_one": EVENTS, "DVX_two": random_events(200, seed=1)}
    configs = [dv_processing.io.MonoCameraWriter.EventOnlyConfig(name, (64, 48)) for name in by_camera]
    writer = dv_processing.io.StereoCameraWriter(str(path), *configs)
    for side, events in zip(("left", "right"), by_camera.values()):
        store = dv_processing.EventStore()
        for x, y, t, p in events.tolist():
            store.push_back(t, x, y, p)
        getattr(writer, side).writeEvents(store)
    del writer
    for number, (name, events) in enumerate(by_camera.items()):
        assert all(np.array_equal(synth.read_events(path, view=view).events, events) for view in (name, number))


@pytest.mark.parametrize("name", ["one.bag", "two"])
def test_a_bag_s_topics_are_its_views(tmp_path, name):
    left, right = later(EVENTS, 1_700_000_000_900_000), random_events(100, seed=1)
    path = write_bag(tmp_path / name, {"/davis/right/events": right, "/davis/left/events": left})
    recording = synth.read_events(path)
    assert np.array_equal(recording.events, left) and (recording.width, recording.height) == (64, 48)
    assert np.array_equal(synth.read_events(path, view="right").events, right)


@pytest.mark.parametrize(
    ("encoding", "data"),
    [
        ("evt3", struct.pack("<4H", 0x8001, 0x6003, 7, 0x2805)),
        ("mono", struct.pack("<IHH", 99_000, 5, 0x8007)),
        ("libcaer", struct.pack("<Ii", 5 << 17 | 7 << 2 | 3, 99)),
        ("libcaer_cmp", struct.pack("<4H", 0x1063, 0x2005, 0x4804, 0x5008)),
    ],
)
def test_each_encoding_of_an_event_packet(tmp_path, encoding, data):
    message = struct.pack("<6IQQI", 0, 0, 0, 0, 48, 64, 0, 4_000_000, len(encoding)) + encoding.encode()
    with rosbag1.Writer(tmp_path / "e.bag") as bag:
        connection = bag.add_connection("/events", "event_camera_msgs/msg/EventPacket", msgdef="-", md5sum="0" * 32)
        bag.write(connection, 1, message + struct.pack("<BI", 0, len(data)) + data)
    assert synth.read_events(tmp_path / "e.bag").events.tolist() == [(5, 7, 4099, True)]


@needs_shared
def test_a_real_evt3_file_agrees_with_another_decoder():
    path = SHARED / "events" / "evt3_pedestrians.raw"
    ours, theirs = synth.read_events(path), evt3.decode_file(str(path))
    assert (ours.width, ours.height) == (1280, 720)
    for name, column in zip("xytp", (theirs.x, theirs.y, theirs.timestamp, theirs.polarity)):
        assert np.array_equal(ours.events[name], column)
