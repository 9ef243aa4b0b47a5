import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial import KDTree

import synth
from synth import SynthError

from support import DAVIS, ROOT, SMALL, clip_of, opencv_pixels, scene_of, warp_errors

STILL_CAMERA = {"camera.path": "static", "camera.height_m": 1.2, "camera.distance_m": 3, "camera.fov_deg": 50}
FORMAT_1 = ROOT / "tests" / "data" / "dataset-v1"


def standing(heading_deg=0, **scene):
    """Someone in SMPL's rest pose, who faces a camera 2.5 m away unless turned."""
    person = synth.Person.from_smpl(np.zeros((24, 3)), [0, 0, 0])
    lifted = synth.Person.from_smpl(np.zeros((24, 3)), [0, -person.body.vertices[:, 1].min(), 0])
    trajectory = synth.Trajectory.from_matrices(synth.look_at([0, 1.4, 2.5], [0, 0.9, 0]))
    camera = synth.Camera(160, 160, synth.Lens.from_fov(160, 160, 55), trajectory)
    return synth.Scene([lifted.moved(heading_deg=heading_deg)], [camera], t_us=np.array([0, 50_000, 100_000]), **scene)


def test_people_never_pass_through_each_other():
    t_s = np.linspace(0, 16 / 15, 25)
    for index in range(4):
        scene = scene_of({"scene.people": 4, "camera.fill": 1, "scene.props": 0}, index)
        vertices = [synth.Triangles(replace(scene, people=[one], meshes=())).posed(t_s)[0] for one in scene.people]
        assert len({person.body.betas.tobytes() for person in scene.people}) == 4
        assert len({person.outfit.seed for person in scene.people}) == 4
        for frame in range(len(t_s)):
            for number in range(1, 4):
                earlier = KDTree(np.concatenate([person[frame, ::10] for person in vertices[:number]]))
                assert earlier.query(vertices[number][frame, ::10], distance_upper_bound=0.08)[0].min() > 0.08


@pytest.mark.parametrize("lens", [{}, DAVIS])
def test_every_label_holds_where_one_person_passes_before_another(lens):
    config = STILL_CAMERA | lens | {"camera.angle_deg": 90, "motion.include": "*_walk_*", "scene.props": 0}
    config |= {"scene.shadow": 0, "scene.brightness": 0.8, "clip.depth": True}
    scene = scene_of(config | {"scene.people": 2})
    behind, other = scene.people
    x, _, z = 0.3 * scene.cameras[0].trajectory.positions[0]
    before = replace(behind.moved(x, z, heading_deg=180), outfit=other.outfit)
    outputs = {"clip.outputs": ["gray", "silhouette", "flow", "depth"]}
    both, *alone = (
        synth.render(replace(scene, people=people), outputs) for people in ([behind, before], [behind], [before])
    )

    assert np.array_equal(both.instances == 2, alone[1].silhouette > 0)
    assert np.array_equal(both.silhouette, alone[0].silhouette & (1 - alone[1].silhouette))
    np.testing.assert_allclose(both.depth, np.minimum(alone[0].depth, alone[1].depth), rtol=1e-5)
    assert np.array_equal(both.others_joints3d[0], alone[1].joints3d)
    assert np.array_equal(both.others_joints_visible[0], alone[1].joints_visible)
    assert np.array_equal(both.person_box, alone[0].person_box)
    frame = (alone[0].silhouette & alone[1].silhouette).sum((1, 2)).argmax() - 1
    assert both.joints_visible[frame + 1].sum() < 0.7 * alone[0].joints_visible[frame + 1].sum()

    warped, unwarped = warp_errors(both.gray[frame], both.gray[frame + 1], both.flow[frame])
    for instance in (1, 2):
        region = cv2.erode((both.instances[frame] == instance).astype(np.uint8), np.ones((3, 3)))
        valid = (region & both.flow_valid[frame]) > 0
        assert warped[valid].mean() < 0.4 * unwarped[valid].mean() and np.median(warped[valid]) < 4
    y, x = np.nonzero(both.silhouette[frame])
    landing_x, landing_y = np.round(np.array([x, y]) + both.flow[frame, y, x].T.astype(float)).astype(int)
    covered = cv2.erode(alone[1].silhouette[frame + 1], np.ones((3, 3)))[landing_y, landing_x] > 0
    assert covered.sum() > 50 and not both.flow_valid[frame, y, x][covered].any()


