"""What surfaces and light look like, as plain data. All is gray."""

from dataclasses import dataclass, field

import numpy as np

_SCREEN_WINDOW = 1 / 3
_PICTURE_STEPS_RAD = np.array([2.4, 3.9])  # Neither divides a turn, so pictures do not repeat.
STEADY_STATE = (1.0, 1.0, 0.0, 0.0)  # `Glow.states`, for a box that never changes


@dataclass(frozen=True)
class Pattern:
    """A gray texture. `seed` settles every detail that is not named here."""

    kind: str = "noise"
    """One of `scene.patterns`' kinds, `foliage`, `windows` or `image`."""
    seed: int = 0
    albedo: float = 0.4
    contrast: float = 0.2
    """About the standard deviation of the log albedo."""
    tile_m: float = 2.0
    """The size at which it repeats."""
    image: str = ""
    """The file, for the kind `image`."""
    patches: tuple[tuple[tuple[float, float, float, float], "Pattern"], ...] = ()
    """Other patterns laid on it, each with its u, v, width and height from 0 to 1."""


@dataclass(frozen=True)
class Glow:
    """Makes a box a lamp or a screen: its pattern shines by itself, and may change. It lights nothing else."""

    radiance: float = 1.0
    """Scales its pattern."""
    flicker_depth: float = 0.0
    flicker_hz: float = 100.0
    picture_s: float = 0.0
    """If above 0, it is a screen, which shows a part of its pattern and cuts to another after this time."""
    pan_per_s: float = 0.0
    """The top speed at which a screen's picture drifts, in widths of the screen."""
    phase_rad: float = 0.0

    @property
    def window(self) -> float:
        """The share of its pattern's width and height that shows at a time."""
        return _SCREEN_WINDOW if self.picture_s > 0 else 1.0

    def states(self, t_s: np.ndarray) -> np.ndarray:
        """(N, 4): its gain, its `window`, and the u and v at which that starts."""
        gains = self.radiance * (1 + self.flicker_depth * np.cos(2 * np.pi * self.flicker_hz * t_s + self.phase_rad))
        pictures = np.floor(t_s / self.picture_s + self.phase_rad) if self.picture_s > 0 else np.zeros(len(t_s))
        angles_rad = pictures[:, None] * _PICTURE_STEPS_RAD + self.phase_rad
        angles_rad[:, 0] += self.pan_per_s * t_s
        corners = (1 - self.window) * (1 + np.sin(angles_rad)) / 2
        return np.column_stack([gains, np.full(len(t_s), self.window), corners])


@dataclass(frozen=True)
class Backdrop:
    """What lies far away. It takes the place of the room's walls and ceiling, as seen from 1.6 m above the origin."""

    image: str = ""
    """An equirectangular panorama. Without one, a sky and a skyline are made from `seed`."""
    seed: int = 0
    radiance: float = 0.7
    """Of the sky, or of the panorama's median."""
    heading_rad: float = 0.0
    """The direction of the image's centre, about the vertical from +z."""


@dataclass(frozen=True, eq=False)
class Lighting:
    """Ambient light and point lamps."""

    ambient: float = 0.5
    lamps: np.ndarray = field(default_factory=lambda: np.array([[1.5, 2.8, 2.0, 5.0]]))
    """(L, 4): position, and strength at one metre. The first casts the shadow."""
    brightness: float = 1.0
    shadow_depth: float = 0.4
    flicker_depth: float = 0.0
    flicker_hz: float = 100.0
    flicker_phase: float = 0.0
    lux: float = 300.0
    """The illuminance at the person. It does not scale the radiance, which stands for a well-exposed image."""
    shadow_softness: float = 0.0
    """How much a shadow widens, and so fades, for each metre between the floor and what casts it."""

    @property
    def table(self) -> np.ndarray:
        """(1 + L, 4) float32: the ambient level, and then the lamps."""
        return np.vstack([[0, 0, 0, self.ambient], self.lamps]).astype(np.float32)

    def gain(self, t_s: np.ndarray) -> np.ndarray:
        """What scales all light at these moments."""
        flicker = self.flicker_depth * np.cos(2 * np.pi * self.flicker_hz * t_s + self.flicker_phase)
        return self.brightness * (1 + flicker)
