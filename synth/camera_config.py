"""The `camera` section of the config."""

from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import Field, field_validator, model_validator

from synth_core.settings import Settings, Span, within

PathName = Literal["static", "orbit", "pan", "dolly", "follow", "handheld", "zoom", "waist"]
Framing = Literal["inside", "enter", "leave"]
LensModel = Literal["radtan", "equidistant"]
Intrinsics = Annotated[tuple[float, ...], Field(min_length=4, max_length=4)]
Coefficients = Annotated[tuple[float, ...], Field(min_length=4, max_length=5)]

FASTEST_CAMERA = 8.0
MOST_CAMERAS = 64
TRACKING_PATHS = ("follow", "waist")
_WIDEST_RIG_M = 20
_MOVING_PATHS = tuple(name for name in get_args(PathName) if name != "static")
# Most real event cameras stand on a tripod.
_HALF_STILL: tuple[Any, ...] = ("static",) * len(_MOVING_PATHS) + _MOVING_PATHS


class OtherCamera(Settings):
    """A further camera of a rig. What is unset is as for the first camera."""

    width: int | None = Field(None, ge=16, le=4096, description="in pixels")
    height: int | None = Field(None, ge=16, le=4096, description="in pixels")
    intrinsics: Intrinsics | None = Field(None, description="`[fx, fy, cx, cy]`; with it, the lens is its own")
    distortion_coeffs: Coefficients | None = Field(None, description="of its own lens")
    model: LensModel = Field("radtan", description="of its own lens")
    sensor: str | dict[str, Any] | None = Field(None, description="a preset's name, or `sensor` keys")
    T_camera_first: tuple[tuple[float, ...], ...] | None = Field(
        None, description="4x4, in metres: takes points from the first camera's frame to this one's"
    )
    around_deg: float = Field(0.0, description="then moves it this far round the action, as `angle_deg` counts")

    @field_validator("T_camera_first")
    @classmethod
    def _is_rigid(cls, rows: Any) -> Any:
        if rows is None:
            return rows
        if [len(row) for row in rows] != [4] * 4 or rows[3] != (0, 0, 0, 1):
            raise ValueError("T_camera_first must have four rows of four, and end in [0, 0, 0, 1]")
        rotation, translation = np.array(rows)[:3, :3], np.array(rows)[:3, 3]
        if not np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-3) or np.linalg.det(rotation) < 0:
            raise ValueError("the upper left 3x3 of T_camera_first must be a rotation")
        if (baseline_m := np.linalg.norm(translation)) > _WIDEST_RIG_M:
            raise ValueError(f"two cameras are {baseline_m:.0f} m apart, and the limit is {_WIDEST_RIG_M}. Use metres")
        return rows


class CameraConfig(Settings):
    """Where the first camera stands, how it moves, its lens, and any others beside it."""

    path: tuple[PathName, ...] = Field(
        _HALF_STILL, min_length=1, description="one path, or a list to draw from; a repeat makes a path likelier"
    )
    file: str | None = Field(None, description="a TUM trajectory file, which replaces `path`; one line is a tripod")
    up_axis: Literal["y", "z"] | None = Field(None, description="of that file's world; found from its poses if unset")
    speed: Annotated[Span, within(0, FASTEST_CAMERA)] = Field(
        1.0, description="scales the camera's own motion; 0 is still"
    )
    shake: Annotated[Span, within(0, 3)] = Field(0.0, description="hand shake laid over any path; 1 is usual")
    height_m: Annotated[Span, within(0.2, 20)] = Field((0.5, 2.5), description="above the floor")
    distance_m: Annotated[Span, within(0.5, 100)] | None = Field(
        None, description="along the floor, to the middle of the action; replaces `fill`"
    )
    angle_deg: Annotated[Span, within(-360, 360)] | None = Field(
        None, description="where it starts: 0 faces the person's front, and 90 their left; see `front_share` if unset"
    )
    front_share: float = Field(
        0.6, ge=0, le=1, description="share of clips that start within 45 degrees of the front; the rest take any side"
    )
    roll_deg: Annotated[Span, within(-180, 180)] = Field((-8.0, 8.0), description="about the viewing axis")
    fill: Annotated[Span, within(0.1, 4)] = Field(
        (1.1, 1.27),
        description="share of the view taken by a sphere around the action; up to 1 all is in view, and at 2 half",
    )
    framing: tuple[Framing, ...] = Field(
        ("inside",), min_length=1, description="`inside`, or the person may `enter` or `leave`; or a list to draw from"
    )
    fov_deg: Annotated[Span, within(10, 120)] = Field((40.0, 90.0), description="across the image's longer side")
    distortion: Annotated[Span, within(-0.12, 0.3)] = Field(
        0.0, description="radial stretch at the image's corner; negative is barrel"
    )
    intrinsics: Intrinsics | None = Field(None, description="`[fx, fy, cx, cy]` in pixels; replaces `fov_deg`")
    distortion_coeffs: Coefficients | None = Field(
        None, description="OpenCV's `[k1, k2, p1, p2, k3]`, or a fisheye's `[k1, k2, k3, k4]`"
    )
    model: LensModel = Field("radtan", description="`radtan` (radial-tangential), or `equidistant` for a fisheye")
    blur_px: Annotated[Span, within(0, 20)] = Field(
        (0.4, 1.1), description="standard deviation of the lens's blur where it is in focus"
    )
    pupil_mm: Annotated[Span, within(0, 50)] = Field(
        (1.5, 6.0), description="focal length over f-number, which sets the defocus; 0 for none"
    )
    focus_m: Annotated[Span, within(0.1, 1e4)] = Field((1.0, 10.0), description="the distance that is in focus")
    vignetting: Annotated[Span, within(0, 0.95)] = Field((0.0, 0.4), description="share of light lost in the corners")
    calibration: str | None = Field(None, description="an OpenCV, ROS or Kalibr file, for the first camera alone")
    rig: str | None = Field(None, description="`stereo`, `dhp19`, or a calibration file of several cameras")
    baseline_m: float = Field(0.1, gt=0, le=5, description="of the `stereo` rig, whose second camera is on the right")
    others: tuple[OtherCamera, ...] = Field(
        (), max_length=MOST_CAMERAS - 1, description="the cameras after the first, or changes to those of `rig`"
    )

    @field_validator("path", "framing", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _can_be_framed(self) -> "CameraConfig":
        crosses_edge = set(self.framing) != {"inside"}
        if self.file and (crosses_edge or self.distance_m is not None or self.angle_deg is not None):
            raise ValueError("camera.file places the camera, so distance_m, angle_deg and framing must stay unset")
        if crosses_edge and (self.angle_deg is not None or set(self.path) <= set(TRACKING_PATHS)):
            raise ValueError(
                "a person who enters or leaves is seen from the side by a camera that does not track them, so unset "
                "angle_deg, and allow a path other than follow and waist"
            )
        return self
