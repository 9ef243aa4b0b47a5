"""What a long run has to stand: kills, many clips, long clips and a large dataset."""

import contextlib
import json
import random
import time
from pathlib import Path

import psutil

import synth
from benchmarks.measure import Keys, command, generate, report, seconds, start, unused
from synth_core.formats.clip_files import clip_path

_SMALL = {"clip.width": 48, "clip.height": 48, "clip.frames": 5, "n_test": 0}
_KILLS = 20


def _files(folder: Path) -> dict[Path, bytes]:
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("train/*/*")}


def _count(folder: Path) -> int:
    return sum(1 for _ in folder.glob("train/*/[0-9]*.h5"))


def _memory(keys: Keys, out: Path) -> None:
    process, resident_mb = start("generate", "--out", out, keys=keys), {}
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
            quarter = min(3, 4 * _count(out) // keys["n"])
            resident_mb[quarter] = max(resident_mb.get(quarter, 0), *(p.memory_info().rss / 1e6 for p in family))
        time.sleep(0.5)
    report(f"largest process, in each quarter of {keys['n']} clips", *(f"{mb:.0f} MB" for mb in resident_mb.values()))


def _kills(keys: Keys, out: Path, clean: Path) -> None:
    """Each comes at a random moment, and hits the parent alone or all its processes."""
    rng, counts = random.Random(0), []
    for _ in range(_KILLS):
        process = start("generate", "--out", out, keys=keys)
        wanted = _count(out) + rng.choice([0, 1, 1, 1])  # Most kills should come while clips are being written.
        while _count(out) < wanted and process.poll() is None:
            time.sleep(0.05)
        time.sleep(rng.uniform(0, 2))
        assert process.poll() is None, "the run ended before it could be killed"
        for victim in [parent := psutil.Process(process.pid), *parent.children(True)][: rng.choice([1, None])]:
            with contextlib.suppress(psutil.NoSuchProcess):
                victim.kill()
        process.communicate()
        counts.append(_count(out))
    generate(keys, out)
    command("verify", out)
    report(f"{_KILLS} kills, at {counts[0]} to {counts[-1]} clips", f"same bytes: {_files(out) == _files(clean)}")


def _open_many(source: Path, out: Path, count: int) -> None:
    """Links stand in for the clips."""
    for index in range(count):
        (path := clip_path(out, "train", index)).parent.mkdir(parents=True, exist_ok=True)
        path.hardlink_to(clip_path(source, "train", index % 100))
    manifest = json.loads((source / "dataset.json").read_bytes()) | {"clips": {"train": count, "test": 0}}
    (out / "dataset.json").write_text(json.dumps(manifest))
    synth.open(source)  # Imports torch.
    report(f"open {count:,} clips and read the last", f"{seconds(lambda: synth.open(out)[count - 1]):.2f} s")


def run(keys: Keys, folder: Path) -> None:
    many = keys | _SMALL | {"n": 1000}
    _memory(many, clean := unused(folder))
    _kills(many, unused(folder), clean)
    _open_many(clean, unused(folder), 100_000)
    one = {"device": keys["device"], "preset": "standard", "n": 2, "n_test": 0, "workers": 1}
    synth.generate(one | {"clip.frames": 2}, unused(folder))
    times_s = [seconds(synth.generate, one | {"clip.frames": frames}, unused(folder)) / 2 for frames in (17, 161)]
    report("a standard clip of 1.07 s, and one of 10.7 s", *(f"{own_s:.2f} s" for own_s in times_s))
