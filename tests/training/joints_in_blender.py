"""Run by Blender's Python, with a folder and a frame rate: saves the joints and vertices that Blender gets from it."""

import sys
from pathlib import Path

import bpy
import numpy as np

folder, fps, frames = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
seen = {}
for kind, load, first_frame in (("bvh", bpy.ops.import_anim.bvh, 1), ("glb", bpy.ops.import_scene.gltf, 0)):
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene = bpy.context.scene
    scene.render.fps = fps
    load(filepath=str(folder / f"poses.{kind}"))
    [armature] = (each for each in scene.objects if each.type == "ARMATURE")
    joints = []
    for frame in range(frames):
        scene.frame_set(first_frame + frame)
        joints.append([armature.matrix_world @ bone.head for bone in armature.pose.bones])
    seen |= {f"{kind}_names": [bone.name for bone in armature.pose.bones], kind: joints}
mesh = scene.objects["body"].evaluated_get(bpy.context.evaluated_depsgraph_get())
np.savez(folder / "blender.npz", **seen, last_vertices=[mesh.matrix_world @ each.co for each in mesh.data.vertices])
