"""Runs in bpy's environment, where nothing of ours is installed: builds one scene, then renders each frame it is sent.

Sampling noise would turn into events. So the seed is fixed, lamps are points, and ambient light is emission and not
bounced: what a sample sees depends on little but where in the pixel it falls.
"""

import io
import sys
from multiprocessing.connection import Connection
from typing import Any

import bpy
import numpy as np

_WATTS_PER_STRENGTH = 4 * np.pi**2
_SENSOR_MM = 36.0


def _material(albedo: np.ndarray, ambient: float, glows: bool = False) -> Any:
    image = bpy.data.images.new("albedo", albedo.shape[1], albedo.shape[0], float_buffer=True, is_data=True)
    image.pixels.foreach_set(np.dstack([albedo] * 3 + [np.ones_like(albedo)]).astype(np.float32).ravel())
    material = bpy.data.materials.new("surface")
    material.use_nodes, material.cycles.emission_sampling = True, "NONE"
    nodes, links = material.node_tree.nodes, material.node_tree.links
    nodes.clear()
    kinds = "TexImage", "BsdfDiffuse", "Emission", "AddShader", "OutputMaterial"
    texture, diffuse, glow, both, output = (nodes.new(f"ShaderNode{kind}") for kind in kinds)
    texture.image, texture.extension, glow.inputs["Strength"].default_value = image, "EXTEND", 1 if glows else ambient
    for index, shader in enumerate((glow,) if glows else (diffuse, glow)):
        links.new(texture.outputs["Color"], shader.inputs["Color"])
        links.new(shader.outputs[0], both.inputs[index])
    links.new(both.outputs[0], output.inputs["Surface"])
    return material


def _place(data: Any) -> Any:
    item = bpy.data.objects.new(data.name, data)
    bpy.context.scene.collection.objects.link(item)
    return item


def _mesh(vertices: np.ndarray, faces: np.ndarray, uv: np.ndarray, material: Any) -> Any:
    mesh = bpy.data.meshes.new("mesh")
    mesh.from_pydata(vertices.tolist(), [], faces.tolist())
    mesh.uv_layers.new().data.foreach_set("uv", uv.astype(np.float32).ravel())
    mesh.materials.append(material)
    return _place(mesh)


def _build(given: Any) -> Any:
    """Build the scene, and return the mesh that moves."""
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene, ambient = bpy.context.scene, float(given["ambient"])
    render, cycles = scene.render, scene.cycles
    render.engine, render.use_persistent_data, render.dither_intensity = "CYCLES", True, 0
    (render.resolution_x, render.resolution_y), render.resolution_percentage = given["size"].tolist(), 100
    render.image_settings.file_format, render.image_settings.color_depth, render.image_settings.exr_codec = (
        "OPEN_EXR",
        "32",
        "NONE",
    )
    cycles.samples, cycles.seed, cycles.max_bounces, cycles.pixel_filter_type = int(given["samples"]), 0, 0, "BOX"
    cycles.use_denoising = cycles.use_adaptive_sampling = cycles.use_animated_seed = False
    for index, (corners, glows) in enumerate(zip(given["quads"], given["quad_glows"])):
        quad = _mesh(corners, given["quad_faces"], given["quad_uv"], _material(given[f"albedo{index}"], ambient, glows))
        quad.visible_shadow = not glows  # The sun is beyond the sky.
        quad.visible_diffuse = not glows  # The ambient light already stands for the sky's.
    for *place, strength in given["lamps"].tolist():
        lamp = _place(bpy.data.lights.new("lamp", "POINT"))
        lamp.location, lamp.data.energy, lamp.data.shadow_soft_size = place, strength * _WATTS_PER_STRENGTH, 0
        lamp.data.use_shadow = bool(given["has_shadows"])
    scene.camera = _place(bpy.data.cameras.new("camera"))
    lens = scene.camera.data
    lens.sensor_fit, lens.sensor_width, lens.clip_start, lens.clip_end = (
        "HORIZONTAL",
        _SENSOR_MM,
        float(given["near_m"]),
        1000,
    )
    cast = _mesh(
        given["cast_vertices"], given["cast_faces"], given["cast_uv"], _material(given["cast_albedo"], ambient)
    )
    cast.data.shade_smooth()
    return cast


def _set_intrinsics(K: np.ndarray) -> None:
    """Blender has one focal length, a pixel's aspect, and the centre's shift in image widths."""
    render, lens = bpy.context.scene.render, bpy.context.scene.camera.data
    (fx, _, cx), (_, fy, cy), _ = K.tolist()
    width, height = render.resolution_x, render.resolution_y
    lens.lens = fx * _SENSOR_MM / width
    render.pixel_aspect_x, render.pixel_aspect_y = max(1, fy / fx), max(1, fx / fy)
    lens.shift_x = ((width - 1) / 2 - cx) / width
    lens.shift_y = (cy - (height - 1) / 2) * fx / fy / width


def _render(cast: Any, given: Any, path: str) -> bytes:
    scene = bpy.context.scene
    cast.data.vertices.foreach_set("co", given["vertices"].ravel())
    cast.data.update()
    scene.camera.matrix_world = given["pose"].T.tolist()
    _set_intrinsics(given["K"])
    scene.render.filepath = path
    bpy.ops.render.render(write_still=True)
    image = bpy.data.images.load(path)
    pixels = np.empty((scene.render.resolution_y, scene.render.resolution_x, 4), np.float32)
    image.pixels.foreach_get(pixels.reshape(-1))
    bpy.data.images.remove(image)
    return pixels[::-1, :, 1].clip(0).tobytes()


def main(connection: Connection, folder: str) -> None:
    """Answer each message with a frame. Ends with an EOFError when the other side does."""
    cast = _build(np.load(io.BytesIO(connection.recv_bytes())))
    connection.send_bytes(b"")
    while True:
        connection.send_bytes(_render(cast, np.load(io.BytesIO(connection.recv_bytes())), f"{folder}/frame.exr"))


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])), sys.argv[2])
