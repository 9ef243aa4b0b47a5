"""Reading the shapes of a user's OBJ and glTF files. Their materials and animations are left out."""

import io
import json
from pathlib import Path
from urllib.parse import unquote

import numpy as np
from natsort import natsorted

from synth.sampling.props.prop import Shape, joined
from synth_core.errors import SynthError

MODEL_SUFFIXES = (".obj", ".gltf", ".glb")
MOST_MODEL_FACES = 50_000
_LARGEST_FILE_BYTES = 32 * 2**20
_PLAUSIBLE_SIZES_M = (0.1, 2.5)  # A model of any other size is in other units, or would not fit under a ceiling.
_USUAL_SIZE_M = 1.0


def list_models(folder: Path) -> list[Path]:
    """The models in a folder and below it, in natural order."""
    paths = [path for path in folder.rglob("*") if path.suffix.lower() in MODEL_SUFFIXES and path.name[0] != "."]
    if not paths:
        raise SynthError(f"{folder} is not a folder with models ({', '.join(MODEL_SUFFIXES)}).")
    return natsorted(paths, key=str)


def _read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise SynthError(f"{path} is missing.")
    if path.stat().st_size > _LARGEST_FILE_BYTES:
        raise SynthError(f"{path} is past the limit of {_LARGEST_FILE_BYTES >> 20} MB for a model.")
    return path.read_bytes()


class _FilesBeside:
    """Gives trimesh the buffers that a glTF file names, if they are in its own folder."""

    def __init__(self, model: Path) -> None:
        self._model, self._folder = model, model.parent.resolve()

    def __getitem__(self, name: str) -> bytes:
        path = (self._folder / unquote(name)).resolve()
        if not path.is_relative_to(self._folder):
            raise SynthError(f"{self._model} refers to {name}, which is outside its folder. Move that beside it.")
        return _read_bytes(path)

    get = __getitem__


def _read_triangles(path: Path) -> Shape:
    import trimesh  # It takes a second to import.

    file, file_type = io.BytesIO(_read_bytes(path)), path.suffix[1:].lower()
    if file_type == "gltf":
        json.loads(file.getvalue())  # If this is not JSON, trimesh would read another file in its place.
    scene = trimesh.load_scene(file, file_type, resolver=_FilesBeside(path), skip_materials=True, process=False)  # type: ignore[arg-type]
    placements = [scene.graph[node] for node in scene.graph.nodes_geometry]
    parts = [(T, scene.geometry[name]) for T, name in placements if isinstance(scene.geometry[name], trimesh.Trimesh)]
    # Counted before they are joined, as a small file can place one part many times.
    count = sum(len(part.faces) for _, part in parts)
    if not 0 < count <= MOST_MODEL_FACES:
        raise SynthError(f"{path} has {count:,} triangles, and a model needs from 1 to {MOST_MODEL_FACES:,}.")
    placed = [trimesh.Trimesh(part.vertices, part.faces, process=False).apply_transform(T) for T, part in parts]
    whole = trimesh.Trimesh(*joined([(part.vertices, part.faces) for part in placed]), process=False)
    if not np.isfinite(whole.triangles).all() or whole.area == 0:
        raise SynthError(f"{path} has vertices that are not finite, or no surface.")
    whole.merge_vertices()
    return np.array(whole.vertices), np.array(whole.faces)


def read_model(path: Path) -> Shape:
    """A model with y up, standing on the origin. If its size is not that of furniture in metres, it is made 1 m."""
    try:
        vertices, faces = _read_triangles(path)
    except SynthError:
        raise
    except Exception as error:  # trimesh's parsers raise all kinds.
        raise SynthError(f"{path} is damaged, or is not an OBJ or glTF model ({error!r}).") from None
    low, high = vertices.min(0), vertices.max(0)
    size, (least_m, most_m) = (high - low).max(), _PLAUSIBLE_SIZES_M
    foot = np.array([(low[0] + high[0]) / 2, low[1], (low[2] + high[2]) / 2])
    return (vertices - foot) * (1.0 if least_m <= size <= most_m else _USUAL_SIZE_M / size), faces
