"""The Blender renderer. bpy pins its Python and NumPy, so it runs in a process of its own, from any environment."""

import io
import os
import socket
import subprocess
import sys
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from synth_core.errors import SynthError
from synth_motions.body import Poses
from synth_renderers.cameras import Views
from synth_renderers.kernels.optics import NEAR_M
from synth_renderers.meshes import QUAD_FACES, QUAD_UV, Meshes, opengl_poses
from synth_renderers.scene import Scene

_WORKER = Path(__file__).with_name("blender_worker.py")


def blender_python() -> str:
    python = os.environ.get("SYNTH_BLENDER_PYTHON", sys.executable)
    probe = "import importlib.util as i, sys; sys.exit(not i.find_spec('bpy'))"
    if not Path(python).is_file() or subprocess.run([python, "-I", "-c", probe], check=False).returncode:
        raise SynthError(
            f"--renderer blender needs bpy, which {python} does not have. Install it in an environment of its own "
            "(python3.11 -m venv blender-env && blender-env/bin/pip install bpy), and set SYNTH_BLENDER_PYTHON to "
            "blender-env/bin/python."
        )
    return python


class BlenderRenderer:
    def __init__(self, scene: Scene, samples: int) -> None:
        self._meshes = meshes = Meshes(scene)
        self._folder = tempfile.TemporaryDirectory(prefix="synth-blender-")
        self._log = Path(self._folder.name, "log.txt")
        ours, theirs = socket.socketpair()
        with theirs, self._log.open("wb") as log:
            command = [blender_python(), "-I", str(_WORKER), str(theirs.fileno()), self._folder.name]
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[theirs.fileno()]
            )
        self._connection = Connection(ours.detach())
        camera, lighting = scene.camera.pinhole(), scene.looks.lighting
        self._ask(
            size=[camera.width, camera.height],
            samples=samples,
            near_m=NEAR_M,
            ambient=0.85 * lighting.ambient,
            lamps=lighting.lamps,
            has_shadows=lighting.shadow_depth > 0,
            quads=meshes.quads,
            quad_faces=QUAD_FACES,
            quad_uv=QUAD_UV[QUAD_FACES.ravel()],
            body_vertices=scene.performance.body.vertices,
            body_faces=meshes.body_faces,
            body_uv=meshes.corner_uv,
            body_albedo=meshes.body_albedo,
            **{f"albedo{index}": albedo for index, albedo in enumerate(meshes.quad_albedos)},
        )

    def _ask(self, **arrays: Any) -> bytes:
        np.savez(message := io.BytesIO(), **arrays)
        try:
            self._connection.send_bytes(message.getbuffer())
            return self._connection.recv_bytes()
        except (EOFError, OSError):
            self._process.wait()
            last_words = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise SynthError(f"Blender's process ended with status {self._process.returncode}: {last_words}") from None

    def render(self, poses: Poses, views: Views, gains: np.ndarray) -> np.ndarray:
        shots = zip(self._meshes.skin(poses, views)[0], opengl_poses(views), views.K[:, 0, 0])
        frames = [
            np.frombuffer(self._ask(vertices=v, pose=pose, focal_px=focal), np.float32) for v, pose, focal in shots
        ]
        return np.reshape(frames, (-1, views.height, views.width)) * gains[:, None, None].astype(np.float32)

    def close(self) -> None:
        self._connection.close()
        self._process.kill()
        self._process.wait()
        self._folder.cleanup()
