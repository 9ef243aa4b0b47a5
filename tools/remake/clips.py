"""The clips that each bundled model learns from."""

from typing import Any

Keys = dict[str, Any]

_MOVING = ["orbit", "pan", "dolly", "follow", "handheld", "zoom", "waist"]
_EVENTS: Keys = {
    # A surface is made every 100 ms. The frames' steps are coarser than the default's, for twice as many clips.
    "clip.outputs": ["events"], "clip.fps": 10, "clip.frames": 11, "render.step_px": 2, "render.tolerance": 0.05,
    "motion.mirror": 0.5, "motion.speed": [0.7, 1.25], "motion.gestures": 0.2, "body.plain_share": 0.7,
}  # fmt: skip
_SHORT: Keys = _EVENTS | {"clip.frames": 9}  # A moving camera soon overwrites a surface's past.
# Most real recordings are of someone who moves on the spot, before a quiet sensor on a tripod in a plain room.
_STUDIO: Keys = _EVENTS | {
    "camera.path": "static", "camera.height_m": [0.9, 2.4], "camera.fov_deg": [35, 65], "camera.roll_deg": [-4, 4],
    "camera.fill": [0.9, 1.3], "camera.angle_deg": [-100, 100], "scene.props": [0, 3], "scene.plain_share": 0.85,
    "scene.outdoor_share": 0.05, "scene.lux": [150, 3000], "motion.gestures": 0.75, "motion.mixed_arms": 0.5,
    "sensor.name": "davis346", "sensor.threshold_on": [0.12, 0.35], "sensor.threshold_off": None,
    "scene.moving_share": 0,
}  # fmt: skip
_MASKS: Keys = {
    "clip.outputs": ["silhouette"], "clip.width": 160, "clip.height": 160, "clip.fps": 2.5, "clip.frames": 4,
    "camera.path": "static", "camera.fill": [0.95, 1.25], "camera.height_m": [0.6, 2.2], "camera.fov_deg": [30, 75],
    "scene.props": 0, "scene.patches": 0, "scene.seats": False,
    "motion.mirror": 0.5, "motion.gestures": 0.55, "motion.mixed_arms": 0.5,
}  # fmt: skip
_ROUGH: Keys = {"mask.ragged_px": [0.2, 1.2]}

# Clips take turns among these.
KINDS: dict[str, list[Keys]] = {
    "event-pose": [
        *[_STUDIO] * 3,
        *[_STUDIO | {"body.clothes": "painted"}] * 2,
        _EVENTS | {"camera.path": "static", "camera.fill": [0.45, 0.8]},
        *[_EVENTS | {"camera.path": "static"}] * 4,
        *[_SHORT | {"camera.path": _MOVING}] * 7,
        _SHORT | {"camera.path": ["static", "handheld"], "camera.fill": [1.3, 2.0], "scene.people": [1, 2]},
        _EVENTS | {"camera.path": "static", "camera.framing": ["enter", "leave"], "motion.speed": 1.2},
        _SHORT | {"camera.path": ["static", *_MOVING], "scene.people": 0},
    ],
    "silhouette-pose": [
        *[_MASKS] * 5,
        *[_MASKS | _ROUGH] * 8,
        *[_MASKS | _ROUGH | {"body.clothes": "painted"}] * 3,
        *[_MASKS | _ROUGH | {"mask.holes": [0, 0.08], "mask.speckle": [0, 0.01]}] * 2,
        _MASKS | _ROUGH | {"camera.fill": [1.3, 1.9]},
        _MASKS | _ROUGH | {"scene.occluders": 1, "mask.speckle": [0, 0.03]},
    ],
}
