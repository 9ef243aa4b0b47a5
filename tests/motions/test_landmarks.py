from dataclasses import replace

import numpy as np
import pytest

from synth import SynthError
from synth_core.joints import JOINT, JOINT_NAMES, MIRRORED, PARENTS
from synth_motions.body import smpl_to_poses
from synth_motions.body_files import FIRST_OPEN_BODY, load_body_model, write_smpl_pickle
from synth_motions.landmark_search import SMPL_FACE_VERTICES
from synth_motions.landmarks import LANDMARK_NAMES, SKELETONS, landmarks_of, posed_landmarks

from support import clip_of, smpl_arrays, through_smplx, write_smpl_like

MODEL = load_body_model()
FIRST_MODEL = load_body_model(FIRST_OPEN_BODY)  # Its vertices are not numbered as smplx expects.
BOTH_MODELS = pytest.mark.parametrize("model", [MODEL, FIRST_MODEL], ids=lambda model: model.name)


def points_of(model, betas=0.0, pose=None):
    """The 24 joints and then the landmarks, (N, 24 + L, 3)."""
    pose = np.zeros((1, 24, 3)) if pose is None else pose
    body = model.shaped(np.zeros(10) + betas)
    poses = smpl_to_poses(body, pose, np.zeros((len(pose), 3)))
    return np.concatenate([poses.joints, posed_landmarks(body, poses)], axis=1)


def renumbered(model, order):
    """The same body, whose vertex i is the model's vertex order[i]."""
    return replace(
        model,
        template=model.template[order],
        shape_directions=model.shape_directions[order],
        joint_regressor=model.joint_regressor[:, order],
        weights=model.weights[order],
        faces=np.argsort(order)[model.faces].astype(np.int32),
    )


def test_the_face_points_are_on_the_first_open_body_s_features():
    # Read off a drawing of the mean head on a grid.
    features = [
        [0, 0.373, 0.19],
        [0.032, 0.406, 0.16],
        [-0.032, 0.406, 0.16],
        [0.08, 0.386, 0.07],
        [-0.08, 0.386, 0.07],
    ]
    assert np.linalg.norm(points_of(FIRST_MODEL)[0, SKELETONS["coco17"].indices[:5]] - features, axis=1).max() < 0.008
    landmarks = landmarks_of(FIRST_MODEL)
    assert np.array(LANDMARK_NAMES)[landmarks.on_face].tolist() == list(SKELETONS["coco17"].names[:5])
    assert (landmarks.joints[landmarks.on_face] == JOINT["head"]).all()


def test_landmarks_do_not_depend_on_the_numbering_or_the_file(tmp_path):
    rng = np.random.default_rng(0)
    betas, pose = rng.normal(0, 1.5, 10), rng.normal(0, 0.3, (4, 24, 3))
    write_smpl_pickle(FIRST_MODEL, tmp_path / "exported.pkl")
    for model in renumbered(FIRST_MODEL, rng.permutation(6890)), load_body_model(tmp_path / "exported.pkl"):
        np.testing.assert_allclose(points_of(model, betas, pose), points_of(FIRST_MODEL, betas, pose), atol=1e-3)
    moved = load_body_model(write_smpl_like(tmp_path / "like.pkl"))
    np.testing.assert_allclose(points_of(moved) - [0, 0.1, 0.02], points_of(MODEL), atol=1e-3)


def test_the_two_open_bodies_have_their_landmarks_in_the_same_places():
    apart_m = np.linalg.norm(points_of(MODEL) - points_of(FIRST_MODEL), axis=-1)
    assert apart_m.max() < 0.03


@pytest.mark.parametrize("on_their_features", [5, 4])
def test_smpl_s_face_vertices_are_taken_only_if_all_land_on_the_face(on_their_features):
    from smplx.vertex_ids import vertex_ids

    ids = [vertex_ids["smplh"][name] for name in ("nose", "leye", "reye", "lear", "rear")]
    assert ids == list(SMPL_FACE_VERTICES.values())
    order, found = np.arange(6890), points_of(FIRST_MODEL)[0, 24:29]
    for index, point in zip(ids[:on_their_features], found):
        nearby = np.linalg.norm(FIRST_MODEL.template - point, axis=1).argsort()[5]
        order[[index, nearby]] = order[[nearby, index]]
    model = renumbered(FIRST_MODEL, order)
    np.testing.assert_allclose(
        points_of(model)[0, 24:29], model.template[ids] if on_their_features == 5 else found, atol=1e-5
    )


