"""The steps that label one camera's view of a scene. `synth.labelling` is the CPU's way."""

import numpy as np

from synth import labelling
from synth.config import ClipConfig
from synth.person_labels import VISIBILITY_COLUMNS, pose_labels
from synth_core.backend import Buffer
from synth_core.gpu.arrays import DeviceArray
from synth_core.gpu.plan import Steps
from synth_renderers.gpu.labels import PlannedLabels
from synth_renderers.gpu.stage import PlannedStage
from synth_renderers.kernels.labels import Sought


def _some_points(sought: Sought, frames: slice, points: slice) -> Sought:
    part = frames, points
    return Sought(sought.pixels[part], sought.instance, sought.own_parts[part], sought.least_depths_m[part])


def plan_silhouettes(steps: Steps, stage: PlannedStage, clip: ClipConfig) -> DeviceArray:
    """Add the steps for the main person's silhouette alone."""
    t_us, camera = stage.stage.scene.t_us, stage.stage.camera
    masks = stage.plan.output((len(t_us), camera.height, camera.width), np.uint8)
    for block in labelling.label_blocks(clip, len(t_us), camera):
        with stage.plan.scope():
            PlannedLabels(steps.group(), stage, t_us[block]).images({"silhouette": masks[block]})
    return masks


def plan_labels(steps: Steps, stage: PlannedStage, clip: ClipConfig, has_others: bool) -> dict[str, Buffer]:
    """Add the steps for a `Clip`'s labels, and give those by field, less `bare_silhouette`.

    The coordinates of joints and cameras are NumPy arrays: worked out here in float64, they equal the CPU's exactly.
    """
    plan, scene, camera = stage.plan, stage.stage.scene, stage.stage.camera
    t_s = scene.t_us / 1e6
    views, (people, dense) = camera.views(t_s), labelling.people_and_dense_fields(clip, scene, camera)
    posed = [pose_labels(number, person, person.poses(t_s), views) for number, person in enumerate(scene.people)]
    labelling.fill(people, slice(None), [fields for fields, _ in posed])
    # These go up as they are for someone who is absent, and the device fills in the rest.
    people |= {name: plan.on_device(people[name]) for name in (*VISIBILITY_COLUMNS, "person_box")}
    images, flow = labelling.empty_images(clip, len(t_s), camera, has_others, plan.output)

    for block in labelling.label_blocks(clip, len(t_s), camera):
        with plan.scope():
            labels = PlannedLabels(steps.group(), stage, scene.t_us[block])
            labels.person_boxes([people["person_box"][number][block] for number in range(len(posed))])
            labels.sees(
                [
                    (_some_points(sought, block, columns), people[name][number][block])
                    for number, (_, sought) in enumerate(posed)
                    for name, columns in VISIBILITY_COLUMNS.items()
                ]
            )
            if images or flow:
                hits = labels.images({name: image[block] for name, image in images.items()})
            if flow:
                intervals = slice(block.start, block.stop - 1)
                labels.flow(hits, flow["flow"][intervals], flow["flow_valid"][intervals])
    cameras = labelling.camera_fields([views])
    return {"t_us": scene.t_us} | images | flow | cameras | dense | labelling.by_person(people, has_others)
