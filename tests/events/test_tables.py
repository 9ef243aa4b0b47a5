"""Text, NumPy and HDF5: their columns, units and sizes."""

import subprocess
import sys

import h5py
import hdf5plugin
import numpy as np
import pytest
from event_files import random_events

import synth
from synth_core.formats.events import npy, table

EVENTS = random_events()
X, Y, T, P = (EVENTS[name].astype(np.int64) for name in "xytp")
UNIX_US = 1_700_000_000_123_456
# Made-up events as a function of their number, and what Prophesee's encoder makes of them: one for each packing.
ECF_CHUNKS = [
    (
        9,
        lambda n: (n * 141, n * 79, n % 2, n**5),
        "2600000000000000000000000111fff101f3fd01fdf0f301f5f3f801fbf2f2f101f7f4f3f201f9f5fef3011b00000034"
        "e2f1044fd30e098368c4139ca6b518b797221d00d088270000000000000000",
    ),
    (
        41,
        lambda n: (n * 31, n // 35 + 700, n % 3 == 0, n // 20),
        "a500000000000000000000000f14001f1400119f572300a6571e007c03bb00860f7513b2110f1f6c22aa22962e6432a3"
        "330e3e5d419a44874d545192551e5d4c608b66866c457082770f7c3c7f7a88968b348f7399009b00000000",
    ),
    (
        131,
        lambda n: (n + n // 7 + 1000, n // 100, n < 129, n // 130 * 2**33),
        "0c02000000000000000000000f8200f0f0f0f0f0f0f0f0f2011f0064003f001f001f7dcf7d9b7e5e7f1f80cf809b815e"
        "821f83cf839b845e851f86cf869b875e881f89cf899b8a5e8b1f8ccf8c9b8d5e8e1e8fff810002",
    ),
]


def write_text(path, columns, header="", delimiter=","):
    rows = zip(*(np.asarray(column).tolist() for column in columns))
    path.write_text(header + "".join(delimiter.join(map(str, row)) + "\n" for row in rows), "utf-8")
    return path


def write_hdf5(path, arrays, **attributes):
    with h5py.File(path, "w") as file:
        file.update(arrays)
        file.attrs.update(attributes)
    return path


def assert_reads(path, t_us=T, size=(64, 48), **options):
    recording = synth.read_events(path, **options)
    for name, expected in zip("xytp", (X, Y, t_us, P)):
        np.testing.assert_array_equal(recording.events[name], expected)
    assert (recording.width, recording.height) == size


@pytest.mark.parametrize("suffix", [".csv", ".npz", ".h5"])
@pytest.mark.parametrize(
    ("times", "t_us"),
    [
        (T, T),
        (T / 1e6, T),
        (T / 1e3, T),
        (T // 1000, T // 1000 * 1000),
        (T * 1000, T),
        (T * 1000 + np.arange(len(T)) // 5, T),
        (T.astype(float), T),
        (T + UNIX_US, T + UNIX_US),
        ((T + UNIX_US) / 1e6, T + UNIX_US),
        ((T + UNIX_US) // 1000, (T + UNIX_US) // 1000 * 1000),
        ((T + UNIX_US) * 1000 + 499, T + UNIX_US),
    ],
)
def test_a_unit_is_known_by_the_times(tmp_path, suffix, times, t_us):
    path, arrays = tmp_path / f"e{suffix}", {"t": times, "x": X, "y": Y, "p": 2 * P - 1}
    if suffix == ".csv":
        write_text(path, arrays.values())
    elif suffix == ".npz":
        np.savez(path, **arrays)
    else:
        write_hdf5(path, arrays)
    assert_reads(path, t_us)


def test_a_unit_in_doubt_is_asked_for(tmp_path):
    noise = random_events(30_000, duration_us=100_000_000)  # or a tenth of a second of a simulator's nanoseconds
    np.savez(path := tmp_path / "e.npz", **{name: noise[name] for name in "xytp"})
    with pytest.raises(synth.SynthError, match="--time-unit us or --time-unit ns"):
        synth.read_events(path)
    assert np.array_equal(synth.read_events(path, time_unit="us").events, noise)
    assert synth.read_events(path, time_unit="ns").events["t"][-1] == round(noise["t"][-1] / 1000)
    for suffix in (".npz", ".npy", ".h5", ".csv"):  # Our own files leave no doubt.
        synth.write_events(own := tmp_path / f"own{suffix}", noise, 64, 48)
        assert np.array_equal(synth.read_events(own).events, noise)


def moving_stripes(duration_us):
    """Edges that cross a 240x180 sensor at 200 pixels a second, with times in microseconds that have fractions."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:180, :240].reshape(2, -1)
    edge, behind_px = np.divmod(x + y / 3 + rng.uniform(0, 0.3, len(x)), 20)
    t_us = behind_px * 5000
    order = np.argsort(t_us)[: np.count_nonzero(t_us < duration_us)]
    return {"t": t_us[order], "x": x[order], "y": y[order], "p": edge[order] % 2}


@pytest.mark.parametrize("duration_us", [2000, 10_000, 45_000])
def test_a_brief_recording_in_nanoseconds_is_not_taken_for_microseconds(tmp_path, duration_us):
    path, scene, noise = tmp_path / "e.npz", moving_stripes(duration_us), random_events(duration_us=duration_us)
    simulated = scene | {"t": np.rint(1000 * scene["t"]).astype(int)}
    from_camera = {name: noise[name] for name in "xyp"} | {"t": 1000 * noise["t"]}
    for columns in (simulated, from_camera):
        np.savez(path, **columns)
        with pytest.raises(synth.SynthError, match="--time-unit us or --time-unit ns"):
            synth.read_events(path)
    np.savez(path, **scene | {"t": scene["t"].astype(int)})
    assert synth.read_events(path).events["t"][-1] == int(scene["t"][-1])


def test_fewer_events_than_a_camera_gives_may_be_nanoseconds(tmp_path):
    np.savez(tmp_path / "e.npz", t=40 * T + X, x=X, y=Y, p=P)
    with pytest.raises(synth.SynthError, match="--time-unit us or --time-unit ns"):
        synth.read_events(tmp_path / "e.npz")


@pytest.mark.parametrize(
    ("count", "duration_us", "tick_us"), [(1000, 1_000_000, 1), (100_000, 20_000_000, 1), (30_000, 2_000_000, 1000)]
)
def test_noise_in_microseconds_is_not_taken_for_brief_nanoseconds(tmp_path, count, duration_us, tick_us):
    noise = random_events(count, 346, 260, duration_us)
    noise["t"] -= noise["t"] % tick_us
    np.savez(tmp_path / "e.npz", **{name: noise[name] for name in "xytp"})
    assert np.array_equal(synth.read_events(tmp_path / "e.npz").events, noise)


def test_a_slow_scene_with_frames_times_is_not_taken_for_nanoseconds(tmp_path):
    np.savez(tmp_path / "e.npz", t=T // 500 * 100_000, x=X, y=Y, p=P)
    with pytest.raises(synth.SynthError, match="--time-unit us or --time-unit ns"):
        synth.read_events(tmp_path / "e.npz")


def test_times_that_have_lost_their_digits_are_refused(tmp_path):
    write_text(tmp_path / "e.csv", [["1.70E+15"] * len(X), X, Y, P], "t_us,x,y,p\n")
    np.save(tmp_path / "e.npy", np.column_stack([(T + UNIX_US) / 1e6, X, Y, P]).astype(np.float32))
    write_text(tmp_path / "e.tsv", [[f"{t:,}".replace(",", ".") for t in T], X, Y, P], "t_us;x;y;p\n", ";")
    for name, message in (("e.csv", "spreadsheet"), ("e.tsv", "thousands"), ("e.npy", "float32")):
        with pytest.raises(synth.SynthError, match=message):
            synth.read_events(tmp_path / name)
    np.savetxt(tmp_path / "e.txt", np.column_stack([T + UNIX_US, X, Y, P]))
    assert_reads(tmp_path / "e.txt", T + UNIX_US)


def test_a_stated_unit_that_is_not_plausible_is_honoured_aloud(tmp_path, caplog):
    assert_reads(write_text(tmp_path / "e.csv", [T, X, Y, P], "t_us,x,y,p\n"))
    assert not caplog.text
    assert_reads(tmp_path / "e.csv", T * 1_000_000, time_unit="s")
    assert "Check --time-unit" in caplog.text


def test_write_events_takes_seconds_only_when_told(tmp_path):
    columns = {"x": X, "y": Y, "t": T / 1e6, "p": P}
    with pytest.raises(synth.SynthError, match="time_unit"):
        synth.write_events(tmp_path / "e.h5", columns, 64, 48)
    for wrong in ({"x": X + 65_536}, {"y": Y / 2}):
        with pytest.raises(synth.SynthError, match="within the sensor"):
            synth.write_events(tmp_path / "e.h5", columns | wrong, 64, 48, time_unit="s")
    synth.write_events(tmp_path / "e.h5", columns, 64, 48, time_unit="s")
    assert_reads(tmp_path / "e.h5")


@pytest.mark.parametrize(
    ("header", "columns", "delimiter"),
    [
        ("%geometry:64,48\n", [X, Y, P, T], ","),
        ("", [Y, X, 2000 + X, 2 * P - 1, T], ","),
        ("", [Y, X, T, T + 40, P], ","),
        ("", [X, Y, T, P], " "),
        ("", [np.arange(len(T)), T, X, Y, P], ","),
        ("a,b,c,d\n", [X, Y, T, P], ","),
        ("zeit;y;x;vorzeichen\n", [T, Y, X, P], ";"),
        ("time (s),x,y,polarity\n", [T / 1e6, X, Y, P > 0], ","),
        ("y x time (ms) polarity\n", [Y, X, T / 1e3, P], " "),
        ("Time [\N{MICRO SIGN}s]\tX (px)\tY (px)\tPol\n", [T, X, Y, np.where(P, "ON", "OFF")], "\t"),
        ("timeStamp,yAddr,xAddr,polarity(0=OFF 1=ON)\n", [T, Y, X, P], ", "),
        ("frame_time,t,x,y,p,note\n", [T // 9, T, X, Y, P, ["a b"] * len(T)], ","),
        ("t,x,y,p,note\n", [T, X, Y, P, [""] * len(T)], ","),
        ("t,x,y,p,\n", [T, X, Y, P, [""] * len(T)], ","),
        ("t;x;y;p\n", [[f"{t / 1e6:.6f}".replace(".", ",") for t in T], X, Y, P], ";"),
        ("# Format is time (float s), x, y, polarity (0=off, 1=on) as specified\n", [T / 1e6, X, Y, P], " "),
        ("t,x,y,p\n", [T, X, Y, np.where(P, 1, 255)], ","),
    ],
)
def test_columns_are_known_by_their_titles_or_their_values(tmp_path, header, columns, delimiter):
    assert_reads(write_text(tmp_path / "e.csv", columns, header, delimiter))


@pytest.mark.parametrize("header", ["t_ns,x,y,p\n", "timestamp (nanoseconds),x,y,p\n", "# times are in ns\n"])
def test_a_stated_unit_holds_however_few_the_events_and_an_option_wins(tmp_path, header):
    path = write_text(tmp_path / "e.csv", [[5000, 9000], [1, 2], [3, 4], [0, 1]], "# Width: 70, Height: 50\n" + header)
    recording = synth.read_events(path)
    assert recording.events["t"].tolist() == [5, 9] and (recording.width, recording.height) == (70, 50)
    recording = synth.read_events(path, time_unit="ms", size="80x60", columns="t,y,x,p")
    assert recording.events[0].tolist() == (3, 1, 5_000_000, False) and recording.width == 80


def test_a_size_may_have_the_height_first(tmp_path):
    recording = synth.read_events(write_text(tmp_path / "e.txt", [T, 3 * X, Y, P], "180 240\n", " "))
    assert (recording.width, recording.height) == (240, 180)


def test_columns_in_doubt_are_asked_for(tmp_path):
    davis = random_events(width=346, height=260)
    for columns in ([X, Y, X, P], [X, Y, T], [davis[name] for name in "tyxp"], [X, 9 + P, T, Y, 9 + P, P]):
        with pytest.raises(synth.SynthError, match="--columns"):
            synth.read_events(write_text(tmp_path / "e.csv", columns))
    assert_reads(tmp_path / "e.csv", columns="x,-,t,y,-,p")
    np.savez(tmp_path / "e.npz", a=X, b=Y, c=T, d=P)
    with pytest.raises(synth.SynthError, match=r"has a \(2000,\).*--columns t=NAME"):
        synth.read_events(tmp_path / "e.npz")
    assert_reads(tmp_path / "e.npz", columns="t=c,x=a,y=b,p=d")
    for options in ({"columns": "t,x,y"}, {"size": "64"}, {"time_unit": "min"}, {"view": "right"}):
        with pytest.raises(synth.SynthError, match="--" + next(iter(options)).replace("_", "-")):
            synth.read_events(write_text(tmp_path / "e.csv", [T, X, Y, P]), **options)


@pytest.mark.parametrize(
    "array",
    [
        np.rec.fromarrays([T, X, Y, P], names="t,x,y,p"),
        np.rec.fromarrays([P > 0, Y.astype(">u2"), X, T], names="polarity,y,x,timestamp"),
        np.column_stack([X, Y, P, T / 1e3]),  # as in tonic's DVS Gesture
        np.asfortranarray(np.column_stack([T, X, Y, P])),
        np.stack([X, Y, T, P]),
        np.asfortranarray(np.stack([X, Y, T, P])),
    ],
)
def test_one_array_holds_it_all(tmp_path, monkeypatch, array):
    monkeypatch.setattr(npy, "_ROWS_AT_ONCE", 300)
    monkeypatch.setattr(table, "_SAMPLE_ROWS", 1000)
    np.save(tmp_path / "e.npy", array)
    np.savez_compressed(tmp_path / "e.npz", event_data=array)
    for path in (tmp_path / "e.npy", tmp_path / "e.npz", write_hdf5(tmp_path / "e.h5", {"events": array})):
        assert_reads(path)


def test_other_arrays_are_not_taken_for_events(tmp_path):
    labels = {"t_us": T[:5], "boxes": np.zeros((5, 4)), "pose": np.zeros((5, 72)), "betas": np.zeros(10)}
    np.savez(tmp_path / "e.npz", t=T, x=X, y=Y, p=P, **labels)
    assert_reads(tmp_path / "e.npz")
    np.savez(tmp_path / "e.npz", **labels)
    for path in (tmp_path / "e.npz", write_hdf5(tmp_path / "e.h5", labels)):
        with pytest.raises(synth.SynthError, match="it needs arrays"):
            synth.read_events(path)


def test_pickled_arrays_are_never_loaded(tmp_path):
    np.save(tmp_path / "e.npy", np.array({"t": T}))
    with pytest.raises(synth.SynthError, match="pickled"):
        synth.read_events(tmp_path / "e.npy")


def test_vid2e_s_files_are_in_nanoseconds_and_their_folder_is_one_recording(tmp_path):
    for number, rows in enumerate(np.array_split(np.arange(len(T)), 25)):
        np.savez(tmp_path / f"{number:010d}.npz", x=X[rows], y=Y[rows], t=1000 * T[rows], p=2 * P[rows] - 1)
    assert np.array_equal(synth.read_events(tmp_path / "0000000000.npz").events, EVENTS[:80])
    assert_reads(tmp_path)


def test_the_layouts_of_hdf5(tmp_path):
    path, rows = tmp_path / "e.h5", np.column_stack([X, Y, (T + UNIX_US) / 1e6, 2 * P - 1])
    mvsec = {"davis/left/events": rows[:9], "davis/right/events": rows, "davis/right/image_raw": np.zeros((1, 50, 70))}
    assert_reads(write_hdf5(path, mvsec), T + UNIX_US, (70, 50), view="right")
    assert len(synth.read_events(path).events) == 9
    m3ed = {"x": X, "y": Y, "t": T, "p": P, "ms_map_idx": T[:9], "calib/resolution": [70, 50], "calib/T": np.eye(4)}
    assert_reads(write_hdf5(path, {f"prophesee/left/{name}": array for name, array in m3ed.items()}), size=(70, 50))
    plural = {"events/xs": X, "events/ys": Y, "events/ts": T / 1e6, "events/ps": P > 0}
    assert_reads(write_hdf5(path, plural, sensor_resolution=[50, 70]), size=(70, 50))
    assert_reads(write_hdf5(path, plural, time_unit="ms"), np.rint(T / 1000))
    with pytest.raises(synth.SynthError, match=r"t, x, y and p.*has /depth \(3, 3\)"):
        synth.read_events(write_hdf5(path, {"depth": np.eye(3)}))


def test_dsec_s_blosc_is_read_where_nobody_has_imported_its_plugin(tmp_path):
    with h5py.File(path := tmp_path / "e.h5", "w") as file:
        blosc = hdf5plugin.Blosc("zstd", clevel=1, shuffle=hdf5plugin.Blosc.BITSHUFFLE)  # as its authors' writer has it
        for name, dtype in zip("xytp", ("u2", "u2", "u4", "u1")):
            file.create_dataset(f"events/{name}", data=EVENTS[name].astype(dtype), **blosc)
        file.create_dataset("ms_to_idx", data=np.searchsorted(T, range(0, 500_000, 1000)), dtype="u8", **blosc)
        file["t_offset"] = 7_000_000
    program = "import sys, synth; print(synth.read_events(sys.argv[1]).events['t'].sum())"
    assert int(subprocess.check_output([sys.executable, "-c", program, path])) == (T + 7_000_000).sum()


@pytest.mark.parametrize(("count", "columns_of", "chunk"), ECF_CHUNKS, ids=["all packed", "columns packed", "masks"])
def test_metavision_s_compression(tmp_path, count, columns_of, chunk):
    def read(data):
        with h5py.File(tmp_path / "e.hdf5", "w") as file:
            dtype = np.dtype([("x", "u2"), ("y", "u2"), ("p", "i2"), ("t", "i8")], align=True)
            settings = {"chunks": (16_384,), "maxshape": (None,), "compression": 0x8ECF, "allow_unknown_filter": True}
            file.create_dataset("CD/events", (count,), dtype, **settings).id.write_direct_chunk((0,), data)
            file.attrs["geometry"] = "1280x720"
        return synth.read_events(tmp_path / "e.hdf5")

    recording = read(bytes.fromhex(chunk))
    assert (recording.width, recording.height) == (1280, 720)
    for name, expected in zip("xypt", columns_of(np.arange(count))):
        np.testing.assert_array_equal(recording.events[name], expected)
    with pytest.raises(synth.SynthError, match="do not unpack"):
        read(bytes.fromhex(chunk)[:-1])
