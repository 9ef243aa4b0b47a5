"""The models. To add one, add a folder here whose `__init__` defines a RECIPE: its name is the folder's."""

import importlib
import pkgutil
from collections.abc import Mapping
from typing import Any

import pydantic

from synth_core.errors import SynthError
from synth_core.overrides import merged, validated
from synth_core.settings import Settings
from synth_training.config import TrainConfig
from synth_training.model import Model
from synth_training.recipe import Recipe

CUSTOM = "custom"  # a user's own network


def model_names() -> list[str]:
    """The models that `synth train` takes by name."""
    names = [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__) if module.ispkg]
    return [name for name in names if name != CUSTOM]


def recipe_of(name: str) -> Recipe:
    """The recipe of the model with this name."""
    if name not in (*model_names(), CUSTOM):
        raise SynthError(f"There is no model {name!r}. Choose from {', '.join(model_names())}.")
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}").RECIPE


def make_run_config(recipe: Recipe, *layers: Mapping[str, Any]) -> Any:
    """An object with the sections `train` and `model`. Later layers win."""
    sections: dict[str, Any] = {"train": (TrainConfig, ...), "model": (recipe.Config, ...)}
    return validated(
        pydantic.create_model("RunConfig", __base__=Settings, **sections), merged({"train": {}, "model": {}}, *layers)
    )


def build_model(recipe: Recipe, config: Settings, may_download: bool = False) -> Model:
    """An untrained model. `may_download` lets its backbone fetch the ImageNet weights that the config asks for."""
    model = recipe.build(config, may_download)
    model.recipe = recipe
    return model
