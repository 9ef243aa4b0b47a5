"""The size of default clips, the time to write and read them, and the time that a command takes to start."""

import os
from collections import Counter
from pathlib import Path

import h5py

import synth
from benchmarks.measure import Keys, generate, report, seconds, unused
from synth_core.clip import PATH_OF_FIELD
from synth_core.formats.clip_files import encode_clip, read_clip, read_intervals

_CLIPS = 64
_CLIPS_OF_N_9000 = 9000 + 1200
_READS = {
    "all fields": list(PATH_OF_FIELD),
    "events": ["events"],
    "flow": ["flow"],
    "gray": ["gray"],
    "silhouette and pose": ["silhouette", "pose"],
}


def _sizes(paths: list[Path]) -> None:
    field_bytes: Counter[str] = Counter()
    for path in paths:
        with h5py.File(path) as file:
            for name in ("gray", "flow", "events/x", "events/y", "events/t", "events/p"):
                field_bytes[name.partition("/")[0]] += file[name].id.get_storage_size()
    for name, size in field_bytes.items():
        report(f"{name} of a clip", f"{size / len(paths) / 1e6:.2f} MB")
    file_bytes = sum(path.stat().st_size for path in paths) / len(paths)
    report("a clip, and --n 9000", f"{file_bytes / 1e6:.2f} MB", f"{_CLIPS_OF_N_9000 * file_bytes / 1e9:.1f} GB")


def _read_all(paths: list[Path], fields: list[str]) -> None:
    for path in paths:
        read_clip(path, fields)


def _start_up(keys: Keys, folder: Path) -> None:
    os.environ["SYNTH_CACHE"] = str(unused(folder))
    keys = keys | {"motions": "builtin", "preset": "standard"}
    report("two standard clips, with an empty cache", f"{seconds(generate, keys | {'n': 2}, unused(folder)):.1f} s")
    report("one standard clip, after that", f"{seconds(generate, keys | {'n': 1}, unused(folder)):.1f} s")


def run(keys: Keys, folder: Path) -> None:
    paths = sorted(synth.generate(keys | {"n": _CLIPS, "n_test": 0}, unused(folder)).rglob("*.h5"))
    _sizes(paths)
    writing_s = sum(seconds(encode_clip, read_clip(path)) for path in paths)
    report("writing a clip", f"{1000 * writing_s / len(paths):.1f} ms")
    for name, fields in _READS.items():
        report(f"reading {name}", f"{1000 * seconds(_read_all, paths, fields, repeats=3) / len(paths):.1f} ms")
    fields = ["events", "flow", "silhouette", "t_us", "K", "distortion"]
    whole_s = seconds(_read_all, paths, fields)
    part_s = sum(seconds(read_intervals, path, fields, lambda _: slice(6, 10)) for path in paths)
    report("FlowNet's fields: whole, and 4 intervals", *(f"{1000 * s / len(paths):.1f} ms" for s in (whole_s, part_s)))
    _start_up(keys, folder)
