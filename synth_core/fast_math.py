"""Float32 functions that work on lanes, and give the same values on the CPU and the GPU."""

from numpy import float32 as f32

from synth_core.kernels import rule
from synth_core.lanes import Float, bits_to_float, float_to_bits, to_float, to_int

LN_2 = f32(0.6931471805599453)
LOG2_E = f32(1.4426950408889634)
_SQRT_HALF_BITS = 0x3F3504F3


@rule
def clamp(value: Float, low: Float, high: Float) -> Float:
    return min(max(value, low), high)


@rule
def saturate(value: Float) -> Float:
    return clamp(value, f32(0), f32(1))


@rule
def mix(a: Float, b: Float, share_of_b: Float) -> Float:
    return a + (b - a) * share_of_b


@rule
def log(value: Float) -> Float:
    """The natural logarithm of a positive number, to float32's precision."""
    bits = float_to_bits(value)
    exponent = (bits - _SQRT_HALF_BITS) >> 23
    mantissa = bits_to_float(bits - (exponent << 23))
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    s2 = s * s
    return to_float(exponent) * LN_2 + s * (
        f32(2) + s2 * (f32(0.66666776) + s2 * (f32(0.39977541) + s2 * f32(0.2987173)))
    )


@rule
def decay(amount: Float) -> Float:
    """exp(-amount) for amount >= 0, within 3e-7."""
    halvings = min(amount * LOG2_E, f32(60))
    whole = to_int(halvings + f32(0.5))
    x = (to_float(whole) - halvings) * LN_2
    tail = f32(1 / 6) + x * (f32(1 / 24) + x * (f32(1 / 120) + x * f32(1 / 720)))
    return (f32(1) + x * (f32(1) + x * (f32(0.5) + x * tail))) * bits_to_float((127 - whole) << 23)
