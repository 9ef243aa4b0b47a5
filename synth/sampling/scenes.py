"""From (config, split, index) to a scene and a sensor."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from synth.config import Config
from synth.plugins import Plugins
from synth.sampling.camera import Action, draw_camera, trace_action
from synth.sampling.looks import draw_looks
from synth.sampling.room import draw_boxes
from synth_core.draws import Draws
from synth_core.errors import SynthError
from synth_core.formats.images import list_images
from synth_core.settings import bounds
from synth_emulators.config import draw_sensor
from synth_motions.body import SHAPE_COMPONENTS
from synth_motions.body_files import load_body_model
from synth_motions.library import MotionLibrary, open_library
from synth_motions.retarget import retarget
from synth_renderers.camera_files import read_camera_path
from synth_renderers.cameras import Camera
from synth_renderers.scene import Scene

_ASPECTS = ("motion", "shape", "looks", "room", "camera", "sensor", "mask")
_NEAREST_RECORDED_M = 0.3


@dataclass(frozen=True)
class Sample:
    scene: Scene
    sensor: dict[str, Any]
    mask_damage: dict[str, Any]
    exposure_s: float
    params: dict[str, Any]  # every drawn value, by aspect
    plugins: Plugins


class SceneSampler:
    """Opens everything that a config names, so that a bad file is an error before any clip is made."""

    def __init__(self, config: Config, library: MotionLibrary | None = None, plugins: Plugins = Plugins()) -> None:
        self.config, self.plugins = config, plugins
        self.model = load_body_model(config.body.model)
        textures, camera = config.scene.textures, config.camera
        self.images = [str(path) for path in list_images(Path(textures).expanduser(), True)] if textures else []
        needed_s = config.clip.duration_s * bounds(camera.speed)[1]
        self._recorded = read_camera_path(Path(camera.file).expanduser(), needed_s) if camera.file else None
        self.library = library or open_library(config.motion, config.split, config.clip.duration_s)

    def sample(self, split: str, index: int) -> Sample:
        """`split` is `train`, `test`, or any other name for further clips of the training motions."""
        config, clip_s = self.config, self.config.clip.duration_s
        draws = {aspect: Draws(config.seed, split, index, aspect) for aspect in _ASPECTS}
        excerpt = self.library.draw("test" if split == "test" else "train", draws["motion"])
        betas = (
            draws["shape"].generator("betas").standard_normal(SHAPE_COMPONENTS).clip(-2, 2) * config.body.shape_sigma
        )
        body = self.model.shaped(np.array(draws["shape"].note("betas", betas.tolist())))
        performance = retarget(excerpt, body, clip_s, draws["motion"].uniform("heading_deg", (0.0, 360.0)))
        action = trace_action(performance, clip_s)
        camera = draw_camera(config.camera, config.clip, draws["camera"], performance, action, self._recorded)
        if self._recorded:
            self._check_clearance(camera, action, excerpt.id)
        pieces = draw_boxes(config.scene, draws["room"], action, camera.reach(clip_s))
        looks = draw_looks(config.scene, draws["looks"], pieces, self.images)
        return Sample(
            scene=Scene(performance, camera, np.vstack(pieces).astype(np.float32), looks, config.render.aperture),
            sensor=draw_sensor(config.sensor, draws["sensor"]),
            mask_damage={"seed": draws["mask"].seed("damage")}
            | {key: draws["mask"].uniform(key, span) for key, span in config.mask},
            exposure_s=draws["camera"].uniform("exposure_ms", config.render.exposure_ms) / 1000,
            params={"clip": {"split": split, "index": index}, "body_model": self.model.digest}
            | {aspect: stream.record for aspect, stream in draws.items()},
            plugins=self.plugins,
        )

    def _check_clearance(self, camera: Camera, action: Action, motion: str) -> None:
        gap_m = np.linalg.norm(action.joints - camera.views(action.t_s).positions[:, None], axis=2).min()
        if gap_m < _NEAREST_RECORDED_M:
            raise SynthError(
                f"The path in {self.config.camera.file} runs into the person in motion {motion}. "
                "The action is centred on the origin: move the path further from it."
            )
