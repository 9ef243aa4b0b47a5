"""From a scene to a clip."""

import contextlib
from collections.abc import Sequence
from typing import Any

from synth.clip_geometry import geometry_to_store
from synth.config import Config
from synth.labelling import label_view
from synth.mask_damage import damaged
from synth.plugins import Plugins
from synth.recording import MOST_EVENTS_IN_A_CLIP, Recorder, Recording
from synth_core.backend import Backend, Buffer, to_numpy
from synth_core.clip import Clip
from synth_core.draws import Draws
from synth_core.overrides import validated
from synth_core.settings import bounds
from synth_emulators.config import SensorConfig, draw_sensor
from synth_emulators.light import sensor_in_light
from synth_emulators.limits import check_noise
from synth_renderers.cameras import Camera
from synth_renderers.filming import check_renderer, open_renderer
from synth_renderers.scene import Scene


def check_can_record(config: Config, lux: float | None = None) -> None:
    """Refuse a renderer or emulator that is missing, and a sensor whose noise alone would pass the limit.

    The noise is that at `lux`, or else in the darkest scene that the config allows.
    """
    clip = config.clip
    if clip.makes("events"):
        noisiest = sensor_in_light(dict(config.sensor), bounds(config.scene.lux)[0] if lux is None else lux)
        check_noise(noisiest, clip.width * clip.height, clip.duration_s, MOST_EVENTS_IN_A_CLIP, "in a clip")
    if clip.makes("gray") or clip.makes("events"):
        check_renderer(config.render.renderer)
    if config.emulator == "v2e" and clip.makes("events"):
        from synth_emulators.v2e_adapter import check_v2e

        check_v2e(dict(config.sensor))


def sensor_of_camera(camera: Camera, seed: int, view: int) -> dict[str, Any]:
    """A camera's sensor with a value for every key. Copies of one camera in a scene each get their own noise."""
    keys = {"name": camera.sensor} if isinstance(camera.sensor, str) else dict(camera.sensor)
    own_seed = keys.pop("seed", None)
    drawn = draw_sensor(validated(SensorConfig, keys), Draws(seed if own_seed is None else own_seed, "sensor", view))
    return drawn if view or own_seed is None else drawn | {"seed": own_seed}


def _mask(silhouette: Buffer, damage: dict[str, Any], backend: Backend) -> Buffer:
    if silhouette is None or not any(amount for key, amount in damage.items() if key != "seed"):
        return silhouette
    defaults: dict[str, Any] = {"seed": 0, "ragged_px": 0.0, "holes": 0.0, "speckle": 0.0}
    return backend.put(damaged(to_numpy(silhouette), **defaults | damage))


def make_clip(config: Config, scene: Scene, backend: Backend, plugins: Plugins = Plugins(), view: int = 0) -> Clip:
    """One camera's view of a scene. Images and events stay on the backend's device; the rest are NumPy arrays."""
    return make_variants(config, [scene], backend, plugins, view)[0]


def make_variants(
    config: Config, scenes: Sequence[Scene], backend: Backend, plugins: Plugins, view: int = 0
) -> list[Clip]:
    """Clips of scenes that differ in their sensor and mask damage alone, from one rendering."""
    scene, camera = scenes[0], scenes[0].cameras[view]
    # Where any clip may have other people, all have their fields, so that they can share a batch.
    has_others = max(len(scene.people), round(bounds(config.scene.people)[1])) > 1
    labels = label_view(config.clip, scene, camera, backend, has_others)
    geometry, shape_params = geometry_to_store(scene)
    silhouette = labels.pop("silhouette", None)
    sensors = [sensor_of_camera(variant.cameras[view], config.seed, view) for variant in scenes]
    sensors = [sensor_in_light(sensor, scene.lighting.lux) for sensor in sensors]
    recording = Recording(None, [None] * len(scenes), 0)
    if config.clip.makes("gray") or config.clip.makes("events"):
        kind = plugins.renderer or config.render.renderer
        renderer = open_renderer(kind, scene, camera, backend, config.render.samples, config.render.drawing_tolerance)
        with contextlib.closing(renderer):
            recording = Recorder(config, scene, camera, renderer, backend, plugins).record(sensors)
    motion = scene.params.get("motion", {})
    return [
        Clip(
            width=camera.width,
            height=camera.height,
            motion=motion.get("id", ""),
            motion_start_s=motion.get("start_s", 0.0),
            backend=backend.name,
            params=variant.params | shape_params | {"sensor": sensor, "render": {"frames": recording.rendered_frames}},
            people=len(scene.people),
            view=view,
            lens_model="equidistant" if camera.lens.fisheye else "radtan",
            gray=recording.gray,
            events=events,
            silhouette=_mask(silhouette, variant.cameras[view].mask_damage, backend),
            **labels,
            **geometry,
        )
        for variant, sensor, events in zip(scenes, sensors, recording.events)
    ]
