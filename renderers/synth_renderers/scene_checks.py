"""Refusing a scene that cannot be filmed."""

import numpy as np
from scipy.spatial.transform import Rotation

from synth_core.errors import SynthError
from synth_renderers.cameras import Camera
from synth_renderers.lens_tables import check_lens
from synth_renderers.scene import Mesh, Scene

MOST_PEOPLE, MOST_MESHES = 16, 64
_IMAGE_SIDES_PX = (16, 4096)
_FARTHEST_VERTEX_M = 200


def _check_camera(scene: Scene, camera: Camera, name: str) -> None:
    least_px, most_px = _IMAGE_SIDES_PX
    if not all(least_px <= side <= most_px for side in (camera.width, camera.height)):
        raise SynthError(
            f"{name} is {camera.width}x{camera.height}, and each side must be from {least_px} to {most_px}."
        )
    check_lens(camera.lens, camera.width, camera.height, name)
    if camera.lens.fisheye and camera.zoom is not None:
        raise SynthError(f"{name} has a fisheye lens, which cannot zoom.")
    positions, room = camera.trajectory.positions_at(scene.t_us / 1e6), scene.room
    in_room = Rotation.from_euler("y", -room.heading_rad).apply(positions - room.centre_m)
    if (outside := (np.abs(in_room) >= np.divide(room.size_m, 2)).any(1)).any():
        raise SynthError(
            f"{name} is at {positions[outside][0].round(2)}, which is under the floor or outside the room. y is up."
        )


def _check_mesh(mesh: Mesh, name: str) -> None:
    vertices, faces = np.asarray(mesh.vertices), np.asarray(mesh.faces)
    if vertices.shape[1:] != (3,) or not (np.abs(vertices) < _FARTHEST_VERTEX_M).all():
        raise SynthError(
            f"{name} needs finite vertices (V, 3), in metres and within {_FARTHEST_VERTEX_M} of its origin."
        )
    if faces.shape[1:] != (3,) or not faces.size or not 0 <= faces.min() <= faces.max() < len(vertices):
        raise SynthError(f"{name} needs faces (T, 3) that number its vertices from 0.")


def check_scene(scene: Scene) -> None:
    """Raise, naming the cause, if a scene cannot be filmed."""
    steps_us = np.diff(scene.t_us)
    if len(scene.t_us) < 2 or scene.t_us[0] != 0 or steps_us.min() < 1 or np.ptp(steps_us) > 1:
        raise SynthError("A scene's t_us must be two or more times in microseconds, evenly spaced from 0.")
    if len(scene.people) > MOST_PEOPLE or len(scene.meshes) > MOST_MESHES:
        raise SynthError(f"The limits are {MOST_PEOPLE} people and {MOST_MESHES} meshes in a scene.")
    if len({person.body.model.digest for person in scene.people}) > 1:
        raise SynthError("All the people of a scene must share one body model.")
    if abs(scene.room.centre_m[1] - scene.room.size_m[1] / 2) > 1e-4:
        raise SynthError("The room's bottom is the floor, so its centre must be half its height above y = 0.")
    if not 0 <= scene.floor_gloss <= 1 or not scene.lighting.shadow_softness >= 0:
        raise SynthError("A scene's floor_gloss must be from 0 to 1, and its shadow_softness 0 or more.")
    if scene.room.glow is not None:
        raise SynthError("Only props can glow. For walls that shine by themselves, give the scene a backdrop.")
    for number, camera in enumerate(scene.cameras):
        _check_camera(scene, camera, f"Camera {number}")
    for number, mesh in enumerate(scene.meshes):
        _check_mesh(mesh, f"Mesh {number}")
