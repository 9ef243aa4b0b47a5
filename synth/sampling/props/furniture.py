"""Things that stand still. Whatever is square is made of boxes, which cost far less to render than a mesh."""

import numpy as np
from scipy.spatial.transform import Rotation

from synth.sampling.props.prop import UNPAINTED, Prop, Rng, block, joined, lathe, own_pattern, sheet, sphere
from synth_motions.supports import Seat
from synth_renderers.boxes import Box
from synth_renderers.scene import Mesh

_BOARD_M = 0.04
_STOREY_M = 2.8
_STOREYS_PER_TILE = 4
TALLEST_M = 3 * _STOREY_M


def _top_on_legs(width_m: float, height_m: float, depth_m: float, leg_m: float) -> list[Box]:
    x_m, z_m = width_m / 2 - leg_m, depth_m / 2 - leg_m
    legs = [block((leg_m, height_m - _BOARD_M, leg_m), x, 0, z) for x in (-x_m, x_m) for z in (-z_m, z_m)]
    return [block((width_m, _BOARD_M, depth_m), bottom_m=height_m - _BOARD_M), *legs]


def crate(rng: Rng) -> Prop:
    """A low box."""
    return Prop([block(rng.uniform((0.3, 0.25, 0.3), 0.8))])


def cabinet(rng: Rng) -> Prop:
    """A tall box."""
    return Prop([block(rng.uniform((0.6, 1.2, 0.35), (1.4, 2.1, 0.6)))])


def counter(rng: Rng) -> Prop:
    """A long box."""
    return Prop([block(rng.uniform((1.0, 0.4, 0.4), (2.0, 0.9, 0.8)))])


def post(rng: Rng) -> Prop:
    """A thin box."""
    return Prop([block(rng.uniform((0.06, 1.6, 0.06), (0.4, 2.5, 0.4)))])


def occluder(rng: Rng) -> Prop:
    """A post or a low box, which hides only a part of someone."""
    least_m, most_m = (((0.05, 1.6, 0.05), (0.16, 2.5, 0.16)), ((0.3, 0.5, 0.25), (0.6, 1.0, 0.4)))[rng.integers(2)]
    return Prop([block(rng.uniform(least_m, most_m))])


def table(rng: Rng) -> Prop:
    """A top on four legs."""
    return Prop(_top_on_legs(*rng.uniform((0.8, 0.45, 0.55, 0.04), (1.7, 0.9, 0.9, 0.08))))


def chair(rng: Rng) -> Prop:
    """A seat on four legs, and a back on two posts."""
    width_m, height_m, back_m, leg_m = rng.uniform((0.4, 0.42, 0.35, 0.03), (0.5, 0.5, 0.55, 0.045))
    rest_m, inset_m = back_m * rng.uniform(0.3, 0.8), width_m / 2 - leg_m
    posts = [block((leg_m, back_m - rest_m, leg_m), x_m, height_m, -inset_m) for x_m in (-inset_m, inset_m)]
    rest = block((width_m, rest_m, leg_m), 0, height_m + back_m - rest_m, -inset_m)
    return Prop([*_top_on_legs(width_m, height_m, width_m, leg_m), *posts, rest])


def stool(seat: Seat) -> Prop:
    """What someone sits on, in its place. It has no back, which they might lean through."""
    return Prop(_top_on_legs(*seat.size_m, leg_m=0.035)).placed(seat.centre_m[::2], seat.heading_rad)


def sofa(rng: Rng) -> Prop:
    """A seat between two arms, and a back. The shortest is an armchair."""
    width_m, depth_m, seat_m, back_m, arm_m = rng.uniform((0.55, 0.75, 0.38, 0.75, 0.12), (1.8, 0.95, 0.48, 1.0, 0.22))
    seat = block((width_m, seat_m, depth_m - arm_m), z_m=arm_m / 2)
    back = block((width_m, back_m, arm_m), z_m=(arm_m - depth_m) / 2)
    arms = [block((arm_m, seat_m + 0.2, depth_m), side * (width_m + arm_m) / 2) for side in (-1, 1)]
    return Prop([seat, back, *arms])


