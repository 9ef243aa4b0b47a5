"""From a request to a program that a GPU can run beside any others. This needs no GPU, and no torch."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from synth import assembly
from synth.cpu_clips import make_on_cpu
from synth.gpu.labelling import plan_labels, plan_silhouettes
from synth.gpu.recording import PlannedRecording
from synth.gpu.request import Request, why_gpu_cannot_make
from synth.labelling import silhouettes, without_cuts
from synth_core.clip import PATH_OF_FIELD, Clip
from synth_core.events import LABELLED_EVENT_DTYPE
from synth_core.gpu.arrays import ArraySpec
from synth_core.gpu.memory import copy
from synth_core.gpu.plan import FIRST_OWN_BUFFER, Plan, Program, Steps
from synth_renderers.gpu.stage import PlannedStage
from synth_renderers.stage import Stage

# While one batch is drawn, the one before it is being handed over, and the one before that may still be in use.
_COPIES_OF_FIELDS, _COPIES_OF_EVENTS, _COPIES_OF_UPLOAD = 3, 2, 2
_KEY_BYTES = 8


class Limits(NamedTuple):
    """What a batch may take of its GPU."""

    work_bytes: int
    held_bytes: int
    most_events: int  # of one sensor, and in one sort
    events_per_pixel_s: float  # that a sensor is given room for


class SensorBuffers(NamedTuple):
    """Which of a program's outputs are a sensor's."""

    keys: int
    tally: int
    is_labelled: bool


@dataclass(frozen=True)
class Planned:
    """A request's clips, whose arrays are still outputs of the program. With no program, the CPU has made them."""

    key: Any
    notes: Any
    clips: list[Clip]
    program: Program | None = None
    sensors: tuple[SensorBuffers, ...] = ()  # one for each clip, or none
    fields: dict[int, ArraySpec] | None = None  # the outputs that are not a sensor's
    work_bytes: int = 0
    held_bytes: int = 0  # beside those: its upload, and its outputs for as long as they may be held
    pixel_seconds: float = 0.0


def made_on_cpu(key: Any, request: Request) -> Planned:
    """For a request that a GPU cannot take."""
    return Planned(key, request.notes, make_on_cpu(request.config, request.scenes, request.plugins, request.view))


def _as_outputs(plan: Plan, steps: Steps, clips: list[Clip]) -> list[Clip]:
    """The same clips, each of whose arrays is an output. Those that were not are copied to one."""
    outputs: dict[int, Any] = {id(None): None}  # by `id`, as the clips share most of their arrays
    copies = []
    for array in {id(clip[name]): clip[name] for clip in clips for name in PATH_OF_FIELD}.values():
        if array is not None:
            source = outputs[id(array)] = plan.on_device(array)
            if source.buffer < FIRST_OWN_BUFFER:
                outputs[id(array)] = plan.output(source.shape, source.dtype)
                copies.append((source, outputs[id(array)]))
    copy(steps, copies)
    return [replace(clip, **{name: outputs[id(clip[name])] for name in PATH_OF_FIELD}) for clip in clips]


def _plan(key: Any, request: Request, limits: Limits) -> Planned:
    config, scenes, view = request.config, request.scenes, request.view
    scene, camera, clip, plan = scenes[0], scenes[0].cameras[view], request.config.clip, Plan()
    posing, labelling, undressed, filming = (plan.steps.group() for _ in range(4))
    stage = PlannedStage(plan, posing, Stage(scene, camera))
    labels = plan_labels(labelling, stage, clip, assembly.has_others(config, scene))
    if clip.makes("bare_silhouette"):
        bare_stage = PlannedStage(plan, posing, Stage(without_cuts(scene), camera))
        labels["bare_silhouette"] = plan_silhouettes(undressed, bare_stage, clip)
    masks = [labels.pop("silhouette", None)] * len(scenes)
    if masks[0] is not None and assembly.damages_masks(scenes, view):  # OpenCV does that, so the CPU draws them too.
        masks = assembly.masks_of(silhouettes(clip, scene, camera), scenes, view)

    sensors = assembly.sensors_of(config, scenes, view)
    pixel_seconds = camera.width * camera.height * scene.t_us[-1] / 1e6
    capacity = min(math.ceil(limits.events_per_pixel_s * pixel_seconds), limits.most_events)
    gray, rendered_frames, planned_sensors = None, 0, []
    if clip.makes("gray") or clip.makes("events"):
        recording = PlannedRecording(stage, config, sensors, capacity)
        recording.add_to(filming)
        gray, rendered_frames, planned_sensors = recording.gray, len(recording.moments.t_us), recording.sensors
    clips = assembly.assemble(scenes, view, "cuda", labels | {"gray": gray}, sensors, masks, rendered_frames)
    clips = _as_outputs(plan, plan.steps, clips)

    program = plan.finish()
    buffers = tuple(
        SensorBuffers(own.keys.buffer, own.tally.buffer, sensor["label_noise"])
        for own, sensor in zip(planned_sensors, sensors)
    )
    of_sensors = {buffer for own in buffers for buffer in (own.keys, own.tally)}
    fields = {buffer: spec for buffer, spec in program.outputs.items() if buffer not in of_sensors}
    held_bytes = (
        _COPIES_OF_UPLOAD * len(program.upload)
        + _COPIES_OF_FIELDS * sum(spec.nbytes for spec in fields.values())
        + _COPIES_OF_EVENTS * len(buffers) * capacity * (_KEY_BYTES + LABELLED_EVENT_DTYPE.itemsize)
    )
    return Planned(key, request.notes, clips, program, buffers, fields, program.work_bytes, held_bytes, pixel_seconds)


def plan_request(key: Any, request: Request, limits: Limits) -> Planned:
    """Plan a request's clips. If a GPU has no kernels for them, or no room even for them alone, make them here."""
    if why_gpu_cannot_make(request.config, request.plugins) is None:
        planned = _plan(key, request, limits)
        if planned.work_bytes <= limits.work_bytes and planned.held_bytes <= limits.held_bytes:
            return planned
    return made_on_cpu(key, request)
