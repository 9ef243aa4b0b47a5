"""The geometry of the patches that guide `eventhpe-guided`, against pictures drawn by OpenCV and exact rotations."""

import cv2
import numpy as np
import pytest
import roma
import torch

from synth_core.joints import JOINT
from synth_motions.body_files import load_body_model
from synth_training.layers.body import BodyLayer, Pose, from_6d
from synth_training.models.eventhpe.parts import as_deltas
from synth_training.models.eventhpe.patch_guide import PatchGuide

SIDE_PX = 256
K = torch.tensor([[300.0, 0, 127.5], [0, 300, 127.5], [0, 0, 1]])


@pytest.fixture(scope="module")
def body():
    return BodyLayer(load_body_model())


def random_pose(seed):
    turns_rad = 0.25 * torch.randn(1, 1, 24, 3, generator=torch.manual_seed(seed))
    turns_rad[..., 0, :] = torch.tensor([0, 0, 1.3 * seed])  # rolled in the image
    return Pose(torch.zeros(1, 10), roma.rotvec_to_rotmat(turns_rad), torch.tensor([[[0.0, 0, 3]]]))


@pytest.mark.parametrize("seed", range(4))
def test_a_bone_lies_along_the_middle_of_its_patch_and_flow_turns_with_it(body, seed):
    pose = random_pose(seed)
    ends = body.skeleton(pose).joints[0, 0, [JOINT["left_elbow"], JOINT["left_wrist"]]].numpy()
    elbow_px, wrist_px = cv2.projectPoints(ends, np.zeros(3), np.zeros(3), K.numpy(), None)[0][:, 0]
    forearm = np.zeros((SIDE_PX, SIDE_PX), np.uint8)
    cv2.line(forearm, elbow_px.round().astype(int), wrist_px.round().astype(int), 1, thickness=8)
    along = (wrist_px - elbow_px) / np.linalg.norm(wrist_px - elbow_px)
    flow = torch.from_numpy(along)[None, :, None, None].expand(1, 2, SIDE_PX, SIDE_PX)
    maps = torch.cat([torch.from_numpy(forearm)[None, None], flow], 1)

    (parts, _), _ = PatchGuide(3, 8, has_flow=True).read(body, [pose], K[None], maps, flow)
    patch = parts.patches[0, JOINT["left_elbow"]].reshape(8, 12, 3)
    assert patch[2:5, 5:7, 0].min() > 0.9
    assert patch[:, :4, 0].max() == patch[:, 8:, 0].max() == patch[-1, :, 0].max() == 0
    np.testing.assert_allclose(patch[..., 1:].flatten(0, 1), [[1, 0]] * 96, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_each_part_turns_in_the_cameras_frame_as_it_was_told_whatever_its_parent_does(body, seed):
    pose = random_pose(seed)
    before = body.skeleton(pose).R_camera_part[:, 0]
    turns_rad = 0.01 * torch.randn(1, 24, 3)
    changes = from_6d(as_deltas(before, turns_rad, torch.zeros(1, 3))[:, 3:])
    after = body.skeleton(pose._replace(rotations=changes[:, None] @ pose.rotations)).R_camera_part[:, 0]
    torch.testing.assert_close(roma.rotmat_to_rotvec(after @ before.mT), turns_rad, atol=1.5e-3, rtol=0)
