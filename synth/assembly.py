"""What a clip is made with and put together from, on any device."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from synth.clip_geometry import geometry_to_store
from synth.config import Config
from synth.mask_damage import damaged
from synth_core.backend import Buffer
from synth_core.clip import Clip
from synth_core.draws import Draws
from synth_core.overrides import validated
from synth_core.settings import bounds
from synth_emulators.config import SensorConfig, draw_sensor
from synth_emulators.light import sensor_in_light
from synth_renderers.cameras import Camera
from synth_renderers.scene import Scene

_NO_DAMAGE: dict[str, Any] = {"seed": 0, "ragged_px": 0.0, "holes": 0.0, "speckle": 0.0}


def sensor_of_camera(camera: Camera, seed: int, view: int) -> dict[str, Any]:
    """A camera's sensor with a value for every key. Copies of one camera in a scene each get their own noise."""
    keys = {"name": camera.sensor} if isinstance(camera.sensor, str) else dict(camera.sensor)
    own_seed = keys.pop("seed", None)
    drawn = draw_sensor(validated(SensorConfig, keys), Draws(seed if own_seed is None else own_seed, "sensor", view))
    return drawn if view or own_seed is None else drawn | {"seed": own_seed}


def sensors_of(config: Config, scenes: Sequence[Scene], view: int) -> list[dict[str, Any]]:
    """Each scene's sensor, as it is in the first one's light."""
    sensors = [sensor_of_camera(scene.cameras[view], config.seed, view) for scene in scenes]
    return [sensor_in_light(sensor, scenes[0].lighting.lux) for sensor in sensors]


def has_others(config: Config, scene: Scene) -> bool:
    """Where any clip may have other people, all have their fields, so that they can share a batch."""
    return max(len(scene.people), round(bounds(config.scene.people)[1])) > 1


def _does_damage(damage: dict[str, Any]) -> bool:
    return any(amount for key, amount in damage.items() if key != "seed")


def damages_masks(scenes: Sequence[Scene], view: int) -> bool:
    """Whether any of the scenes' silhouettes are to be damaged."""
    return any(_does_damage(scene.cameras[view].mask_damage) for scene in scenes)


def masks_of(silhouettes: np.ndarray | None, scenes: Sequence[Scene], view: int) -> list[Buffer]:
    """Each scene's `silhouette`, from the true one."""
    damages = [scene.cameras[view].mask_damage for scene in scenes]
    return [
        damaged(silhouettes, **_NO_DAMAGE | damage) if silhouettes is not None and _does_damage(damage) else silhouettes
        for damage in damages
    ]


def assemble(
    scenes: Sequence[Scene],
    view: int,
    backend: str,
    shared: dict[str, Buffer],
    sensors: Sequence[dict[str, Any]],
    masks: Sequence[Buffer],
    rendered_frames: int,
) -> list[Clip]:
    """A clip with no events for each scene, from the fields that all share, and each one's sensor and silhouette."""
    scene, camera = scenes[0], scenes[0].cameras[view]
    geometry, shape_params = geometry_to_store(scene)
    motion = scene.params.get("motion", {})
    return [
        Clip(
            width=camera.width,
            height=camera.height,
            motion=motion.get("id", ""),
            motion_start_s=motion.get("start_s", 0.0),
            backend=backend,
            params=variant.params | shape_params | {"sensor": sensor, "render": {"frames": rendered_frames}},
            people=len(scene.people),
            view=view,
            lens_model="equidistant" if camera.lens.fisheye else "radtan",
            silhouette=mask,
            **shared,
            **geometry,
        )
        for variant, sensor, mask in zip(scenes, sensors, masks)
    ]
