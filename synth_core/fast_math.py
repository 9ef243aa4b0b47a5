"""Float32 functions that work on lanes, and give the same values on the CPU and the GPU."""

from numpy import float32 as f32

from synth_core.kernels import rule
from synth_core.lanes import Real, bits_to_real, real_to_bits, to_real, to_whole

LN_2 = f32(0.6931471805599453)
LOG2_E = f32(1.4426950408889634)
_SQRT_HALF_BITS = 0x3F3504F3


@rule
def clamp(value: Real, low: Real, high: Real) -> Real:
    return min(max(value, low), high)


@rule
def saturate(value: Real) -> Real:
    return clamp(value, f32(0), f32(1))


@rule
def mix(a: Real, b: Real, share_of_b: Real) -> Real:
    return a + (b - a) * share_of_b


@rule
def log(value: Real) -> Real:
    """The natural logarithm of a positive number, to float32's precision."""
    bits = real_to_bits(value)
    exponent = (bits - _SQRT_HALF_BITS) >> 23
    mantissa = bits_to_real(bits - (exponent << 23))
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    s2 = s * s
    return to_real(exponent) * LN_2 + s * (
        f32(2) + s2 * (f32(0.66666776) + s2 * (f32(0.39977541) + s2 * f32(0.2987173)))
    )


@rule
def decay(amount: Real) -> Real:
    """exp(-amount) for amount >= 0, within 3e-7."""
    halvings = min(amount * LOG2_E, f32(60))
    whole = to_whole(halvings + f32(0.5))
    x = (to_real(whole) - halvings) * LN_2
    tail = f32(1 / 6) + x * (f32(1 / 24) + x * (f32(1 / 120) + x * f32(1 / 720)))
    return (f32(1) + x * (f32(1) + x * (f32(0.5) + x * tail))) * bits_to_real((127 - whole) << 23)
