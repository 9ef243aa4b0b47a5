"""A complete description of one clip, as plain data. The world is Y-up, in metres, with the floor at y = 0."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from synth_motions.animation import Animation
from synth_motions.body import SHAPE_COMPONENTS, Body, Poses, smpl_to_poses
from synth_motions.body_files import load_body_model
from synth_renderers.boxes import Box, box_table
from synth_renderers.cameras import Camera
from synth_renderers.looks import Backdrop, Lighting, Pattern
from synth_renderers.outfit import Outfit
from synth_renderers.trajectory import Trajectory


def label_times_us(frames: int, fps: float) -> np.ndarray:
    """The times of so many label frames, from 0, in whole microseconds."""
    return np.round(np.arange(frames) * 1e6 / fps).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Person:
    """A body, its motion and its looks."""

    body: Body
    animation: Animation
    outfit: Outfit = Outfit()
    swing: np.ndarray | None = None
    """(K, 7, 3): how their cloth has swung at the animation's keys, as a clip stores it. Simulated if None."""

    @staticmethod
    def from_smpl(
        pose: Any, transl: Any, fps: float = 30.0, betas: Any = (0,) * SHAPE_COMPONENTS, body_model: str | None = None
    ) -> "Person":
        """A person from SMPL's `pose` (N, 24, 3) and `transl` (N, 3) in the world. With one frame, they stand still."""
        body = load_body_model(body_model).shaped(np.asarray(betas))
        poses = smpl_to_poses(body, np.reshape(pose, (-1, 24, 3)), np.reshape(transl, (-1, 3)))
        return Person(body, Animation.from_poses(np.arange(len(poses.joints)) / fps, poses))

    def poses(self, t_s: np.ndarray) -> Poses:
        """Their `rotations` (N, 24, 3, 3) and `joints` (N, 24, 3) in the world, at these moments."""
        return self.animation.poses(self.body, t_s)

    def moved(self, x_m: float = 0.0, z_m: float = 0.0, heading_deg: float = 0.0) -> "Person":
        """The same person, turned about the vertical through the origin, and then shifted along the floor."""
        return replace(self, animation=self.animation.moved(np.array([x_m, 0, z_m]), heading_deg), swing=None)


@dataclass(frozen=True, eq=False)
class Mesh:
    """A rigid object of any shape, which may move."""

    vertices: np.ndarray
    """(V, 3), in metres, in its own frame."""
    faces: np.ndarray
    """(T, 3), counter-clockwise from the side that is seen."""
    pattern: Pattern = Pattern(tile_m=0.8)
    trajectory: Trajectory = field(default_factory=lambda: Trajectory.from_matrices(np.eye(4)))


@dataclass(frozen=True, eq=False)
class Scene:
    """All that one clip shows. Change one with `dataclasses.replace`, and film it with `synth.render`."""

    people: Sequence[Person]
    """The first is the main person. All share one body model."""
    cameras: Sequence[Camera]
    room: Box = Box((0, 2, 0), (14, 4, 14))
    """Seen from inside. Its bottom is the floor, at y = 0."""
    props: Sequence[Box] = ()
    meshes: Sequence[Mesh] = ()
    lighting: Lighting = field(default_factory=Lighting)
    t_us: np.ndarray = field(default_factory=lambda: label_times_us(17, 15))
    """The label times, evenly spaced from 0."""
    params: dict[str, Any] = field(default_factory=dict, repr=False)
    """Every value that was drawn to make it, by aspect."""
    backdrop: Backdrop | None = None
    """Outdoors: the sky or a panorama, which the room's walls and ceiling show."""
    floor_gloss: float = 0.0
    """From 0 to 1: how strongly the floor reflects people."""

    @property
    def boxes(self) -> np.ndarray:
        """The room and then the props, as the table (B, 7) that a clip stores."""
        return box_table([self.room, *self.props])
