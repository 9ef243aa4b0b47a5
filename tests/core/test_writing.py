"""Full disks, killed writers, and names that are not UTF-8."""

import contextlib
import os
import resource
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import synth
from synth_core.files import PARTIAL_PREFIX, written_atomically

from support import SMALL, as_flags

SUFFIXES = [".h5", ".npz", ".txt", ".aedat4", ".raw"]
FRAMES = np.random.default_rng(0).integers(256, size=(6, 64, 64), dtype=np.uint8)
LATIN_1 = os.fsdecode("café".encode("latin-1"))


@contextlib.contextmanager
def files_limited_to(size_bytes):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_disk_that_fills_at_any_point_is_named_and_the_old_file_stays(tmp_path, suffix):
    events, path = synth.emulate(FRAMES, fps=10, sensor="ideal"), tmp_path / f"e{suffix}"
    synth.write_events(path, events, 64, 64)
    whole = path.read_bytes()
    for room_bytes in (0, 100, len(whole) // 2, len(whole) - 1):
        with pytest.raises(synth.SynthError, match=rf"e\{suffix}: the disk is full"), files_limited_to(room_bytes):
            synth.write_events(path, events, 64, 64, overwrite=True)
        assert os.listdir(tmp_path) == [path.name] and path.read_bytes() == whole
    synth.write_events(tmp_path / f"later{suffix}", events, 64, 64)  # The library has come to no harm.


def test_a_full_disk_is_named_when_the_library_hides_the_cause(tmp_path):
    with (
        pytest.raises(synth.SynthError, match="the disk is full"),
        files_limited_to(1000),
        written_atomically(tmp_path / "model.pt") as partial,
    ):
        torch.save(torch.zeros(100_000), partial)


def test_other_errors_pass_unchanged(tmp_path):
    with pytest.raises(KeyError), written_atomically(tmp_path / "a.txt"):
        raise KeyError
    assert not os.listdir(tmp_path)


def test_a_killed_writer_s_file_is_removed_and_a_live_one_s_is_not(tmp_path):
    program = f"""
import pathlib, sys
from synth_core.files import written_atomically
with written_atomically(pathlib.Path({str(tmp_path)!r}, sys.argv[1])) as partial:
    partial.write_text(sys.argv[1])
    print(flush=True)
    sys.stdin.read()
"""
    (tmp_path / f"{PARTIAL_PREFIX}notes.txt").write_text("the user's own")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-c", program, "live.txt"], **pipes) as live,
        subprocess.Popen([sys.executable, "-c", program, "killed.txt"], **pipes) as killed,
    ):
        assert live.stdout.readline() and killed.stdout.readline()
        killed.kill()
        killed.wait()
        with written_atomically(tmp_path / "next.txt") as partial:
            partial.write_text("next")
    assert set(os.listdir(tmp_path)) == {"live.txt", "next.txt", f"{PARTIAL_PREFIX}notes.txt"}


def test_a_folder_is_not_listed_for_each_file(tmp_path, monkeypatch):
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listed.append(folder) or listdir(folder))
    for number in range(20):
        for folder in (tmp_path, tmp_path / f"new{number}"):
            with written_atomically(folder / f"{number}.txt") as partial:
                partial.touch()
    assert set(listed) == {tmp_path} and len(listed) <= 2


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_event_files_with_latin_1_names(tmp_path, cli, suffix):
    (folder := tmp_path / LATIN_1).mkdir()
    np.save(source := folder / f"{LATIN_1}.npy", FRAMES)
    assert cli("emulate", source, "--fps", 10, "--sensor", "ideal", "--out", out := source.with_suffix(suffix))[0] == 0
    assert np.array_equal(synth.read_events(out).events, synth.emulate(FRAMES, fps=10, sensor="ideal"))
    if suffix == ".aedat4":
        assert cli("calibrate", out, "--out", out.with_suffix(".toml"))[0] == 0


def test_a_dataset_in_a_latin_1_folder(tmp_path, cli):
    data = tmp_path / LATIN_1
    for command in (
        ["generate", "--n", 1, "--out", data, *as_flags(SMALL)],
        ["info", data],
        ["verify", data],
        ["preview", data],
        ["export", data, "--format", "aedat4", "--out", tmp_path / f"{LATIN_1}2"],
    ):
        assert cli(*command)[0] == 0, command


def test_a_sweep_with_latin_1_names_for_its_model_and_values(tmp_path, smpl_file, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bodies = [shutil.copy(smpl_file, f"{LATIN_1}{number}.pkl") for number in range(2)]
    models = {LATIN_1: lambda batch: {"joints3d": torch.ones(len(batch.t_us), SMALL["clip.frames"], 24, 3).cumsum(2)}}
    report = synth.sweep(models, {"body.model": bodies}, SMALL | {"n": 2}, tmp_path / LATIN_1)
    assert "caf?" in report.read_text("utf-8")
