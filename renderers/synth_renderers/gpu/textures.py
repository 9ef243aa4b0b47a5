"""The steps that paint a scene's textures. Only a tile of each pattern is uploaded, and the cast's own texture."""

import numpy as np
from numpy import float32 as f32

from synth_core.gpu.arrays import DeviceArray
from synth_core.gpu.plan import Plan, Steps
from synth_motions.rotations import cross, unit
from synth_renderers.box_faces import LIGHT_PROBES, UNLIT, BoxFaces
from synth_renderers.kernels import painting
from synth_renderers.kernels.gpu import textures as kernels
from synth_renderers.kernels.optics import TEXTURE_LEVELS
from synth_renderers.native_setup import NativeSetup
from synth_renderers.textures import finest_level, texture_table


def _paint(plan: Plan, steps: Steps, faces: BoxFaces, face: int, lights: np.ndarray) -> DeviceArray:
    """Add the steps that give a face's finest level."""
    if faces.shows_backdrop(face):
        return plan.on_device(finest_level(faces.image(face)))
    rectangle = faces.rectangles[face]
    with_normal = np.vstack([rectangle, unit(cross(rectangle[1], rectangle[2]))]).astype(f32)
    light = plan.on_device(UNLIT) if faces.glows(face) else plan.temporary((LIGHT_PROBES, LIGHT_PROBES))
    steps.add(
        kernels.light_probe, 0 if faces.glows(face) else light.size, kernels.FaceLight(lights, with_normal, light)
    )

    layers, texels, jobs = faces.layers(face), plan.temporary(faces.sizes[face, ::-1], np.uint16), []
    areas = np.array([(layer.left, layer.top, layer.columns, layer.rows) for layer in layers], np.int32)
    for number, layer in enumerate(layers):
        row_starts = np.empty((layer.rows, 2), f32)
        painting.find_row_starts(layer.to_tile, layer.padded_columns, row_starts)
        job = kernels.LayerPainting(
            left=layer.left,
            top=layer.top,
            columns=layer.columns,
            padded_columns=layer.padded_columns,
            tile=layer.tile,
            row_starts=row_starts,
            u_step=f32(layer.to_tile[0, 0]),
            v_step=f32(layer.to_tile[1, 0]),
            stains=layer.stains,
            covered=areas[number + 1 :],
            light=light,
            texels=texels,
        )
        jobs.append((layer.rows * layer.columns, job))
    steps.add_all(kernels.paint_texel, jobs)
    return texels


def _pack(plan: Plan, steps: Steps, finest: DeviceArray, pyramid: DeviceArray) -> None:
    """Add the steps that fill a pyramid, which is `texels` from a texture's start on."""
    fine, jobs = finest, []
    for _ in range(TEXTURE_LEVELS - 1):
        rows, columns = fine.shape
        pairs = pyramid[2 * fine.size : 4 * fine.size].view((rows, columns, 2))
        job = kernels.Levels(fine, plan.temporary((rows // 2, columns // 2), np.uint16), pairs)
        steps.add(kernels.halve_texel, job.coarse.size, job)
        jobs.append((fine.size, job))
        fine = job.coarse
    steps.add_all(kernels.pack_texel, jobs)


def plan_textures(plan: Plan, steps: Steps, setup: NativeSetup, shown: list[int]) -> tuple[DeviceArray, np.ndarray]:
    """Add the steps that paint the cast and the faces that are shown. Gives `Shot.texels` and `Shot.textures`."""
    faces = BoxFaces(setup.stage.scene)
    painted, length = texture_table(np.vstack([faces.sizes[shown], setup.cast_albedo.shape[::-1]]))
    texels, painting_steps, packing_steps = plan.kept((length,), np.int32), steps.group(), steps.group()
    with plan.scope():
        finest = [_paint(plan, painting_steps.beside(), faces, face, setup.stage.lights) for face in shown]
        finest.append(plan.on_device(finest_level(setup.cast_albedo)))
        for level, start in zip(finest, painted[:, 0].tolist()):
            _pack(plan, packing_steps.beside(), level, texels[2 * start :])
    # Rounding may let another face graze a view. It borrows the cast's texture, and so reads nothing unfilled.
    textures = np.tile(painted[-1], (len(faces.sizes) + 1, 1))
    textures[shown] = painted[:-1]
    return texels, textures
