"""Bake motions/synth_motions/assets/open_body_2.npz from Anny's `game_engine` rig.

    pip install anny fast-simplification trimesh rtree scipy smplx
    python tools/bake_open_body.py OUT.npz

Datasets name their body by its hash, so the bundled file is never replaced: a new bake needs a new name.
"""

import sys
from dataclasses import dataclass, replace

import anny
import fast_simplification
import numpy as np
import torch
import trimesh
from scipy.optimize import nnls
from scipy.spatial.transform import Rotation
from smplx.vertex_ids import vertex_ids

from synth_core.joints import JOINT, PARENTS
from synth_motions.body import BodyModel
from synth_motions.landmark_search import SMPL_FACE_VERTICES, find_landmarks
from synth_motions.rotations import shortest_arc, unit

PEOPLE = 600
SHORTEST_M, TALLEST_M = 1.5, 1.95
TRIANGLES = 13_776  # as many as SMPL has
REGRESSOR_VERTICES = 1500  # A joint is a blend of at most this many of the vertices nearest to it.
ANNY_TO_SMPL = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
PELVIS_AT_M = np.array([0.0, -0.22, 0.03])
# SMPL's T-pose is not quite straight. Its left limbs point about this way, which AMASS poses assume.
LEFT_LIMBS = {
    "hip": [0.09, -1, -0.02],
    "knee": [-0.035, -1, -0.11],
    "shoulder": [1, -0.05, -0.1],
    "elbow": [1, 0.035, 0.0],
}
SIDED_BONES = {
    "hip": "thigh", "knee": "calf", "ankle": "foot", "foot": "ball", "collar": "clavicle",
    "shoulder": "upperarm", "elbow": "lowerarm", "wrist": "hand", "hand": "middle_01",
}  # fmt: skip

# Anny's weight is 0 to 1, which ends at a BMI of about 26. It extrapolates well, so ours goes past that.
WEIGHT_MEAN, WEIGHT_SPREAD = 0.9, 0.38
WOMEN_S_EXTRA_WEIGHT = 0.3  # At one weight, Anny's women have a lower BMI than its men.
DENSITY_KG_M3 = 1000.0
# How people of one height, weight and sex still differ: Anny's local changes, and the spread of each.
LOCAL_SPREADS = {
    "stomach-pregnant-incr": 0.08,
    "measure-hips-circ-incr": 0.12,
    "measure-shoulder-dist-incr": 0.2,
    "measure-upperleg-height-incr": 0.15,
}
# What grows with weight besides: the local change for each unit of Anny's weight above the average, 0.5.
LOCAL_GAINS = {"stomach-pregnant-incr": 0.25, "head-fat-incr": 0.5, "measure-waist-circ-incr": 0.3}
# The betas follow height, BMI, and then these.
TRAITS = ("gender", "muscle", "age", "proportions", *LOCAL_SPREADS)

# A relaxed hand. Each finger's three bones are bent this far from the plane of the palm,
FINGER_BENDS_DEG = {"index": (10, 30, 42), "middle": (12, 36, 50), "ring": (14, 40, 55), "pinky": (16, 42, 58)}
# and lean this far towards the thumb's side, so that the tips close up.
FINGER_LEANS_DEG = {"index": -4, "middle": 0, "ring": 4, "pinky": 9}
# The thumb's bones point this way: towards the knuckles, towards the thumb's side, and out of the palm.
THUMB_DIRECTIONS = ((0.7, 0.5, 0.5), (0.9, 0.15, 0.4), (0.92, 0.0, 0.4))
FINGERS = ("thumb", *FINGER_BENDS_DEG)

# Each keypoint of the left foot is the vertex that lies farthest this way.
LEFT_FOOT_KEYPOINTS = {"BigToe": (-0.3, 0.2, 1), "SmallToe": (1, 0.2, 0.55), "Heel": (0, -0.4, -1)}


@dataclass(frozen=True)
class Adult:
    """One of Anny's people, in its A-pose and SMPL's axes."""

    vertices: np.ndarray  # (V, 3)
    heads: dict[str, np.ndarray]  # where each bone starts, by name
    tails: dict[str, np.ndarray]  # and where it ends
    traits: np.ndarray  # in the order of `TRAITS`