def test_a_dataset_with_any_number_of_people_opens_verifies_and_batches(cli, tmp_path):
    folder = synth.generate(SMALL | {"n": 8, "n_test": 0, "scene.people": [0, 3]}, tmp_path / "data")
    clips = synth.open(folder)
    assert {clip.people for clip in clips} >= {0, 1, 3}
    for index, clip in enumerate(clips):
        assert clip.others_joints3d.shape == (max(0, clip.people - 1), 4, 24, 3)
        assert np.isnan(clip.joints3d).all() == (clip.people == 0) == (not clip.silhouette.any())
        assert clip.instances.max() <= clip.people
        np.testing.assert_allclose(clips.flow_between(index, 1, 2)[0], clip.flow[1], atol=0.02, rtol=2e-3)
    assert sum(len(np.unique(clip.instances)) - 1 for clip in clips) > 0.8 * sum(clip.people for clip in clips)
    batch = next(iter(torch.utils.data.DataLoader(clips, batch_size=8)))
    assert batch.instances.shape == (8, 4, 64, 64) and len(batch.others_pose) == 8
    assert cli("verify", folder)[0] == 0 and cli("preview", folder)[0] == 0


def test_the_face_is_seen_from_the_front_and_hidden_from_behind():
    front, side, back = (synth.keypoints(synth.render(standing(turn), {"clip.outputs": []})) for turn in (0, 90, 180))
    nose, left_eye, right_eye, left_ear, right_ear = range(5)
    assert (front.visibility[0, [nose, left_eye, right_eye]] == 2).all() and (front.visibility[0, 5:] == 2).all()
    assert (back.visibility[0, [nose, left_eye, right_eye]] == 1).all()
    assert side.visibility[0, [nose, right_ear, left_ear]].tolist() == [2, 2, 1]


def test_visibility_is_the_same_with_and_without_images():
    for index in range(4):
        config = DAVIS | {"clip.frames": 3, "scene.people": 2, "scene.occluders": 2, "camera.fill": 1.5}
        probed, drawn = (clip_of(config | {"clip.outputs": outputs}, index) for outputs in ([], ["silhouette"]))
        for name in ("joints_visible", "landmarks_visible", "others_joints_visible"):
            assert np.array_equal(probed[name], drawn[name])


def test_keypoints_are_seen_hidden_or_out_of_view_and_the_box_fits():
    clear = synth.render(standing(), {"clip.outputs": ["silhouette"]})
    y, x = np.nonzero(clear.silhouette[0])
    np.testing.assert_allclose(synth.keypoints(clear).box[0], [x.min(), y.min(), x.max(), y.max()], atol=2)
    scene = standing(props=[synth.Box((0, 0.35, 0.6), (1, 0.7, 0.2))])
    narrow = replace(scene.cameras[0], width=48, lens=synth.Lens.from_fov(48, 160, 55))
    points = synth.keypoints(synth.render(replace(scene, cameras=[narrow]), {"clip.outputs": []}), "dhp19")
    visibility = dict(zip(points.names, points.visibility[0]))
    assert [visibility[name] for name in ("left_wrist", "left_knee", "left_shoulder")] == [0, 1, 2]
    assert points.box[0, 3] == pytest.approx(y.max(), abs=2) and points.box[0, 0] < 1


@pytest.mark.parametrize("index", range(4))
def test_the_box_of_a_close_up_holds_its_whole_silhouette(index):
    clip = clip_of({"camera.fill": 3, "camera.fov_deg": 40, "clip.frames": 2, "clip.outputs": ["silhouette"]}, index)
    y, x = np.nonzero(clip.silhouette[0])
    left, top, right, bottom = clip.person_box[0]
    assert (
        -0.501 < left <= x.min()
        and -0.501 < top <= y.min()
        and x.max() <= right < 255.501
        and y.max() <= bottom < 255.501
    )


