"""Choosing the next prop."""

from collections.abc import Sequence

from synth.sampling.props import furniture, lively
from synth.sampling.props.prop import UNPAINTED, Prop, Rng, Shape
from synth.scene_config import SceneConfig
from synth_renderers.scene import Mesh

_PLAIN_BOXES = (furniture.crate, furniture.cabinet, furniture.counter, furniture.post)
_INDOORS = (
    *_PLAIN_BOXES,
    *(furniture.table, furniture.chair, furniture.chair, furniture.sofa, furniture.shelves),
    *(furniture.floor_lamp, furniture.plant),
)
_OUTDOORS = (
    *(furniture.building,) * 3,
    *(furniture.tree, furniture.bush, furniture.hedge, furniture.hedge, furniture.post, furniture.table),
)
_MOVING_INDOORS = (lively.door, lively.fan, lively.ball, lively.swaying_plant)
_MOVING_OUTDOORS = (lively.swaying_tree, lively.swaying_tree, lively.ball)


def draw_prop(config: SceneConfig, rng: Rng, outdoors: bool, models: Sequence[Shape], clip_s: float) -> Prop:
    """A prop of any kind that the config allows. `models` are the user's own."""
    if rng.random() < config.moving_share:
        movers = _MOVING_OUTDOORS if outdoors else _MOVING_INDOORS
        return movers[rng.integers(len(movers))](rng, lively.key_times_s(clip_s))
    if rng.random() < config.screen_share:
        return lively.screen(rng)
    if rng.random() < config.flickering_share:
        return lively.flickering_lamp(rng)
    if models and rng.random() < config.model_share:
        vertices, faces = models[int(rng.integers(len(models)))]
        return Prop(meshes=[Mesh(vertices, faces, UNPAINTED)])
    kinds = (_OUTDOORS if outdoors else _INDOORS) if config.furniture else _PLAIN_BOXES
    return kinds[rng.integers(len(kinds))](rng)
