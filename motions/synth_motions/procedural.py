"""Procedural motions: looping key poses with sampled variation. They are not motion capture."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d
from scipy.special import softmax

from synth_core.draws import Draws
from synth_core.errors import SynthError
from synth_core.joints import JOINT, PARENTS
from synth_motions.motion import FLOOR_AXES, Motion, screened_motion
from synth_motions.quaternions import IDENTITY, chain, from_euler, inverse, product, rotate, stack_tracks
from synth_motions.stick_figure import HALF_HIP_WIDTH, HEEL_AND_TOE, LEG_BONE_LENGTH

VARIANTS = 24
_FPS = 60.0
_SHORTEST_S = 8.0
LONGEST_S = 600.0  # A motion is worked out from its start, so a late clip costs all that comes before it.
# One action for the whole body, one for the arms and one for the legs. Training keeps others of each kind.
TEST_ACTIONS = ("jumping_jack", "throw", "squat")


@dataclass(frozen=True)
class _Action:
    """Evenly spaced keys over one cycle, in degrees, for the right side and the trunk.

    A limb's name with `left_` before it keys the left side. Without such keys the left side repeats the right one
    half a cycle later if `alternates`, and at the same time otherwise.
    """

    cycle_s: float
    keys: dict[str, list[float]]
    alternates: bool = False
    flight_legs: tuple[float, ...] = (0,)  # height above the floor
    speed_legs_s: float = 0.0  # For gaits with flight. Otherwise the planted foot carries the body.
    yaw_deg_s: float = 0.0


_CONTACT_SOFTNESS = 0.008  # Points within about this many leg lengths of the lowest share the weight.

_SIDES = (("left", 1), ("right", -1))  # with the sign of x on that side
_RELAXED = {"knee": 4.0, "raise": 9.0, "elbow": 14.0, "spread": 3.0}
_GUARD = {"left_reach": [35.0], "left_elbow": [115.0]}
# hip, reach: leg and arm forwards. spread, raise: sideways. roll: the arm about itself. toes: the foot's tip down.
# fmt: off
_ACTIONS = {
    "walk": _Action(1.1, {
        "hip": [25, 20, 7, -6, -15, -3, 19, 28], "knee": [3, 16, 10, 5, 14, 52, 58, 18],
        "toes": [-14, 0, 0, 2, 20, 48, 22, -10], "reach": [-18, -13, 0, 14, 20, 14, 0, -13],
        "elbow": [12, 13, 18, 28, 34, 28, 18, 13], "twist": [-6, 0, 6, 0], "bend": [4]}, alternates=True),
    "run": _Action(0.72, {
        "hip": [30, 20, -4, -18, -6, 24, 46, 42], "knee": [20, 42, 28, 22, 78, 105, 78, 32],
        "toes": [-5, 0, 12, 52, 80, 70, 28, -5], "reach": [-38, -22, 4, 24, 26, 8, -18, -36],
        "elbow": [80, 80, 92, 108, 108, 96, 84, 80], "twist": [-11, 0, 11, 0], "bend": [12]},
        alternates=True, flight_legs=(0, 0, 0, 0.05, 0, 0, 0, 0.05), speed_legs_s=3.4),
    "jump": _Action(1.7, {
        "hip": [3, 25, 62, 18, 8, 14, 50, 22], "knee": [5, 38, 88, 18, 14, 20, 76, 32],
        "toes": [0, 0, 0, 24, 40, 18, 0, 0], "reach": [0, -22, -45, 80, 140, 75, 28, 8],
        "bend": [2, 14, 36, 8, -2, 4, 26, 12]}, flight_legs=(0, 0, 0, 0.04, 0.36, 0.04, 0, 0)),
    "jumping_jack": _Action(1.05, {
        "spread": [2, 10, 19, 10], "raise": [12, 85, 158, 85], "roll": [0, 45, 85, 45], "hip": [12, 3, 12, 3],
        "knee": [24, 6, 24, 6], "toes": [0, 22, 0, 22]}, flight_legs=(0, 0.09, 0, 0.09)),
    "wave": _Action(0.8, {
        "raise": [86, 96], "roll": [82], "elbow": [52, 108], "reach": [12], "lean": [-3, -5],
        "left_raise": [9], "left_roll": [0], "left_elbow": [14], "left_reach": [0, 3]}),
    "squat": _Action(2.6, {
        "hip": [3, 42, 82, 42], "knee": [5, 62, 116, 62], "bend": [2, 20, 36, 20], "reach": [8, 55, 88, 55],
        "spread": [6, 9, 14, 9]}),
    "box": _Action(1.2, {
        "reach": [35, 84, 46, 34, 30, 34], "elbow": [120, 16, 100, 122, 124, 122], "twist": [0, 26, 8, 0, -26, -8],
        "hip": [2], "left_hip": [28], "knee": [22, 28, 22, 22, 26, 22], "spread": [8], "bend": [10]}, alternates=True),
    "kick": _Action(1.9, {
        "hip": [0, -6, -22, 42, 82, 46, 10, 0], "knee": [5, 14, 66, 92, 10, 58, 22, 6],
        "toes": [0, 8, 75, 60, -40, 25, 8, 0], "left_hip": [3, 8, 12, 10, 6, 8, 6, 3], "left_toes": [0],
        "left_knee": [5, 12, 22, 20, 14, 16, 10, 5], "bend": [2, 4, 6, -2, -14, -4, 2, 2],
        "raise": [10, 16, 36, 42, 40, 28, 16, 10], "reach": [0, 10, 24, -8, -34, -14, 0, 0], "elbow": [35],
        "left_reach": [0, -8, -18, 20, 50, 24, 6, 0]}),
    "throw": _Action(2.0, _GUARD | {
        "raise": [14, 55, 92, 100, 48, 14, 10, 10], "roll": [0, 45, 105, 85, 0, -15, 0, 0],
        "reach": [8, -6, -16, 16, 80, 44, 16, 8], "elbow": [35, 85, 100, 78, 14, 24, 26, 28],
        "twist": [0, -20, -42, -6, 30, 34, 14, 2], "bend": [3, 0, -8, 4, 24, 30, 14, 5], "left_raise": [16],
        "left_roll": [0], "hip": [-10], "left_hip": [22], "knee": [10, 14, 20, 18, 16, 14, 10, 10],
        "left_knee": [16, 14, 14, 24, 32, 30, 22, 16]}),
    "turn": _Action(1.15, {
        "hip": [3, 2, 3, 14, 28, 14], "knee": [6, 5, 6, 26, 52, 26], "toes": [0, 0, 0, 8, 16, 8],
        "reach": [0, 8, 0, -8], "raise": [14]}, alternates=True, yaw_deg_s=85),
    "stretch": _Action(6.0, {
        "raise": [12, 95, 160, 158, 160, 158, 160, 95], "roll": [0, 40, 80, 80, 80, 80, 80, 40],
        "lean": [0, 0, 0, 28, 0, -28, 0, 0], "spread": [9]}),
    "bow": _Action(3.2, {
        "bend": [2, 38, 82, 38], "reach": [2, 36, 84, 36], "hip": [2, 12, 24, 12], "knee": [4, 12, 26, 12]}),
}
# fmt: on
PROCEDURAL_IDS = [f"procedural_{action}_{variant:02d}" for action in _ACTIONS for variant in range(VARIANTS)]


def _loop(keys: list[float] | tuple[float, ...], cycles: np.ndarray) -> np.ndarray:
    """A smooth, periodic curve through evenly spaced keys, at these numbers of cycles."""
    closed = [*keys, *keys, keys[0]]  # Two cycles, since a periodic spline needs more than one key.
    return CubicSpline(np.linspace(0, 2, len(closed)), closed, bc_type="periodic")(cycles)


def _euler(order: str, *angles_deg: np.ndarray) -> np.ndarray:
    return from_euler(order, np.radians(angles_deg))


class _Variant:
    """One person's way of doing an action, at the times `t_s`."""

    def __init__(self, action: _Action, draws: Draws, t_s: np.ndarray) -> None:
        self.action = action
        self.draws = draws
        self.t_s = t_s
        self.tempo = draws.uniform("tempo", (0.85, 1.15))
        self.cycles = t_s * self.tempo / action.cycle_s + 0.04 * self.noise("timing")
        self.vigour = draws.uniform("vigour", (0.82, 1.08)) + 0.06 * self.noise("effort")

    def noise(self, name: str) -> np.ndarray:
        """A slow, smooth signal between -1 and 1: the mean of three sine waves."""
        rng = self.draws.generator(name)
        rates_rad_s = rng.uniform(0.4, 2.6, 3)
        phases = rng.uniform(0, 2 * np.pi, 3)
        return np.sin(np.outer(self.t_s, rates_rad_s) + phases).mean(1)

    def angle_deg(self, name: str, side: str = "", sway_deg: float = 0.0) -> np.ndarray:
        """One of the action's keyed angles, scaled by vigour, with up to about `sway_deg` of variation."""
        keys = self.action.keys
        sided_name = f"{side}_{name}"
        relaxed = _RELAXED.get(name, 0.0)
        follows_right_side = side == "left" and self.action.alternates and sided_name not in keys
        delay_cycles = 0.5 if follows_right_side else 0.0
        keyed = _loop(keys.get(sided_name) or keys.get(name, [relaxed]), self.cycles + delay_cycles)
        habit = self.draws.uniform(f"{sided_name} habit", (-0.5, 0.5))
        return relaxed + (keyed - relaxed) * self.vigour + sway_deg * (self.noise(sided_name) + habit)

    def heading(self) -> np.ndarray:
        """The way that the person faces. One who steps also veers a little."""
        steps = "hip" in self.action.keys and self.action.alternates
        veer_deg_s = self.draws.uniform("veer", (-12, 12)) if steps else 0.0
        return _euler("y", (self.action.yaw_deg_s * self.tempo + veer_deg_s) * self.t_s)


