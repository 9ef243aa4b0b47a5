import itertools
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import rigs
import torch
from torch.utils.data import DataLoader

import synth
from synth_core.formats.clip_files import FORMAT_VERSION, clip_path, encode_clip
from synth_motions.body_files import load_body_model

from support import ROOT, SMALL, clip_files, through_smplx

VERSION_1 = ROOT / "tests" / "data" / "dataset-v1"


@pytest.fixture
def copy(dataset, tmp_path):
    return shutil.copytree(dataset, tmp_path / "copy")


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_a_loader_with_workers_reads_only_the_fields_asked_for(dataset, start_method):
    clips = synth.open(dataset, fields=["joints3d", "body/pose", "events"])
    batches = list(DataLoader(clips, 4, num_workers=2, multiprocessing_context=start_method))
    assert batches[1].gray is None and batches[1].pose.shape == (4, 17, 24, 3)
    assert np.array_equal(batches[1].joints3d[2], clips[6].joints3d) and np.array_equal(
        batches[1].events[2], clips[6].events
    )


def test_a_newer_format_is_refused(copy):
    (copy / "dataset.json").write_text(
        json.dumps(json.loads((copy / "dataset.json").read_text()) | {"format_version": FORMAT_VERSION + 1})
    )
    with pytest.raises(synth.SynthError, match="Upgrade synth"):
        synth.open(copy)


@pytest.mark.parametrize(("version", "view", "test_clips"), [(1, 0, 1), (2, 1, 0), ("2-dressed", 0, 0)])
def test_every_format_still_opens_whole(cli, version, view, test_clips):
    folder = ROOT / "tests" / "data" / f"dataset-v{version}"
    clips = synth.open(folder, view=view)
    clip, expected = clips[0], json.loads(folder.with_name(f"{folder.name}-sums.json").read_text())
    sums = {name: np.abs((clip.events if name in "xytp" else clip)[name].astype(float)).sum() for name in expected}
    assert sums == pytest.approx(expected, rel=1e-12) and len(synth.open(folder, "test")) == test_clips
    np.testing.assert_allclose(clips.flow_between(0, 0, 1)[0], clip.flow[0], atol=0.02)
    assert cli("verify", folder)[0] == 0


def test_verify_names_every_bad_clip_and_repairs_it(dataset, copy, cli):
    assert cli("verify", copy, "--workers", 1) == (0, "All 10 clips are sound.\n")
    paths, clips = [clip_path(copy, "train", index) for index in range(8)], synth.open(dataset)
    paths[0].unlink()
    paths[1].write_bytes(paths[1].read_bytes()[:5000])
    flipped = bytearray(paths[2].read_bytes())
    flipped[len(flipped) // 2] ^= 4
    paths[2].write_bytes(flipped)
    shutil.copy(paths[7], paths[3])
    paths[4].write_bytes(encode_clip(replace(clips[4], joints2d=clips[4].joints2d + 1)))
    paths[5].write_bytes(encode_clip(replace(clips[5], transl=clips[5].transl + 0.01)))
    paths[6].write_bytes(encode_clip(replace(clips[6], silhouette=np.roll(clips[6].silhouette, 9, 2))))
    status, said = cli("verify", copy, "--workers", 1)
    causes = "missing", "checksum", "checksum", "another clip", "joints2d", "joints3d", "silhouette"
    assert status == 1 and "7 of 10" in said
    assert all(str(path) in line and cause in line for path, cause, line in zip(paths, causes, said.splitlines()))
    with pytest.raises(synth.SynthError, match="verify"):
        synth.open(copy, partial=True)[0]
    assert cli("verify", copy, "--repair", "--workers", 1)[0] == 0 and clip_files(copy) == clip_files(dataset)


def test_a_stream_gives_every_worker_and_rank_other_clips_and_no_test_motion(dataset, monkeypatch):
    config, seen = SMALL | {"clip.outputs": ["silhouette"]}, []
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        seen += itertools.islice(DataLoader(synth.stream(config), None, num_workers=2), 10)
    assert sorted(clip.params["clip"]["index"] for clip in seen) == list(range(20)) and torch.is_tensor(
        seen[0].silhouette
    )
    assert not {clip.motion for clip in seen} & {*json.loads((dataset / "dataset.json").read_text())["motions"]["test"]}
    assert next(iter(synth.stream(config, start=20))).params["clip"]["index"] == 21


def test_exports_hold_the_same_data(dataset, tmp_path, cli):
    clip = synth.open(dataset, "test")[1]
    for name in ("npz", "aedat4"):
        assert cli("export", dataset, "--format", name, "--out", tmp_path / name)[0] == 0
        assert np.array_equal(
            synth.read_events(tmp_path / name / "test" / "000" / f"000001.{name}").events, clip.events
        )
    assert np.array_equal(np.load(tmp_path / "npz" / "test" / "000" / "000001.npz")["flow"], clip.flow)
    assert cli("export", dataset, "--format", "aedat4", "--out", tmp_path / "npz", "--overwrite")[0] == 2
    assert cli("export", dataset, "--format", "smpl", "--out", tmp_path / "body.pkl")[0] == 0
    joints = through_smplx(tmp_path / "body.pkl", clip.betas, 0 * clip.pose, 0 * clip.transl)[1]
    np.testing.assert_allclose(joints[0], load_body_model().shaped(clip.betas).joints, atol=1e-5)


def test_each_epoch_of_a_stream_is_fresh_and_the_seed_repeats_them_all():
    config = SMALL | {"clip.outputs": []}

    def shapes(clips):
        return [tuple(clip.betas.tolist()) for clip in itertools.islice(clips, 4)]

    plain, loaded = synth.stream(config), synth.stream(config)
    epochs = [shapes(plain) for _ in range(7)]
    assert len({shape for epoch in epochs for shape in epoch}) == 28
    anew = DataLoader(loaded, None, num_workers=2)
    lasting = DataLoader(loaded, None, num_workers=2, persistent_workers=True)
    spawned = DataLoader(loaded, None, num_workers=1, multiprocessing_context="spawn")
    assert [shapes(clips) for clips in (anew, anew, loaded, spawned, anew, lasting, lasting)] == epochs
    assert shapes(synth.stream(config, epoch=3)) == epochs[3]


def test_repair_takes_inputs_that_have_moved_and_suggests_only_its_own_flags(smpl_file, tmp_path, cli):
    body, take = shutil.copy(smpl_file, tmp_path / "body.pkl"), tmp_path / "take.bvh"
    take.write_text(rigs.bvh_text())
    data = synth.generate(SMALL | {"n": 1, "body_model": body, "motions": take}, tmp_path / "data")
    whole = clip_files(data)
    clip_path(data, "train", 0).unlink()
    (tmp_path / "moved").mkdir()
    body, take = (path.rename(tmp_path / "moved" / path.name) for path in (body, take))
    usage = cli("verify", "--help")[1]
    for flags in ([], ["--body-model", body], ["--motions", take, "--body-model", body, "--set", "seed=1"]):
        status, said = cli("verify", data, "--repair", *flags)
        assert status == 2 and all(flag in usage for flag in re.findall(r" --[a-z-]+", said))
    assert cli("verify", data, "--repair", "--motions", take, "--body-model", body)[0] == 0
    assert clip_files(data) == whole
