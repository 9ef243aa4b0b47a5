"""Whatever is done to a file, it gives a SynthError or events that are in order and on their sensor."""

import contextlib
import fcntl
import gzip
import io
import re
import sqlite3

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

import synth
from synth_core.events import EVENT_DTYPE
from synth_core.formats.events.kernels import ecf

EVENTS = random_events(120)
PIECES = [b"\n", b"\r", b",", b";", b" ", b'"', b"#", b"% ", b"-", b".", b"\0", b"\xff" * 8, b"nan", b"e308", b"9" * 25]


def as_text(form, header=""):
    return (header + "".join(form.format(x=x, y=y, t=t, s=t / 1e6, p=p) for x, y, t, p in EVENTS.tolist())).encode()


def saved(save, *arrays, **named_arrays):
    save(file := io.BytesIO(), *arrays, **named_arrays)
    return file.getvalue()


SAMPLES = {
    "plain.txt": as_text("{s:.6f} {x} {y} {p:d}\n", "64 48\n"),
    "titled.csv": as_text("{x},{y},{p},{t}\r\n", "# width=64 height=48\nx,y,polarity,time (us)\r\n"),
    "celex.csv": as_text("{y};{x};99;{p:d};{t}\n"),
    "evt2.raw": b"% system_ID 21\n" + evt2_words(EVENTS),
    "evt21.raw": b"% format EVT21;height=48;width=64\n% t0 5\n% end\n" + evt21_words(EVENTS),
    "evt3.raw": b"% evt 3.0\n" + evt3_words(EVENTS),
    "events.dat": dat_file(EVENTS),
    "dhp19.aedat": davis_file(EVENTS, "MultiDAVIS346BCameraChip", cameras=np.arange(120) % 4),
    "unnamed.aedat": davis_file(EVENTS, ""),
    "gesture.aedat": aedat31_file(EVENTS),
    "table.npy": saved(np.save, np.column_stack([EVENTS["t"] / 1e6, EVENTS["x"], EVENTS["y"], EVENTS["p"]])),
    "arrays.npz": saved(np.savez, **{name: EVENTS[name] for name in "xytp"}, width=64, height=48),
}


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        place = rng.integers((min(len(data), 130) if rng.random() < 0.5 else len(data)) + 1)  # often in the header
        replacements = [rng.bytes(rng.integers(1, 5)), PIECES[rng.integers(len(PIECES))], b"", data[place // 2 : place]]
        removed = [0, 1, 4, 40, len(data)][rng.choice(5, p=[0.3, 0.4, 0.15, 0.1, 0.05])]
        data[place : place + removed] = replacements[rng.integers(4)]
    return bytes(data)


def is_read(path):
    try:
        recording = synth.read_events(path)
    except synth.SynthError as error:
        assert path.name in str(error)
        return False
    events = recording.events
    assert (events["t"][1:] >= events["t"][:-1]).all()
    assert ((events["x"] >= 0) & (events["x"] < recording.width)).all()
    assert ((events["y"] >= 0) & (events["y"] < recording.height)).all()
    return True


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_refused_or_gives_sound_events(tmp_path, name):
    path, rng = tmp_path / name, np.random.default_rng(0)
    path.write_bytes(SAMPLES[name])
    assert is_read(path)
    for _ in range(60):
        path.write_bytes(damaged(SAMPLES[name], rng))
        is_read(path)


def test_a_header_that_claims_gigabytes_is_not_read(tmp_path):
    (tmp_path / "e.npy").write_bytes(b"\x93NUMPY\2\0" + b"\xff" * 100)
    with pytest.raises(synth.SynthError, match="header is too long"):
        synth.read_events(tmp_path / "e.npy")


def test_the_ecf_decoder_stays_within_its_events():
    rng = np.random.default_rng(0)
    for _ in range(500):
        events = np.zeros(60, EVENT_DTYPE)
        ecf.decode_chunk(np.frombuffer(rng.bytes(rng.integers(300)), np.uint8), events[10:50])
        assert not events[:10].view(np.uint8).any() and not events[50:].view(np.uint8).any()


@pytest.mark.parametrize("suffix", [".h5", ".npz", ".npy", ".aedat4", ".bag"])
def test_the_message_tells_a_cut_file_from_one_of_another_kind(tmp_path, suffix):
    path = tmp_path / f"e{suffix}"
    if suffix == ".bag":
        write_bag(path, {"/events": EVENTS})
    else:
        synth.write_events(path, EVENTS, 64, 48)
    whole = path.read_bytes()
    for data, cause in (
        (whole[: len(whole) // 2], "it is cut off: "),
        (b"0.1 2 3 1\n" * 9, "it is not .* data: it begins with b'0.1 2 3"),
        (b"\n<!DOCTYPE html>", "it is a web page"),
        (gzip.compress(whole), "it is a gzip archive"),
    ):
        path.write_bytes(data)
        with pytest.raises(synth.SynthError, match=cause):
            synth.read_events(path)


def test_a_bag_whose_recorder_was_killed_is_named_so(tmp_path):
    whole = write_bag(path := tmp_path / "e.bag", {"/events": EVENTS}).read_bytes()
    path.write_bytes(re.sub(rb"(?s)index_pos=.{8}", b"index_pos=" + bytes(8), whole))
    with pytest.raises(synth.SynthError, match=r"never closed.*rosbag reindex"):
        synth.read_events(path)


def test_an_hdf5_file_that_is_being_written_is_named_so(tmp_path):
    synth.write_events(path := tmp_path / "e.h5", EVENTS, 64, 48)
    with path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # as HDF5's writer does
        with pytest.raises(synth.SynthError, match="another program has it open"):
            synth.read_events(path)


def test_the_damaged_one_of_a_folder_s_files_is_named(tmp_path):
    whole = saved(np.savez, **{name: EVENTS[name] for name in "xytp"})
    (tmp_path / "0000000000.npz").write_bytes(whole)
    (tmp_path / "0000000001.npz").write_bytes(whole.replace(EVENTS["t"][5:7].tobytes(), bytes(16)))
    with pytest.raises(synth.SynthError, match=r"0000000001\.npz: its zip data is damaged.*t\.npy"):
        synth.read_events(tmp_path)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("table.npy", b"(120, 4)", b"(120, 4,", "header of an array in it is damaged"),
        ("table.npy", b"(120, 4)", b"(-12, 4)", "negative length"),
        ("plain.txt", b"0.003204 54 27 1\n", b"0.003204 54 27 1\n0.004 -4 2 1\n", "event 2 has '-4' as x"),
        ("plain.txt", b"\n", b" " * 50, "line 1 has over 4,096 characters"),
        ("plain.txt", b"0.003204", b"-1e308", "thousands of years"),
    ],
    ids=["header", "shape", "stray value", "one line", "overflow"],
)
def test_the_damaged_place_is_named(tmp_path, name, old, new, cause):
    (tmp_path / name).write_bytes(SAMPLES[name].replace(old, new))
    with pytest.raises(synth.SynthError, match=cause):
        synth.read_events(tmp_path / name)


def test_a_bag_whose_topic_has_lost_its_type_is_refused(tmp_path):
    with contextlib.closing(sqlite3.connect(path := tmp_path / "e.db3")) as bag:
        bag.executescript(
            "create table topics(id, name, type, serialization_format, offered_qos_profiles);"
            "create table messages(id, topic_id, timestamp);"
            "insert into topics values(1, '/events', null, 'cdr', ''); insert into messages values(1, 1, 1);"
        )
    with pytest.raises(synth.SynthError, match="no topic of the type"):
        synth.read_events(path)