def _trunk_rotations(variant: _Variant) -> dict[str, np.ndarray]:
    """The pelvis and three spine joints share the trunk's angles, and the head partly undoes them."""
    twist = variant.angle_deg("twist", sway_deg=5)
    bend = variant.angle_deg("bend", sway_deg=3)
    lean = variant.angle_deg("lean", sway_deg=3)
    pelvis = _euler("YXZ", 0.2 * twist, 0.45 * bend, 0.1 * lean)
    spine = _euler("YXZ", twist * 0.8 / 3, bend * 0.55 / 3, lean * 0.9 / 3)
    gaze = _euler("YX", 9 * variant.noise("look") - 0.4 * twist, 4 * variant.noise("nod") - bend / 6)
    return {"pelvis": pelvis, "spine1": spine, "spine2": spine, "spine3": spine, "neck": gaze, "head": gaze}


def _leg_rotations(variant: _Variant, side: str, x_sign: int, pelvis: np.ndarray) -> dict[str, np.ndarray]:
    """The thigh and foot are keyed against the world, so each undoes the joints above it."""
    hip = variant.angle_deg("hip", side)
    knee = variant.angle_deg("knee", side).clip(0)
    spread = variant.angle_deg("spread", side)
    toes = variant.angle_deg("toes", side)
    return {
        f"{side}_hip": product(inverse(pelvis), _euler("ZX", x_sign * spread, -hip)),
        f"{side}_knee": _euler("x", knee),
        f"{side}_ankle": _euler("XZ", toes + hip - knee, -x_sign * spread),
    }


