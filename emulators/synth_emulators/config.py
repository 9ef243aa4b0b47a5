"""The `sensor` and `input` sections of the config, and the sensor presets."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationInfo, field_validator, model_validator

from synth_core.draws import Draws
from synth_core.overrides import merged, validated, with_preset
from synth_core.settings import Settings, Share, Span, within

Threshold = Annotated[Span, within(0.001, 10)]
Rate = Annotated[Span, within(0, 1e5)]
Delay = Annotated[Span, within(0, 1e6)]
Side = Annotated[int, Field(ge=1, le=8192)]

# Each real camera's width and height in pixels.
SENSOR_SIZES = {
    "dvs128": (128, 128), "davis240": (240, 180), "davis346": (346, 260), "dvxplorer": (640, 480),
    "celex5": (1280, 800), "imx636": (1280, 720),
}  # fmt: skip

_V2E = {"response": "linlog", "threshold_sigma": 0.03, "noise_spread_decades": 0.1}
_ROOM_LUX = 300  # The cameras' figures are for a lit room, or anything brighter.
_CAMERA = {
    "warm_start": True, "noise_spread_decades": 0.5, "hot_fraction": 1e-4, "hot_hz": 30, "dead_fraction": 1e-4,
    "cutoff_lux": _ROOM_LUX, "shot_lux": _ROOM_LUX,
}  # fmt: skip
_CELEX5 = {"noise_spread_decades": 0.2, "hot_hz": 100, "cutoff_lux": 0, "shot_lux": 0}  # Its figures name no light.
_LUX_KEY_OF_FIGURE = {"cutoff_hz": "cutoff_lux", "shot_hz": "shot_lux"}


def _camera(on: float, off: float, sigma: float, cutoff: float, refractory: int, latency: int, **more: Any) -> dict:
    """A real camera's preset, with its cutoff in Hz and its refractory period and latency in microseconds."""
    timing = {"cutoff_hz": cutoff, "refractory_us": refractory, "latency_us": latency, "jitter_us": latency / 5}
    return _CAMERA | {"threshold_on": on, "threshold_off": off, "threshold_sigma": sigma} | timing | more


# What each preset changes from the ideal sensor. docs/emulator.md says which figures are measured.
SENSOR_PRESETS: dict[str, dict[str, Any]] = {
    "random": _CAMERA | {
        "threshold_on": (0.1, 0.7), "threshold_off": None, "threshold_sigma": (0.02, 0.05), "cutoff_hz": (300, 3000),
        "refractory_us": (50, 1000), "latency_us": (10, 300), "jitter_us": (5, 60), "leak_hz": (0, 0.1),
        "shot_hz": (0.01, 1), "hot_fraction": (0, 1e-3), "dead_fraction": (0, 5e-4), "dark_level": (0.003, 0.02),
        "noise_spread_decades": (0.2, 0.8), "hot_hz": (30, 130),
    },
    "ideal": {},
    "standard": {
        "threshold_sigma": 0.03, "cutoff_hz": 100, "refractory_us": 500, "leak_hz": 0.1, "shot_hz": 1,
        "noise_spread_decades": 0.1, "warm_start": True,
    },
    "v2e": _V2E | {"cutoff_hz": 300, "leak_hz": 0.01, "shot_hz": 0.001, "refractory_us": 500},
    "v2e-clean": _V2E | {"threshold_sigma": 0.02, "noise_spread_decades": 0},
    "v2e-noisy": _V2E | {"threshold_sigma": 0.05, "cutoff_hz": 30, "leak_hz": 0.1, "shot_hz": 5},
    "davis240": _camera(0.22, 0.22, 0.035, 1000, 300, 150, leak_hz=0.015, shot_hz=0.06),
    "davis346": _camera(0.25, 0.25, 0.035, 1000, 200, 150, leak_hz=0.015, shot_hz=0.06),
    "dvxplorer": _camera(0.2, 0.2, 0.04, 1500, 200, 200, leak_hz=0.05, shot_hz=0.015, tick_us=200),
    # MMHPSD's CeleX-V gives about 1 Hz a pixel in all, with the person's events. So its noise is well under that.
    "celex5": _camera(0.25, 0.25, 0.05, 1000, 500, 100, leak_hz=0.05, shot_hz=0.2) | _CELEX5,
    "imx636": _camera(0.22, 0.22, 0.025, 3000, 100, 100, leak_hz=0.02, shot_hz=0.01, dark_level=0.003),
}  # fmt: skip


def held_in_any_light(given: Mapping[str, Any]) -> dict[str, Any]:
    """The keys under which a user's own `cutoff_hz` or `shot_hz` is what they get, however dark the scene."""
    return {lux_key: 0.0 for figure, lux_key in _LUX_KEY_OF_FIGURE.items() if figure in given}


