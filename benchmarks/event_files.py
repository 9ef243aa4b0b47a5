"""Reading and converting a large recording, beside other libraries. The figures are CPU seconds."""

import time
from collections.abc import Callable
from pathlib import Path

import dv_processing
import eventcv
import evt3
import faery
import numpy as np

import synth
from benchmarks.measure import Keys, report
from synth_core.events import make_events

_COUNT, _COUNT_AS_TEXT = 20_000_000, 5_000_000
_WIDTH, _HEIGHT = 1280, 720


def _cpu_seconds(work: Callable[..., object], *arguments: object) -> str:
    times_s = []
    for _ in range(2):
        start_s = time.process_time()
        work(*arguments)
        times_s.append(time.process_time() - start_s)
    return f"{min(times_s):.2f}"


def _read_with_dv(path: str) -> np.ndarray:
    recording = dv_processing.io.MonoCameraRecording(path)
    return np.concatenate([batch.numpy() for batch in iter(recording.getNextEventBatch, None)])


_PEERS = {
    ".raw": ("evt3", evt3.decode_file),
    ".aedat4": ("dv-processing", _read_with_dv),
    ".h5": ("eventcv", lambda path: eventcv.load(path).numpy()),
    ".txt": ("eventcv", lambda path: eventcv.load(path).numpy()),
}


def run(keys: Keys, folder: Path) -> None:
    rng = np.random.default_rng(0)
    x, y, p, step_us = (rng.integers(end, size=_COUNT, dtype=np.int16) for end in (_WIDTH, _HEIGHT, 2, 2))
    events = make_events({"x": x, "y": y, "p": p, "t": np.cumsum(step_us, dtype=np.int64)})
    report("CPU seconds", "synth", "peer")
    for suffix, (peer, read) in _PEERS.items():
        path, count = str(folder / f"events{suffix}"), _COUNT_AS_TEXT if suffix == ".txt" else _COUNT
        synth.write_events(path, events[:count], _WIDTH, _HEIGHT)
        ours, theirs = _cpu_seconds(synth.read_events, path), _cpu_seconds(read, path)
        report(f"read {count:,} events from {suffix}", ours, f"{peer} {theirs}")
    source, out = folder / "events.raw", folder / "converted.aedat4"
    ours = _cpu_seconds(lambda: synth.convert(source, out, overwrite=True))
    theirs = _cpu_seconds(lambda: faery.events_stream_from_file(source).to_file(out))
    report("convert .raw to .aedat4", ours, f"faery {theirs}")
