"""Build a scene by hand and film it. Then change a sampled one."""

from dataclasses import replace

import numpy as np

import synth

pose = np.zeros((31, 24, 3))  # One second of SMPL poses, in which the left arm comes down.
pose[:, synth.JOINT_NAMES.index("left_shoulder"), 2] = np.linspace(0, -1.2, 31)
person = synth.Person.from_smpl(pose, transl=np.tile([0, 1.24, 0], (31, 1)), fps=30)
tripod = synth.Trajectory.from_matrices(synth.look_at([1, 1.5, 3], [0, 1, 0]))
lens = synth.Lens.from_intrinsics([281, 279, 165, 139], distortion=[-0.38, 0.17, 0, 0])
camera = synth.Camera(346, 260, lens, tripod, sensor="davis346")
crate = synth.Box(centre_m=(-0.8, 0.3, 0.5), size_m=(0.6, 0.6, 0.6))
clip = synth.render(synth.Scene([person], [camera], props=[crate]))
print(len(clip.events), "events, and keypoints", synth.keypoints(clip, "coco17").joints2d.shape)

scene = synth.sample_scene({"camera.path": "static"}, index=3)
twins = replace(scene, people=[scene.people[0], scene.people[0].moved(x_m=1)])
print("people in view:", np.unique(synth.render(twins).instances)[1:])
