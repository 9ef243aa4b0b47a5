"""Bake motions/synth_motions/assets/open_body.npz from Anny's `game_engine` rig.

    pip install anny fast-simplification trimesh rtree scipy
    python tools/bake_open_body.py OUT.npz

Datasets name their body by its hash, so the bundled file is never replaced: a new bake needs a new name.
"""

import sys

import anny
import fast_simplification
import numpy as np
import torch
import trimesh
from scipy.optimize import nnls
from scipy.spatial.transform import Rotation

from synth_core.joints import JOINT, PARENTS
from synth_motions.body import SHAPE_COMPONENTS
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


def sample_adults(model: anny.Anny) -> tuple[np.ndarray, list[dict[str, np.ndarray]]]:
    """Random adults in Anny's rest pose and SMPL's axes: their vertices, and the head of each bone by name."""
    rng = np.random.default_rng(0)
    count = 3 * PEOPLE
    phenotypes = {name: rng.beta(2, 2, count) for name in ("muscle", "weight", "height", "proportions")}
    phenotypes["gender"] = rng.beta(0.5, 0.5, count)
    phenotypes["age"] = 2 / 3 + rng.beta(1, 2, count) / 3  # 2/3 is MakeHuman's grown adult, and 1 its oldest.
    vertices, heads = [], []
    for chunk in np.array_split(np.arange(count), 30):
        output = model(phenotype_kwargs={name: torch.tensor(value[chunk]) for name, value in phenotypes.items()})
        vertices.extend(output["rest_vertices"].numpy() @ ANNY_TO_SMPL.T)
        heads.extend(output["rest_bone_heads"].numpy() @ ANNY_TO_SMPL.T)
    kept = [i for i, person in enumerate(vertices) if SHORTEST_M < np.ptp(person[:, 1]) < TALLEST_M][:PEOPLE]
    return np.array([vertices[i] for i in kept]), [dict(zip(model.bone_labels, heads[i])) for i in kept]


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


def smpl_weights(model: anny.Anny, vertices: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """Anny's skinning weights, gathered onto SMPL's joints: (V, 24)."""
    bone_weights = np.zeros((len(vertices), len(model.bone_labels)))
    rows = np.arange(len(vertices))[:, None]
    np.add.at(bone_weights, (rows, model.vertex_bone_indices.numpy()), model.vertex_bone_weights.numpy())
    weights = np.zeros((len(vertices), len(JOINT)))
    spine = [JOINT[name] for name in ("pelvis", "spine1", "spine2", "spine3")]
    joint_of = {bone: joint for joint, bone in SIDED_BONES.items()} | {"thumb": "wrist"}
    for bone, column in zip(model.bone_labels, bone_weights.T):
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


def bake(out: str) -> None:
    """Build the body model, write it to `out`, and print how well it fits the sampled people."""
    model = anny.Anny(rig="game_engine")
    people, heads = sample_adults(model)
    faces, corners, blend = simplify(people.mean(0), model.faces.numpy())
    weights = smpl_weights(model, people.mean(0), np.mean([smpl_joints(person) for person in heads], axis=0))
    weights = np.einsum("vk,vkj->vj", blend, weights[corners]).clip(0)
    fifth_largest = np.sort(weights, axis=1)[:, -5:-4]
    weights[weights <= np.maximum(fifth_largest, 1e-3)] = 0  # At most four joints move a vertex, as in SMPL.
    weights /= weights.sum(1, keepdims=True)
    posed = [to_t_pose(np.einsum("vk,vkc->vc", blend, v[corners]), h, weights) for v, h in zip(people, heads)]
    vertices, joints = (np.array(part) for part in zip(*posed))

    scores, spread, _ = np.linalg.svd((vertices - vertices.mean(0)).reshape(len(vertices), -1), full_matrices=False)
    betas = scores[:, :SHAPE_COMPONENTS] * np.sqrt(len(vertices))  # of unit variance
    design = np.c_[np.ones(len(vertices)), betas]
    vertex_basis, joint_basis = (np.einsum("nb,nvc->bvc", design, x) / len(vertices) for x in (vertices, joints))
    regressor = fit_regressor(vertex_basis, joint_basis)
    np.savez_compressed(
        out,
        v_template=vertex_basis[0].astype(np.float32),
        shapedirs=vertex_basis[1:].transpose(1, 2, 0).astype(np.float32),
        J_regressor=regressor.astype(np.float32),
        weights=weights.astype(np.float32),
        f=faces.astype(np.uint16),
        kintree_table=np.stack([PARENTS, np.arange(len(PARENTS))]),
    )
    mesh = trimesh.Trimesh(vertex_basis[0], faces, process=False)
    print(f"{len(people)} adults, {len(mesh.vertices)} vertices, {len(faces)} faces, watertight: {mesh.is_watertight}")
    print(f"shape variance kept: {(spread[:SHAPE_COMPONENTS] ** 2).sum() / (spread**2).sum():.4%}")
    print(f"largest joint error: {1000 * np.abs(regressor @ vertices - joints).max():.1f} mm")


if __name__ == "__main__":
    bake(sys.argv[1])
