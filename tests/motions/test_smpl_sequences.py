"""One walk, saved as each dataset and pose estimator saves it."""

import json
import pickle
from collections import defaultdict

import joblib
import numpy as np
import pytest
import torch
from performances import FRAMES, LEG_M, Y_TO, errors_deg, performance, read, smpl_parameters
from scipy.spatial.transform import Rotation

from synth import SynthError

from support import RunsCode

WORLD, HIPS_M = performance()
POSES, TRANS = smpl_parameters(WORLD, HIPS_M)
CAMERA_POSES, CAMERA_TRANS = smpl_parameters(WORLD, HIPS_M + [0, -1.5, -5], Y_TO["-y"])
CAMERA_MATRICES = Rotation.from_rotvec(CAMERA_POSES.reshape(-1, 3)).as_matrix().reshape(-1, 24, 3, 3)
IDS = np.arange(FRAMES)


def pickled(saved, path):
    path.write_bytes(pickle.dumps(saved))


def in_npz(saved, path):
    np.savez(path, **saved)


def tensors(poses, trans):
    whole = torch.tensor(poses, dtype=torch.float32)  # The two poses are views of one storage.
    return {"global_orient": whole[:, :3], "body_pose": whole[:, 3:66], "transl": torch.tensor(trans)}


def hmr2_frame(matrices):
    smpl = {"global_orient": matrices[:1], "body_pose": matrices[1:], "betas": np.zeros(10)}
    stale = smpl | {"global_orient": np.eye(3)[None]}
    return {"tid": [2, 1], "tracked_time": [3, 0], "smpl": [stale, smpl], "camera": [np.array([0, 0, 70])] * 2}


def romp_image(*poses):
    return {
        "smpl_thetas": np.array(poses),
        "body_pose": np.array(poses)[:, 3:],
        "center_confs": np.ones((len(poses), 1)),
    }


MATRICES = Rotation.from_rotvec(POSES.reshape(-1, 3)).as_matrix().reshape(-1, 24, 3, 3)
WHAM_API = {"poses_body": MATRICES[:, 1:], "poses_root_world": MATRICES[:, 0], "trans_world": TRANS, "frame_id": IDS}
WHAM = {"pose": CAMERA_POSES, "trans": 0 * TRANS, "pose_world": POSES, "trans_world": TRANS, "frame_ids": IDS}
GVHMR = {"smpl_params_incam": tensors(CAMERA_POSES, 0 * TRANS), "smpl_params_global": tensors(POSES, TRANS)}
ROMP = {"smpl_thetas": list(CAMERA_POSES), "cam_trans": list(0 * TRANS), "frame_id": list(IDS)}
# name: how it is written, what it holds, and its rate if the file tells
LAYOUTS = {
    "vibe.pkl": (joblib.dump, {1: {"pose": CAMERA_POSES, "frame_ids": IDS, "joints2d": None}}, None),
    "hmr2.pkl": (
        lambda saved, path: joblib.dump(saved, path, compress=3),
        {f"img/{frame:06d}.jpg": hmr2_frame(matrices) for frame, matrices in enumerate(CAMERA_MATRICES)},
        None,
    ),
    "wham.pkl": (joblib.dump, defaultdict(dict, {np.int64(0): WHAM}), None),
    "wham_api.pkl": (joblib.dump, {0: WHAM_API}, None),
    "gvhmr.pt": (torch.save, GVHMR, None),
    "old_torch.pt": (lambda saved, path: torch.save(saved, path, _use_new_zipfile_serialization=False), GVHMR, None),
    "pickled_tensors.pkl": (pickled, tensors(POSES, TRANS) | {"fps": 25}, 25),
    "romp.npz": (in_npz, {"results": {}, "sequence_results": {1: ROMP}}, None),
    "first_romp.npz": (
        in_npz,
        {"results": {f"{n}.jpg": [{"poses": pose, "center_conf": 1.0}] for n, pose in enumerate(CAMERA_POSES)}},
        None,
    ),
    "easymocap.json": (  # Its newer models leave the root out of `poses`.
        lambda saved, path: path.write_text(json.dumps(saved)),
        [[{"id": 0, "Rh": [pose[:3]], "poses": [pose[3:]]}] for pose in POSES.tolist()],
        None,
    ),
    "tram.npy": (lambda saved, path: np.save(path, saved), {"pred_rotmat": CAMERA_MATRICES, "frame": IDS}, None),
    "aist.pkl": (pickled, {"smpl_poses": POSES, "smpl_trans": 93 * TRANS, "smpl_scaling": np.array([93.0])}, 60),
    "3dpw.pkl": (pickled, {"poses": [POSES], "trans": [TRANS], "campose_valid": [np.ones(FRAMES)]}, 30),
    "slahmr.npz": (
        in_npz,
        {"root_orient": POSES[None, :, :3], "pose_body": POSES[None, :, 3:66], "trans": TRANS[None]},
        None,
    ),
    "predict.npz": (
        in_npz,
        {"pose": CAMERA_POSES.reshape(-1, 24, 3), "transl": CAMERA_TRANS, "t_us": IDS * 20_000},
        50,
    ),
    "frames.json": (
        lambda saved, path: path.write_text(json.dumps(saved)),
        {"fps": 24, "frames": [{"pose": pose.tolist(), "trans": trans.tolist()} for pose, trans in zip(POSES, TRANS)]},
        24,
    ),
}


