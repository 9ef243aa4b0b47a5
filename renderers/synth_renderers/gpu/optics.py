"""The steps that blur and vignette frames."""

from synth_core.gpu.arrays import DeviceArray
from synth_core.gpu.plan import Plan, Steps
from synth_renderers.kernels.gpu import lenses
from synth_renderers.optics import Optics


def plan_optics(plan: Plan, steps: Steps, optics: Optics, frames: DeviceArray) -> None:
    """Add the steps that do to frames (N, H, W), in place, what `Optics.apply` does."""
    blurring = steps.group()
    if not optics.is_perfect:
        count, rows, columns = frames.shape
        between = plan.temporary((count, rows, columns + 2 * (len(optics.taps) - 1)))
        job = lenses.Blurring(frames, optics.taps, optics.transmission, between)
        blurring.add(lenses.blur_down, between.size, job)
        blurring.add(lenses.blur_across, frames.size, job)
