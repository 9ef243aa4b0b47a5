"""Drawing all of a scene's cameras, as keyframes."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from synth.camera_config import FASTEST_CAMERA, OtherCamera
from synth.config import Config
from synth.plugins import Plugins
from synth.sampling.action import Action
from synth.sampling.framing import ZOOM_RANGE, draw_move, panned_away, path_names, shaken
from synth.sampling.lenses import calibrated_lens, half_view_rad, simple_lens
from synth.sampling.moves import FixedPath, Move
from synth.sampling.rigs import sensor_of, size_of
from synth_core.draws import Draws
from synth_core.errors import SynthError
from synth_core.projection import Lens
from synth_core.settings import bounds
from synth_emulators.config import draw_sensor
from synth_renderers.camera_files import LOWEST_CAMERA_M, RecordedPath, read_camera_path
from synth_renderers.cameras import Camera, Views
from synth_renderers.scene import Person, label_times_us
from synth_renderers.trajectory import Trajectory, about_vertical, inverted

_FIRST_CAMERA = OtherCamera()  # With nothing set, one is just like the first.
_KEY_RATE_HZ = 240  # A cubic through these keys follows the fastest shake.
_KEY_MARGIN_S = 0.06  # The longest exposure reaches this far outside the clip.
_MOST_FRAMED_BASELINE_M = 0.5
_REACH_HZ, _MOST_REACH_STEPS, _MOST_REACH_MOMENTS = 20, 4000, 40
# Where a person near the origin can be.
_STAGE_POINTS = np.mgrid[-1:1:9j, 0:2:9j, -1:1:9j].reshape(3, -1).T


@dataclass(frozen=True)
class DrawnCameras:
    """A clip's cameras, and where they get to at any speed. The room goes by that, so the speed changes no more."""

    cameras: list[Camera]
    reach: np.ndarray  # (P, 3); the first point is where the first camera starts


def _key_times_s(label_s: np.ndarray) -> np.ndarray:
    """Even times that include the label times, so that those poses are exact."""
    per_label = math.ceil(_KEY_RATE_HZ * label_s[1] - 1e-3)
    inside = np.interp(np.arange((len(label_s) - 1) * per_label + 1) / per_label, np.arange(len(label_s)), label_s)
    margin = inside[1] * np.arange(1, math.ceil(_KEY_MARGIN_S / inside[1]) + 1)
    return np.concatenate([-margin[::-1], inside, inside[-1] + margin])


def _mounted(T_world_first: np.ndarray, other: OtherCamera) -> np.ndarray:
    """The poses (N, 4, 4) of a rig's other camera."""
    T_camera_first = np.eye(4) if other.T_camera_first is None else np.array(other.T_camera_first)
    return about_vertical(other.around_deg) @ T_world_first @ inverted(T_camera_first)


