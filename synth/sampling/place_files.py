"""The user's own models and panoramas."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from synth.sampling.props.model_files import list_models, read_model
from synth.sampling.props.prop import Shape
from synth.scene_config import SceneConfig
from synth_core.formats.images import list_images
from synth_renderers.backdrops import read_panorama


@dataclass(frozen=True, eq=False)
class PlaceFiles:
    """What `scene.models` and `scene.panoramas` hold."""

    models: Sequence[Shape]
    panoramas: Sequence[str]

    @staticmethod
    def open(config: SceneConfig) -> "PlaceFiles":
        """Read every file, so that a bad one is an error before any clip is made."""
        models = list_models(Path(config.models).expanduser()) if config.models else []
        panoramas = list_images(Path(config.panoramas).expanduser(), True) if config.panoramas else []
        for path in panoramas:
            read_panorama(str(path))
        return PlaceFiles([read_model(path) for path in models], [str(path) for path in panoramas])
