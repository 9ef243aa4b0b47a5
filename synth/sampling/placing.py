"""Keeping people out of the cameras, and out of each other."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from synth.sampling.action import Action
from synth_core.draws import Draws
from synth_renderers.cameras import Camera
from synth_renderers.scene import Person

_GAP_M = 0.15  # between flesh and anything else, which covers the motion between an action's moments
_STEP_M = 0.1
_GAP_TO_CAMERAS_M = 0.5
_DEPTH_SHARES = (0.55, 1.7)  # of the main person's distance
_SPREAD_M_PER_TRY = 0.03


def _shifted(action: Action, shift_m: np.ndarray) -> Action:
    return Action(action.t_s, action.joints + shift_m, action.facing_deg)


def _level(direction: np.ndarray) -> np.ndarray:
    """A unit vector along the floor."""
    level = direction * [1, 0, 1] + [1e-6, 0, 0]  # The nudge settles a look straight down.
    return level / np.linalg.norm(level)


def clear_of_cameras(person: Person, action: Action, cameras: Sequence[Camera]) -> tuple[Person, Action]:
    """The person, moved along the first camera's line of sight as far as it takes not to run into any."""
    paths = [camera.trajectory.positions_at(action.t_s) for camera in cameras]
    if min(map(action.gap_to_path_m, paths)) >= _GAP_M:
        return person, action
    forward = _level(cameras[0].trajectory.matrices(np.zeros(1))[0, :3, 2])
    for steps in itertools.count(1):
        shift_m = steps * _STEP_M * forward
        if min(map(_shifted(action, shift_m).gap_to_path_m, paths)) >= _GAP_M:
            break
    return person.moved(shift_m[0], shift_m[2]), _shifted(action, shift_m)


def place_other(
    person: Person, placed: Sequence[Action], camera: Camera, reach: np.ndarray, draws: Draws
) -> tuple[Person, Action]:
    """Put a further person where the first camera starts to look, or as near to that as there is room."""
    main, views, rng = placed[0], camera.views(np.zeros(1)), draws.generator("place")
    action, cameras_on_floor = Action.trace(person, main.t_s[-1]), KDTree(reach[:, ::2])
    origin = views.positions[0] * [1, 0, 1]
    main_distance_m = np.linalg.norm(main.pelvis.mean(0) * [1, 0, 1] - origin)
    for tries in itertools.count():
        pixel = np.array([rng.uniform(0.05, 0.95) * camera.width, camera.height / 2])
        direction = _level(camera.lens.to_rays(pixel) @ views.T_camera_world[0, :3, :3])
        shift_m = origin + direction * main_distance_m * rng.uniform(*_DEPTH_SHARES)
        shift_m[::2] += rng.normal(0, tries * _SPREAD_M_PER_TRY, 2)
        moved = _shifted(action, shift_m)
        to_cameras_m = cameras_on_floor.query(moved.joints[..., ::2], distance_upper_bound=_GAP_TO_CAMERAS_M)[0]
        if np.isinf(to_cameras_m).all() and all(moved.gap_to_person_m(other) >= _GAP_M for other in placed):
            break
    x_m, z_m = draws.note("place_m", shift_m[::2].tolist())
    return person.moved(x_m, z_m), moved
