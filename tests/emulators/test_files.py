import tracemalloc

import av
import cv2
import dv_processing
import evt3
import h5py
import numpy as np
import pytest

import synth
from synth_core.events import make_events

from support import SHARED, needs_shared

SUFFIXES = [".h5", ".npz", ".txt", ".csv", ".aedat4", ".raw"]
RNG = np.random.default_rng(0)
# It starts late, runs past EVT3's wrap at 16.8 s, and has a silence longer than that.
T_US = np.sort(np.r_[RNG.integers(20e6, 40e6, 70_000), RNG.integers(60e6, 61e6, 1000)])
EVENTS = make_events(
    {
        "x": RNG.integers(321, size=len(T_US)),
        "y": RNG.integers(243, size=len(T_US)),
        "t": T_US,
        "p": RNG.random(len(T_US)) < 0.5,
    }
)
FRAMES = (128 + 100 * np.sin(0.2 * np.arange(48) + 0.15 * np.arange(12)[:, None, None] + np.zeros((32, 1)))).astype(
    np.uint8
)


@pytest.mark.parametrize("count", [0, len(EVENTS)])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_round_trip(tmp_path, suffix, count):
    synth.write_events(path := tmp_path / f"é v{suffix}", EVENTS[:count], 321, 243)
    read = synth.read_events(path)
    assert np.array_equal(read.events, EVENTS[:count]) and (read.width, read.height) == (321, 243)
    with pytest.raises(synth.SynthError, match="already exists"):
        synth.write_events(path, EVENTS[:5], 321, 243)


def test_independent_readers_agree(tmp_path):
    for suffix in SUFFIXES:
        synth.write_events(tmp_path / f"e{suffix}", EVENTS, 321, 243)
    raw = evt3.decode_file(str(tmp_path / "e.raw"))
    recording, batches = dv_processing.io.MonoCameraRecording(str(tmp_path / "e.aedat4")), []
    while (batch := recording.getNextEventBatch()) is not None:
        batches.append(batch.numpy())
    assert tuple(raw.sensor_size) == tuple(recording.getEventResolution()) == (321, 243)
    dv, text, npz = np.concatenate(batches), np.loadtxt(tmp_path / "e.txt").T, np.load(tmp_path / "e.npz")
    with h5py.File(tmp_path / "e.h5") as file:
        h5 = [file["events/t"][()] + file["t_offset"][()], *(file[f"events/{name}"][()] for name in "xyp")]
        assert np.array_equal(file["ms_to_idx"], np.searchsorted(file["events/t"], 1000 * np.arange(41_001)))
    readings = (
        (raw.timestamp, raw.x, raw.y, raw.polarity),
        [dv[n] for n in ("timestamp", "x", "y", "polarity")],
        (np.round(text[0] * 1e6), *text[1:]),
    )
    for columns in (*readings, [npz[name] for name in "txyp"], h5):
        assert all(np.array_equal(column, EVENTS[name]) for column, name in zip(columns, "txyp"))


def test_times_past_uint32_are_widened(tmp_path):
    events = EVENTS.copy()
    events["t"][-5:] += 2**32
    synth.write_events(tmp_path / "e.h5", events, 321, 243)
    assert np.array_equal(synth.read_events(tmp_path / "e.h5").events, events)


@pytest.mark.parametrize("suffix", [".h5", ".npz", ".aedat4"])
def test_a_cut_off_file_is_an_error(tmp_path, suffix):
    synth.write_events(path := tmp_path / f"e{suffix}", EVENTS, 321, 243)
    path.write_bytes(path.read_bytes()[:50_000])
    with pytest.raises(synth.SynthError, match=path.name):
        synth.read_events(path)


@pytest.mark.parametrize(
    "text",
    [
        "9 7\n0.5 1 2 1\n0.75 8 6 -1\n",
        "\ufeffx;y;p;t\r\n1;2;1;500000\r\n\r\n8;6;0;750000\r\n",
        "t_ms,x,y,p\n500,1,2,1\n750,8,6,0",
        ",t,x,y,p,camera\n0,0.5,1,2,1,left\n1,0.75,8,6,0,left",
    ],
)
def test_text_from_other_tools(tmp_path, text):
    (tmp_path / "e.txt").write_bytes(text.encode())
    read = synth.read_events(tmp_path / "e.txt")
    assert read.events.tolist() == [(1, 2, 500_000, True), (8, 6, 750_000, False)] and (read.width, read.height) == (
        9,
        7,
    )