def _arm_rotations(variant: _Variant, side: str, x_sign: int) -> dict[str, np.ndarray]:
    """With no keys, the collar and shoulder lower the arm by 3 and 87 degrees from the T-pose."""
    raised = variant.angle_deg("raise", side, sway_deg=4)
    reach = variant.angle_deg("reach", side, sway_deg=6)
    roll = variant.angle_deg("roll", side, sway_deg=10)
    elbow = variant.angle_deg("elbow", side, sway_deg=8)
    shrug = 0.12 * raised
    return {
        f"{side}_collar": _euler("z", x_sign * (shrug - 3)),
        f"{side}_shoulder": _euler("XZX", -reach, x_sign * (raised - shrug - 87), -roll),
        f"{side}_elbow": _euler("y", -x_sign * elbow),
    }


def procedural_motion(motion_id: str, at_least_s: float) -> Motion:
    """Make one variant of an action. Its id alone settles its tempo, vigour, sway and handedness."""
    if at_least_s > LONGEST_S:
        raise SynthError(
            f"A clip would end {at_least_s:,.0f} s into a built-in motion, past the limit of {LONGEST_S:.0f} s. "
            "Lower motion.start_s, motion.speed or the clip's length."
        )
    action = _ACTIONS[motion_id.removeprefix("procedural_").rpartition("_")[0]]
    draws = Draws(motion_id)
    frames = round(_FPS * max(_SHORTEST_S, 2 * at_least_s))
    variant = _Variant(action, draws, np.arange(frames) / _FPS)

    local = _trunk_rotations(variant)
    for side, x_sign in _SIDES:
        local |= _leg_rotations(variant, side, x_sign, local["pelvis"])
        local |= _arm_rotations(variant, side, x_sign)
    heading = variant.heading()
    local["pelvis"] = product(heading, local["pelvis"])
    world = chain([local.get(name, IDENTITY) for name in JOINT], PARENTS)

    hips = _carry_hips(world)
    flight = _loop(action.flight_legs, variant.cycles).clip(0)
    hips[:, 1] += gaussian_filter1d(flight, 1.5) * variant.vigour
    if action.speed_legs_s:
        steps = rotate(heading, [0, 0, action.speed_legs_s * variant.tempo / _FPS])
        hips[:, FLOOR_AXES] = np.cumsum(steps, axis=0)[:, FLOOR_AXES]
    motion = screened_motion(_FPS, stack_tracks(world), hips)
    return motion.mirrored() if draws.chance("left-handed", 0.5) else motion


def _carry_hips(world: list[np.ndarray]) -> np.ndarray:
    """The path of the hips, in leg lengths, that keeps the lowest heel or toe on the floor and still."""
    heels_and_toes = []
    for side, x_sign in _SIDES:
        hip = rotate(world[0], [HALF_HIP_WIDTH * x_sign, 0, 0])
        thigh = rotate(world[JOINT[f"{side}_hip"]], [0, -LEG_BONE_LENGTH, 0])
        shin = rotate(world[JOINT[f"{side}_knee"]], [0, -LEG_BONE_LENGTH, 0])
        ankle = hip + (thigh + shin)
        heels_and_toes += [ankle + rotate(world[JOINT[f"{side}_ankle"]], point) for point in HEEL_AND_TOE]
    from_hips = np.stack(heels_and_toes, axis=1)
    support = softmax(-from_hips[..., 1] / _CONTACT_SOFTNESS, axis=1)[..., None]
    contact = (support * from_hips).sum(1)
    contact_step = (support * np.gradient(from_hips, axis=0)).sum(1)
    hips = -np.cumsum(gaussian_filter1d(contact_step, 2.0, axis=0), axis=0)
    hips[:, 1] = -gaussian_filter1d(contact[:, 1], 1.5)
    return hips
