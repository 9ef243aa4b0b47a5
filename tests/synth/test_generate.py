import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest

import synth
from synth.config import Config, make_config
from synth_core.devices import gpu_count
from synth_core.overrides import keys_of

from support import COMMAND, SHARED, SMALL, as_flags, clip_files, clip_of, needs_shared, scene_of

QUICK = SMALL | {"clip.width": 32, "clip.height": 32, "clip.frames": 3, "n": 12, "n_test": 2}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return clip_files(synth.generate(QUICK, tmp_path_factory.mktemp("clean")))


def start(folder, *more, **config):
    return subprocess.Popen(
        [*COMMAND, "generate", "--out", folder, *as_flags(QUICK | config), *more],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A shell's background jobs ignore it.
    )


def wait_for_a_clip(folder, process):
    while not any(folder.glob("train/*/[0-9]*.h5")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)


def test_the_file_is_as_documented(dataset):
    expected = {
        "t_us": ("int64", 17),
        "gray": ("uint8", 17, 64, 64),
        "silhouette": ("uint8", 17, 64, 64),
        "flow": ("float16", 16, 64, 64, 2),
        "flow_valid": ("uint8", 16, 64, 64),
        "body/betas": ("float32", 10),
        "body/pose": ("float32", 17, 24, 3),
        "body/transl": ("float32", 17, 3),
        "joints3d": ("float32", 17, 24, 3),
        "joints2d": ("float32", 17, 24, 2),
        "camera/K": ("float32", 17, 3, 3),
        "camera/T_camera_world": ("float32", 17, 4, 4),
        "ms_to_idx": ("uint64", 1068),
    }
    clip = synth.open(dataset)[0]
    with h5py.File(dataset / "train" / "000" / "000000.h5") as file:
        assert {name: (file[name].dtype.name, *file[name].shape) for name in expected} == expected
        assert [file[f"events/{name}"].dtype.name for name in "xytp"] == ["uint16", "uint16", "uint32", "uint8"]
        assert np.array_equal(file["flow"], clip.flow) and np.array_equal(file["events/t"], clip.events["t"])
        assert json.loads(file.attrs["params"])["sensor"]["threshold_on"] > 0 and file.attrs["motion"].startswith(
            "procedural"
        )
    motions = json.loads((dataset / "dataset.json").read_text())["motions"]
    assert not {*motions["train"]} & {*motions["test"]} and synth.open(dataset, "test")[0].motion in motions["test"]


@needs_shared
def test_the_main_job_with_a_preview_and_a_summary(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("SYNTH_CMU", str(SHARED / "cmu-subset.zip"))
    assert (
        cli("generate", "--motions", "cmu", "--n", 4, "--workers", 1, "--out", tmp_path, "--set", "clip.frames=3")[0]
        == 0
    )
    assert (
        cli("preview", tmp_path)[0] == 0
        and min((tmp_path / f"preview.{kind}").stat().st_size for kind in ("png", "mp4")) > 10_000
    )
    status, said = cli("info", tmp_path)
    assert status == 0 and "4 clips, drawn from 143 motions" in said and "1 clips, drawn from 32 motions" in said


def test_workers_and_shards_give_the_same_files(tmp_path, clean):
    assert clip_files(synth.generate(QUICK | {"workers": 2}, tmp_path / "workers")) == clean
    assert [
        shard.wait() for shard in [start(tmp_path / "shards", "--shard", f"{number}/3") for number in range(3)]
    ] == [0, 0, 0]
    assert clip_files(tmp_path / "shards") == clean


def test_each_aspect_has_its_own_random_stream():
    base = scene_of({}, 3).params
    for aspect, change in {
        "sensor": {"sensor": "imx636"},
        "camera": {"camera.speed": 3},
        "looks": {"scene.lights": 8},
    }.items():
        changed = scene_of(change, 3).params
        assert [name for name in base if base[name] != changed[name]] == [aspect]
    assert all(
        scene_of({"seed": 1}, 3).params[name] != base[name]
        for name in ("motion", "shape", "looks", "room", "camera", "sensor")
    )


def test_a_larger_n_extends_and_only_missing_clips_are_made(tmp_path, clean):
    synth.generate(QUICK | {"n": 5, "n_test": 1}, tmp_path)
    (tmp_path / "train" / "000" / "000002.h5").unlink()
    (tmp_path / "train" / "000" / ".partial-0123456789ab.h5").write_text("left by a killed run")
    written_ns = (kept := tmp_path / "train" / "000" / "000001.h5").stat().st_mtime_ns
    assert clip_files(synth.generate(QUICK, tmp_path)) == clean and kept.stat().st_mtime_ns == written_ns
    assert len(synth.open(synth.generate(QUICK | {"n": 1}, tmp_path))) == 12


def test_another_dataset_or_other_files_are_never_touched(tmp_path, smpl_file, monkeypatch):
    before = clip_files(synth.generate(one := QUICK | {"n": 1}, tmp_path))
    changes = {
        "seed = 0": {"seed": 1},
        "camera.speed": {"camera.speed": 2},
        "body model": {"body_model": smpl_file},
        "motion.exclude": {"motion.exclude": "*_01"},
    }
    for message, change in changes.items():
        with pytest.raises(synth.SynthError, match=message):
            synth.generate(QUICK | change, tmp_path)
    with pytest.raises(synth.SynthError, match="other files"):
        synth.generate(one, tmp_path / "train")
    monkeypatch.setattr("synth.generation.GENERATOR_VERSION", 1000)
    with pytest.raises(synth.SynthError, match="release"):
        synth.generate(QUICK, tmp_path)
    assert clip_files(tmp_path) == before


@pytest.mark.parametrize("stop", ["ctrl-c", "kill the parent", "kill a worker"])
def test_a_stopped_run_leaves_no_process_and_loses_nothing(tmp_path, clean, stop):
    wait_for_a_clip(tmp_path, process := start(tmp_path, n=5000, workers=2))
    children = psutil.Process(process.pid).children(recursive=True)
    if stop == "kill a worker":
        next(child for child in children if "LokyProcess" in " ".join(child.cmdline())).kill()
    else:
        process.send_signal(signal.SIGINT if stop == "ctrl-c" else signal.SIGKILL)
    said = process.communicate(timeout=30)[1]
    assert process.returncode and "Traceback" not in said and ("worker died" in said) == (stop == "kill a worker")
    assert all(
        child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, 1)[1] if child.is_running()
    )
    with pytest.raises(synth.SynthError, match="unfinished"):
        synth.open(tmp_path)
    kept = {path: contents for path, contents in clip_files(tmp_path).items() if path in clean}
    assert kept and kept.items() <= clean.items() and len(synth.open(tmp_path, partial=True)) >= len(kept)