@pytest.mark.parametrize("time", ["nan", "inf", "n/a", "", "#DIV/0!", "about 0.1"])
@pytest.mark.parametrize("rows", ["{}\n0.5,1,2,1\n", "t,x,y,p\n{}\n0.5,1,2,1\n", "0.05,1,2,1\n{}\n"])
def test_an_event_with_a_damaged_time_is_never_dropped_in_silence(tmp_path, rows, time):
    (tmp_path / "e.csv").write_text(rows.format(f"{time},3,4,1"))
    with pytest.raises(synth.SynthError, match=r"e\.csv"):
        synth.read_events(tmp_path / "e.csv")


@needs_shared
@pytest.mark.parametrize(("name", "count"), [("davis346_cradle.aedat4", 319_512), ("davis346_static.aedat4", 117_667)])
def test_real_recordings(name, count):
    read = synth.read_events(SHARED / "events" / name)
    assert (len(read.events), read.width, read.height) == (count, 346, 260)


def write_video(path, codec, pixel_format):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 50, {"qp": "0"} if codec == "h264" else {})
        stream.width, stream.height, stream.pix_fmt = 48, 32, pixel_format
        for frame in (*(av.VideoFrame.from_ndarray(np.dstack([frame] * 3), "rgb24") for frame in FRAMES), None):
            container.mux(stream.encode(frame))


def test_every_kind_of_input_gives_the_same_events(tmp_path, cli):
    np.save(tmp_path / "stack.npy", FRAMES)
    (tmp_path / "images").mkdir()
    for number, frame in enumerate(FRAMES):
        cv2.imwrite(str(tmp_path / "images" / f"frame{number}.PNG"), frame)
    write_video(tmp_path / "exact.mkv", "ffv1", "gray")
    write_video(tmp_path / "usual.mp4", "h264", "yuv420p")
    (tmp_path / "times.txt").write_text("time\r\n" + "".join(f"{n * 0.02:.2f}\r\n" for n in range(12)))
    expected = synth.emulate(FRAMES, fps=50, sensor="ideal")
    for source, *timing in (
        ("stack.npy", "--fps", 50),
        ("images", "--timestamps", tmp_path / "times.txt"),
        ("exact.mkv",),
        ("usual.mp4",),
    ):
        status, said = cli(
            "emulate", tmp_path / source, *timing, "--sensor", "ideal", "--out", tmp_path / "e.h5", "--overwrite"
        )
        events = synth.read_events(tmp_path / "e.h5").events
        assert status == 0 and "as sRGB" in said
        assert (
            len(events) == pytest.approx(len(expected), rel=0.03)
            if source == "usual.mp4"
            else np.array_equal(events, expected)
        )
    with h5py.File(tmp_path / "e.h5") as file:
        assert len(file["ms_to_idx"]) == 221 and (file.attrs["width"], file.attrs["height"]) == (48, 32)


def test_mistakes_are_named_and_leave_nothing(tmp_path, cli):
    np.save(stack := tmp_path / "stack.npy", FRAMES)
    np.save(tmp_path / "nan.npy", np.where(np.arange(600)[:, None, None] == 590, np.nan, np.ones((600, 4, 4))))
    (tmp_path / "micros.txt").write_text("\n".join(str(1000 * n) for n in range(12)))
    (tmp_path / "few.txt").write_text("0\n0.1\n")
    (tmp_path / "video.mp4").write_bytes(b"not a video")
    (tmp_path / "out").mkdir()
    for arguments, message in (
        ([stack], "--fps"),
        ([stack, "--timestamps", tmp_path / "micros.txt"], "input.time_unit"),
        ([stack, "--timestamps", tmp_path / "few.txt"], "more frames"),
        ([stack, "--fps", 0], "frame rate"),
        ([stack, "--fps", 9, "--set", "sensor.treshold_on=1"], "sensor.threshold_on"),
        ([tmp_path / "nan.npy", "--fps", 9], "NaN"),
        ([tmp_path / "video.mp4"], "not a video"),
    ):
        status, said = cli("emulate", *arguments, "--out", tmp_path / "out" / "e.npz")
        assert status == 2 and message in said and not list((tmp_path / "out").iterdir())


def test_memory_stays_flat(tmp_path, cli):
    """Both inputs are several blocks long. Holding on to the frames or the events would raise the second's peak."""
    peaks = []
    for repeats in (2, 250, 1200):  # The first run is for imports and kernels.
        np.save(tmp_path / "stack.npy", np.tile(FRAMES, (repeats, 2, 1)))
        tracemalloc.start()
        arguments = "--fps", 100, "--sensor", "ideal", "--set", "sensor.threshold_on=1", "--out", tmp_path / "e.h5"
        status, _ = cli("emulate", tmp_path / "stack.npy", *arguments, "--overwrite", "--no-interpolate")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert status == 0
    assert peaks[2] < 1.2 * peaks[1]