def shelves(rng: Rng) -> Prop:
    """Boards between two sides, with rows of books on some."""
    width_m, depth_m, spacing_m = rng.uniform((0.6, 0.25, 0.38), (1.3, 0.4, 0.5))
    count = rng.integers(2, 5)
    books = own_pattern(rng, "clutter", rng.uniform(0.1, 0.4), 0.6, 0.6)
    height_m = count * spacing_m + _BOARD_M
    boxes = [block((_BOARD_M, height_m, depth_m), side * (width_m + _BOARD_M) / 2) for side in (-1, 1)]
    for level in range(count + 1):
        boxes.append(block((width_m, _BOARD_M, depth_m), bottom_m=level * spacing_m))
        if level < count and rng.random() < 0.6:
            size_m = rng.uniform((0.3, 0.5, 0.6), (0.95, 0.8, 0.9)) * (width_m, spacing_m, depth_m)
            x_m = rng.uniform(-0.5, 0.5) * (width_m - size_m[0])
            boxes.append(block(size_m, x_m, level * spacing_m + _BOARD_M, pattern=books))
    return Prop(boxes)


def stand(height_m: float) -> list[Box]:
    """A pole on a foot."""
    return [block((0.3, _BOARD_M, 0.3)), block((0.035, height_m - _BOARD_M, 0.035), bottom_m=_BOARD_M)]


def floor_lamp(rng: Rng) -> Prop:
    """A round shade on a pole."""
    height_m, radius_m, taper = rng.uniform((1.1, 0.14, 0.5), (1.6, 0.22, 1.0))
    shade = lathe([radius_m, radius_m * taper], [height_m, height_m + 0.24], sides=12)
    return Prop(stand(height_m), [Mesh(*shade, UNPAINTED)])


def plant(rng: Rng) -> Prop:
    """Long leaves that fan out of a planter."""
    planter_m, length_m = rng.uniform((0.2, 0.4), (0.4, 0.9))
    leaf = np.array([[0, 0, 0], [0.08, 0.6, 0], [0, 1, 0.15], [-0.08, 0.6, 0]]) * length_m
    leaves = []
    for lean_rad, heading_rad, scale in rng.uniform((0, 0, 0.6), (0.8, 2 * np.pi, 1), (rng.integers(6, 11), 3)):
        leaves.append(sheet(Rotation.from_euler("xy", [lean_rad, heading_rad]).apply(leaf * scale) + [0, planter_m, 0]))
    green = own_pattern(rng, "noise", rng.uniform(0.08, 0.25), 0.2, 0.5)
    return Prop([block((planter_m,) * 3)], [Mesh(*joined(leaves), green)])


def _crown(rng: Rng, radius_m: float, height_m: float) -> Mesh:
    """A lumpy ball of leaves."""
    vertices, faces = sphere(radius_m, sides=14)
    vertices = vertices * rng.uniform(0.85, 1.1, (len(vertices), 1)) * [1, rng.uniform(0.8, 1.3), 1]
    return Mesh(vertices + [0, height_m, 0], faces, own_pattern(rng, "foliage", rng.uniform(0.08, 0.25), 0.5, 3.0))


def tree(rng: Rng) -> Prop:
    """A crown on a trunk."""
    height_m, radius_m, trunk_m = rng.uniform((2.0, 0.5, 0.1), (3.2, 0.9, 0.25))
    trunk = block((trunk_m, height_m, trunk_m), pattern=own_pattern(rng, "noise", 0.12, 0.3, 1.0))
    return Prop([trunk], [_crown(rng, radius_m, height_m)])


def bush(rng: Rng) -> Prop:
    """A crown on the ground."""
    radius_m = rng.uniform(0.3, 0.55)
    return Prop(meshes=[_crown(rng, radius_m, 0.6 * radius_m)])


def hedge(rng: Rng) -> Prop:
    """A clipped wall of leaves."""
    leaves = own_pattern(rng, "foliage", rng.uniform(0.08, 0.25), 0.5, 3.0)
    return Prop([block(rng.uniform((1.5, 0.7, 0.5), (4.0, 1.8, 0.9)), pattern=leaves)])


def building(rng: Rng) -> Prop:
    """Up to three storeys with windows, under a flat roof."""
    width_m, depth_m, height_m = rng.uniform(3.5, 7), rng.uniform(1.5, 3), rng.integers(1, 4) * _STOREY_M - 0.2
    front = own_pattern(rng, "windows", rng.uniform(0.2, 0.5), rng.uniform(0.3, 0.6), _STOREYS_PER_TILE * _STOREY_M)
    roof = block((width_m + 0.4, 0.2, depth_m + 0.4), bottom_m=height_m)
    return Prop([block((width_m, height_m, depth_m), pattern=front), roof], needs_wall=True)