def test_a_full_disk_keeps_the_finished_clips(tmp_path, clean, cli, monkeypatch):
    write_bytes = Path.write_bytes

    def filling(path, contents):
        if len(list(tmp_path.glob("t*/*/[0-9]*.h5"))) >= 3:
            write_bytes(path, contents[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        write_bytes(path, contents)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", filling)
        status, said = cli("generate", "--out", tmp_path, *as_flags(QUICK))
    assert status == 2 and "disk is full" in said and len(clip_files(tmp_path)) == 3
    assert clip_files(synth.generate(QUICK, tmp_path)) == clean


def test_a_dataset_that_cannot_fit_is_refused_early(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(10**9, 0, 10**9))
    status, said = cli("generate", "--n", 9000, "--out", tmp_path / "data")
    assert status == 2 and "1.00 GB free" in said and not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "camera.sped=2"], "'camera.speed'"),
        (["--set", "camera.fov_deg=[90, 40]"], "[low, high]"),
        (["--set", "clip.width=100000"], "4096"),
        (["--set", "clip.frames=10000"], "the limit is"),
        (["--motions", "nowhere.zip"], "nowhere.zip"),
        (["--body-model", "nowhere.pkl"], "nowhere.pkl"),
        (["--config", "nowhere.toml"], "nowhere.toml"),
        (["--shard", "3/3"], "I from 0"),
        (["--device", f"cuda:{gpu_count()}"], "--device cpu"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(tmp_path, cli, arguments, message):
    status, said = cli("generate", "--out", tmp_path / "data", *arguments)
    assert status == 2 and message in said and not (tmp_path / "data").exists()


def test_too_many_events_are_refused(monkeypatch):
    monkeypatch.setattr("synth.recording.MOST_EVENTS_IN_A_CLIP", 1000)
    with pytest.raises(synth.SynthError, match="limit of 1,000 events"):
        clip_of(SMALL | {"sensor.shot_hz": 100})


def test_set_beats_flags_which_beat_the_file_which_beats_the_preset(tmp_path):
    (tmp_path / "a.toml").write_text('\ufeffpreset = "standard"\nseed = 3\n[camera]\nspeed = 2\nfill = 0.5\n', "utf-8")
    config = make_config(tmp_path / "a.toml", {"seed": 4, "sensor": "ideal"}, {"camera.speed": [1, 3]})
    assert (config.seed, config.camera.speed, config.camera.fill, config.render.rate_hz, config.sensor.leak_hz) == (
        4,
        (1, 3),
        0.5,
        960,
        0,
    )


def test_any_config_gives_an_error_or_a_valid_clip():
    rng, keys, outcomes = np.random.default_rng(0), [key for key, _ in keys_of(Config) if key != "motion.source"], set()
    values = [0, 1, -1, 0.5, 3, 1e-9, 1e30, float("nan"), "", "x", True, [], [0, 1], [2, 1], [0.1, 0.2, 0.3], {"a": 1}]
    for _ in range(250):
        change = {str(rng.choice(keys)): values[rng.integers(len(values))]}
        try:
            clip = clip_of(QUICK | {"clip.frames": 2, "scene.props": 0} | change)
            assert all(
                np.isfinite(array).all()
                for array in (clip.joints2d, clip.pose, clip.K, *[clip.flow] * (clip.flow is not None))
            ), change
            outcomes.add("valid")
        except (synth.SynthError, OSError):
            outcomes.add("error")
    assert outcomes == {"valid", "error"}


def test_help_imports_nothing_heavy():
    program = "import sys, synth.cli; assert not {'numpy', 'torch', 'pydantic'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True, env=os.environ)
