"""Clocks, and the `synth` command in a process of its own."""

import json
import statistics
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

Keys = dict[str, Any]


def seconds(work: Callable[..., object], *arguments: Any, repeats: int = 1, **options: Any) -> float:
    """The median."""
    times_s = []
    for _ in range(repeats):
        start_s = time.perf_counter()
        work(*arguments, **options)
        times_s.append(time.perf_counter() - start_s)
    return statistics.median(times_s)


def start(*words: object, keys: Keys | None = None) -> subprocess.Popen:
    flags = [word for key, value in (keys or {}).items() for word in ("--set", f"{key}={json.dumps(value)}")]
    return subprocess.Popen(
        [sys.executable, "-m", "synth", *map(str, words), *flags], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )


def command(*words: object, keys: Keys | None = None) -> None:
    process = start(*words, keys=keys)
    said = process.communicate()[1]
    if process.returncode:
        raise RuntimeError(said.decode())


def generate(keys: Keys, out: Path) -> None:
    command("generate", "--out", out, keys={"n_test": 0} | keys)


def unused(folder: Path, suffix: str = "") -> Path:
    return folder / f"{uuid.uuid4().hex}{suffix}"


def report(name: str, *figures: str) -> None:
    print(f"{name:<52}" + "".join(f"{figure:>24}" for figure in figures), flush=True)