class CameraSampler:
    """Draws the cameras of a config whose rig is spelled out. A bad camera file is refused when this is built."""

    def __init__(self, config: Config, plugins: Plugins) -> None:
        self._config, self._own_path = config, plugins.camera_path
        camera, clip = config.camera, config.clip
        self._key_s = _key_times_s(label_times_us(clip.frames, clip.fps) / 1e6)
        self._recorded = None
        if camera.file and self._own_path:
            raise SynthError("Give camera.file or a camera_path from Python, and not both.")
        if camera.file:
            needed_s = clip.duration_s * bounds(camera.speed)[1]
            self._recorded = read_camera_path(Path(camera.file).expanduser(), needed_s, camera.up_axis)
            self._check_recorded(self._recorded, needed_s)

    def _check_recorded(self, path: RecordedPath, needed_s: float) -> None:
        camera, clip = self._config.camera, self._config.clip
        t_s = np.linspace(0, needed_s, 200)
        poses = path.poses(t_s, t_s)
        if any(_mounted(poses, other)[:, 1, 3].min() < LOWEST_CAMERA_M for other in camera.others):
            raise SynthError(f"Along {camera.file}, one of the rig's other cameras would be under the floor.")
        widest = calibrated_lens(camera) or simple_lens(clip.width, clip.height, bounds(camera.fov_deg)[1], 0)
        views = Views(clip.width, clip.height, widest, np.ones(len(t_s)), inverted(poses))
        if bounds(self._config.scene.people)[1] > 0 and not views.in_image(views.to_camera(_STAGE_POINTS)).any():
            raise SynthError(
                f"The camera of {camera.file} never sees the person, who is about the origin. "
                "A pose is the camera's in the world, with x right, y down and z forward."
            )

    def _draw_lens(self, draws: Draws, other: OtherCamera = _FIRST_CAMERA) -> Lens:
        camera = self._config.camera
        return (
            calibrated_lens(other)
            or calibrated_lens(camera)
            or simple_lens(
                *size_of(self._config, other),
                draws.uniform("fov_deg", camera.fov_deg),
                draws.uniform("distortion", camera.distortion),
            )
        )

    def _own_move(self, draws: Draws, person: Person) -> Move:
        assert self._own_path is not None
        poses = self._own_path(self._key_s, person.animation.positions_at(self._key_s), draws.generator("path"))
        try:
            trajectory = Trajectory.from_matrices(poses, self._key_s)
        except (SynthError, ValueError, TypeError) as error:
            raise SynthError(f"camera_path must give a pose for each time. {error}") from None
        if trajectory.positions[:, 1].min() < LOWEST_CAMERA_M:
            raise SynthError(f"camera_path must stay {LOWEST_CAMERA_M} m above the floor. y is up.")
        return Move(FixedPath(trajectory.matrices))

    def _draw_move(self, draws: Draws, person: Person, action: Action, framing: str, lens: Lens) -> Move:
        camera, clip = self._config.camera, self._config.clip
        given = "file" if self._recorded else "custom" if self._own_path else None
        name = draws.note("path", given) if given else draws.choice("path", path_names(camera, framing))
        shake = draws.note("shake", max(draws.uniform("shake", camera.shake), float(name == "handheld")))
        if given:
            move = Move(self._recorded) if self._recorded else self._own_move(draws, person)
        else:
            longest_zoom = math.sqrt(ZOOM_RANGE) if name == "zoom" else 1.0
            half_view = half_view_rad(lens, clip.width, clip.height, clip.blank_columns, longest_zoom)
            offsets_m = [np.array(other.T_camera_first)[:3, 3] for other in camera.others if other.T_camera_first]
            baseline_m = min(max((math.hypot(*offset) for offset in offsets_m), default=0.0), _MOST_FRAMED_BASELINE_M)
            move = draw_move(name, framing, camera, draws, person, action, half_view, shake, baseline_m)
        move = replace(shaken(move, draws, shake), speed=draws.uniform("speed", camera.speed))
        if given or framing == "inside":
            return move
        return panned_away(move, Views(clip.width, clip.height, lens, np.ones(1), np.eye(4)[None]), action, framing)

    def _reach(self, move: Move) -> np.ndarray:
        clip_s, others = self._config.clip.duration_s, self._config.camera.others
        farthest_s = FASTEST_CAMERA * clip_s
        own_s = np.linspace(0, farthest_s, min(_MOST_REACH_STEPS, 2 + int(_REACH_HZ * farthest_s)))
        t_s = np.linspace(0, clip_s, min(_MOST_REACH_MOMENTS, 3 + int(2 * clip_s)))
        if self._own_path:
            t_s, own_s = self._key_s[self._key_s >= 0], own_s[:1]
        grid = np.repeat(t_s, len(own_s)), np.tile(own_s, len(t_s))
        poses = [move.path.poses(*grid)]
        if others:
            T_world_first = move.poses(*grid)
            poses += [_mounted(T_world_first, other) for other in others]
        return np.concatenate([each[:, :3, 3] for each in poses])

    def draw(self, draws: dict[str, Draws], person: Person, action: Action, framing: str) -> DrawnCameras:
        """The cameras that film this person. It draws from the aspects `camera`, `sensor` and `mask`."""
        config, others = self._config, self._config.camera.others
        move = self._draw_move(draws["camera"], person, action, framing, self._draw_lens(draws["camera"]))
        reach, T_world_first = self._reach(move), move.poses(self._key_s)
        poses = [T_world_first, *(_mounted(T_world_first, other) for other in others)]
        lowest_m = min(reach[:, 1].min(), *(each[:, 1, 3].min() for each in poses))
        if others and not self._recorded and lowest_m < LOWEST_CAMERA_M:  # A wide rig is lifted as one.
            reach[:, 1] += LOWEST_CAMERA_M - lowest_m
            for each in poses:
                each[:, 1, 3] += LOWEST_CAMERA_M - lowest_m

        zoom = None if move.log_zoom is None else np.exp(move.log_zoom(self._key_s * move.speed))
        exposure_s = draws["camera"].uniform("exposure_ms", config.render.exposure_ms) / 1000
        lens_draws = draws["camera"]  # The cameras of a rig have the same optics.
        cameras = []
        for view, (other, T_world_camera) in enumerate(zip((_FIRST_CAMERA, *others), poses)):
            sensor_draws, mask_draws = (
                draws[aspect].branch(view) if view else draws[aspect] for aspect in ("sensor", "mask")
            )
            damage = {key: mask_draws.uniform(key, span) for key, span in config.mask}
            camera = Camera(
                *size_of(config, other),
                lens=self._draw_lens(draws["camera"], other),
                trajectory=Trajectory.from_matrices(T_world_camera, self._key_s),
                sensor=draw_sensor(sensor_of(config, other), sensor_draws),
                zoom=None if other.intrinsics else zoom,
                exposure_s=exposure_s,
                aperture=config.render.aperture,
                blank_columns=config.clip.blank_columns,
                mask_damage=damage | {"seed": mask_draws.seed("damage")},
                blur_px=lens_draws.uniform("blur_px", config.camera.blur_px),
                pupil_mm=lens_draws.uniform("pupil_mm", config.camera.pupil_mm),
                focus_m=lens_draws.log_uniform("focus_m", config.camera.focus_m),
                vignetting=lens_draws.uniform("vignetting", config.camera.vignetting),
                gray_noise=config.render.gray_noise,
            )
            cameras.append(camera)
        return DrawnCameras(cameras, reach)
