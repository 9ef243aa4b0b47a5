"""The one typed config behind `generate` and `stream`. docs/config.md lists its keys."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, field_validator, model_validator

from synth.camera_config import CameraConfig
from synth.presets import PRESETS
from synth.render_config import RenderConfig
from synth.scene_config import SceneConfig
from synth_core.overrides import merged, read_config_file, validated, with_preset
from synth_core.settings import Settings, Span, bounds, within
from synth_emulators.config import SensorConfig
from synth_motions.config import MotionConfig, SplitConfig

Output = Literal["gray", "silhouette", "flow", "events", "depth", "parts", "bare_silhouette"]
OUTPUTS = set(get_args(Output))
Preset = Literal["default", "silhouette", "mmhpsd", "standard"]

MOST_CLIPS = 1_000_000
MOST_LABEL_PIXELS = 1 << 29
LONGEST_CLIP_S = 600.0
MOST_DENSE_POSES = 1_000_000  # About 1 GB.


class ClipConfig(Settings):
    """The size, the label times and the outputs of each clip."""

    width: int = Field(256, ge=16, le=4096, description="in pixels")
    height: int = Field(256, ge=16, le=4096, description="in pixels")
    frames: int = Field(17, ge=2, le=100_000, description="label frames in a clip")
    fps: float = Field(15.0, ge=0.1, le=10_000, description="label frames a second")
    outputs: tuple[Output, ...] = Field(
        ("gray", "silhouette", "flow", "events"), description="what to make beside poses, joints and cameras"
    )
    joint_rate_hz: float | None = Field(
        None, ge=1, le=10_000, description="also store joints and keypoints at this rate, with no images"
    )
    depth: bool = Field(False, description="add `depth` to the outputs")
    parts: bool = Field(False, description="add `parts` to the outputs")
    blank_columns: int = Field(0, ge=0, description="columns on each side with no events and black gray values")

    @property
    def duration_s(self) -> float:
        """From the first label time to the last."""
        return (self.frames - 1) / self.fps

    @property
    def has_images(self) -> bool:
        """Whether any output is an image at each label time."""
        return any(map(self.makes, OUTPUTS - {"events"}))

    def makes(self, output: str) -> bool:
        """Whether a clip has this output."""
        return output in self.outputs or {"depth": self.depth, "parts": self.parts}.get(output, False)

    @model_validator(mode="after")
    def _within_limits(self) -> "ClipConfig":
        if self.has_images and self.width * self.height * self.frames > MOST_LABEL_PIXELS:
            raise ValueError(
                f"the limit is {MOST_LABEL_PIXELS:,} for width x height x frames. "
                "For joints at a high rate with fewer images, set clip.joint_rate_hz"
            )
        if self.duration_s > LONGEST_CLIP_S:
            raise ValueError(f"the limit on a clip's length is {LONGEST_CLIP_S:g} s")
        if self.width - 2 * self.blank_columns < 16:
            raise ValueError("clip.blank_columns must leave 16 columns or more")
        return self


class BodyConfig(Settings):
    """The body model, the spread of shapes, and the clothes."""

    model: str | None = Field(
        None, description="an SMPL `.pkl` or `.npz`, or an open body's name; `synth-open-body-2` if unset"
    )
    shape_sigma: float = Field(1.0, ge=0, le=3, description="betas are normal with this spread, cut at twice it")
    clothes: Literal["shaped", "painted"] = Field(
        "shaped", description="`shaped` clothes, shoes and hair have their own outline; `painted` ones are on the skin"
    )
    plain_share: float = Field(0.75, ge=0, le=1, description="share of garments that have no pattern")


class MaskConfig(Settings):
    """Damage to the silhouettes, as a real segmenter would do."""

    ragged_px: Annotated[Span, within(0, 100)] = Field(0.0, description="how far the silhouette's edge strays")
    holes: Annotated[Span, within(0, 0.9)] = Field(0.0, description="share of the silhouette that is missing, in blobs")
    speckle: Annotated[Span, within(0, 0.5)] = Field(0.0, description="share of the image's pixels that are flipped")


class Config(Settings):
    """Every setting of `generate` and `stream`. docs/config.md lists the keys."""

    preset: Preset = Field("default", description="a set of starting values that every other key overrides")
    n: int = Field(100, ge=0, le=MOST_CLIPS, description="training clips")
    n_test: int | None = Field(None, ge=0, le=MOST_CLIPS, description="test clips; 2/15 of `n` if unset")
    seed: int = Field(0, description="every value, 0 included, gives one fixed dataset")
    device: str = Field("auto", description="`auto`, `cpu`, `cuda` or `cuda:N`")
    workers: int | None = Field(None, ge=0, le=4096, description="processes; one for each core if unset")
    shard: str | None = Field(None, description="`I/N`: make only share I of N, counted from 0")
    ray: str | None = Field(None, description="a Ray cluster's address, or `local`")
    emulator: Literal["native", "v2e"] = Field("native", description="what turns frames into events")
    clip: ClipConfig = ClipConfig()
    motion: MotionConfig = MotionConfig()
    split: SplitConfig = SplitConfig()
    body: BodyConfig = BodyConfig()
    camera: CameraConfig = CameraConfig()
    scene: SceneConfig = SceneConfig()
    render: RenderConfig = RenderConfig()
    sensor: SensorConfig = SensorConfig()
    mask: MaskConfig = MaskConfig()

    @field_validator("shard")
    @classmethod
    def _one_of_many(cls, shard: str | None) -> str | None:
        if shard is not None and not (
            (match := re.fullmatch(r"(\d{1,9})/(\d{1,9})", shard)) and int(match[1]) < int(match[2])
        ):
            raise ValueError("must be I/N, with I from 0 to N - 1")
        return shard

    @model_validator(mode="after")
    def _within_limits(self) -> "Config":
        if (self.clip.joint_rate_hz or 0) * self.clip.duration_s * bounds(self.scene.people)[1] > MOST_DENSE_POSES:
            raise ValueError(f"the limit is {MOST_DENSE_POSES:,} for clip.joint_rate_hz x seconds x people")
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _fill_from_preset(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        if not isinstance(given, Mapping):
            return validate(given)
        given = without_shorthands(given)
        own_sensor = {"sensor": {"name": "v2e"}} if given.get("emulator") == "v2e" else {}
        return with_preset(merged(own_sensor, PRESETS.get(str(given.get("preset")), {})), given, validate)


ConfigLike = Config | Mapping[str, Any] | str | os.PathLike | None
_SHORTHANDS = {
    "motions": "motion.source",
    "body_model": "body.model",
    "renderer": "render.renderer",
    "sensor": "sensor.name",
}


def without_shorthands(values: Mapping[str, Any]) -> dict[str, Any]:
    """The command's flags work as keys too: `{"motions": "cmu"}` means `{"motion.source": "cmu"}`."""
    is_flag = {key: key in _SHORTHANDS and isinstance(value, str | os.PathLike) for key, value in values.items()}
    return merged({_SHORTHANDS[k] if is_flag[k] else k: os.fspath(v) if is_flag[k] else v for k, v in values.items()})


def as_layer(config: ConfigLike) -> Mapping[str, Any]:
    """The keys in a `Config`, a dict with nested or dotted keys, a TOML file or a dataset's `dataset.json`."""
    if isinstance(config, Config):
        return config.model_dump(exclude_unset=True)
    return read_config_file(Path(config)) if isinstance(config, str | os.PathLike) else config or {}


def make_config(*layers: ConfigLike) -> Config:
    """One config from several layers, of which later ones win."""
    return validated(Config, merged(*(without_shorthands(as_layer(layer)) for layer in layers)))