class SensorConfig(Settings):
    """The event sensor. `name` picks a preset, and every other key that is given overrides it."""

    name: str = Field("random", description="the preset: " + ", ".join(f"`{name}`" for name in SENSOR_PRESETS))
    threshold_on: Threshold = Field(0.2, description="contrast of an ON event, in natural-log units")
    threshold_off: Threshold | None = Field(0.2, description="the same for OFF; `random` uses ON's times N(1, 0.1)")
    threshold_sigma: Annotated[Span, within(0, 1)] = Field(0.0, description="fixed spread of both over pixels")
    cutoff_hz: Annotated[Span, within(0, 1e7)] = Field(0.0, description="bandwidth at white, 7% of it at black")
    cutoff_lux: float = Field(
        0.0, ge=0, le=1e6, description="in less light the bandwidth falls; 0 (never) if you set `cutoff_hz` alone"
    )
    refractory_us: Delay = Field(0.0, description="how long a pixel is blind after an event")
    latency_us: Delay = Field(0.0, description="delay of every timestamp")
    jitter_us: Delay = Field(0.0, description="standard deviation of that delay")
    tick_us: Delay = Field(0.0, description="timestamps are rounded down to this step")
    leak_hz: Rate = Field(0.0, description="ON events a pixel a second on a still scene")
    shot_hz: Rate = Field(0.0, description="noise events a pixel a second in the dark, a quarter of it at white")
    shot_lux: float = Field(
        0.0, ge=0, le=1e6, description="in less light shot noise rises; 0 (never) if you set `shot_hz` alone"
    )
    noise_spread_decades: Share = Field(0.0, description="log-normal spread of both noise rates over pixels")
    hot_fraction: Share = Field(0.0, description="share of pixels that leak at about `hot_hz`")
    hot_hz: Rate = Field(100.0, description="median rate of a hot pixel")
    dead_fraction: Share = Field(0.0, description="share of pixels that never fire")
    dark_level: Annotated[Span, within(1e-9, 1e6)] = Field(0.01, description="the response is ln(radiance + this)")
    response: Literal["log", "linlog"] = Field("log", description="`linlog` is v2e's curve, on 0-255 values")
    warm_start: bool = Field(False, description="start as if already running, not with references at the first frame")
    label_noise: bool = Field(False, description="give each event a `signal` flag, false for noise")

    @model_validator(mode="wrap")
    @classmethod
    def _fill_from_preset(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        if not isinstance(given, dict):
            return validate(given)
        name = given.get("name", "random")
        if not isinstance(name, str) or name not in SENSOR_PRESETS:
            raise ValueError(f"{name!r} is not a sensor preset; choose from {', '.join(SENSOR_PRESETS)}")
        return with_preset(SENSOR_PRESETS[name] | held_in_any_light(given), given, validate)


class InputConfig(Settings):
    """How to read a user's frames and their times."""

    transfer: Literal["auto", "srgb", "linear", "hlg", "pq"] = Field(
        "auto", description="how pixel values encode light"
    )
    interpolate: bool = Field(True, description="add frames along the motion, where it passes a pixel a frame")
    step_px: float = Field(1.0, ge=0.1, le=16, description="the most that anything moves between two added frames")
    crop: tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt] | None = Field(
        None, description="the part of each frame to use: x, y, width and height"
    )
    size: tuple[Side, Side] | None = Field(
        None, description="the sensor's width and height, or a camera's name; the frames' own if unset"
    )
    from_s: float = Field(0.0, ge=0, description="begin this long after the first frame")
    to_s: float | None = Field(None, gt=0, description="end this long after the first frame")
    pattern: str | None = Field(None, description="which of a folder's images are the frames, as in `rgba_*.png`")
    time_unit: Literal["s", "ms", "us", "ns"] | None = Field(
        None, description="of the timestamps file; what its header says, or else seconds, if unset"
    )
    time_column: PositiveInt | None = Field(None, description="which of that file's columns of numbers, from 1")

    @field_validator("crop", "size", mode="before")
    @classmethod
    def _from_text(cls, given: Any, info: ValidationInfo) -> Any:
        """Takes `346x260` and `346,260` as well as numbers, and for the size a camera's name."""
        if not isinstance(given, str):
            return given
        is_size = info.field_name == "size"
        if is_size and given.lower() in SENSOR_SIZES:
            return SENSOR_SIZES[given.lower()]
        numbers = re.split("[x,]", given.lower())
        if len(numbers) != (2 if is_size else 4):
            raise ValueError(f"give WxH or one of {', '.join(SENSOR_SIZES)}" if is_size else "give X,Y,W,H")
        return numbers

    @model_validator(mode="after")
    def _check_time_range(self) -> "InputConfig":
        if self.to_s is not None and self.to_s <= self.from_s:
            raise ValueError(f"the range ends at {self.to_s:g} s (--to), and begins at {self.from_s:g} s (--from)")
        return self


class EmulationConfig(Settings):
    """Every setting of `synth emulate`."""

    seed: int = 0
    device: str = "auto"
    emulator: Literal["native", "v2e"] = "native"
    sensor: SensorConfig
    input: InputConfig = InputConfig()


def make_emulation_config(*layers: Mapping[str, Any]) -> EmulationConfig:
    """A checked config from layers of keys, of which later ones win. `sensor` may be just a preset's name."""
    values = merged(*map(_with_sensor_section, layers))
    default_preset = "v2e" if values.get("emulator") == "v2e" else "davis346"
    return validated(EmulationConfig, merged({"sensor.name": default_preset}, values))


def _with_sensor_section(layer: Mapping[str, Any]) -> Mapping[str, Any]:
    sensor = layer.get("sensor")
    return {**layer, "sensor": {"name": sensor}} if isinstance(sensor, str) else layer


_LOG_UNIFORM = {"threshold_on", "threshold_off", "cutoff_hz", "refractory_us", "shot_hz", "dark_level", "hot_hz"}


def draw_sensor(config: SensorConfig, draws: Draws) -> dict[str, Any]:
    """One sensor: every key of the config with a single value, and the `seed` of its noise."""
    sensor: dict[str, Any] = {}
    for key, value in config:
        if key == "threshold_off" and value is None:
            ratio = float(draws.generator("balance").normal(1, 0.1))
            sensor[key] = draws.note(key, sensor["threshold_on"] * min(max(ratio, 0.6), 1.4))
        elif isinstance(value, str | bool):
            sensor[key] = draws.note(key, value)
        else:
            sensor[key] = (draws.log_uniform if key in _LOG_UNIFORM else draws.uniform)(key, value)
    return sensor | {"seed": draws.note("seed", draws.seed("noise") >> 12)}
