"""What surfaces and light look like, as plain data. All is gray."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Pattern:
    """A gray texture. `seed` settles every detail that is not named here."""

    kind: str = "noise"
    """One of `scene.patterns`' kinds, or `image`."""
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

    @property
    def table(self) -> np.ndarray:
        """(1 + L, 4) float32: the ambient level, and then the lamps."""
        return np.vstack([[0, 0, 0, self.ambient], self.lamps]).astype(np.float32)

    def gain(self, t_s: np.ndarray) -> np.ndarray:
        """What scales all light at these moments."""
        flicker = self.flicker_depth * np.cos(2 * np.pi * self.flicker_hz * t_s + self.flicker_phase)
        return self.brightness * (1 + flicker)
