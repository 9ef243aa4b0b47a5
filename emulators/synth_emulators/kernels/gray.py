"""The noise of a gray frame's pixel."""

from numpy import float32 as f32

from synth_core.kernels import rule
from synth_core.lanes import Float

_READ_NOISE_ELECTRONS = 20.0


@rule
def noise_variance(radiance: Float, electrons_at_white: Float) -> Float:
    """Of photon and read noise together, in electrons squared. Its `py_func` takes arrays."""
    return radiance * electrons_at_white + f32(_READ_NOISE_ELECTRONS**2)
