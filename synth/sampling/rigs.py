"""Spelling out a config's rig or calibration file as plain keys, and refusing cameras that cannot work."""

from pathlib import Path
from typing import Any

import numpy as np

from synth.camera_config import CameraConfig, OtherCamera
from synth.config import Config, make_config
from synth.sampling.framing import path_names, standing_distance_m
from synth.sampling.lenses import calibrated_lens, half_view_rad, simple_lens
from synth_core.errors import SynthError
from synth_core.formats.calibration import CameraKeys, read_calibration
from synth_core.overrides import flattened, validated
from synth_core.settings import bounds
from synth_emulators.config import SensorConfig, held_in_any_light
from synth_renderers.lens_tables import check_lens

_NEAREST_CLOSE_UP_M = 0.3
# DAVIS346 cameras with 4.5 mm lenses, round one half of the person.
_DHP19: dict[str, Any] = {
    "clip.width": 346,
    "clip.height": 260,
    "camera.intrinsics": [359, 359, 168, 133],
    "camera.path": "static",
    "camera.distance_m": 4,
    "camera.height_m": 2,
    "camera.angle_deg": -45,
    "camera.roll_deg": 0,
    "sensor.name": "davis346",
}
_DHP19_OTHERS = [{"around_deg": 90}, {"around_deg": 135}, {"around_deg": -45}]
_REPLACED_BY = {
    "camera.fov_deg": ["camera.intrinsics"],
    "camera.fill": ["camera.distance_m"],
    "camera.file": ["camera.distance_m", "camera.angle_deg"],
}


def _given_keys(config: Config) -> dict[str, Any]:
    return flattened(config.model_dump(exclude_unset=True))


def _from_file(config: Config, path: Path) -> tuple[dict[str, Any], list[CameraKeys]]:
    """The first camera as config keys, and the others."""
    first, *others = read_calibration(path)
    keys = {f"{'clip' if name in ('width', 'height') else 'camera'}.{name}": value for name, value in first.items()}
    given = _given_keys(config)
    for key, value in keys.items():
        if given.get(key) is not None and not np.array_equal(given[key], value):
            raise SynthError(f"{path} has {key} = {value}, and the config has {given[key]}. Unset one of them.")
    return keys, [{"model": first.get("model", config.camera.model)} | other for other in others]


def _from_rig(config: Config, rig: str) -> tuple[dict[str, Any], list[CameraKeys]]:
    if rig == "stereo":
        T_right_left = np.eye(4)
        T_right_left[0, 3] = -config.camera.baseline_m
        return {}, [{"T_camera_first": T_right_left.tolist()}]
    if rig == "dhp19":
        given = _given_keys(config)
        left_out = [*given, *(key for cause, keys in _REPLACED_BY.items() if cause in given for key in keys)]
        keys = {key: value for key, value in _DHP19.items() if key not in left_out}
        if "camera.intrinsics" in keys:  # At another size, it sees as much from top to bottom.
            across, down = (given.get(key, _DHP19[key]) / _DHP19[key] for key in ("clip.width", "clip.height"))
            keys["camera.intrinsics"] = np.multiply(keys["camera.intrinsics"], [down, down, across, down]).tolist()
        return keys, list(_DHP19_OTHERS)
    path = Path(rig).expanduser()
    if not path.exists():
        raise SynthError(f"camera.rig is stereo, dhp19 or a calibration file, and there is no file {rig}.")
    keys, others = _from_file(config, path)
    if any("T_camera_first" not in other for other in others):
        raise SynthError(f"{path} does not say where its cameras are. A pair needs stereoCalibrate's R and T.")
    return keys, others


def _spelled_out(config: Config) -> Config:
    if config.camera.calibration:
        keys, _ = _from_file(config, Path(config.camera.calibration).expanduser())
        config = make_config(config, keys, {"camera.calibration": None})
    if config.camera.rig:
        keys, others = _from_rig(config, config.camera.rig)
        for number, other in enumerate(config.camera.others):
            of_rig = others[number] if number < len(others) else {}
            others[number : number + 1] = [of_rig | other.model_dump(exclude_defaults=True)]
        config = make_config(config, keys, {"camera.rig": None, "camera.others": others})
    return config


def size_of(config: Config, other: OtherCamera) -> tuple[int, int]:
    """A camera's width and height."""
    return other.width or config.clip.width, other.height or config.clip.height


def sensor_of(config: Config, other: OtherCamera) -> SensorConfig:
    """A camera's sensor: a preset of its own, or the first camera's with any changes."""
    keys = {"name": other.sensor} if isinstance(other.sensor, str) else other.sensor
    if keys is None:
        return config.sensor
    return validated(
        SensorConfig, keys if "name" in keys else config.sensor.model_dump() | held_in_any_light(keys) | keys
    )


def view_configs(config: Config) -> list[Config]:
    """For each camera, the config with that camera's size and sensor."""
    configs = [config]
    for other in config.camera.others:
        width, height = size_of(config, other)
        sensor = sensor_of(config, other).model_dump()
        configs.append(make_config(config, {"clip.width": width, "clip.height": height, "sensor": sensor}))
    return configs


def _check_own_lens(camera: CameraConfig | OtherCamera, width: int, height: int, name: str) -> None:
    is_fisheye, coefficients = camera.model == "equidistant", camera.distortion_coeffs or ()
    if (lens := calibrated_lens(camera)) is None:
        if coefficients or is_fisheye:
            raise SynthError(f"{name} needs intrinsics, [fx, fy, cx, cy], to go with its lens model and coefficients.")
        return
    if is_fisheye and any(coefficients[4:]):
        raise SynthError(f"{name} is equidistant, which takes the four coefficients k1 to k4, and has five.")
    check_lens(lens, width, height, name)


def _check_cameras(config: Config) -> None:
    camera, size = config.camera, (config.clip.width, config.clip.height)
    _check_own_lens(camera, *size, "The camera")
    if camera.intrinsics and any(bounds(camera.distortion)):
        raise SynthError("With camera.intrinsics, give the distortion as camera.distortion_coeffs.")
    for number, other in enumerate(camera.others, 1):
        _check_own_lens(other, *size_of(config, other), f"Camera {number}")
        if camera.intrinsics and not other.intrinsics and size_of(config, other) != size:
            raise SynthError(f"Camera {number} has a size of its own, so it needs intrinsics of its own too.")
    view_configs(config)
    if camera.file:
        return
    if not all(path_names(camera, framing) for framing in camera.framing):
        raise SynthError("A camera with intrinsics cannot zoom. Allow another camera.path.")
    longest_lens = calibrated_lens(camera) or simple_lens(*size, bounds(camera.fov_deg)[0], 0)
    least_fill = bounds(camera.fill)[0]
    distance_m = standing_distance_m(half_view_rad(longest_lens, *size), least_fill)
    if camera.distance_m is None and least_fill > 1 and distance_m < _NEAREST_CLOSE_UP_M:
        raise SynthError(
            f"With so wide a lens, camera.fill = {least_fill:g} would put the camera inside the person, "
            f"{distance_m:.2f} m from their middle. Lower the fill, or use a longer lens."
        )


def with_plain_cameras(config: Config) -> Config:
    """The same cameras with no `rig` or `calibration`, so that a manifest needs no other file. Raises for bad ones."""
    config = _spelled_out(config)
    _check_cameras(config)
    return config
