"""Float32 functions that work on lanes, and give the same values on the CPU and the GPU."""

from numpy import float32 as f32

from synth_core.kernels import rule
from synth_core.lanes import Float, bits_to_float, float_to_bits, select, to_float, to_int

LN_2 = f32(0.6931471805599453)
LOG2_E = f32(1.4426950408889634)
_SQRT_HALF_BITS = 0x3F3504F3
_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127
_MOST_HALVINGS = f32(60)  # 2^-60 is as good as zero, and far from the slow subnormal numbers.


@rule
def clamp(value: Float, low: Float, high: Float) -> Float:
    """`value`, kept between `low` and `high`. A NaN gives `low`, so the result is safe to make an index of."""
    # Not `min` and `max`, whose scalar form would hand a NaN on.
    raised = select(value > low, value, low)
    return select(raised < high, raised, high)


@rule
def saturate(value: Float) -> Float:
    """`value`, kept between 0 and 1."""
    return clamp(value, f32(0), f32(1))


@rule
def mix(a: Float, b: Float, share_of_b: Float) -> Float:
    """Linear interpolation from `a` to `b`."""
    return a + (b - a) * share_of_b


@rule
def log(value: Float) -> Float:
    """The natural logarithm of a positive number, to float32's precision."""
    # value = mantissa * 2^exponent, with the mantissa between sqrt(1/2) and sqrt(2).
    bits = float_to_bits(value)
    exponent = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = bits_to_float(bits - (exponent << _MANTISSA_BITS))
    # log(mantissa) = 2 atanh(s), and the polynomial is a fit to 2 atanh(s) / s.
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    s2 = s * s
    polynomial = f32(2) + s2 * (f32(0.66666776) + s2 * (f32(0.39977541) + s2 * f32(0.2987173)))
    return to_float(exponent) * LN_2 + s * polynomial


@rule
def decay(amount: Float) -> Float:
    """exp(-amount) for amount >= 0, within 3e-7."""
    # exp(-amount) = exp(x) * 2^-whole_halvings, where x is small enough for a Taylor series.
    halvings = min(amount * LOG2_E, _MOST_HALVINGS)
    whole_halvings = to_int(halvings + f32(0.5))
    x = (to_float(whole_halvings) - halvings) * LN_2
    tail = f32(1 / 6) + x * (f32(1 / 24) + x * (f32(1 / 120) + x * f32(1 / 720)))
    exp_x = f32(1) + x * (f32(1) + x * (f32(0.5) + x * tail))
    return exp_x * bits_to_float((_EXPONENT_BIAS - whole_halvings) << _MANTISSA_BITS)
