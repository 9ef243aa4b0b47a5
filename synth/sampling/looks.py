"""Drawing the patterns and the light."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from synth.sampling.props.prop import Prop
from synth.scene_config import SceneConfig
from synth_core.draws import Draws
from synth_core.settings import Span
from synth_renderers.boxes import Box
from synth_renderers.looks import Backdrop, Lighting, Pattern
from synth_renderers.patterns import PATTERN_KINDS

_FLOORS = ("noise", "tiles", "planks", "blotches", "plaid")
_CEILINGS = ("noise", "tiles")
_LAMP_TO_WALL_M, _LAMP_TO_CEILING_M = 0.9, 0.6
_CHEST = np.array([0, 1, 0])
_GROUNDS = ("noise", "foliage", "tiles", "bricks", "blotches")
_PLAIN_CONTRAST = (0.005, 0.04)
_PLAIN_PATCH_SHARE = 0.3  # of a busy surface's patches
_PROP_MATERIALS = 4  # Furniture often matches, and each pattern takes time to make.
_SUN_DISTANCE_M = 100.0
_SUN_ELEVATION_DEG = (25.0, 75.0)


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
        self,
        name: str,
        albedo: Span,
        kinds: Sequence[str] = tuple(PATTERN_KINDS),
        scale: float = 1,
        plain: bool = False,
    ) -> Pattern:
        if name not in self._surfaces:
            config = self.config
            kinds, contrast = (("noise",), _PLAIN_CONTRAST) if plain else (config.patterns or kinds, config.contrast)
            drawn = self.pattern(name, kinds, albedo, contrast, config.tile_m)
            self._surfaces[name] = replace(drawn, tile_m=drawn.tile_m * scale)
        return self._surfaces[name]

    def _is_plain(self, name: str) -> bool:
        return self.draws.chance(f"{name}.plain", self.config.plain_share)

    def _with_patches(self, name: str, base: Pattern, plain: bool) -> Pattern:
        rng, patches = self.draws.generator(f"{name}.patches"), []
        count = self.draws.count(f"{name}.patches", self.config.patches)
        for _ in range(int(count * _PLAIN_PATCH_SHARE) if plain else count):
            size = rng.uniform([0.06, 0.15], [0.25, 0.6])
            u, v = rng.random(2) * (1 - size)
            pattern = self._surface(f"patch{rng.integers(5)}", (0.04, 0.9), scale=0.5)
            patches.append(((u, v, size[0], size[1]), pattern))
        return replace(base, patches=tuple(patches))

    def painted_room(self, room: Box, outdoors: bool) -> Box:
        """The room with a floor, a ceiling, and walls that often match. Outdoors, only the ground has a pattern."""
        plain_floor = self._is_plain("floor")
        floor = self._surface("floor", (0.1, 0.5), _GROUNDS if outdoors else _FLOORS, plain=plain_floor)
        if outdoors:
            return replace(room, patterns=(floor,))
        plain_walls = self._is_plain("walls")
        ceiling = self._surface("ceiling", (0.4, 0.7), _CEILINGS, plain=plain_walls)
        walls = []
        for side in range(4):
            name = f"wall{self.draws.choice(f'side{side}', (0, 0, 1, 2))}"
            paper = self._surface(name, (0.2, 0.7), plain=plain_walls)
            walls.append(self._with_patches(f"side{side}", paper, plain_walls))
        return replace(room, patterns=(self._with_patches("floor", floor, plain_floor), ceiling, *walls))

    def painted_props(self, props: Sequence[Prop]) -> list[Prop]:
        """The props, each with one of a few materials."""
        names = [f"prop{number % _PROP_MATERIALS}" for number in range(len(props))]
        materials = [self._surface(name, (0.04, 0.8), scale=0.4, plain=self._is_plain(name)) for name in names]
        return [prop.painted(material) for prop, material in zip(props, materials)]

    def backdrop(self, panoramas: Sequence[str]) -> Backdrop:
        """One of the user's panoramas, or a sky if they have none."""
        draws = self.draws
        image = panoramas[draws.choice("backdrop.image", range(len(panoramas)))] if panoramas else ""
        radiance = draws.log_uniform("backdrop.radiance", (0.2, 0.5) if panoramas else (0.5, 1.0))
        return Backdrop(image, draws.seed("backdrop"), radiance, draws.uniform("backdrop.heading", (0, 2 * np.pi)))

    def floor_gloss(self, outdoors: bool) -> float:
        """How strongly the floor reflects. Open ground does not."""
        is_glossy = not outdoors and self.draws.chance("floor.glossy", self.config.glossy_share)
        return self.draws.uniform("floor.gloss", self.config.gloss) if is_glossy else 0.0

    def _sun(self, light_at_person: float) -> np.ndarray:
        """(1, 4): a lamp so far away that its rays are parallel."""
        azimuth_rad = self.draws.uniform("sun.azimuth", (0, 2 * np.pi))
        elevation_rad = np.radians(self.draws.uniform("sun.elevation_deg", _SUN_ELEVATION_DEG))
        level = np.cos(elevation_rad)
        direction = np.array([level * np.sin(azimuth_rad), np.sin(elevation_rad), level * np.cos(azimuth_rad)])
        return np.array([[*_SUN_DISTANCE_M * direction, light_at_person * _SUN_DISTANCE_M**2]])

    def _lamps(self, room: Box, light_at_person: float) -> np.ndarray:
        """(L, 4): lamps under the ceiling. They are set by their light at the person, whatever the room's size."""
        config, draws = self.config, self.draws
        rng, count = draws.generator("lamps"), draws.count("lights", config.lights)
        angle_rad, distance_m = rng.uniform(0, 2 * np.pi, count), rng.uniform(1.5, 4, count)
        height_m = np.full(count, room.size_m[1] - _LAMP_TO_CEILING_M)
        places = np.column_stack([distance_m * np.sin(angle_rad), height_m, distance_m * np.cos(angle_rad)])
        centre, leeway_m = np.array(room.centre_m[::2]), np.array(room.size_m[::2]) / 2 - _LAMP_TO_WALL_M
        places[:, ::2] = places[:, ::2].clip(centre - leeway_m, centre + leeway_m)
        shares = np.sort(rng.dirichlet(np.full(count, 3.0)))[::-1]
        return np.column_stack([places, shares * light_at_person * ((places - _CHEST) ** 2).sum(1).clip(2, 9)])

    def lighting(self, room: Box, outdoors: bool) -> Lighting:
        """Ambient light, and lamps or the sun."""
        config, draws = self.config, self.draws
        ambient = draws.uniform("ambient", (0.3, 0.65))
        direct = 1.4 * (1 - ambient)
        lamps = self._sun(direct) if outdoors else self._lamps(room, direct)
        return Lighting(
            ambient=ambient,
            lamps=np.array(draws.note("lamps", lamps.tolist())),
            brightness=draws.log_uniform("brightness", config.brightness),
            shadow_depth=draws.uniform("shadow", config.shadow),
            flicker_depth=draws.uniform("flicker", config.flicker),
            flicker_hz=draws.uniform("flicker_hz", config.flicker_hz),
            flicker_phase=draws.uniform("flicker_phase", (0, 2 * np.pi)),
            lux=draws.log_uniform("lux", config.lux),
            shadow_softness=draws.uniform("shadow_softness", config.shadow_softness),
        )
