"""From scenes to clips, on the CPU, with any renderer and emulator."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from synth import assembly
from synth.config import Config
from synth.labelling import label_view
from synth.plugins import Plugins
from synth.recording import Recorder, Recording
from synth_core.clip import Clip
from synth_renderers.filming import open_renderer
from synth_renderers.scene import Scene


def make_on_cpu(config: Config, scenes: Sequence[Scene], plugins: Plugins, view: int) -> list[Clip]:
    """One camera's clips of scenes that differ in their sensor and mask damage alone, from one rendering."""
    scene, camera = scenes[0], scenes[0].cameras[view]
    labels = label_view(config.clip, scene, camera, assembly.has_others(config, scene))
    masks = assembly.masks_of(labels.pop("silhouette", None), scenes, view)
    sensors = assembly.sensors_of(config, scenes, view)
    recording = Recording(None, [None] * len(scenes), 0)
    if config.clip.makes("gray") or config.clip.makes("events"):
        kind = plugins.renderer or config.render.renderer
        renderer = open_renderer(kind, scene, camera, config.render.samples, config.render.drawing_tolerance)
        with contextlib.closing(renderer):
            recording = Recorder(config, scene, camera, renderer, plugins).record(sensors)
    shared = labels | {"gray": recording.gray}
    clips = assembly.assemble(scenes, view, "cpu", shared, sensors, masks, recording.rendered_frames)
    return [replace(clip, events=events) for clip, events in zip(clips, recording.events)]