def test_joints_come_at_their_own_rate_with_no_images():
    config = {"clip.outputs": [], "clip.width": 1280, "clip.height": 720, "camera.path": "zoom", "scene.people": 2}
    dense = clip_of(config | {"clip.frames": 11, "clip.fps": 10, "clip.joint_rate_hz": 10_000})
    plain = clip_of(config | {"clip.frames": 1001, "clip.fps": 1000})
    for person in (0, 1):
        ours, theirs = synth.keypoints(dense, "h36m", person, dense=True), synth.keypoints(plain, "h36m", person)
        assert ours.joints3d.shape == (10_001, 17, 3) and np.array_equal(ours.t_us[::10], theirs.t_us)
        np.testing.assert_allclose(ours.joints3d[::10], theirs.joints3d, atol=1e-4)
        np.testing.assert_allclose(ours.joints2d[::10], theirs.joints2d, atol=0.05)
    assert synth.Config(clip={"width": 1280, "height": 720, "frames": 1001, "fps": 1000, "outputs": ["events"]})


def test_a_format_1_clip_has_keypoints_too(smpl_file):
    clip = synth.open(FORMAT_1)[0]
    smpl, coco = synth.keypoints(clip, "smpl"), synth.keypoints(clip, "coco17")
    assert np.array_equal(smpl.joints3d, clip.joints3d) and np.array_equal(smpl.visibility == 2, clip.joints_visible)
    assert np.linalg.norm(coco.joints3d[:, 0] - clip.joints3d[:, 15], axis=1).max() < 0.2
    np.testing.assert_allclose(opencv_pixels(coco.joints3d[1], clip, 1), coco.joints2d[1], atol=0.01)
    with pytest.raises(SynthError, match="SMPL file that made it"):
        synth.keypoints(clip, "coco17", body_model=smpl_file)


def test_a_sampled_scene_renders_as_its_dataset_s_clip_after_saving_and_pickling(tmp_path):
    config = SMALL | {"n": 2, "n_test": 0, "scene.people": 2, "camera.rig": "stereo", "camera.path": "zoom"}
    stored = synth.open(synth.generate(config, tmp_path / "data"), view=1)[1]
    synth.save_scene(tmp_path / "scene.npz", synth.sample_scene(config, 1))
    clip = synth.render(pickle.loads(pickle.dumps(synth.load_scene(tmp_path / "scene.npz"))), view=1)
    assert clip.events.tolist() == stored.events.tolist()
    assert all(np.array_equal(clip[name], stored[name]) for name in ("gray", "flow", "instances", "others_joints2d"))
    with pytest.raises(SynthError, match="exists"):
        synth.save_scene(tmp_path / "scene.npz", standing())
    (tmp_path / "scene.npz").write_bytes(b"PK")
    with pytest.raises(SynthError, match="not a scene"):
        synth.load_scene(tmp_path / "scene.npz")


def test_a_moving_mesh_hides_the_person_and_has_its_own_depth_and_flow():
    ball = trimesh.creation.icosphere(3, radius=0.25)
    poses = np.tile(np.eye(4), (2, 1, 1))
    poses[:, :3, 3] = [[-0.05, 1.1, 1], [0.05, 1.1, 1]]
    mesh = synth.Mesh(ball.vertices, ball.faces, trajectory=synth.Trajectory.from_matrices(poses, [0, 0.1]))
    clip = synth.render(standing(meshes=[mesh]), {"clip.depth": True})
    centre = (clip.T_camera_world[1] @ [0, 1.1, 1, 1])[:3]
    x, y = np.round(clip.lens(1).to_pixels(centre)).astype(int)
    assert clip.depth[1, y, x] == pytest.approx(centre[2] - 0.25, abs=0.005)
    assert clip.flow[1, y, x] == pytest.approx([0.05 * clip.K[1, 0, 0] / clip.depth[1, y, x], 0], abs=0.02)
    assert not clip.silhouette[1, y, x] and not clip.joints_visible[1, 3] and len(clip.events) > 200


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"t_us": np.array([0, 10, 500])}, "evenly spaced"),
        ({"room": synth.Box((0, 2, 0), (3, 4, 3))}, "outside the room"),
        ({"meshes": [synth.Mesh(np.zeros((3, 3)), np.array([[0, 1, 3]]))]}, "number its vertices"),
        ({"cameras": []}, "no view 0"),
    ],
)
def test_a_scene_that_cannot_be_filmed_is_refused(changes, cause):
    with pytest.raises(SynthError, match=cause):
        synth.render(replace(standing(), **changes))
