"""A stored clip's geometry, as the renderer's own types."""

from dataclasses import asdict
from typing import Any

import numpy as np

from synth_core.clip import SCENE_FIELDS, Clip
from synth_core.errors import SynthError
from synth_motions.animation import Animation
from synth_motions.body import BodyModel, smpl_to_poses
from synth_renderers.boxes import boxes_from_table
from synth_renderers.cameras import Camera, Views
from synth_renderers.garments.swing import swing_of
from synth_renderers.outfit import Cut, Outfit
from synth_renderers.scene import Mesh, Person, Scene
from synth_renderers.trajectory import Trajectory, inverted

CAMERA_FIELDS = ("K", "T_camera_world", "distortion")
GEOMETRY_FIELDS = (
    *CAMERA_FIELDS,
    *SCENE_FIELDS,
    *("t_us", "betas", "pose", "transl", "others_betas", "others_pose", "others_transl"),
)
_OUTFIT_SHAPE = ("seed", "sleeve", "trouser", "hair_length")
_RECTIFIED_TOLERANCE = 1e-4


def views_of_clip(clip: Clip) -> Views:
    """A clip's camera at its label times."""
    zoom = clip.K[:, 0, 0].astype(float) / clip.K[0, 0, 0]
    return Views(clip.width, clip.height, clip.lens(0), zoom, clip.T_camera_world.astype(float))


def geometry_to_store(scene: Scene) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The fields and the `params` that `scene_of_clip` needs, beside the bodies and the camera."""
    t_s, meshes = scene.t_us / 1e6, scene.meshes
    fields, params = {"boxes": scene.boxes}, {}
    if any(person.outfit.cut for person in scene.people):
        fields["cloth_swing"] = np.array([swing_of(person)(t_s) for person in scene.people], np.float32)
        params["outfits"] = [
            {name: getattr(person.outfit, name) for name in _OUTFIT_SHAPE}
            | {"cut": person.outfit.cut and asdict(person.outfit.cut)}
            for person in scene.people
        ]
    if meshes:
        fields["mesh_vertices"] = np.concatenate([mesh.vertices for mesh in meshes], dtype=np.float32)
        fields["mesh_faces"] = np.concatenate([mesh.faces for mesh in meshes], dtype=np.int32)
        fields["mesh_sizes"] = np.array([(len(mesh.vertices), len(mesh.faces)) for mesh in meshes], np.int32)
        fields["T_world_mesh"] = np.array([mesh.trajectory.matrices(t_s) for mesh in meshes], np.float32)
    return fields, params


def _stored_outfit(clip: Clip, person: int) -> Outfit:
    if "outfits" not in clip.params:
        return Outfit()
    values = clip.params["outfits"][person]
    return Outfit(**values | {"cut": values["cut"] and Cut(**values["cut"])})


def _stored_meshes(clip: Clip) -> list[Mesh]:
    if clip.mesh_sizes is None:
        return []
    vertex_ends, face_ends = clip.mesh_sizes.cumsum(0).T
    shapes = zip(np.split(clip.mesh_vertices, vertex_ends), np.split(clip.mesh_faces, face_ends))
    paths = [Trajectory.from_matrices(poses, clip.t_us / 1e6) for poses in clip.T_world_mesh]
    return [Mesh(vertices, faces, trajectory=path) for (vertices, faces), path in zip(shapes, paths)]


def scene_of_clip(clip: Clip, model: BodyModel) -> Scene:
    """A scene with a clip's people, clothes, props and camera, exact at its label times. It has none of its looks."""
    t_s, views, people = clip.t_us / 1e6, views_of_clip(clip), []
    for person in range(clip.people):
        betas, pose, transl = (clip.of_person(person, name) for name in ("betas", "pose", "transl"))
        body = model.shaped(betas)
        animation = Animation.from_poses(t_s, smpl_to_poses(body, pose, transl))
        swing = None if clip.cloth_swing is None else clip.cloth_swing[person].astype(float)
        people.append(Person(body, animation, _stored_outfit(clip, person), swing))
    trajectory = Trajectory.from_matrices(inverted(views.T_camera_world), t_s)
    camera = Camera(clip.width, clip.height, views.lens, trajectory, zoom=views.zoom)
    room, *props = boxes_from_table(clip.boxes)
    return Scene(people, [camera], room, props, _stored_meshes(clip), t_us=clip.t_us)


def disparity(left: Clip, right: Clip) -> np.ndarray:
    """The disparity (F, H, W) of a rectified pair on the left view's grid: a point at x there is at x - d on the right.

    Both need their camera fields, and the left one its `depth`.
    """
    left, right = left.numpy(), right.numpy()
    if left.depth is None or any(clip[name] is None for clip in (left, right) for name in CAMERA_FIELDS):
        raise SynthError("Disparity needs both cameras, and the left view's depth. Generate with clip.depth=true.")
    T_right_left = right.T_camera_world.astype(float) @ inverted(left.T_camera_world.astype(float))
    baselines_m = -T_right_left[:, 0, 3].copy()
    T_right_left[:, 0, 3] = 0
    is_parallel = np.allclose(T_right_left, np.eye(4), rtol=0, atol=_RECTIFIED_TOLERANCE) and (baselines_m > 0).all()
    if not (is_parallel and np.allclose(left.K, right.K) and left.lens(0).is_pinhole and right.lens(0).is_pinhole):
        raise SynthError(
            "Disparity needs a left and a right view of one clip, side by side, with equal intrinsics and no "
            "distortion, as camera.rig=stereo gives. For any other pair, reproject the depth."
        )
    return (left.K[:, 0, 0] * baselines_m).astype(np.float32)[:, None, None] / left.depth
