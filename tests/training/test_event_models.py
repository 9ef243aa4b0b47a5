import pickle

import cv2
import numpy as np
import pytest
import roma
import torch
from fitting import TINY, batch_of, new_model, overfit, scores_of

from synth_core.projection import Lens, project
from synth_motions.body_files import load_body_model
from synth_training.events.inputs import View, sample_at
from synth_training.layers.body import BodyLayer, Pose, geodesic_rad, pose_labels
from synth_training.models.eventhpe.coherence import coherence_loss, visible
from synth_training.models.flownet.losses import warp_back

from support import SMALL, clip_of, smpl_arrays, through_smplx

MOVING = SMALL | {
    "sensor": "ideal",
    "camera.path": "orbit",
    "camera.fill": 1,
    "motion.include": ["*_jumping_*", "*_box_*"],
    "scene.contrast": 0.5,
}


@pytest.fixture(scope="module")
def clips():
    return [clip_of(MOVING | {"camera.speed": 2}, index) for index in range(2)]


@pytest.mark.parametrize(
    ("name", "model", "steps", "share"),
    [
        ("flownet", TINY | {"flow_width": 8}, 60, 0.5),
        ("flownet", TINY | {"flow_width": 8, "supervision": "unsupervised", "flow_scales": 4}, 60, 0.9),
        ("eventhpe-guided", TINY | {"flow": "none", "hidden": 64}, 50, 0.5),
        (
            "eventhpe",
            TINY | {"flow": "none", "hidden": 64, "bins": 2, "polarity": True},
            50,
            0.5,
        ),
        ("dhp19", TINY | {"width": 16, "quick": True}, 100, 0.5),
        ("dhp19", TINY | {"width": 16}, 200, 0.5),
        ("start-pose", {"side_px": 64, "crop_px": 48, "input": "gray"}, 80, 0.5),
    ],
)
def test_each_network_overfits_a_few_clips(clips, name, model, steps, share):
    learning_rate = 1e-2 if name == "flownet" or "quick" in model else 3e-3
    own, baseline = overfit(new_model(name, **model), clips, steps, learning_rate)
    assert own < share * baseline


@pytest.mark.parametrize(("name", "millions"), [("flownet", 3.337), ("eventhpe", 49.6), ("dhp19", 0.2202)])
def test_the_paper_sizes_are_as_published_and_take_a_step(clips, name, millions):
    task = new_model(name, "paper", side_px=64)
    assert sum(p.numel() for p in task.parameters() if p.requires_grad) / 1e6 == pytest.approx(millions, rel=0.005)
    sum(task.recipe.losses(task, batch_of(task, clips)).values()).backward()
    assert all(p.grad.isfinite().all() for p in task.parameters() if p.requires_grad)


@pytest.mark.parametrize("name", ["eventhpe", "eventhpe-guided"])
def test_an_untrained_shapenet_holds_the_start_pose(clips, name):
    scores = scores_of(new_model(name, **TINY), clips)
    np.testing.assert_allclose(scores["model"]["mpjpe_mm"], scores["baseline"]["mpjpe_mm"], atol=0.01)
    expected = [1000 * np.linalg.norm(clip.joints3d[1:] - clip.joints3d[0], axis=-1).mean() for clip in clips]
    np.testing.assert_allclose(scores["baseline"]["mpjpe_mm"], expected, atol=0.01)


def test_zero_flow_warps_to_the_identity_and_whole_pixels_to_a_shift():
    images, flow = torch.rand(1, 1, 16, 16, generator=torch.manual_seed(0)), torch.zeros(1, 2, 16, 16)
    torch.testing.assert_close(warp_back(images, flow), images)
    flow[:, 0] = 3
    torch.testing.assert_close(warp_back(images, flow)[..., :-3], images[..., 3:])


def test_the_geodesic_loss_is_right_and_finite_at_zero():
    vectors = torch.tensor([[0.0, 0, 0], [0, 0.5, 0], [3, 0, 0]], requires_grad=True)
    angles = geodesic_rad(roma.rotvec_to_rotmat(vectors), torch.eye(3))
    angles.square().sum().backward()
    torch.testing.assert_close(angles, torch.tensor([0, 0.5, 3]), atol=1e-5, rtol=0)
    torch.testing.assert_close(vectors.grad, 2 * vectors.detach(), atol=1e-4, rtol=0)


def test_the_body_layer_is_smplx_in_the_camera_s_frame(smpl_file, tmp_path):
    clip = clip_of(SMALL | {"body_model": smpl_file, "camera.path": "orbit", "clip.outputs": []})
    (tmp_path / "plain.pkl").write_bytes(pickle.dumps(smpl_arrays()))
    expected = through_smplx(tmp_path / "plain.pkl", clip.betas, clip.pose, clip.transl)[0]
    expected = expected @ clip.T_camera_world[:, :3, :3].mT + clip.T_camera_world[:, None, :3, 3]
    body, labels = (
        BodyLayer(load_body_model(smpl_file)),
        {name: value[None] for name, value in pose_labels(clip, slice(None)).items()},
    )
    skeleton = body.skeleton(pose := Pose(**labels))
    np.testing.assert_allclose(skeleton.joints[0], clip.joints3d, atol=1e-5)
    np.testing.assert_allclose(body.mesh(pose, skeleton)[0][0], expected, atol=1e-5)


@pytest.mark.parametrize("mirror_seed", [0, 2])
def test_the_true_mesh_is_coherent_with_the_true_flow_and_not_with_its_opposite(mirror_seed):
    clip = clip_of(
        MOVING
        | {
            "clip.width": 320,
            "clip.height": 200,
            "clip.fps": 3,
            "camera.distortion": 0.1,
            "camera.front_share": 0,
            "body.clothes": "painted",
        }
    )
    task = new_model("eventhpe", flow="oracle", side_px=256)
    batch = batch_of(task, [clip], mirror_seed)
    pose = Pose(batch["betas"], batch["rotations"], batch["pelvis"])
    mesh = task.body.mesh(pose, task.body.skeleton(pose))
    assert (
        coherence_loss(*mesh, batch["K"], batch["flow"]) < 0.25
        and coherence_loss(*mesh, batch["K"], -batch["flow"]) > 1.75
    )
    pixels, seen = project(mesh[0], batch["K"])[0], visible(*mesh)[0, :-1]
    misses_px = (sample_at(batch["flow"][0], pixels[:-1], 256) - pixels.diff(dim=0)).norm(dim=-1)
    assert (
        0.2 < seen.float().mean() < 0.5
        and misses_px[seen].median() < 0.4 < pixels.diff(dim=0).norm(dim=-1).median() / 5
    )


def test_a_view_keeps_the_intrinsics_right_through_crop_resize_and_distortion():
    K, distortion, point = (
        np.array([[500.0, 0, 310], [0, 510, 250], [0, 0, 1]]),
        np.array([-0.3, 0.1, 0.002, 0, 0]),
        np.array([[0.5, -0.3, 2]]),
    )
    image = np.zeros((480, 640), np.uint8)
    cv2.circle(
        image,
        np.round(16 * cv2.projectPoints(point, np.zeros(3), np.zeros(3), K, distortion)[0][0, 0]).astype(int),
        16 * 14,
        1,
        -1,
        shift=4,
    )
    view = View((480, 640), 128, Lens(K, distortion), (200, 40, 400, 300))
    np.testing.assert_allclose(
        view.sample(image).nonzero().float().mean(0).flip(0), project(point, view.K(K).numpy())[0], atol=0.2
    )