def assert_is_the_walk(motion):
    assert errors_deg(motion, WORLD).max() < 0.1
    travel_legs = np.linalg.norm(motion.hips[-1] - motion.hips[0])
    assert travel_legs == pytest.approx(np.linalg.norm(HIPS_M[-1] - HIPS_M[0]) / LEG_M, rel=0.15)


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_the_walk(tmp_path, name):
    write, saved, fps = LAYOUTS[name]
    write(saved, tmp_path / name)
    motion = read(tmp_path)
    assert_is_the_walk(motion)
    assert motion.fps == (fps or 30)
    assert ["motion.fps" in warning for warning in motion.warnings] == ([] if fps else [True])


def test_easymocap_s_folder_of_frames_is_one_motion(tmp_path):
    poses, trans = smpl_parameters(WORLD, HIPS_M, Y_TO["z"])
    pelvis_m = np.array([0, -0.23, 0.03])
    origins = trans + pelvis_m - Rotation.from_rotvec(poses[:, :3]).apply(pelvis_m)
    for folder in ("smpl", "keypoints3d"):
        (tmp_path / folder).mkdir()
    for frame, (pose, origin) in enumerate(zip(poses.tolist(), origins.tolist())):
        person = {"id": 0, "Rh": [pose[:3]], "Th": [origin], "poses": [[0, 0, 0, *pose[3:]]]}
        (tmp_path / "smpl" / f"{2 * frame:06d}.json").write_text(json.dumps([person]))
        (tmp_path / "keypoints3d" / f"{2 * frame:06d}.json").write_text('[{"id": 0, "keypoints3d": []}]')
    (tmp_path / "settings.json").write_text("{}")
    np.save(tmp_path / "features.npy", np.zeros(3))
    motion = read(tmp_path, fps=60)
    assert_is_the_walk(motion)
    assert motion.fps == 30  # Only every other frame was fitted.
    np.testing.assert_allclose(np.diff(motion.hips, axis=0), np.diff(HIPS_M, axis=0) / LEG_M, atol=1e-4)


def test_romp_s_folder_is_one_motion_unless_it_has_several_untracked_people(tmp_path):
    def read_images(images):
        for number, image in enumerate(images[:3]):
            np.savez(tmp_path / f"{number:08d}.npz", results=image)
        results = {f"{number:08d}.png": image for number, image in enumerate(images)}
        np.savez(tmp_path / "video_results.npz", results=results, sequence_results={})
        return read(tmp_path)

    assert_is_the_walk(read_images([romp_image(pose) for pose in CAMERA_POSES]))
    with pytest.raises(SynthError, match=r"several people.*-t"):
        read_images([romp_image(pose, CAMERA_POSES[0]) for pose in CAMERA_POSES])


