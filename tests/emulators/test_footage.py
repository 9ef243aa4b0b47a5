"""Videos, folders of images and files of times, as people have them."""

import av
import cv2
import numpy as np
import pytest

import synth
from synth_core.backend import CPU
from synth_core.formats.footage import open_footage
from synth_core.formats.frame_folders import list_frames
from synth_core.formats.frame_times import read_frame_times
from synth_core.hdr import hdr_to_linear, linear_to_hdr
from synth_emulators.transfer import to_sensor_values

FRAMES = np.uint8(128 + 100 * np.sin(0.2 * np.arange(48) + 0.15 * np.arange(100)[:, None, None] + np.zeros((32, 1))))
TWELVE = range(12)


def folder_of(path, names):
    path.mkdir()
    for name, frame in zip(names, FRAMES):
        cv2.imwrite(str(path / name), frame)
    return path


def write_video(path, frames, codec="h264", pixel_format="yuv420p", options=None, prepare=lambda stream: None):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, options or {})
        stream.width, stream.height, stream.pix_fmt = frames[0].width, frames[0].height, pixel_format
        prepare(stream)
        for frame in (*frames, None):
            container.mux(stream.encode(frame))
    return path


def video_frames(images):
    return [av.VideoFrame.from_ndarray(np.dstack([image] * 3), "rgb24") for image in images]


def events_of(source, **options):
    synth.emulate_file(source, out := source.parent / "events.h5", sensor="ideal", overwrite=True, **options)
    return synth.read_events(out)


@pytest.mark.parametrize(
    "names",
    [
        [f"{round(0.05 * n, 2)}.png" for n in TWELVE],
        [f"t_{0.25 * n:g}s.png" for n in TWELVE],
        [f"{5e-5 * n:g}.png" for n in TWELVE],
        [f"{0.25 * n - 1}.png" for n in TWELVE],
        [f"take1.{n}.png" for n in TWELVE],
        [f"frame-{n}.png" for n in TWELVE],
        [f"12_{58 + n // 5}_{n % 5 * 197 + n}.png" for n in TWELVE],
        [f"{n}_{'walk' if n < 6 else 'run'}.png" for n in TWELVE],
        [f"{letter}.png" for letter in "abcdef"],
    ],
)
def test_a_folder_plays_in_the_order_of_its_numbers(tmp_path, names):
    assert [path.name for path in list_frames(folder_of(tmp_path / "f", names))] == names


def test_strays_are_named_and_left_out(tmp_path, caplog):
    names = [f"{n:04}.png" for n in TWELVE]
    strays = ["preview.jpg", "0003 (copy).png", "mask_1.png", "0001.jpg"]
    assert [path.name for path in list_frames(folder_of(tmp_path / "f", names + strays))] == names
    assert all(name in caplog.text for name in strays)


@pytest.mark.parametrize(
    ("first", "second"),
    [("rgba_{}.png", "normal_{}.png"), ("{}_a.png", "{}_b.png"), ("cam0_{}.png", "cam1_{}.png"), ("{}.png", "{}.jpg")],
)
def test_a_second_pass_is_refused_until_one_is_chosen(tmp_path, first, second):
    folder = folder_of(tmp_path / "f", [kind.format(n) for kind in (first, second) for n in TWELVE])
    with pytest.raises(synth.SynthError, match="--pattern") as refusal:
        events_of(folder, fps=100)
    assert first.format("*") in str(refusal.value) and second.format("*") in str(refusal.value)
    chosen = events_of(folder, fps=100, pattern=first.format("*"))
    assert np.array_equal(chosen.events, synth.emulate(FRAMES[:12], fps=100, sensor="ideal"))


def test_names_in_seconds_are_times(tmp_path):
    folder = folder_of(tmp_path / "f", [f"{1305031102 + n / 8}.png" for n in TWELVE])
    t_us = 1305031102_000000 + 125_000 * np.arange(12)
    assert np.array_equal(events_of(folder).events, synth.emulate(FRAMES[:12], t_us, sensor="ideal"))


