"""What the native renderer works out once for a scene and a camera, whether the CPU or a GPU then draws."""

import functools
import math

import numpy as np

from synth_renderers.bisection import frames_with_cast, tile_extents, tiles_of_boxes
from synth_renderers.cast import Cast
from synth_renderers.floor_effects import FloorEffects
from synth_renderers.frame_rates import Moments
from synth_renderers.kernels import shading
from synth_renderers.kernels.boxes import BoxViews
from synth_renderers.looks import STEADY_STATE
from synth_renderers.optics import blur_sigma_px
from synth_renderers.stage import Stage

# The boxes' thin lines lose events sooner than the cast's outlines do, and cost far less to draw.
_BOXES_TOLERANCE_SHARE = 0.4
_TOLERANCE_PER_BLUR_PX, _MOST_HIDING_BLUR_PX = 1.0, 1.5
# A pixel is smooth if its samples' depths lie within this many pixels' widths: a slope of about 60 degrees.
_SMOOTH_DEPTH_PX = 1.2
_BITS_PER_LOG_UNIT = 2**23 / math.log(2)  # of a float32


def _face_records(cast: Cast) -> np.ndarray:
    """`Shot.faces`."""
    records = np.zeros((len(cast.faces), 2, 4), np.int32)
    uv = np.round(cast.uv.clip(0, 1) * shading.UV_STEPS).astype(np.uint16, order="C")
    records[:, 0, :3], records[:, 0, 3] = cast.faces, cast.face_surfaces
    records[:, 1, :3] = uv.view(np.int32)[..., 0]
    return records.reshape(-1)


class NativeSetup:
    """Most of its attributes become the fields of a `Shot` or a `Bisection` that have their names."""

    def __init__(self, stage: Stage, tolerance: float) -> None:
        scene, camera, cast = stage.scene, stage.camera, stage.cast
        self.stage, self.tolerance = stage, tolerance
        # Blur hides the cast's detail from the sensor, and the drawing is tested before it.
        hiding_blur_px = min(blur_sigma_px(scene, camera), _MOST_HIDING_BLUR_PX)
        self.cast_tolerance = np.float32(tolerance * (1 + _TOLERANCE_PER_BLUR_PX * hiding_blur_px))
        self.boxes_tolerance = np.float32(_BOXES_TOLERANCE_SHARE * tolerance)
        self.cast_albedo = cast.albedo()
        self.faces, self.face_bits = _face_records(cast), len(cast.faces).bit_length()
        self.texels_m = np.array([surface.texel_m for surface in cast.surfaces])
        offsets = shading.SAMPLE_OFFSETS * camera.aperture
        self.sample_offsets = np.hstack([offsets, offsets + [[1], [0]]]).astype(np.float32)
        self.floor = FloorEffects(scene, cast, self.cast_albedo)
        self.glows = {number: box.glow for number, box in enumerate(scene.props, 1) if box.glow}
        self.lamps = [number for number, glow in self.glows.items() if glow.flicker_depth > 0]

    def smooth_bits(self, focal_px: np.ndarray) -> np.ndarray:
        """By how much the bits of w may differ within a pixel that counts as smooth. With no tolerance, none does."""
        return _SMOOTH_DEPTH_PX / focal_px * _BITS_PER_LOG_UNIT * bool(self.tolerance)

    def box_states(self, t_s: np.ndarray) -> np.ndarray:
        """`Shot.box_states`."""
        states = np.full((len(t_s), len(self.stage.boxes), len(STEADY_STATE)), STEADY_STATE, np.float32)
        for number, glow in self.glows.items():
            states[:, number] = glow.states(t_s)
        return states

    @functools.cached_property
    def _tile_extents(self) -> tuple[np.ndarray, np.ndarray]:
        return tile_extents(self.stage.camera)

    def always_drawn(
        self, moments: Moments, rounds: list[np.ndarray], boxes: BoxViews | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mask of the tiles that are drawn whatever the bisection finds, and whether each frame needs the cast.

        A lamp may flicker in step with the bisection and so go unseen. Its tiles are drawn in every frame.
        With no such lamp, `boxes` may be None, and the mask is one zero for each frame.
        """
        tiles = np.zeros((len(moments.t_us), 1, 1), np.uint8)
        if self.lamps and boxes is not None:
            tiles = tiles_of_boxes(boxes, self.lamps, self._tile_extents)
        return tiles, frames_with_cast(moments, rounds) | tiles.any()
