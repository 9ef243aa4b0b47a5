"""The standard clip beside smplx + pyrender + v2e, and the emulator beside v2e and eventcv.

The peers are warm, write no file, make no labels, and take their normals and textures from us for nothing.
"""

import contextlib
import time
from pathlib import Path
from typing import Any

import eventcv
import loky
import numpy as np
import smplx
import torch

import synth
from benchmarks.gpu import TIMED_CLIPS, WARMING_CLIPS, stored_clip_s, stream_clip_s
from benchmarks.measure import Keys, command, generate, report, seconds, unused
from synth.assembly import sensor_of_camera
from synth.cli.events import emulate
from synth.config import make_config
from synth.sampling.scenes import SceneSampler
from synth_core.color import linear_to_srgb
from synth_core.devices import get_backend
from synth_emulators.v2e_adapter import open_v2e
from synth_motions.body import poses_to_smpl
from synth_renderers.filming import open_renderer
from synth_renderers.scene import Scene

_RATE_HZ = 960
_T_S = np.arange(1025) / _RATE_HZ
_CLIPS_PER_CORE = 20


def standard_scene(keys: Keys, index: int) -> Scene:
    return SceneSampler(make_config(keys, {"preset": "standard"})).sample("train", index)


def standard_frames(scene: Scene, count: int = len(_T_S)) -> np.ndarray:
    return open_renderer("native", scene, scene.cameras[0]).render(_T_S[:count])


def _run_v2e(scene: Scene, codes: np.ndarray, device: str) -> int:
    emulator = open_v2e(sensor_of_camera(scene.cameras[0], 0, 0), device)
    return sum(len(found) for pair in zip(codes, _T_S) if (found := emulator.generate_events(*pair)) is not None)


def eventcv_options(sensor: dict[str, Any]) -> dict[str, Any]:
    names = {"pos_thres": "threshold_on", "neg_thres": "threshold_off", "sigma_thres": "threshold_sigma"}
    names |= {"cutoff_hz": "cutoff_hz", "leak_rate_hz": "leak_hz", "shot_noise_rate_hz": "shot_hz"}
    return {theirs: sensor[ours] for theirs, ours in names.items()} | {"refractory_us": int(sensor["refractory_us"])}


def _run_eventcv(scene: Scene, codes: np.ndarray) -> int:
    options = eventcv_options(sensor_of_camera(scene.cameras[0], 0, 0))
    return len(eventcv.simulate(codes, fps=_RATE_HZ, upsample="off", **options))


@torch.inference_mode()
def _pipeline_s(keys: Keys, index: int, body_file: Path) -> np.ndarray:
    """Seconds in smplx, pyrender and v2e, for one clip."""
    scene, device = standard_scene(keys, index), keys["device"]
    body, poses = scene.people[0].body, scene.people[0].poses(_T_S)
    pose, transl = (torch.tensor(values, device=device).flatten(1) for values in poses_to_smpl(body, poses))
    betas = torch.tensor(body.betas, device=device).expand(len(pose), -1)
    layer = smplx.SMPL(str(body_file), num_betas=10).to(device)
    with contextlib.closing(open_renderer("pyrender", scene, scene.cameras[0])) as renderer:
        for count in (16, len(_T_S)):  # The first round warms them up.
            clock_s = [time.perf_counter()]
            for part in (slice(first, min(first + 64, count)) for first in range(0, count, 64)):
                layer(betas[part], pose[part, 3:], pose[part, :3], transl[part]).vertices.cpu()
            clock_s.append(time.perf_counter())
            frames = renderer.render(_T_S[:count])
            clock_s.append(time.perf_counter())
            codes = 255 * linear_to_srgb(frames)
            events_s = seconds(_run_v2e, scene, codes, device)
    return np.append(np.diff(clock_s), events_s)


def _whole_clip(keys: Keys, folder: Path) -> None:
    cores, body_file = loky.cpu_count(), folder / "body.pkl"
    command("export", "--format", "smpl", "--out", body_file)
    single = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "LP_NUM_THREADS"), "1")
    with loky.ProcessPoolExecutor(cores, env=single) as pool:
        apart_s = np.mean(list(pool.map(_pipeline_s, [keys] * cores, range(cores), [body_file] * cores)), 0) / cores
    ways = {"a process on each core": apart_s, "one process on all cores": _pipeline_s(keys, 0, body_file)}
    report("seconds a clip", "smplx", "pyrender", "v2e", "total")
    for name, parts_s in ways.items():
        report(f"peers, {name}", *(f"{part:.2f}" for part in (*parts_s, parts_s.sum())))
    peers_s, keys = min(parts_s.sum() for parts_s in ways.values()), keys | {"preset": "standard"}
    stored, streamed = (cores, _CLIPS_PER_CORE * cores), (1, 8)  # clips to warm up, and clips to time
    if keys["device"] != "cpu":
        stored = streamed = WARMING_CLIPS, TIMED_CLIPS
    ours_s = {
        "synth generate, to disk, once warm": stored_clip_s(keys, *stored, folder),
        "synth.stream": stream_clip_s(keys, *streamed),
    }
    for name, own_s in ours_s.items():
        report(name, f"{own_s:.3f} s", f"{peers_s / own_s:.1f} times as fast")


def _emulator(keys: Keys, folder: Path) -> None:
    scene, device = standard_scene(keys, 0), keys["device"]
    frames = standard_frames(scene)
    codes, on_device = 255 * linear_to_srgb(frames), get_backend(device).put(frames)
    as_bytes = codes.round().clip(0, 255).astype(np.uint8)  # eventcv's fastest input
    runs: dict[str, Any] = {
        "synth.emulate": lambda: len(synth.emulate(on_device, fps=_RATE_HZ, sensor="standard")["t"]),
        "v2e": lambda: _run_v2e(scene, codes, device),
        "eventcv, on the CPU": lambda: _run_eventcv(scene, as_bytes),
    }
    counts = [run() for run in runs.values()]
    medians_s = np.median([[seconds(run) for run in runs.values()] for _ in range(7)], 0)  # In turns, as load varies.
    for name, events, own_s in zip(runs, counts, medians_s):
        report(name, f"{own_s:.3f} s", f"{own_s / medians_s[0]:.1f} times ours", f"{events:,} events")

    np.save(stack := unused(folder, ".npy"), as_bytes)
    options = {"fps": _RATE_HZ, "sensor": "standard", "device": device}
    flags = [f"--{key}={value}" for key, value in options.items()]
    runs = {
        "eventcv, in memory": lambda: _run_eventcv(scene, as_bytes),
        "synth emulate, .npy to .h5, in a warm process": lambda: emulate(stack, unused(folder, ".h5"), **options),
        "synth emulate, .npy to .h5, as a new process": lambda: command(
            "emulate", stack, "--out", unused(folder, ".h5"), *flags
        ),
    }
    medians_s = np.median([[seconds(run) for run in runs.values()] for _ in range(7)], 0)
    for name, own_s in zip(runs, medians_s):
        report(name, f"{own_s:.3f} s", f"{medians_s[0] / own_s:.1f} times as fast")


def run(keys: Keys, folder: Path) -> None:
    first_clip = keys | {"preset": "standard", "n": 1}
    generate(first_clip, unused(folder))  # Compiles the kernels.
    report("synth --help", f"{seconds(command, '--help', repeats=5):.2f} s")
    report("the first clip", f"{seconds(lambda: generate(first_clip, unused(folder)), repeats=3):.2f} s")
    _emulator(keys, folder)
    _whole_clip(keys, folder)
