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
from synth_renderers.cameras import Camera
from synth_renderers.kernels.optics import NEAR_M
from synth_renderers.meshes import QUAD_FACES, QUAD_UV, Triangles, opengl_poses
from synth_renderers.scene import Scene

_WORKER = Path(__file__).with_name("blender_worker.py")


def blender_python() -> str:
    """The Python that has bpy."""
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
    """Films a scene with a pinhole camera, in Cycles."""

    def __init__(self, scene: Scene, camera: Camera, samples: int) -> None:
        self._triangles = triangles = Triangles(scene)
        self._camera = camera
        self._folder = tempfile.TemporaryDirectory(prefix="synth-blender-")
        self._log = Path(self._folder.name, "log.txt")
        our_end, worker_end = socket.socketpair()
        with worker_end, self._log.open("wb") as log:
            command = [blender_python(), "-I", str(_WORKER), str(worker_end.fileno()), self._folder.name]
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[worker_end.fileno()]
            )
        self._connection = Connection(our_end.detach())
        self._lighting = lighting = scene.lighting
        self._ask(
            size=[camera.width, camera.height],
            samples=samples,
            near_m=NEAR_M,
            ambient=0.85 * lighting.ambient,
            lamps=lighting.lamps,
            has_shadows=lighting.shadow_depth > 0,
            quads=triangles.quads,
            quad_glows=triangles.quad_glows,
            quad_faces=QUAD_FACES,
            quad_uv=QUAD_UV[QUAD_FACES.ravel()],
            cast_vertices=triangles.posed(np.zeros(1))[0][0],
            cast_faces=triangles.faces,
            cast_uv=triangles.uv,
            cast_albedo=triangles.albedo,
            **{f"albedo{index}": albedo for index, albedo in enumerate(triangles.quad_albedos)},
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

    def render(self, t_s: np.ndarray) -> np.ndarray:
        """Linear radiance (N, H, W) at these moments."""
        views, frames = self._camera.views(t_s), []
        for vertices, pose, K in zip(self._triangles.posed(t_s)[0], opengl_poses(views), views.K):
            frames.append(np.frombuffer(self._ask(vertices=vertices, pose=pose, K=K), np.float32))
        return np.reshape(frames, (-1, views.height, views.width)) * self._lighting.gain(t_s)[:, None, None]

    def close(self) -> None:
        """End Blender's process."""
        self._connection.close()
        self._process.kill()
        self._process.wait()
        self._folder.cleanup()
