"""The `motion` and `split` sections of the config."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from synth_core.joints import JOINT_NAMES
from synth_core.settings import Settings, Span, bounds, within


class MotionConfig(Settings):
    """Where motions come from, and how a clip plays them."""

    source: str = Field("builtin", description="`builtin`, `cmu`, or a file, folder or zip of ASF/AMC, BVH and SMPL")
    subjects: tuple[str | int, ...] = Field((), description="keep only these subjects; empty keeps all")
    include: tuple[str, ...] = Field(
        ("*",), description="keep motions whose name, relative path or id matches one of these patterns"
    )
    exclude: tuple[str, ...] = Field((), description="drop motions that match one of these patterns")
    fps: float | None = Field(None, ge=1, le=10_000, description="overrides the files' frame rate")
    up_axis: Literal["x", "y", "z", "-x", "-y", "-z"] | None = Field(
        None, description="of the files; found from each motion if unset"
    )
    joints: dict[str, str] = Field({}, description="SMPL joint name to the rig's name, where it is not found")
    start_s: Annotated[Span, bounds, within(0, 1e6)] | None = Field(
        None, description="where a clip starts, from its file's first frame; anywhere if unset"
    )
    speed: Annotated[Span, bounds, within(0, 10)] = Field(1.0, description="playback speed; 0 holds one pose")
    mirror: float = Field(0.0, ge=0, le=1, description="share of clips with left and right swapped")
    bridge_s: float = Field(0.15, ge=0, le=0.5, description="longest glitch that is bridged; 0 cuts a trial at each")
    chain: bool = Field(False, description="blend one trial into the next for as long as the clip lasts")
    in_place: bool = Field(False, description="remove the travel along the floor, as on a treadmill")
    travel_m: tuple[float, float] | None = Field(
        None, description="play only stretches in which a usual adult's hips get this far from their start"
    )
    grounded: bool = Field(
        True, description="level the floor, keep planted feet on it and still, and leave out stairs and ladders"
    )
    gestures: float | None = Field(
        None,
        ge=0,
        le=1,
        description="share of training clips with gestures made in code; if unset 0.45, or 0 if you pick the motions",
    )
    mixed_arms: float | None = Field(
        None,
        ge=0,
        le=1,
        description="share of the other training clips with a second trial's arms; if unset 0.3, or 0 likewise",
    )

    @property
    def names_motions(self) -> bool:
        """Whether these settings name trials, or times in them."""
        return self.include != ("*",) or self.start_s is not None

    @property
    def picks_motions(self) -> bool:
        """Whether these settings ask for certain trials, times or ways of playing them."""
        narrows_choice = self.names_motions or bool(self.subjects) or self.travel_m is not None
        return narrows_choice or bounds(self.speed)[1] == 0 or self.in_place or self.chain

    @field_validator("travel_m", mode="before")
    @classmethod
    def _two_ends(cls, value: object) -> object:
        if isinstance(value, int | float):
            raise ValueError("must be a [low, high] range, as no stretch travels an exact distance")
        return value

    @field_validator("travel_m")
    @classmethod
    def _low_then_high(cls, span: tuple[float, float] | None) -> tuple[float, float] | None:
        if span is not None and not 0 <= span[0] < span[1]:
            raise ValueError("must be a [low, high] range with 0 <= low < high")
        return span

    @model_validator(mode="after")
    def _one_way_to_pick(self) -> Self:
        if self.chain and self.travel_m is not None:
            raise ValueError("motion.travel_m picks a stretch of one trial, so it cannot be set with motion.chain")
        return self

    @field_validator("subjects", "include", "exclude", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return [value] if isinstance(value, str | int) else value

    @field_validator("joints")
    @classmethod
    def _smpl_names(cls, joints: dict[str, str]) -> dict[str, str]:
        if unknown := set(joints) - set(JOINT_NAMES):
            raise ValueError(f"{min(unknown)!r} is not one of {', '.join(JOINT_NAMES)}")
        return joints


class SplitConfig(Settings):
    """How motions are divided between training and test clips."""

    by: Literal["motion", "subject"] = Field("motion", description="what training and test clips never share")