def sample_adults(model: anny.Anny) -> list[Adult]:
    """Random adults of all builds."""
    rng = np.random.default_rng(0)
    count = 3 * PEOPLE
    phenotypes = {name: rng.beta(2, 2, count) for name in ("height", "proportions")}
    phenotypes["muscle"] = rng.beta(8, 8, count)
    phenotypes["gender"] = rng.beta(0.6, 0.6, count)  # from 0 for male to 1 for female
    usual_weights = WEIGHT_MEAN + WOMEN_S_EXTRA_WEIGHT * (phenotypes["gender"] - 0.5)
    phenotypes["weight"] = rng.normal(usual_weights, WEIGHT_SPREAD).clip(0, 2)
    phenotypes["age"] = 2 / 3 + rng.beta(1, 2, count) / 3  # 2/3 is MakeHuman's grown adult, and 1 its oldest.
    changes = {name: rng.normal(0, spread, count) for name, spread in LOCAL_SPREADS.items()}
    for name, gain in LOCAL_GAINS.items():
        changes[name] = changes.get(name, 0) + gain * (phenotypes["weight"] - 0.5)
    traits = np.array([(phenotypes | changes)[name] for name in TRAITS]).T

    adults = []
    for chunk in np.array_split(np.arange(count), 30):
        output = model(
            phenotype_kwargs={name: torch.tensor(value[chunk]) for name, value in phenotypes.items()},
            local_changes_kwargs={name: torch.tensor(value[chunk]) for name, value in changes.items()},
        )
        arrays = [output[f"rest_{key}"].numpy() @ ANNY_TO_SMPL.T for key in ("vertices", "bone_heads", "bone_tails")]
        for vertices, heads, tails, own_traits in zip(*arrays, traits[chunk]):
            if SHORTEST_M < np.ptp(vertices[:, 1]) < TALLEST_M:
                bones = model.bone_labels
                adults.append(Adult(vertices, dict(zip(bones, heads)), dict(zip(bones, tails)), own_traits))
        if len(adults) >= PEOPLE:
            break
    return adults[:PEOPLE]


def anny_weights(model: anny.Anny) -> dict[str, np.ndarray]:
    """Anny's skinning weights (V,), by the bone's name."""
    bones = model.vertex_bone_indices.numpy()
    weights = np.zeros((len(bones), len(model.bone_labels)))
    np.add.at(weights, (np.arange(len(bones))[:, None], bones), model.vertex_bone_weights.numpy())
    return dict(zip(model.bone_labels, weights.T))


def relaxed_directions(finger: str) -> np.ndarray:
    """Where a finger's three bones point (3, 3), in the axes of `THUMB_DIRECTIONS`."""
    if finger == "thumb":
        return unit(np.array(THUMB_DIRECTIONS))
    bends, lean = np.radians(FINGER_BENDS_DEG[finger]), np.radians(FINGER_LEANS_DEG[finger])
    return unit(np.c_[np.cos(bends), np.full(3, np.tan(lean)), np.sin(bends)])


def with_relaxed_hands(adult: Adult, bone_weights: dict[str, np.ndarray]) -> Adult:
    """The adult with fingers together and slightly curled. SMPL has no finger joints, so this is baked in."""
    vertices, heads, tails = adult.vertices.copy(), dict(adult.heads), dict(adult.tails)
    for side, x_sign in (("l", 1), ("r", -1)):
        to_knuckles = unit(heads[f"middle_01_{side}"] - heads[f"hand_{side}"])
        across_knuckles = heads[f"index_01_{side}"] - heads[f"pinky_01_{side}"]
        out_of_palm = x_sign * unit(np.cross(to_knuckles, across_knuckles))
        to_thumb_side = x_sign * np.cross(out_of_palm, to_knuckles)
        palm_axes = np.array([to_knuckles, to_thumb_side, out_of_palm])
        for finger in FINGERS:
            rotation, start = Rotation.identity(), heads[f"{finger}_01_{side}"]
            for number, direction in enumerate(relaxed_directions(finger) @ palm_axes, start=1):
                bone = f"{finger}_{number:02d}_{side}"
                along_bone = adult.tails[bone] - adult.heads[bone]
                rotation = shortest_arc(rotation.apply(along_bone), direction) * rotation
                moved = np.flatnonzero(bone_weights[bone])
                carried = start + rotation.apply(adult.vertices[moved] - adult.heads[bone])
                vertices[moved] += bone_weights[bone][moved, None] * (carried - adult.vertices[moved])
                heads[bone], tails[bone] = start, start + rotation.apply(along_bone)
                start = tails[bone]
    return Adult(vertices, heads, tails, adult.traits)


