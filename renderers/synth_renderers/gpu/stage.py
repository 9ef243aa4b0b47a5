"""A `Stage` on a GPU: the steps that pose its cast and its camera, and project its boxes and vertices."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from synth_core.gpu.arrays import DeviceArray
from synth_core.gpu.plan import Plan, Steps
from synth_core.joints import PARENTS
from synth_core.keyframes import Curve, cubics_of
from synth_renderers.cameras import Views
from synth_renderers.cast import BONES_OF_A_PERSON, SKIN_REACH_M
from synth_renderers.garments.swing import swing_of
from synth_renderers.kernels.boxes import BoxViews
from synth_renderers.kernels.gpu import geometry, poses
from synth_renderers.kernels.mesh import Skinning
from synth_renderers.stage import Stage

_PARENTS = PARENTS.astype(np.int32)


class Posed(NamedTuple):
    """A stage at some moments. Its arrays are filled in before anything is drawn, and are kept."""

    frames: poses.Frames
    boxes: BoxViews
    next_steps: Steps  # for more of what is worked out before anything is drawn


class PlannedStage:
    """It is given keyframes, and the device works out each frame from them, in the steps of `posing`."""

    def __init__(self, plan: Plan, posing: Steps, stage: Stage) -> None:
        scene, camera = stage.scene, stage.camera
        self.plan, self.stage, self._posing = plan, stage, posing
        # With no clothes or meshes of its own, a cast has the same triangles in every clip.
        self._is_bare = not scene.meshes and not any(person.outfit.cut for person in scene.people)
        self.corners = self.of_the_cast(stage.corners)
        self._skin = {name: array if name == "rest" else self.of_the_cast(array) for name, array in stage.skin.items()}
        directions = scene.people[0].body.model.pose_directions if scene.people else None
        self._directions = None if directions is None else plan.resident(directions.astype(f32, copy=False))

        span_s = -camera.exposure_s, scene.t_us[-1] / 1e6 + camera.exposure_s
        self._people = [
            (cubics_of(person.animation, *span_s), swing_of(person).cubics(*span_s), person.body.joints.astype(f32))
            for person in scene.people
        ]
        self._meshes = [
            (cubics_of(part.trajectory, *span_s), np.array([[*part.centre, part.radius_m]], f32))
            for part in stage.cast.rigid_parts
        ]
        zoom = Curve(np.zeros(1), np.ones(1)) if camera.zoom is None else Curve(camera.trajectory.t_s, camera.zoom)
        self._camera = cubics_of(camera.trajectory, *span_s), zoom.cubics(*span_s), camera.lens.K.astype(f32)

    def of_the_cast(self, array: np.ndarray) -> DeviceArray:
        """An array that goes with the cast's triangles. If other clips have the same, it stays on the device."""
        return self.plan.resident(array) if self._is_bare else self.plan.on_device(array)

    def posed(self, t_us: np.ndarray, views: Views) -> Posed:
        """The stage at these moments. `views` are the camera's there, and only say which props can be left out."""
        plan, steps, count = self.plan, self._posing.beside(), len(t_us)
        people, meshes = len(self._people), len(self._meshes)
        first_mesh_bone = people * BONES_OF_A_PERSON
        frames = poses.Frames(
            t_us=t_us.astype(np.int32),
            transforms=plan.kept((12 * (first_mesh_bone + meshes), count)),
            joints=plan.kept((people, count, len(PARENTS), 3)),
            spheres=plan.kept((people + meshes, count, 4)),
            projections=plan.kept((12, count)),
            cameras=plan.kept((count, 4)),
        )
        of_people = [
            poses.PersonMotion(frames, number, number * BONES_OF_A_PERSON, *own, _PARENTS, f32(SKIN_REACH_M))
            for number, own in enumerate(self._people)
        ]
        of_meshes = [
            poses.MeshMotion(frames, people + number, first_mesh_bone + number, *own)
            for number, own in enumerate(self._meshes)
        ]
        steps.add_all(poses.pose_person, [(count, job) for job in of_people])
        steps.add_all(poses.place_mesh, [(count, job) for job in of_meshes])
        steps.add(poses.place_camera, count, poses.CameraMotion(frames, *self._camera))

        numbers = self.stage.boxes_in_view(views).astype(np.int32)
        boxes = self.stage.box_views(frames.projections, plan.kept((count, len(numbers)), np.int32), plan.kept)
        ordering = geometry.BoxOrdering(boxes, numbers, self.stage.boxes[numbers, :3], frames.cameras)
        steps.add(geometry.view_box, count * len(numbers), ordering)
        return Posed(frames, boxes, steps)

    def project_vertices(self, steps: Steps, frames: poses.Frames, listed: np.ndarray) -> DeviceArray:
        """Add the steps that give a temporary `Skinning.vertices`, with the rows of the listed frames filled in."""
        stage, count, listed = self.stage, len(frames.t_us), listed.astype(np.int32)
        first_rows = 3 * stage.cast.first_vertices[: len(self._people) + 1 if self._directions else 1]
        offsets = self.plan.temporary((first_rows[-1], count))
        blends = [
            poses.BlendShapes(
                frames.transforms, person * BONES_OF_A_PERSON, _PARENTS, self._directions, listed, offsets[first:end]
            )
            for person, (first, end) in enumerate(zip(first_rows, first_rows[1:]))
        ]
        steps.add_all(poses.blend_shapes, [(len(job.offsets) // 3 * len(listed), job) for job in blends])
        skinning = Skinning(
            **self._skin,
            lights=stage.lights,
            pose_offsets=offsets,
            transforms=frames.transforms,
            projections=frames.projections,
            lens=stage.lens,
            vertices=self.plan.temporary((count, 4 * len(stage.cast.rest))),
        )
        steps.add(
            geometry.project_vertex, len(listed) * len(stage.cast.rest), geometry.ListedSkinning(skinning, listed)
        )
        return skinning.vertices
