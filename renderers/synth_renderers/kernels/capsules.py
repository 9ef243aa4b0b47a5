"""How wide and how strong a limb's shadow and reflection are. The `py_func` of each rule takes arrays."""

from typing import NamedTuple

from synth_core.kernels import rule
from synth_core.lanes import Float

FADE_IN_M = 0.3  # A reflection fades out over this depth as it nears the camera's plane, so that it does not pop.


class FloorLook(NamedTuple):
    """A scene's settings, and how things blur with height. NumPy takes them in 64 bits, and a GPU in 32."""

    shadow_depth: float
    shadow_softness: float
    gloss: float
    least_penumbra_per_m: float = 0.06
    contact_height_m: float = 0.2  # added to every height, so that a soft shadow is soft at the feet too
    reflection_blur_per_m: float = 0.06  # No floor is a perfect mirror.


@rule
def shadow_size(look: FloorLook, limb_radius_m: Float, height_m: Float) -> tuple[Float, Float]:
    """A shadow's radius in metres, and its opacity. A wider penumbra spreads the same shade, so it is fainter."""
    hard_radius_m = limb_radius_m + look.least_penumbra_per_m * height_m
    radius_m = hard_radius_m + look.shadow_softness * (height_m + look.contact_height_m)
    return radius_m, look.shadow_depth * hard_radius_m / radius_m


@rule
def reflection_size(look: FloorLook, limb_radius_m: Float, height_m: Float, share_shown: Float) -> tuple[Float, Float]:
    """A reflection's radius in metres, and its opacity. With height, it is more blurred and fainter."""
    radius_m = limb_radius_m + look.reflection_blur_per_m * height_m
    return radius_m, look.gloss * share_shown * limb_radius_m / radius_m
