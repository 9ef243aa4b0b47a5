"""The `render` section of the config."""

from typing import Annotated, Literal

from pydantic import Field

from synth_core.settings import Settings, Span, within

_TOLERANCE = 0.02


class RenderConfig(Settings):
    """How the gray and the high-rate frames are made."""

    renderer: Literal["native", "pyrender", "blender"] = Field("native", description="what makes the frames")
    rate_hz: float | None = Field(None, gt=0, le=1e5, description="of the high-rate frames; adapts if unset")
    step_px: float = Field(0.6, ge=0.05, le=10, description="the motion between two frames that the rate adapts to")
    tolerance: float | None = Field(
        None,
        ge=0,
        le=1,
        description="the error in log radiance within which the native renderer leaves out frames and samples; "
        f"if unset, {_TOLERANCE} where the rate adapts, and 0 at a fixed `rate_hz`",
    )
    exposure_ms: Annotated[Span, within(0, 100)] = Field(
        0.0, description="blurs the gray frames, centred on their times"
    )
    gray_noise: bool = Field(True, description="photon and read noise in the gray frames, by `scene.lux`")
    aperture: float = Field(1.0, ge=0.05, le=1, description="width of a pixel's sensitive area, in pixels")
    samples: int = Field(16, ge=1, le=4096, description="Cycles' samples a pixel")

    @property
    def drawing_tolerance(self) -> float:
        """`tolerance`, or its default."""
        if self.tolerance is not None:
            return self.tolerance
        return 0.0 if self.rate_hz else _TOLERANCE
