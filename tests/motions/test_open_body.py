"""The default open body's builds, hands and vertex numbers."""

import itertools

import numpy as np
import pytest
import smplx
import torch
import trimesh
from scipy.spatial import KDTree
from smplx.joint_names import JOINT_NAMES as SMPLX_NAMES

from synth import SynthError
from synth.config import BodyConfig
from synth_core.joints import JOINT, MIRRORED
from synth_motions.body_files import FIRST_OPEN_BODY, load_body_model, open_body_name, write_smpl_pickle

MODEL = load_body_model()
FINGERS = ("thumb", "index", "middle", "ring", "pinky")


def mesh_of(betas):
    return trimesh.Trimesh(MODEL.shaped(betas).vertices, MODEL.faces, process=False)


def height_and_bmi(betas):
    vertices = MODEL.shaped(betas).vertices
    a, b, c = vertices[MODEL.faces].swapaxes(0, 1)
    height_m, litres = np.ptp(vertices[:, 1]), 1000 * (a * np.cross(b, c)).sum() / 6
    return height_m, litres / height_m**2


def test_the_bundled_bodies_never_change():
    assert open_body_name("13874860cda62395a70ead8d10f6ca80ecc089a15537bc4a85ef04ca00d31e17") == "synth-open-body-1"
    assert (
        open_body_name("c97add243592bd7b12d03f356fd161435c408e3036f7d3ba37f71eb9435c5a9b")
        == "synth-open-body-2"
        == MODEL.name
    )
    assert open_body_name("0" * 64) is None
    with pytest.raises(SynthError, match=FIRST_OPEN_BODY):
        load_body_model("synth-open-body-0")


def test_people_come_in_all_builds():
    betas = np.random.default_rng(1).standard_normal((300, 10)).clip(-2, 2) * BodyConfig().shape_sigma
    heights_m, bmis = np.transpose([height_and_bmi(own) for own in betas])
    assert (bmis > 28).mean() >= 0.15 and (bmis < 21).mean() >= 0.1
    assert (heights_m < 1.6).mean() > 0.05 and (heights_m > 1.9).mean() > 0.05


def test_the_corners_of_the_betas_range_are_whole_symmetric_people():
    corners = np.array(list(itertools.product((-2.0, 2.0), repeat=10)))
    mean_normals = mesh_of(np.zeros(10)).face_normals
    mirror_distances_m, mirror_vertices = KDTree(MODEL.template).query(MODEL.template * [-1, 1, 1])
    is_paired = mirror_distances_m < 5e-4
    assert is_paired.mean() > 0.5
    for betas in np.random.default_rng(0).permutation(corners)[:32]:
        mesh, joints, (height_m, bmi) = mesh_of(betas), MODEL.shaped(betas).joints, height_and_bmi(betas)
        is_folded_over = (mesh.face_normals * mean_normals).sum(1) < 0
        assert 1.4 < height_m < 2.1 and 16 < bmi < 36 and mesh.area_faces[is_folded_over].sum() < 0.003 * mesh.area
        mirrored = mesh.vertices[mirror_vertices] * [-1, 1, 1]
        np.testing.assert_allclose(mirrored[is_paired], mesh.vertices[is_paired], atol=0.005)
        np.testing.assert_allclose(joints[MIRRORED] * [-1, 1, 1], joints, atol=0.005)


@pytest.fixture(scope="module")
def smplx_points(tmp_path_factory):
    """smplx's own keypoints of the mean body at rest, by its own names for them."""
    write_smpl_pickle(MODEL, file := tmp_path_factory.mktemp("body") / "body.pkl")
    with torch.no_grad():
        points = smplx.SMPL(str(file), num_betas=10)().joints[0].numpy()
    first = SMPLX_NAMES.index("nose")
    return dict(zip(SMPLX_NAMES[first : first + 21], points[24:], strict=True))


@pytest.mark.parametrize(("side", "x_sign"), [("left", 1), ("right", -1)])
def test_smplx_s_keypoints_land_where_they_belong(smplx_points, side, x_sign):
    def point(name):
        return smplx_points[f"{side}_{name}"] * [x_sign, 1, 1]

    # Read off a drawing of the first open body's head, which is much the same.
    face = [smplx_points["nose"], point("eye"), point("ear")]
    np.testing.assert_allclose(face, [[0, 0.373, 0.19], [0.032, 0.406, 0.16], [0.08, 0.386, 0.07]], atol=0.01)

    foot = MODEL.template[np.isin(MODEL.parts, [JOINT["left_ankle"], JOINT["left_foot"]])]
    (_, sole, back), (outside, _, front) = foot.min(0), foot.max(0)
    big_toe, small_toe, heel = point("big_toe"), point("small_toe"), point("heel")
    assert max(big_toe[1], small_toe[1], heel[1]) < sole + 0.035 and heel[2] < back + 0.01
    assert big_toe[2] > front - 0.01 and big_toe[0] < outside - 0.06
    assert small_toe[2] > front - 0.06 and small_toe[0] > outside - 0.01

    tips = np.array([point(finger) for finger in FINGERS])
    knuckle = MODEL.shaped(np.zeros(10)).joints[JOINT["left_hand"]]
    assert (np.diff(tips[:, 2]) < 0).all(), "from the thumb in front to the little finger behind"
    assert tips[2, 0] > MODEL.template[:, 0].max() - 0.005 and (tips[:, 0] > knuckle[0]).all()
    assert (np.diff(tips[1:, 2]) > -0.025).all(), "the fingers are together"
    assert (tips[:, 1] < knuckle[1] - 0.03).all() and (tips[:, 1] > knuckle[1] - 0.08).all(), "and slightly curled"
