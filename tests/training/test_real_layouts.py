"""Files in the layouts of MMHPSD and DHP19. Neither real dataset is public."""

import json
import shutil

import cv2
import h5py
import joblib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import synth
from synth_core.joints import JOINT
from synth_core.projection import project
from synth_motions.landmarks import SKELETONS
from synth_training.curves import read_curves
from synth_training.keypoints.real_clips import plain_clip
from synth_training.real import dhp19, mmhpsd

from support import COMMAND, RunsCode, as_flags

QUICK = {"train.steps": 2, "train.batch": 2, "model.side_px": 32, "model.flow_width": 2}
FIELDS = {"events", "gray", "betas"}


@pytest.fixture(scope="module")
def exported(tmp_path_factory, smpl_file):
    import subprocess

    folder = tmp_path_factory.mktemp("mmhpsd")
    config = {"preset": "mmhpsd", "n": 2, "n_test": 1, "workers": 1, "render.rate_hz": 60, "body_model": smpl_file}
    clips = synth.open(synth.generate(config, folder / "ours"))
    subprocess.run([*COMMAND, "export", folder / "ours", "--format", "mmhpsd", "--out", folder / "theirs"], check=True)
    return clips, folder / "theirs"


def test_an_export_reads_back_with_its_bins_in_order(exported, smpl_file):
    clips, folder = exported
    split, clip = mmhpsd.open_split(folder, "train", FIELDS, smpl_file), clips[0]
    assert (split.count, mmhpsd.open_split(folder, "test", FIELDS, smpl_file).count) == (2, 1)
    assert split.motions() == [[motion] for motion in clips.motions()]
    read, bins = split.read(0), synth.binary_bins(clip.events, clip.t_us, (256, 256))
    np.testing.assert_array_equal(
        read.event_frames[..., 1:, 1:], bins[..., :-1, :-1]
    )  # Their centre is 0.7 px further.
    np.testing.assert_allclose(read.joints2d, clip.joints2d + 0.7, atol=0.05)
    np.testing.assert_allclose(
        read.transl + clips.body_model().shaped(clip.betas).joints[0], clip.joints3d[:, 0], atol=1e-5
    )
    flow = joblib.load(folder / "pred_flow_events_256" / read.motion / "flow0003.pkl").transpose(1, 2, 0) / 100
    assert (
        np.median(np.abs(flow[1:, 1:] - clips.flow_between(0, 3, 5)[0][:-1, :-1])[clip.silhouette[3, :-1, :-1] > 0])
        < 0.1
    )
    assert (folder / "hmr_results" / read.motion / "fullpic0000_hmr.pkl").exists() and (
        folder / "pred_flow_events_256" / read.motion / "flow0016.pkl"
    ).exists()


def test_gaps_body_models_and_pickles_that_run_code(exported, smpl_file, tmp_path):
    folder = shutil.copytree(exported[1], tmp_path / "real")
    (folder / "synth-export.json").unlink()
    with pytest.raises(synth.SynthError, match="--body-model"):
        mmhpsd.open_split(folder, "train", FIELDS, None)
    first, second = sorted(folder.glob("pose_events/subject0[34]*"))
    joblib.dump([np.int64(n) for n in [*range(18), *range(19, 36)]], second / "pose_info.pkl", compress=3)
    joblib.dump([RunsCode(tmp_path / "ran")], first / "pose0004.pkl")
    split = mmhpsd.open_split(folder, "train", FIELDS, smpl_file)
    assert [start for _, start in split.read.starts] == [0, 0, 1, 19]
    with pytest.raises(synth.SynthError, match=r"pose0004\.pkl.*asks to run"):
        split.read(0)
    assert not (tmp_path / "ran").exists()


def test_eventhpe_trains_on_mmhpsd_with_an_unsupervised_flownet(exported, smpl_file, tmp_path, cli):
    data = "--data", exported[1], "--body-model", smpl_file
    assert cli("train", "eventhpe", *data, "--out", tmp_path, *as_flags(QUICK | {"model.hidden": 8}))[0] == 0
    assert json.loads((tmp_path / "flownet" / "run.json").read_text())["model"]["supervision"] == "unsupervised"
    assert cli("evaluate", tmp_path, *data)[0] == 0
    assert [*json.loads((tmp_path / "evaluation.json").read_text())] == ["model", "baseline", "notes"]


