"""What each `--preset` sets."""

from typing import Any

_PERFECT_LENS = {"blur_px": 0, "pupil_mm": 0, "vignetting": 0}
# Written out in full, so that it stays fixed when the defaults change.
_STANDARD = {
    "clip": {"width": 256, "height": 256, "frames": 17, "fps": 15},
    "camera": {
        "path": "orbit", "speed": 1, "fov_deg": 55, "fill": 0.95, "height_m": [1.0, 1.6], "roll_deg": 0,
        "front_share": 0, **_PERFECT_LENS,
    },
    "scene": {
        "props": 0, "occluders": 0, "patches": 0, "patterns": ["noise"], "contrast": 0.25, "tile_m": 4, "lights": 1,
        "brightness": 1, "shadow": 0, "flicker": 0, "lux": 300, "plain_share": 0, "outdoor_share": 0, "glossy_share": 0,
        "shadow_softness": 0, "seats": False,
    },
    "body.model": "synth-open-body-1",
    "body.clothes": "painted",
    "body.plain_share": 0,
    "motion": {"gestures": 0, "mixed_arms": 0, "grounded": False},
    "render": {"rate_hz": 960, "tolerance": 0.02, "gray_noise": False},
    "sensor": {"name": "standard"},
}  # fmt: skip
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "standard": _STANDARD,
    "silhouette": {
        "clip": {"width": 100, "height": 100, "frames": 10, "outputs": ["silhouette"]},
        "camera": {"path": "waist", "fov_deg": 40, "fill": [0.7, 1.0], "front_share": 0},
        "scene": {"props": 0},
    },
    "mmhpsd": {
        "clip": {"blank_columns": 48},
        "camera": {
            "path": "static",
            "fov_deg": 41.725,
            "height_m": [1.0, 1.3],
            "roll_deg": [-1, 1],
            "distance_m": [2.7, 3.1],  # An adult is about three quarters of the image tall.
            "front_share": 0,
            **_PERFECT_LENS,
        },
        "motion": {"in_place": True},  # The view is 1.4 m wide there, so a walk would leave it.
        "scene": {"outdoor_share": 0, "moving_share": 0, "screen_share": 0, "flickering_share": 0},
        "render": {"aperture": 0.2, "gray_noise": False},
        "sensor": {"name": "celex5"},
    },
}
