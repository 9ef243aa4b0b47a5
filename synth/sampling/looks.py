"""Drawing the patterns, the outfit and the light."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from synth.config import SceneConfig
from synth_core.draws import Draws
from synth_core.settings import Span
from synth_renderers.patterns import PATTERN_KINDS
from synth_renderers.scene import Lighting, Looks, Outfit, Pattern

_FLOORS = ("noise", "tiles", "planks", "blotches", "plaid")
_CEILINGS = ("noise", "tiles")
_FABRICS = ("noise", "noise", "stripes", "plaid", "blotches", "clutter")


def _draw_lighting(config: SceneConfig, draws: Draws, room: np.ndarray) -> Lighting:
    """Strengths are set by the light that they give at the person, so large rooms are as bright as small ones."""
    rng = draws.generator("lamps")
    count = draws.count("lights", config.lights)
    low, high = room[:3] - room[3:6] + 0.9, room[:3] + room[3:6] - 0.9
    angle, distance_m = rng.uniform(0, 2 * np.pi, count), rng.uniform(1.5, 4, count)
    places = np.stack([distance_m * np.sin(angle), np.full(count, high[1] + 0.3), distance_m * np.cos(angle)], 1)
    places[:, ::2] = places[:, ::2].clip(low[::2], high[::2])
    ambient = draws.uniform("ambient", (0.3, 0.65))
    shares = np.sort(rng.dirichlet(np.full(count, 3.0)))[::-1] * 1.4 * (1 - ambient)
    lamps = np.c_[places, shares * ((places - [0, 1, 0]) ** 2).sum(1).clip(2, 9)]
    return Lighting(
        ambient=ambient,
        lamps=np.array(draws.note("lamps", lamps.tolist())),
        brightness=draws.log_uniform("brightness", config.brightness),
        shadow_depth=draws.uniform("shadow", config.shadow),
        flicker_depth=draws.uniform("flicker", config.flicker),
        flicker_hz=draws.uniform("flicker_hz", config.flicker_hz),
        flicker_phase=draws.uniform("flicker_phase", (0, 2 * np.pi)),
    )


def draw_looks(config: SceneConfig, draws: Draws, pieces: list[np.ndarray], images: Sequence[str]) -> Looks:
    def pattern(name: str, kinds: Sequence[str], albedo: Span, contrast: Span, tile_m: Span) -> Pattern:
        if images and draws.chance(f"{name}.has_image", config.texture_share):
            image = images[draws.choice(f"{name}.image", range(len(images)))]
            return Pattern("image", draws.seed(name), 1.0, 0.0, draws.log_uniform(f"{name}.tile_m", tile_m), image)
        return Pattern(
            kind=draws.choice(f"{name}.kind", kinds),
            seed=draws.seed(name),
            albedo=draws.log_uniform(f"{name}.albedo", albedo),
            contrast=draws.uniform(f"{name}.contrast", contrast),
            tile_m=draws.log_uniform(f"{name}.tile_m", tile_m),
        )

    def surface(name: str, albedo: Span, kinds: Sequence[str] = tuple(PATTERN_KINDS), scale: float = 1) -> Pattern:
        drawn = pattern(name, config.patterns or kinds, albedo, config.contrast, config.tile_m)
        return replace(drawn, tile_m=drawn.tile_m * scale)

    def with_patches(name: str, base: Pattern) -> Pattern:
        rng, patches = draws.generator(f"{name}.patches"), []
        for _ in range(draws.count(f"{name}.patches", config.patches)):
            size = rng.uniform([0.06, 0.15], [0.25, 0.6])
            u, v = rng.random(2) * (1 - size)
            patches.append(((u, v, size[0], size[1]), surface(f"patch{rng.integers(5)}", (0.04, 0.9), scale=0.5)))
        return replace(base, patches=tuple(patches))

    walls = [surface(f"wall{draws.choice(f'side{side}', (0, 0, 1, 2))}", (0.2, 0.7)) for side in range(4)]
    surfaces = [with_patches("floor", surface("floor", (0.1, 0.5), _FLOORS)), surface("ceiling", (0.4, 0.7), _CEILINGS)]
    surfaces += [with_patches(f"side{side}", wall) for side, wall in enumerate(walls)]
    for index, boxes in enumerate(pieces[1:]):
        surfaces += [surface(f"prop{index}", (0.04, 0.8), scale=0.4)] * (6 * len(boxes))

    def fabric(name: str) -> Pattern:
        return pattern(name, _FABRICS, (0.04, 0.8), (0.05, 0.6), (0.35, 1.1))

    outfit = Outfit(
        seed=draws.seed("outfit"),
        skin=draws.log_uniform("skin", (0.06, 0.55)),
        hair=draws.log_uniform("hair", (0.012, 0.35)),
        shoes=draws.log_uniform("shoes", (0.02, 0.8)),
        top=fabric("top"),
        bottom=fabric("bottom"),
        inner=fabric("inner") if draws.chance("open_top", 0.3) else None,
        sleeve=draws.choice("sleeve", (0.05, 0.28, 0.38, 0.7, 0.96, 0.96)),
        trouser=draws.choice("trouser", (0.25, 0.45, 0.75, 0.96, 0.96, 0.96)),
        hair_length=draws.uniform("hair_length", (0, 1)),
        folds=draws.uniform("folds", (0.12, 0.4)),
    )
    return Looks(surfaces, outfit, _draw_lighting(config, draws, pieces[0][0]))
