"""How much room a dataset will take."""

import logging
import shutil
from pathlib import Path

import numpy as np

from synth.config import Config
from synth_core.errors import SynthError
from synth_core.settings import bounds
from synth_emulators.light import sensor_in_light

log = logging.getLogger("synth")

# Compressed, on default clips.
_BYTES_PER_PIXEL = {
    "gray": 0.6,
    "silhouette": 0.02,
    "flow": 0.36,
    "depth": 1.2,
    "parts": 0.03,
    "bare_silhouette": 0.02,
}
_BYTES_PER_CLIP, _BYTES_PER_FRAME, _BYTES_PER_EVENT = 20_000, 1600, 3.0
_SIGNAL_HZ = 3.5  # of a pixel
_LEAST_SHARE = 0.25  # Bare rooms and still cameras come to this much of the estimate.


def _mean_shot_hz(config: Config) -> float:
    """The rate of shot noise, over the levels of light that clips draw."""
    levels_lux = np.geomspace(*bounds(config.scene.lux), num=16)
    return float(np.mean([sensor_in_light(dict(config.sensor), lux)["shot_hz"] for lux in levels_lux]))


def clip_bytes(config: Config) -> float:
    """About how large one camera's file of a clip is."""
    clip, sensor = config.clip, config.sensor
    per_pixel = clip.frames * sum(size for name, size in _BYTES_PER_PIXEL.items() if clip.makes(name))
    if clip.makes("events"):
        rate_hz = _SIGNAL_HZ + np.mean(sensor.leak_hz) + 0.5 * _mean_shot_hz(config)
        per_pixel += _BYTES_PER_EVENT * rate_hz * clip.duration_s
    poses = (clip.frames + (clip.joint_rate_hz or 0) * clip.duration_s) * np.mean(config.scene.people)
    return _BYTES_PER_CLIP + _BYTES_PER_FRAME * poses + per_pixel * (clip.width - 2 * clip.blank_columns) * clip.height


def check_disk_space(views: list[Config], folder: Path, clips: int) -> None:
    """Refuse a job that cannot fit, and warn of one that may not. `views` has a config for each camera."""
    needed_gb = clips * sum(map(clip_bytes, views)) / 1e9
    free_gb = shutil.disk_usage(next(filter(Path.exists, (folder, *folder.absolute().parents)))).free / 1e9
    figures = f"{clips:,} clips need about {needed_gb:,.2f} GB, and the disk under {folder} has {free_gb:,.2f} GB free."
    if _LEAST_SHARE * needed_gb > free_gb:
        raise SynthError(f"{figures} Lower --n or the image size, or choose another --out.")
    if needed_gb > min(0.1, free_gb):
        log.log(logging.WARNING if needed_gb > free_gb else logging.INFO, figures)