def test_frames_in_which_romp_gives_two_people_one_number_are_dropouts(tmp_path):
    rows = np.sort(np.r_[IDS, 20:30])
    np.savez(
        tmp_path / "a.npz", sequence_results={1: {"smpl_thetas": list(CAMERA_POSES[rows]), "frame_id": list(rows)}}
    )
    assert read(tmp_path).segments.tolist() == [[0, 19], [30, FRAMES - 1]]


@pytest.mark.parametrize("name", ["wham.pkl", "gvhmr.pt"])
def test_someone_who_lies_in_an_estimator_s_world_is_not_stood_up(tmp_path, name):
    world, hips_m = performance("wave")
    lying = Rotation.from_euler("x", -93, degrees=True)
    poses, trans = smpl_parameters(world, hips_m, lying)
    trans -= trans[0]  # WHAM's path starts at the origin, wherever the floor is.
    layouts = {
        "wham.pkl": {0: {"pose_world": poses, "trans_world": trans}},
        "gvhmr.pt": {"smpl_params_global": tensors(poses, trans)},
    }
    LAYOUTS[name][0](layouts[name], tmp_path / name)
    assert errors_deg(read(tmp_path), lying.as_matrix() @ world).max() < 0.1


@pytest.mark.parametrize("up", Y_TO)
@pytest.mark.parametrize("travels", [True, False])
def test_the_up_axis_is_found_or_can_be_given(tmp_path, up, travels):
    poses, trans = smpl_parameters(WORLD, HIPS_M, Y_TO[up])
    np.savez(tmp_path / "walk.npz", poses=poses, trans=trans * travels, mocap_framerate=30)
    for motion in (read(tmp_path), read(tmp_path, up_axis=up)):
        assert errors_deg(motion, WORLD).max() < 0.1 and not motion.warnings


def test_a_camera_that_looks_down_does_not_tilt_the_person(tmp_path):
    world, hips_m = performance("wave")
    poses, trans = smpl_parameters(world, hips_m + [0, -2, -4], Rotation.from_euler("x", 205, degrees=True))
    np.savez(tmp_path / "wave.npz", pose=poses, transl=trans)
    assert errors_deg(read(tmp_path), world).max() < 4


def test_frames_without_the_person_are_cut_out_and_others_are_mentioned(tmp_path):
    seen = np.r_[0:20, 30:FRAMES]
    people = {1: {"pose": POSES[:5], "frame_ids": IDS[:5]}, 2: {"pose": POSES[seen], "frame_ids": seen + 100}}
    joblib.dump(people, tmp_path / "vibe.pkl")
    motion = read(tmp_path, fps=30)
    assert (motion.segments - motion.segments[0, 0]).tolist() == [[0, 19], [30, FRAMES - 1]]
    assert "2 people" in motion.warnings[0]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ({"joints": POSES}, "no SMPL poses.*'joints'"),
        ({"pose": np.zeros((9, 24, 6))}, "axis-angle"),
        ({"body_pose": POSES[:, 3:]}, "global_orient"),
        ({"pose": POSES, "trans": TRANS[:5]}, r"must be \(48, 3\)"),
        ({"poses": POSES, "trans": TRANS}, r"motion\.fps"),
        ({"pose": POSES, "frame_ids": IDS**7}, "limit"),
    ],
)
def test_what_cannot_be_read_is_explained(tmp_path, saved, cause):
    pickled(saved, tmp_path / "a.pkl")
    with pytest.raises(SynthError, match=cause):
        read(tmp_path)


@pytest.mark.parametrize("name", ["vibe.pkl", "gvhmr.pt", "old_torch.pt", "romp.npz", "tram.npy"])
def test_loading_runs_no_code(tmp_path, name):
    LAYOUTS[name][0]({"pose": RunsCode(tmp_path / "ran")}, tmp_path / name)
    with pytest.raises(SynthError, match="asks to run"):
        read(tmp_path)
    assert not (tmp_path / "ran").exists()