@pytest.mark.parametrize(
    ("header", "row", "name"),
    [
        ("", "{s} frames/{n}.png", "{n}.png"),
        ("name time_us\n", "frames/{n}.png {us:012}", "{n}.png"),
        ("#timestamp [ns],filename\n", "{us}000,{us}000.png", "{us}000.png"),
        ("\ufeffTake 3\r\nfile;time (ms)\r\n", '"C:\\my frames\\shot {n} a.png";{ms}\r', "shot {n} a.png"),
        ("", "{s},left,{n}.png,checked", "{n}.png"),
        ("frame\tt\n", "{n}\t{s:e}", None),
        ("Recorded in 2024\n\n", "{s}  # a remark", None),
    ],
)
def test_times_beside_names_or_numbers(tmp_path, header, row, name):
    fields = [{"n": n, "s": n / 50, "ms": 20 * n, "us": 20_000 * n} for n in TWELVE]
    (tmp_path / "t.txt").write_bytes((header + "\n".join(row.format(**each) for each in fields)).encode())
    times = read_frame_times(tmp_path / "t.txt")
    assert times.t_us.tolist() == [20_000 * n for n in TWELVE]
    assert times.names == (name and [name.format(**each) for each in fields])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.1 0.11\n0.2 0.21\n", "input.time_column"),
        ("0,00\n0,02\n0,04\n", "decimal"),
        ("0.1\nnan\n0.3\n", "Line 2"),
        ("0.1 a.png\n0.2\n0.3 c.png\n0.4 d.png\n", "Line 2"),
        ("10 ms\n20 ms\n", "only the frame's number"),
        ("0.1 0.png\n0.2 gone.png\n", "gone.png"),
        ("time,file\nn/a,0.png\n0.1,1.png\n0.2,2.png\n", "Line 2"),
        ("", "no times"),
    ],
)
def test_unclear_times_are_refused(tmp_path, text, message):
    (tmp_path / "t.txt").write_text(text)
    with pytest.raises(synth.SynthError, match=message):
        events_of(folder_of(tmp_path / "f", ["0.png", "1.png", "2.png"]), timestamps=tmp_path / "t.txt")


def test_listed_names_choose_and_order_the_frames(tmp_path):
    folder = folder_of(tmp_path / "f", ["z.png", "m.png", "a.png", "unused.png"])
    (tmp_path / "t.txt").write_text("f/a.png 9 0.2\nf/m.png 9 0.1\nf/z.png 9 0\n")
    read = events_of(folder, timestamps=tmp_path / "t.txt", settings={"input.time_column": 2})
    assert np.array_equal(read.events, synth.emulate(FRAMES[:3], fps=10, sensor="ideal"))


@pytest.mark.parametrize("suffix", [".avi", ".mp4", ".mkv", ".ts"])
def test_b_frames_come_in_order_and_a_range_finds_its_frames(tmp_path, suffix):
    options = {"bf": "3", "b_strategy": "0", "g": "10", "crf": "8"}
    path = write_video(tmp_path / f"v{suffix}", video_frames(FRAMES), options=options)
    frames, t_us = map(np.array, zip(*open_footage(path).frames))
    assert t_us.tolist() == list(range(0, 4_000_000, 40_000)) and np.abs(frames - FRAMES.astype(int)).mean() < 2
    expected = synth.emulate(frames[75:91], t_us[75:91], sensor="ideal")
    assert np.array_equal(events_of(path, from_s=2.99, to_s=3.6).events, expected)


def test_the_command_takes_a_range_a_crop_and_a_sensor_s_size(tmp_path, cli):
    np.save(stack := tmp_path / "stack.npy", FRAMES)
    options = {"sensor": "ideal", "size": (240, 180), "crop": (4, 0, 40, 30), "interpolate": False}
    expected = synth.emulate(FRAMES[5:9], np.arange(5, 9) * 100_000, **options)
    flags = "--fps", 10, "--sensor", "ideal", "--out", tmp_path / "e.h5", "--overwrite", "--no-interpolate"
    for source in (stack, folder_of(tmp_path / "f", [f"{n}.png" for n in TWELVE])):
        status, _ = cli(
            "emulate", source, *flags, "--from", 0.5, "--to", 0.8, "--size", "davis240", "--crop", "4,0,40,30"
        )
        read = synth.read_events(tmp_path / "e.h5")
        assert status == 0 and (read.width, read.height) == (240, 180) and np.array_equal(read.events, expected)
        for wrong, message in ((("--from", 50), "has 0 between"), (("--from", 2, "--to", 1), "begins at 2 s")):
            status, said = cli("emulate", source, *flags, *wrong)
            assert status == 2 and message in said