def test_posed_landmarks_are_blends_of_smplx_s_vertices(tmp_path):
    rng = np.random.default_rng(1)
    betas, pose, transl = (rng.normal(0, 0.5, shape).astype(np.float32) for shape in (10, (3, 24, 3), (3, 3)))
    model = load_body_model(write_smpl_like(tmp_path / "like.pkl"))
    write_smpl_pickle(model, file := tmp_path / "without_chumpy.pkl")
    vertices, landmarks, body = through_smplx(file, betas, pose, transl)[0], landmarks_of(model), model.shaped(betas)
    expected = (vertices[:, landmarks.vertices] * landmarks.weights[..., None]).sum(2)
    np.testing.assert_allclose(posed_landmarks(body, smpl_to_poses(body, pose, transl)), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "points", "bones"), [("smpl", 24, 23), ("coco17", 17, 19), ("dhp19", 13, 14), ("h36m", 17, 16)]
)
@BOTH_MODELS
def test_a_skeleton_s_mirror_image_is_its_permutation(model, name, points, bones):
    skeleton = SKELETONS[name]
    assert (len(skeleton.names), len(set(skeleton.indices)), len(skeleton.bones)) == (points, points, bones)
    for betas in np.random.default_rng(2).normal(0, 1.5, (4, 10)):
        at = points_of(model, betas)[0, skeleton.indices]
        np.testing.assert_allclose(at[skeleton.mirrored] * [-1, 1, 1], at, atol=0.012)
        assert all(x > 0.015 for point, x in zip(skeleton.names, at[:, 0]) if point.startswith("left"))


def test_the_skeletons_are_in_the_field_s_order():
    smpl, coco, dhp19, h36m = (SKELETONS[name] for name in ("smpl", "coco17", "dhp19", "h36m"))
    assert smpl.names == JOINT_NAMES and (smpl.indices == np.arange(24)).all() and (smpl.mirrored == MIRRORED).all()
    assert coco.indices[5:].tolist() == [16, 17, 18, 19, 20, 21, 1, 2, 4, 5, 7, 8]
    assert dhp19.names == ("head", *coco.names[5:]) and (dhp19.indices >= 24).all()
    h36m_parents = [-1, 0, 1, 2, 0, 4, 5, 0, 7, 8, 9, 8, 11, 12, 8, 14, 15]
    for skeleton, parents in (smpl, PARENTS), (h36m, h36m_parents):
        assert {tuple(bone) for bone in skeleton.bones} == set(zip(parents[1:], range(1, 24)))
    assert (h36m.names[1], h36m.names[11]) == ("right_hip", "left_shoulder")


@BOTH_MODELS
def test_h36m_s_points_have_its_proportions_in_any_pose(model):
    # The bones of Human3.6M's subject 1, in mm, by the joint at their far end.
    lengths_mm = np.array([133, 443, 454, 133, 443, 454, 233, 257, 121, 115, 151, 279, 252, 151, 279, 252])
    skeleton = SKELETONS["h36m"]
    near, far = skeleton.bones[skeleton.bones[:, 1].argsort()].T
    at = points_of(model, pose=np.random.default_rng(3).normal(0, 0.12, (40, 24, 3)))[:, skeleton.indices]
    bones_mm = 1000 * np.linalg.norm(at[:, near] - at[:, far], axis=-1)
    np.testing.assert_allclose(bones_mm.mean(0), lengths_mm, rtol=0.05, atol=25)
    assert bones_mm[:, [0, 3, 9]].std(0).max() < 2
    np.testing.assert_allclose(at[:, 0], at[:, [1, 4]].mean(1), atol=1e-6)


def test_a_mesh_that_is_not_a_whole_person_is_refused():
    headless = MODEL.faces[MODEL.template[MODEL.faces, 1].max(1) < 0.3]
    with pytest.raises(SynthError, match="whole person"):
        landmarks_of(replace(MODEL, faces=headless))


def test_such_a_mesh_still_gives_clips_with_joints_and_says_that_they_have_no_landmarks(tmp_path, caplog):
    arrays = smpl_arrays()
    arrays["f"] = arrays["f"][MODEL.template[arrays["f"], 1].max(1) < 0.3]
    np.savez(path := tmp_path / "headless.npz", **arrays)
    clip = clip_of({"preset": "silhouette", "clip.frames": 2, "body_model": path})
    assert np.isfinite(clip.joints2d).all() and clip.silhouette.any()
    assert np.isnan(clip.landmarks3d).all() and not clip.landmarks_visible.any()
    assert "whole person" in caplog.text
