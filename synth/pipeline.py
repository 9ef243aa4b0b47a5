"""From a scene to a clip, on any device."""

from synth.config import Config
from synth.cpu_clips import make_on_cpu
from synth.gpu.batches import DeviceBatch
from synth.gpu.owner import GpuOwner
from synth.gpu.request import Request, device_for
from synth.plugins import Plugins
from synth.recording import MOST_EVENTS_IN_A_CLIP
from synth_core.backend import Backend
from synth_core.clip import Clip
from synth_core.settings import bounds
from synth_emulators.light import sensor_in_light
from synth_emulators.limits import check_noise
from synth_renderers.filming import check_renderer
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


def make_clip(config: Config, scene: Scene, backend: Backend, plugins: Plugins = Plugins(), view: int = 0) -> Clip:
    """One camera's view of a scene: NumPy arrays if the CPU made it, and tensors from a GPU, as a batch of one."""
    if device_for(config, plugins, backend.name) == "cpu":
        return make_on_cpu(config, [scene], plugins, view)[0]
    owner = GpuOwner(backend, lambda _: Request(config, [scene], plugins, view))
    ((_, (clip,)),) = owner.make([owner.plan(None)], DeviceBatch)
    return clip