# As `ffmpeg -display_rotation` and `-display_hflip` write them, and what it then shows.
@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, -1, 1, 0), np.rot90),
        ((0, -1, -1, 0), lambda image: np.fliplr(np.rot90(image))),
        ((-1, 0, 0, -1), lambda image: np.rot90(image, 2)),
    ],
)
def test_a_video_is_turned_and_mirrored_by_its_tag(tmp_path, matrix, shown):
    a, b, c, d = (value << 16 for value in matrix)
    image = np.uint8(3 * np.arange(48) + 3 * np.arange(32)[:, None])
    tag = [a, b, 0, c, d, 0, 0, 0, 1 << 30]
    path = write_video(tmp_path / "v.mp4", video_frames([image]), prepare=lambda stream: stream.set_display_matrix(tag))
    frame, _ = next(iter(open_footage(path).frames))
    assert np.abs(frame - shown(image).astype(int)).mean() < 3


def test_the_hdr_curves_have_the_standards_values():
    # ITU-R BT.2408 puts 18% gray at 38% of either signal, which is 26 cd/m² in PQ, and white at 75% and 58%.
    assert hdr_to_linear(np.array([0, 0.378, 0.75]), "hlg") == pytest.approx([0, 0.18, 1], abs=0.001)
    assert 203 * hdr_to_linear(np.array([0, 0.38, 0.5807, 1]), "pq") == pytest.approx([0, 26, 203, 10_000], rel=0.01)
    signal = np.linspace(0.01, 1, 50)
    for curve in ("hlg", "pq"):
        assert linear_to_hdr(hdr_to_linear(signal, curve), curve) == pytest.approx(signal)


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(("curve", "tag"), [("pq", 16), ("hlg", 18)])
def test_hdr_video_is_decoded_by_its_tag(tmp_path, cli, curve, tag, full_range):
    signals = np.random.default_rng(0).uniform(0.1, 0.9, (2, 16, 16, 3))
    luma = signals @ [0.2627, 0.678, 0.0593]
    black, luma_span, chroma_span = (0, 1023, 1023) if full_range else (64, 876, 896)
    blue, red = (signals[..., 2] - luma) / 1.8814, (signals[..., 0] - luma) / 1.4746
    codes = np.stack([black + luma_span * luma, 512 + chroma_span * blue, 512 + chroma_span * red], 1).round()
    frames = [av.VideoFrame(16, 16, "yuv444p10le") for _ in codes]
    for frame, planes in zip(frames, codes):
        frame.color_range = 1 + full_range
        for plane, values in zip(frame.planes, planes):
            plane.update(np.pad(values, [(0, 0), (0, plane.line_size // 2 - 16)]).astype("<u2"))

    def tagged(stream):
        context = stream.codec_context
        context.color_trc, context.colorspace, context.color_range = tag, 9, 1 + full_range

    path = write_video(tmp_path / "v.mkv", frames, "ffv1", "yuv444p10le", prepare=tagged)
    footage, luminance = open_footage(path), hdr_to_linear(signals, curve) @ [0.2627, 0.678, 0.0593]
    gray = np.stack([frame for frame, _ in footage.frames])
    np.testing.assert_allclose(to_sensor_values(gray, footage.transfer, False, CPU), luminance, rtol=0.02)
    np.testing.assert_allclose(to_sensor_values(signals, curve, False, CPU), luminance, rtol=0.001)
    for sensor in ("v2e", "ideal"):
        status, said = cli("emulate", path, "--sensor", sensor, "--out", tmp_path / "e.h5", "--overwrite")
        assert status == 0 and f"as {curve.upper()}" in said
    expected = synth.emulate(luminance, fps=25, sensor="ideal")
    assert len(synth.read_events(tmp_path / "e.h5").events) == pytest.approx(len(expected), rel=0.02)
