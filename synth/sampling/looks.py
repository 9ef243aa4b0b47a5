"""Drawing the patterns and the light."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from synth.scene_config import SceneConfig
from synth_core.draws import Draws
from synth_core.settings import Span
from synth_renderers.boxes import Box
from synth_renderers.looks import Lighting, Pattern
from synth_renderers.patterns import PATTERN_KINDS

_FLOORS = ("noise", "tiles", "planks", "blotches", "plaid")
_CEILINGS = ("noise", "tiles")
_LAMP_TO_WALL_M, _LAMP_TO_CEILING_M = 0.9, 0.6
_CHEST = np.array([0, 1, 0])


@dataclass(frozen=True)
class LookSampler:
    """Draws what things look like. `images` are the user's own textures."""

    config: SceneConfig
    draws: Draws
    images: Sequence[str]
    _surfaces: dict[str, Pattern] = field(default_factory=dict)  # Walls and pictures share a few.

    def pattern(self, name: str, kinds: Sequence[str], albedo: Span, contrast: Span, tile_m: Span) -> Pattern:
        """A pattern from these ranges, or one of the user's images."""
        draws = self.draws
        if self.images and draws.chance(f"{name}.has_image", self.config.texture_share):
            image = self.images[draws.choice(f"{name}.image", range(len(self.images)))]
            return Pattern("image", draws.seed(name), 1.0, 0.0, draws.log_uniform(f"{name}.tile_m", tile_m), image)
        return Pattern(
            kind=draws.choice(f"{name}.kind", kinds),
            seed=draws.seed(name),
            albedo=draws.log_uniform(f"{name}.albedo", albedo),
            contrast=draws.uniform(f"{name}.contrast", contrast),
            tile_m=draws.log_uniform(f"{name}.tile_m", tile_m),
        )

    def _surface(
        self, name: str, albedo: Span, kinds: Sequence[str] = tuple(PATTERN_KINDS), scale: float = 1
    ) -> Pattern:
        if name not in self._surfaces:
            config = self.config
            drawn = self.pattern(name, config.patterns or kinds, albedo, config.contrast, config.tile_m)
            self._surfaces[name] = replace(drawn, tile_m=drawn.tile_m * scale)
        return self._surfaces[name]

    def _with_patches(self, name: str, base: Pattern) -> Pattern:
        rng, patches = self.draws.generator(f"{name}.patches"), []
        for _ in range(self.draws.count(f"{name}.patches", self.config.patches)):
            size = rng.uniform([0.06, 0.15], [0.25, 0.6])
            u, v = rng.random(2) * (1 - size)
            pattern = self._surface(f"patch{rng.integers(5)}", (0.04, 0.9), scale=0.5)
            patches.append(((u, v, size[0], size[1]), pattern))
        return replace(base, patches=tuple(patches))

    def painted_room(self, room: Box) -> Box:
        """The room with a floor, a ceiling, and walls that often match."""
        floor = self._with_patches("floor", self._surface("floor", (0.1, 0.5), _FLOORS))
        ceiling = self._surface("ceiling", (0.4, 0.7), _CEILINGS)
        walls = []
        for side in range(4):
            paper = self._surface(f"wall{self.draws.choice(f'side{side}', (0, 0, 1, 2))}", (0.2, 0.7))
            walls.append(self._with_patches(f"side{side}", paper))
        return replace(room, patterns=(floor, ceiling, *walls))

    def painted_props(self, props: Sequence[Sequence[Box]]) -> list[Box]:
        """The boxes of all props, with one pattern for each prop."""
        patterns = [self._surface(f"prop{number}", (0.04, 0.8), scale=0.4) for number in range(len(props))]
        return [replace(box, patterns=(pattern,)) for prop, pattern in zip(props, patterns) for box in prop]

    def lighting(self, room: Box) -> Lighting:
        """Lamps under the ceiling. Each is set by the light that it gives at the person, whatever the room's size."""
        config, draws = self.config, self.draws
        rng, count = draws.generator("lamps"), draws.count("lights", config.lights)
        angle_rad, distance_m = rng.uniform(0, 2 * np.pi, count), rng.uniform(1.5, 4, count)
        height_m = np.full(count, room.size_m[1] - _LAMP_TO_CEILING_M)
        places = np.column_stack([distance_m * np.sin(angle_rad), height_m, distance_m * np.cos(angle_rad)])
        centre, leeway_m = np.array(room.centre_m[::2]), np.array(room.size_m[::2]) / 2 - _LAMP_TO_WALL_M
        places[:, ::2] = places[:, ::2].clip(centre - leeway_m, centre + leeway_m)
        ambient = draws.uniform("ambient", (0.3, 0.65))
        light_at_person = np.sort(rng.dirichlet(np.full(count, 3.0)))[::-1] * 1.4 * (1 - ambient)
        strengths = light_at_person * ((places - _CHEST) ** 2).sum(1).clip(2, 9)
        return Lighting(
            ambient=ambient,
            lamps=np.array(draws.note("lamps", np.column_stack([places, strengths]).tolist())),
            brightness=draws.log_uniform("brightness", config.brightness),
            shadow_depth=draws.uniform("shadow", config.shadow),
            flicker_depth=draws.uniform("flicker", config.flicker),
            flicker_hz=draws.uniform("flicker_hz", config.flicker_hz),
            flicker_phase=draws.uniform("flicker_phase", (0, 2 * np.pi)),
            lux=draws.log_uniform("lux", config.lux),
        )
