"""Writing a body and its motion as binary glTF 2.0: a skinned mesh with one animation."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from synth_core.files import written_atomically
from synth_core.joints import JOINT_NAMES, PARENTS
from synth_motions.body import Body, vertex_normals

_COMPONENT_TYPES = {"<u2": 5123, "<u4": 5125, "<f4": 5126}
_ELEMENT_TYPES = {(): "SCALAR", (3,): "VEC3", (4,): "VEC4", (4, 4): "MAT4"}
_VERTEX_BUFFER, _INDEX_BUFFER = 34962, 34963
_JOINTS_PER_VERTEX = 4  # as many as every viewer takes
_MATERIAL = {"pbrMetallicRoughness": {"baseColorFactor": [0.6, 0.6, 0.6, 1], "metallicFactor": 0}}


class _Arrays:
    """The file's binary part, and the JSON that describes it."""

    def __init__(self) -> None:
        self.data = bytearray()
        self.views: list[dict[str, Any]] = []
        self.accessors: list[dict[str, Any]] = []

    def add(self, values: np.ndarray, dtype: str = "<f4", target: int | None = None, bounds: bool = False) -> int:
        """Store a row for each element, and give its accessor's number. glTF wants `bounds` on positions and times."""
        values = values.astype(dtype)
        view = {"buffer": 0, "byteOffset": len(self.data), "byteLength": values.nbytes}
        accessor = {
            "bufferView": len(self.views),
            "componentType": _COMPONENT_TYPES[dtype],
            "count": len(values),
            "type": _ELEMENT_TYPES[values.shape[1:]],
        }
        if bounds:
            accessor |= {"min": values.min(0).ravel().tolist(), "max": values.max(0).ravel().tolist()}
        self.data += values.tobytes()
        self.views.append(view if target is None else view | {"target": target})
        self.accessors.append(accessor)
        return len(self.accessors) - 1


def _mesh(arrays: _Arrays, body: Body) -> dict[str, Any]:
    model = body.model
    joints = np.argsort(-model.weights, axis=1)[:, :_JOINTS_PER_VERTEX]
    weights = np.take_along_axis(model.weights, joints, axis=1)
    attributes = {
        "POSITION": arrays.add(body.vertices, target=_VERTEX_BUFFER, bounds=True),
        "NORMAL": arrays.add(vertex_normals(body.vertices, model.faces), target=_VERTEX_BUFFER),
        "JOINTS_0": arrays.add(np.where(weights > 0, joints, 0), "<u2", _VERTEX_BUFFER),
        "WEIGHTS_0": arrays.add(weights / weights.sum(1, keepdims=True), target=_VERTEX_BUFFER),
    }
    indices = arrays.add(model.faces.ravel(), "<u4", _INDEX_BUFFER)
    return {"name": "body", "primitives": [{"attributes": attributes, "indices": indices, "material": 0}]}


def _joint_nodes(rest_joints: np.ndarray) -> list[dict[str, Any]]:
    nodes: list[dict[str, Any]] = [{"name": JOINT_NAMES[0], "translation": rest_joints[0].tolist()}]
    for joint, parent in enumerate(PARENTS[1:], 1):
        nodes.append({"name": JOINT_NAMES[joint], "translation": (rest_joints[joint] - rest_joints[parent]).tolist()})
        nodes[parent].setdefault("children", []).append(joint)
    return nodes


def _skin(arrays: _Arrays, rest_joints: np.ndarray) -> dict[str, Any]:
    T_joint_rest = np.tile(np.eye(4), (len(rest_joints), 1, 1))
    T_joint_rest[:, :3, 3] = -rest_joints
    by_columns = T_joint_rest.mT
    return {"name": "person", "joints": list(range(len(rest_joints))), "inverseBindMatrices": arrays.add(by_columns)}


def _steady_quaternions(rotvecs: np.ndarray) -> np.ndarray:
    """q and -q are one rotation. Each is taken nearest to the one before, so that blending goes the short way."""
    quaternions = Rotation.from_rotvec(rotvecs).as_quat()
    flips = (quaternions[1:] * quaternions[:-1]).sum(1) < 0
    quaternions[1:] *= np.cumprod(np.where(flips, -1, 1))[:, None]
    return quaternions


def _animation(arrays: _Arrays, pose: np.ndarray, pelvis: np.ndarray, t_s: np.ndarray) -> dict[str, Any]:
    curves = [(0, "translation", pelvis)]
    curves += [(joint, "rotation", _steady_quaternions(pose[:, joint])) for joint in range(len(JOINT_NAMES))]
    times = arrays.add(t_s, bounds=True)
    samplers, channels = [], []
    for number, (joint, path, values) in enumerate(curves):
        samplers.append({"input": times, "output": arrays.add(values)})
        channels.append({"sampler": number, "target": {"node": joint, "path": path}})
    return {"name": "motion", "samplers": samplers, "channels": channels}


def _chunk(kind: bytes, contents: bytes | bytearray, padding: bytes) -> bytes:
    padded = bytes(contents) + padding * (-len(contents) % 4)
    return struct.pack("<I", len(padded)) + kind + padded


def write_glb(path: Path, body: Body, pose: np.ndarray, pelvis: np.ndarray, t_s: np.ndarray) -> None:
    """Write a body with SMPL's `pose` (N, 24, 3) and the `pelvis`'s place (N, 3) at N times, in a frame whose y is up.

    SMPL's pose blend shapes are left out.
    """
    arrays, nodes = _Arrays(), _joint_nodes(body.joints)
    document = {
        "asset": {"version": "2.0", "generator": "synth-hpe"},
        "scene": 0,
        "scenes": [{"nodes": [0, len(nodes)]}],
        "nodes": [*nodes, {"name": "body", "mesh": 0, "skin": 0}],
        "meshes": [_mesh(arrays, body)],
        "materials": [_MATERIAL],
        "skins": [_skin(arrays, body.joints)],
        "animations": [_animation(arrays, pose, pelvis, t_s)],
    }
    document |= {"buffers": [{"byteLength": len(arrays.data)}], "bufferViews": arrays.views}
    document |= {"accessors": arrays.accessors}
    chunks = _chunk(b"JSON", json.dumps(document).encode(), b" ") + _chunk(b"BIN\0", arrays.data, b"\0")
    header = struct.Struct("<4sII")  # the format's name, its version and the file's length
    with written_atomically(path) as partial:
        partial.write_bytes(header.pack(b"glTF", 2, header.size + len(chunks)) + chunks)
