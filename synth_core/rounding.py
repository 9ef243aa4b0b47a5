"""Labels are rounded as they are made, well inside their accuracy, since their last bits would not compress."""

from synth_core.backend import Buffer

FLOW_STEP_PX = 2.0**-6
DEPTH_STEP_M = 2.0**-14
_MANTISSA_BITS = 23  # of a float32


def rounding_offset(step: float) -> float:
    """Around this, float32 values are one step apart. So adding it and taking it away rounds, and leaves no -0."""
    return 1.5 * 2**_MANTISSA_BITS * step


def rounded(values: Buffer, step: float) -> Buffer:
    """A float32 array or tensor, rounded to multiples of `step`, which is a power of two.

    Beyond 2**22 steps from zero, a value may be rounded to float32's own precision instead.
    """
    shifted = values + rounding_offset(step)
    shifted -= rounding_offset(step)
    return shifted
