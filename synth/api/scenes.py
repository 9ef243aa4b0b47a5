"""Sampling a scene, and filming one."""

from synth.assembly import sensor_of_camera
from synth.config import ConfigLike, make_config
from synth.generation import open_sampler
from synth.pipeline import check_can_record, make_clip
from synth.plugins import Plugins
from synth.views import check_view
from synth.workers import one_thread
from synth_core.clip import Clip
from synth_core.devices import get_backend
from synth_core.errors import SynthError
from synth_renderers.scene import Scene
from synth_renderers.scene_checks import check_scene


def sample_scene(
    config: ConfigLike = None, index: int = 0, split: str = "train", *, plugins: Plugins = Plugins()
) -> Scene:
    """The scene of one clip of the dataset that `config` describes."""
    sampler = open_sampler(make_config(config), plugins=plugins)
    if split not in ("train", "test") or not sampler.library.sides[split]:
        raise SynthError(f"A split is `train` or `test` and needs motions, and these have none for {split!r}.")
    with one_thread():
        return sampler.sample(split, index)


def render(scene: Scene, config: ConfigLike = None, view: int = 0, *, plugins: Plugins = Plugins()) -> Clip:
    """Film a scene with one of its cameras, and return the `Clip` as NumPy arrays.

    Sizes, times and sensors are the scene's. `config` gives the outputs, `render` keys, emulator and device.
    """
    check_view(view, len(scene.cameras), "The scene")
    check_scene(scene)
    camera, frames = scene.cameras[view], len(scene.t_us)
    sensor = sensor_of_camera(camera, 0, view)
    del sensor["seed"]
    clip = {
        "width": camera.width,
        "height": camera.height,
        "frames": frames,
        "fps": 1e6 * (frames - 1) / scene.t_us[-1],
    }
    settings = make_config(config, {"clip": clip | {"blank_columns": camera.blank_columns}, "sensor": sensor})
    check_can_record(settings, scene.lighting.lux)
    with one_thread():
        return make_clip(settings, scene, get_backend(settings.device), plugins, view).numpy()
