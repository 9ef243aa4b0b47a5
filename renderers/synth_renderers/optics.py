"""What a lens does to any renderer's sharp radiance: blur, defocus and vignetting. Labels never pass through here."""

import math

import numpy as np
from scipy.special import ive

from synth_core.errors import SynthError
from synth_core.projection import pixel_grid
from synth_renderers.cameras import Camera
from synth_renderers.kernels import cpu
from synth_renderers.lens_tables import lens_table
from synth_renderers.scene import Scene

_WIDEST_BLUR_PX = 100.0
_REACH_SIGMAS, _LEAST_REACH_PX = 3, 2
_DISC_SIGMA_PER_DIAMETER = 0.25  # An even disc has this standard deviation along each axis.
_NEAREST_SUBJECT_M = 0.3
_EMPTY_SUBJECT_M = (0.0, 1.0, 0.0)  # where a person would stand


def _check_optics(camera: Camera) -> None:
    if not (camera.blur_px >= 0 and camera.pupil_mm >= 0 and camera.focus_m > 0 and 0 <= camera.vignetting < 1):
        raise SynthError(
            "A camera needs blur_px and pupil_mm of 0 or more, focus_m above 0, and vignetting from 0 to under 1."
        )


def _defocus_sigma_px(scene: Scene, camera: Camera) -> float:
    """The thin lens's blur at the main person's distance as the clip starts.

    One value serves the whole clip: a blur that followed the person would make the still room fire events.
    The start does not depend on the camera's speed, so a sweep over that keeps the lens the same.
    """
    t_s = np.zeros(1)
    views = camera.views(t_s)
    subject_m = scene.people[0].animation.positions_at(t_s) if scene.people else np.array(_EMPTY_SUBJECT_M)
    distance_m = max(np.linalg.norm(subject_m - views.positions).item(), _NEAREST_SUBJECT_M)
    disc_rad = camera.pupil_mm / 1000 * abs(1 / camera.focus_m - 1 / distance_m)
    return float(_DISC_SIGMA_PER_DIAMETER * disc_rad * views.K[0, 0, 0])


def blur_sigma_px(scene: Scene, camera: Camera) -> float:
    """The standard deviation of the lens's own blur and its defocus together."""
    _check_optics(camera)
    return math.hypot(camera.blur_px, _defocus_sigma_px(scene, camera) if camera.pupil_mm else 0)


def _gaussian_taps(sigma_px: float) -> np.ndarray:
    """The discrete Gaussian, which keeps its variance under a pixel, where a sampled one does not."""
    reach_px = max(math.ceil(_REACH_SIGMAS * sigma_px), _LEAST_REACH_PX)
    taps = ive(np.abs(np.arange(-reach_px, reach_px + 1)), sigma_px**2)
    return (taps / taps.sum()).astype(np.float32)


def _transmission(camera: Camera) -> np.ndarray:
    """(H, W): the share of light that reaches each pixel. It falls like cos^4, from the centre to the far corner."""
    radius2 = np.square(pixel_grid(camera.width, camera.height) - camera.lens.K[:2, 2]).sum(-1)
    corner_tan2 = (1 - camera.vignetting) ** -0.5 - 1
    transmission = (1 + corner_tan2 * radius2 / radius2.max()) ** -2
    if not camera.lens.is_pinhole:  # What lies outside the image circle stays black, whatever the blur.
        transmission *= lens_table(camera.lens, camera.width, camera.height).lit
    return transmission.astype(np.float32)


class Optics:
    """The lens of one camera in one scene."""

    def __init__(self, scene: Scene, camera: Camera) -> None:
        self.sigma_px = blur_sigma_px(scene, camera)
        if not self.sigma_px <= _WIDEST_BLUR_PX:
            raise SynthError(
                f"The lens blurs by {self.sigma_px:.0f} px, and the limit is {_WIDEST_BLUR_PX:.0f}. "
                "Lower blur_px or pupil_mm, or bring focus_m nearer to the person's distance."
            )
        self.is_perfect = self.sigma_px == 0 and camera.vignetting == 0
        if not self.is_perfect:
            taps = _gaussian_taps(self.sigma_px)
            self.taps, self.transmission = taps[len(taps) // 2 :], _transmission(camera)  # from the centre outwards

    def apply(self, frames: np.ndarray) -> np.ndarray:
        """Radiance (N, H, W) float32 as it reaches the sensor. `frames` may be overwritten."""
        if not self.is_perfect:
            _, rows, columns = frames.shape
            between = np.empty((rows, columns + 2 * (len(self.taps) - 1)), np.float32)
            cpu.blur(frames, self.taps, self.transmission, between)
        return frames
