"""The steps that fill in a `Shot` before any of it is drawn."""

import numpy as np
from numpy import float32 as f32

from synth_core.gpu.arrays import DeviceArray
from synth_core.gpu.plan import Plan
from synth_renderers.floor_effects import CAPSULE_ENDS, CAPSULE_RADII_M, CAPSULE_STARTS
from synth_renderers.gpu.stage import Posed
from synth_renderers.kernels.capsules import FloorLook
from synth_renderers.kernels.gpu import lighting
from synth_renderers.kernels.shading import Capsules, Floor
from synth_renderers.native_setup import NativeSetup

_LIMBS = np.column_stack([CAPSULE_STARTS, CAPSULE_ENDS]).astype(np.int32)
_RADII_M = CAPSULE_RADII_M.astype(f32)


def plan_scales(plan: Plan, posed: Posed, setup: NativeSetup) -> dict[str, DeviceArray]:
    """Add the step that fits each frame's depth steps and texture levels. Gives those fields of the `Shot`."""
    count = len(posed.frames.t_us)
    fields = {
        "texture_levels": plan.kept((count, len(setup.texels_m))),
        "floor_forms": plan.kept((count, 3)),
        "farthest_bits": plan.kept((count,), np.int32),
        "depth_shifts": plan.kept((count,), np.int32),
        "smooth_steps": plan.kept((count,)),
    }
    job = lighting.Scaling(
        frames=posed.frames,
        texels_per_m=(setup.stage.camera.aperture / setup.texels_m).astype(f32),
        smooth_bits_px=f32(setup.smooth_bits(np.ones(()))),
        depth_bits=31 - setup.face_bits,
        **fields,
    )
    posed.next_steps.add(lighting.scale_frame, count, job)
    return fields


def _capsules(plan: Plan, frames: int, people: int) -> Capsules:
    shape = frames, people, len(_LIMBS)
    return Capsules(
        starts=plan.kept((*shape, 2)),
        axes=plan.kept((*shape, 2)),
        per_length2=plan.kept(shape),
        per_radius2=plan.kept(shape),
        opacities=plan.kept(shape),
        extents=plan.kept((frames, people, 4)),
    )


def plan_floor(plan: Plan, posed: Posed, setup: NativeSetup) -> Floor:
    """Add the step that finds the people's shadows and reflections."""
    scene, effects, count = setup.stage.scene, setup.floor, len(posed.frames.t_us)
    with_shadows, with_reflections = len(scene.people) * effects.has_shadows, len(effects.radiances)
    floor = Floor(
        shadows=_capsules(plan, count, with_shadows),
        reflections=_capsules(plan, count, with_reflections),
        reflected_radiances=effects.radiances.astype(f32),
        in_image=None,
        size_m=effects.size_m.astype(f32),
    )
    job = lighting.FloorCapsules(
        frames=posed.frames,
        floor=floor,
        limbs=_LIMBS,
        radii_m=_RADII_M,
        floor_frame=np.vstack([effects.corner, effects.axes]).astype(f32),
        lamp=setup.stage.lights[1:2],
        look=FloorLook(*np.array(effects.look, f32)),
        cx=setup.stage.lens.cx,
        cy=setup.stage.lens.cy,
    )
    posed.next_steps.add(lighting.place_capsules, count * max(with_shadows, with_reflections), job)
    return floor
