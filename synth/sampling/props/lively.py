"""Things that make events of their own: they move, show pictures, or flicker."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from synth.sampling.props import furniture
from synth.sampling.props.prop import UNPAINTED, Prop, Rng, block, joined, own_pattern, sheet, sphere
from synth_renderers.looks import Glow, Pattern
from synth_renderers.scene import Mesh
from synth_renderers.trajectory import Trajectory

_KEY_HZ = 60
_GRAVITY_M_PER_S2 = 9.81
_MAINS_FLICKER_HZ = (100.0, 120.0)
_MAINS_SHARE = 0.2  # of flickering lamps. While one is in view, a clip needs 1,600 frames a second or more.
_FAILING_TUBE_HZ = (2.0, 12.0)


def key_times_s(clip_s: float) -> np.ndarray:
    """The moments at which moving things have keyframes."""
    return np.arange(np.ceil(clip_s * _KEY_HZ) + 2) / _KEY_HZ


def _wave(rng: Rng, t_s: np.ndarray, lowest_hz: float, highest_hz: float) -> np.ndarray:
    return np.sin(2 * np.pi * (rng.uniform(lowest_hz, highest_hz) * t_s + rng.random()))


def _trajectory(t_s: np.ndarray, positions_m: np.ndarray | list[float], rotation_vectors: np.ndarray) -> Trajectory:
    return Trajectory(t_s, np.zeros((len(t_s), 3)) + positions_m, Rotation.from_rotvec(rotation_vectors).as_quat())


def door(rng: Rng, t_s: np.ndarray) -> Prop:
    """It swings in front of a dark doorway."""
    width_m, height_m = rng.uniform((0.75, 1.95), (0.95, 2.1))
    leaf = sheet(np.array([[0, 0, 0], [width_m, 0, 0], [width_m, height_m, 0], [0, height_m, 0]]))
    open_rad = 0.75 + 0.7 * _wave(rng, t_s, 0.1, 0.3)
    swing = _trajectory(t_s, [-width_m / 2, 0.01, 0.03], open_rad[:, None] * [0, -1, 0])
    doorway = block((width_m, height_m, 0.02), pattern=Pattern(albedo=0.05))
    return Prop([doorway], [Mesh(*leaf, UNPAINTED, swing)], needs_wall=True)


def fan(rng: Rng, t_s: np.ndarray) -> Prop:
    """Blades on a pole. They turn slowly, as the fastest thing in view sets the cost of a clip."""
    height_m, radius_m, turns_per_s = rng.uniform((0.8, 0.16, 0.5), (1.4, 0.24, 1.5))
    blade = np.array([[0, 0, 0], [0.3, 0.8, 0.08], [0, 1, 0], [-0.3, 0.8, -0.08]]) * radius_m
    angles_rad = np.linspace(0, 2 * np.pi, rng.integers(3, 6), endpoint=False)
    blades = joined([sheet(Rotation.from_rotvec([0, 0, angle]).apply(blade)) for angle in angles_rad])
    spin = _trajectory(t_s, [0, height_m, 0.06], t_s[:, None] * [0, 0, 2 * np.pi * turns_per_s])
    return Prop(furniture.stand(height_m), [Mesh(*blades, UNPAINTED, spin)])


def ball(rng: Rng, t_s: np.ndarray) -> Prop:
    """It bounces, spins and wanders."""
    radius_m, bounce_m = rng.uniform((0.08, 0.1), (0.2, 0.6))
    bounce_s = 2 * np.sqrt(2 * bounce_m / _GRAVITY_M_PER_S2)
    phases = (t_s / bounce_s + rng.random()) % 1
    heights_m = radius_m + 4 * bounce_m * phases * (1 - phases)
    positions_m = np.column_stack([0.3 * _wave(rng, t_s, 0.1, 0.3), heights_m, np.zeros(len(t_s))])
    flight = _trajectory(t_s, positions_m, t_s[:, None] * rng.normal(0, 2, 3))
    return Prop(meshes=[Mesh(*sphere(radius_m), UNPAINTED, flight)])


def _swaying(prop: Prop, rng: Rng, t_s: np.ndarray) -> Prop:
    """The prop, with its leaves rocking about its foot."""
    leans = np.column_stack([_wave(rng, t_s, 0.4, 1.2), np.zeros(len(t_s)), _wave(rng, t_s, 0.4, 1.2)])
    sway = _trajectory(t_s, [0, 0, 0], rng.uniform(0.01, 0.04) * leans)
    return replace(prop, meshes=[replace(mesh, trajectory=sway) for mesh in prop.meshes])


def swaying_plant(rng: Rng, t_s: np.ndarray) -> Prop:
    """A plant in a draught."""
    return _swaying(furniture.plant(rng), rng, t_s)


def swaying_tree(rng: Rng, t_s: np.ndarray) -> Prop:
    """A tree in the wind."""
    return _swaying(furniture.tree(rng), rng, t_s)


def screen(rng: Rng) -> Prop:
    """A monitor on a pole, whose pictures drift and cut."""
    width_m, bottom_m = rng.uniform((0.5, 0.7), (1.3, 1.2))
    height_m, bezel_m = width_m * 9 / 16, 0.03
    pictures = own_pattern(rng, "clutter", 0.3, rng.uniform(0.4, 0.9), 2 * width_m)
    radiance, picture_s, pan_per_s, phase_rad = rng.uniform((0.8, 0.3, 0, 0), (2, 2, 0.5, 2 * np.pi)).tolist()
    glow = Glow(radiance, picture_s=picture_s, pan_per_s=pan_per_s, phase_rad=phase_rad)
    case = block((width_m + 2 * bezel_m, height_m + 2 * bezel_m, 0.05), bottom_m=bottom_m)
    panel = block((width_m, height_m, 0.004), 0, bottom_m + bezel_m, 0.028, pictures, glow)
    return Prop([*furniture.stand(bottom_m), case, panel])


def flickering_lamp(rng: Rng) -> Prop:
    """A light on a pole, which flickers with the mains, or slowly as a failing tube does."""
    height_m, size_m = rng.uniform(1.2, 2.0), rng.uniform((0.08, 0.08, 0.08), (0.6, 0.3, 0.2))
    flicker_hz = rng.choice(_MAINS_FLICKER_HZ) if rng.random() < _MAINS_SHARE else rng.uniform(*_FAILING_TUBE_HZ)
    glow = Glow(rng.uniform(1, 2.5), rng.uniform(0.2, 0.7), float(flicker_hz), phase_rad=rng.uniform(0, 2 * np.pi))
    light = block(size_m, bottom_m=height_m, pattern=Pattern(albedo=0.9, contrast=0.03), glow=glow)
    return Prop([*furniture.stand(height_m), light])