def smpl_joints(heads: dict[str, np.ndarray]) -> np.ndarray:
    """SMPL's 24 joints (24, 3), placed among the heads of Anny's bones."""

    def between(low: str, high: str, share: float) -> np.ndarray:
        return heads[low] + share * (heads[high] - heads[low])

    joints = {
        "pelvis": between("pelvis", "spine_01", 0.9) * [1, 1, 0] + heads["pelvis"] * [0, 0, 1],
        "spine1": between("spine_02", "spine_03", 0.25),
        "spine2": between("spine_03", "neck_01", 0.18),
        "spine3": between("spine_03", "neck_01", 0.36),
        "neck": heads["neck_01"],
        "head": heads["head"],
    }
    for side in ("left", "right"):
        joints |= {f"{side}_{joint}": heads[f"{bone}_{side[0]}"] for joint, bone in SIDED_BONES.items()}
        joints[f"{side}_collar"] = between(f"clavicle_{side[0]}", f"upperarm_{side[0]}", 0.3)
    return np.array([joints[name] for name in JOINT])


def smpl_weights(bone_weights: dict[str, np.ndarray], vertices: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """Anny's skinning weights, gathered onto SMPL's joints: (V, 24)."""
    weights = np.zeros((len(vertices), len(JOINT)))
    spine = [JOINT[name] for name in ("pelvis", "spine1", "spine2", "spine3")]
    joint_of = {bone: joint for joint, bone in SIDED_BONES.items()} | {"thumb": "wrist"}
    for bone, column in bone_weights.items():
        if bone[-2:] in ("_l", "_r"):
            side = "left" if bone[-1] == "l" else "right"
            weights[:, JOINT[f"{side}_{joint_of.get(bone.partition('_')[0], 'hand')}"]] += column
        elif bone in ("neck_01", "head"):
            weights[:, JOINT[bone.partition("_")[0]]] += column
        else:  # The two spines have their joints at other heights, so the torso is shared out by height.
            for joint, peak in zip(spine, np.eye(4)):
                weights[:, joint] += column * np.interp(vertices[:, 1], joints[spine, 1] + 0.04, peak)
    return weights


def t_pose_rotations(joints: np.ndarray, heads: dict[str, np.ndarray]) -> np.ndarray:
    """(24, 3, 3): from MakeHuman's A-pose to SMPL's T-pose, with elbows that bend forwards and palms down."""
    rotations = [Rotation.identity()] * len(JOINT)
    for side, x_sign in (("left", 1), ("right", -1)):
        at = {name: JOINT[f"{side}_{name}"] for name in SIDED_BONES}
        wanted = {name: unit(np.array(direction) * [x_sign, 1, 1]) for name, direction in LEFT_LIMBS.items()}
        for start, end in (("hip", "knee"), ("knee", "ankle")):
            rotations[at[start]] = shortest_arc(joints[at[end]] - joints[at[start]], wanted[start])
        upper, lower, palm = (unit(joints[at[n]] - joints[PARENTS[at[n]]]) for n in ("elbow", "wrist", "hand"))
        knuckles = heads[f"index_01_{side[0]}"] - heads[f"pinky_01_{side[0]}"]
        for name, along, forwards in (("shoulder", upper, lower), ("wrist", palm, knuckles)):
            targets = [wanted.get(name, wanted["elbow"]), [0, 0, 1]]
            rotations[at[name]] = Rotation.align_vectors(targets, [along, forwards], weights=[np.inf, 1])[0]
        shoulder = rotations[at["shoulder"]]
        rotations[at["elbow"]] = shortest_arc(shoulder.apply(lower), wanted["elbow"]) * shoulder
        rotations[at["hand"]] = rotations[at["wrist"]]
    return np.array([rotation.as_matrix() for rotation in rotations])


def to_t_pose(vertices: np.ndarray, heads: dict[str, np.ndarray], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vertices and joints in the T-pose. Skinning is inverted, so lowered arms have the modelled shoulders."""
    joints = smpl_joints(heads)
    rotations = t_pose_rotations(joints, heads)
    t_joints = np.tile(PELVIS_AT_M, (len(JOINT), 1))
    for joint, parent in list(enumerate(PARENTS))[1:]:
        t_joints[joint] = t_joints[parent] + rotations[parent] @ (joints[joint] - joints[parent])
    back = rotations.swapaxes(1, 2)
    shift = weights @ (joints - np.einsum("jab,jb->ja", back, t_joints))
    blended = (weights @ back.reshape(-1, 9)).reshape(-1, 3, 3)
    return np.linalg.solve(blended, (vertices - shift)[..., None])[..., 0], t_joints


def simplify(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The skin without eyes and tongue, in fewer faces, and each new vertex as a blend of three old ones."""
    whole = trimesh.Trimesh(vertices, faces, process=False)
    skin_faces = faces[np.isin(faces[:, 0], max(trimesh.graph.connected_components(whole.edges), key=len))]
    used, compact = np.unique(skin_faces, return_inverse=True)
    points, new_faces = fast_simplification.simplify(
        vertices[used], compact.reshape(-1, 3), target_count=TRIANGLES, agg=4
    )
    skin = trimesh.Trimesh(vertices * 1000, skin_faces, process=False)  # trimesh's tolerances suit millimetres.
    closest, _, face = trimesh.proximity.closest_point(skin, points * 1000)
    return new_faces, skin_faces[face], trimesh.triangles.points_to_barycentric(skin.triangles[face], closest)


def fit_regressor(vertex_basis: np.ndarray, joint_basis: np.ndarray) -> np.ndarray:
    """Each joint as a convex blend of the skin around it, for the mean shape and every component."""
    regressor = np.zeros((len(JOINT), vertex_basis.shape[1]))
    for joint in range(len(JOINT)):
        near = np.linalg.norm(vertex_basis[0] - joint_basis[0, joint], axis=1).argsort()[:REGRESSOR_VERTICES]
        rows = (vertex_basis[:, near] - joint_basis[:, joint, None]).transpose(0, 2, 1).reshape(-1, len(near))
        # The blend's offsets from the joint should cancel, and its weights should sum to 1.
        equations = np.vstack([rows, np.ones(len(near))])
        targets = np.r_[np.zeros(len(rows)), 1]
        blend = nnls(equations, targets, maxiter=100_000)[0]
        regressor[joint, near] = blend / blend.sum()
    return regressor


def body_mass_index(vertices: np.ndarray, faces: np.ndarray) -> float:
    """In kg/m², from a closed mesh's volume and height."""
    volume_m3 = np.linalg.det(vertices[faces]).sum() / 6
    return DENSITY_KG_M3 * volume_m3 / np.ptp(vertices[:, 1]) ** 2


def betas_of(traits: np.ndarray) -> np.ndarray:
    """Each person's betas (N, 10), of unit variance: what each of the `traits` (N, 10) adds to those before it.

    Principal components would also hold the ways in which traits interact, which add up to broken shapes at the
    corners of the betas' range.
    """
    orthonormal, triangle = np.linalg.qr(traits - traits.mean(0))
    return orthonormal * np.sign(np.diag(triangle)) * np.sqrt(len(traits))  # A beta rises with its trait.


def finger_tips(adult: Adult, bone_weights: dict[str, np.ndarray]) -> dict[int, int]:
    """The vertex at the tip of each finger, by the number that smplx expects it to have."""
    tips = {}
    for side in "lr":
        for finger in FINGERS:
            bone = f"{finger}_03_{side}"
            on_bone = np.flatnonzero(bone_weights[bone] > 0.5)
            reach = adult.vertices[on_bone] @ (adult.tails[bone] - adult.heads[bone])
            tips[vertex_ids["smplh"][side + finger]] = on_bone[reach.argmax()]
    return tips


def face_and_foot_keypoints(body: BodyModel) -> dict[int, int]:
    """The vertex at each keypoint of the face and feet, by the number that smplx expects it to have."""
    landmarks = find_landmarks(body)
    keypoints = {}
    for name, number in SMPL_FACE_VERTICES.items():
        keypoints[number] = np.linalg.norm(body.template - landmarks[name] @ body.template, axis=1).argmin()
    for side, x_sign in (("left", 1), ("right", -1)):
        on_foot = np.flatnonzero(np.isin(body.parts, [JOINT[f"{side}_ankle"], JOINT[f"{side}_foot"]]))
        for name, direction in LEFT_FOOT_KEYPOINTS.items():
            reach = body.template[on_foot] @ (np.array(direction) * [x_sign, 1, 1])
            keypoints[vertex_ids["smplh"][side[0].upper() + name]] = on_foot[reach.argmax()]
    return keypoints


def vertex_order(count: int, keypoints: dict[int, int]) -> np.ndarray:
    """The old number of each vertex, once the keypoints have their wanted numbers. The rest keep their order."""
    order = np.full(count, -1)
    order[list(keypoints)] = list(keypoints.values())
    order[order < 0] = np.setdiff1d(np.arange(count), list(keypoints.values()))
    return order


def bake(out: str) -> None:
    """Build the body model, write it to `out`, and print how well it fits the sampled people."""
    model = anny.Anny(rig="game_engine", local_changes="default", extrapolate_phenotypes=True, skinning_method="lbs")
    bone_weights = anny_weights(model)
    adults = [with_relaxed_hands(adult, bone_weights) for adult in sample_adults(model)]
    mean_vertices = np.mean([adult.vertices for adult in adults], axis=0)
    faces, corners, blend = simplify(mean_vertices, model.faces.numpy())

    def simplified(values: np.ndarray) -> np.ndarray:
        return np.einsum("vk,vk...->v...", blend, values[corners])

    mean_joints = np.mean([smpl_joints(adult.heads) for adult in adults], axis=0)
    weights = simplified(smpl_weights(bone_weights, mean_vertices, mean_joints)).clip(0)
    fifth_largest = np.sort(weights, axis=1)[:, -5:-4]
    weights[weights <= np.maximum(fifth_largest, 1e-3)] = 0  # At most four joints move a vertex, as in SMPL.
    weights /= weights.sum(1, keepdims=True)
    adults = [replace(adult, vertices=simplified(adult.vertices)) for adult in adults]
    posed = [to_t_pose(adult.vertices, adult.heads, weights) for adult in adults]
    vertices, joints = (np.array(part) for part in zip(*posed))

    heights_m = np.ptp(vertices[..., 1], axis=1)
    mass_indices = [body_mass_index(person, faces) for person in vertices]
    betas = betas_of(np.c_[heights_m, mass_indices, [adult.traits for adult in adults]])
    design = np.c_[np.ones(len(vertices)), betas]
    vertex_basis, joint_basis = (np.tensordot(design, x, (0, 0)) / len(vertices) for x in (vertices, joints))
    regressor = fit_regressor(vertex_basis, joint_basis)
    body = BodyModel(out, vertex_basis[0], vertex_basis[1:].transpose(1, 2, 0), None, regressor, weights, faces)

    tips = finger_tips(adults[0], {bone: simplified(column) for bone, column in bone_weights.items()})
    order = vertex_order(len(body.template), tips | face_and_foot_keypoints(body))
    np.savez_compressed(
        out,
        v_template=body.template[order].astype(np.float32),
        shapedirs=body.shape_directions[order].astype(np.float32),
        J_regressor=regressor[:, order].astype(np.float32),
        weights=weights[order].astype(np.float32),
        f=np.argsort(order)[faces].astype(np.uint16),
        kintree_table=np.stack([PARENTS, np.arange(len(PARENTS))]),
    )
    mesh = trimesh.Trimesh(body.template, faces, process=False)
    print(f"{len(adults)} adults, {len(mesh.vertices)} vertices, {len(faces)} faces, watertight: {mesh.is_watertight}")
    print(f"shape variance kept: {(vertex_basis[1:] ** 2).sum() / vertices.var(0).sum():.4%}")
    print(
        f"largest joint error for a unit of beta: {1000 * np.abs(regressor @ vertex_basis - joint_basis).max():.1f} mm"
    )


if __name__ == "__main__":
    bake(sys.argv[1])