@pytest.fixture(scope="module")
def dhp19_folder(tmp_path_factory):
    """Each camera sees one bright dot: the right hand."""
    root, rng = tmp_path_factory.mktemp("dhp19"), np.random.default_rng(0)
    (files := root / "h5_dataset_7500_events" / "346x260").mkdir(parents=True)
    (root / "P_matrices").mkdir()
    matrices = {}
    for number, azimuth_deg in enumerate((-90, -45, 45, 90), 1):
        R = Rotation.from_euler("zx", [azimuth_deg, 90], degrees=True).as_matrix()
        matrices[number] = -0.003 * np.array([[300, 1, 170], [0, -305, 135], [0, 0, 1]]) @ np.c_[R, [0, 900, 4000]]
        np.save(root / "P_matrices" / f"P{number}.npy", matrices[number])
    for name in ("S1_session1_mov1", "S12_session2_mov3", "S13_session1_mov1"):
        vicon_mm = rng.uniform([-500, -500, 0], [500, 500, 1800], (13, 3)) + rng.normal(0, 30, (35, 13, 3))
        frames = np.zeros((35, 260, 346, 4), np.uint8)
        for channel, number in enumerate((4, 1, 3, 2)):
            u, v, w = matrices[number] @ np.c_[vicon_mm[:, 7], np.ones(35)].T
            frames[np.arange(35), np.round(260 - v / w).astype(int), np.round(u / w).astype(int), channel] = 255
        vicon_mm[5, 2] = vicon_mm[9] = np.nan
        with (
            h5py.File(files / f"{name}_7500events.h5", "w") as file,
            h5py.File(files / f"{name}_7500events_label.h5", "w") as labels,
        ):
            file.create_dataset("DVS", data=frames, compression="gzip", chunks=(1, 260, 346, 4))
            labels["XYZ"] = vicon_mm.swapaxes(1, 2)
    (files / "S2_session1_mov1_7500events.h5").write_text("corrupt")
    return root


def test_dhp19_s_cameras_joints_and_split(dhp19_folder, caplog):
    train, test = (dhp19.open_split(dhp19_folder, split, (), None) for split in ("train", "test"))
    assert (train.count, test.count) == (8, 4) and "Skipped" in caplog.text
    for clip in map(test.read, range(4)):
        dot = cv2.minMaxLoc(clip.event_counts[3])[3]
        np.testing.assert_allclose(project(clip.joints3d[4], clip.K[0])[JOINT["right_wrist"]], dot, atol=0.51)
        assert 3 < np.nanmean(clip.joints3d[..., 2]) < 5


def test_the_baseline_trains_on_dhp19_past_nan_labels(dhp19_folder, tmp_path, cli):
    assert cli("train", "dhp19", "--data", dhp19_folder, "--out", tmp_path / "run", *as_flags(QUICK))[0] == 0
    assert cli("evaluate", tmp_path / "run", "--data", dhp19_folder)[0] == 0
    evaluation = json.loads((tmp_path / "run" / "evaluation.json").read_text())
    scores = evaluation["model"]
    assert "true joint depths" in evaluation["notes"]["model"]
    assert 0 < scores["mpjpe_mm"] < 5000 and "pckh_percent" not in scores
    status, said = cli("train", "eventhpe", "--data", dhp19_folder, "--out", tmp_path / "other")
    assert status == 2 and "betas" in said


def test_real_frames_become_events_and_dhp19_s_markers_become_landmarks(exported, dhp19_folder):
    framed = mmhpsd.open_split(exported[1], "train", {"events"}, None).read(0)
    clip = plain_clip(framed)
    assert (synth.binary_bins(clip.events, clip.t_us, (256, 256)) != (framed.event_frames > 0)).mean() < 1e-4

    clip = plain_clip(dhp19.open_split(dhp19_folder, "test", (), None).read(0))
    skeleton = SKELETONS["dhp19"]
    wrist = np.hstack([clip.joints2d, clip.landmarks2d])[4, skeleton.indices[skeleton.names.index("right_wrist")]]
    (event,) = clip.events[(clip.events["t"] >= clip.t_us[3]) & (clip.events["t"] < clip.t_us[4])]
    np.testing.assert_allclose(wrist, [event["x"], event["y"]], atol=0.51)


@pytest.mark.parametrize("layout", ["mmhpsd", "dhp19"])
def test_event_pose_trains_on_real_layouts_with_no_smpl_file(exported, dhp19_folder, layout, tmp_path):
    data = exported[1] if layout == "mmhpsd" else dhp19_folder
    settings = {"train.steps": 1, "train.batch": 2, "train.validation_clips": 1, "model.windows": 4}
    (row,) = read_curves(synth.train("event-pose", data, tmp_path, settings))
    assert np.isfinite(list(row.values())).all() and row["train_shape"] == 0
    assert (row["train_rotations"] > 0) == (layout == "mmhpsd")
