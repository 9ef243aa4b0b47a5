"""What a person wears, as plain data."""

from dataclasses import dataclass

from synth_core.errors import SynthError
from synth_renderers.looks import Pattern

_THICKEST_M = 0.1


@dataclass(frozen=True)
class Cut:
    """The shape that clothes, shoes and hair have of their own. The default is a T-shirt with straight trousers."""

    top_ease_m: float = 0.012
    """How far the top stands off the skin, as `bottom_ease_m` is for the trousers."""
    bottom_ease_m: float = 0.01
    drape: float = 0.8
    """At 1 the top hangs straight down from the chest, and at 0 it follows the waist."""
    hem: float = 0.0
    """Where the top ends: 0 is the pelvis, and 1 the neck."""
    sleeve_cuff: float = 0.8
    """A sleeve's width at the wrist, over the upper arm's. `trouser_cuff` is likewise of the thigh's."""
    trouser_cuff: float = 0.7
    skirt: float = 0.0
    """How far down cloth hangs round both legs: 0 for none, 0.5 to the knee and 1 to the ankle."""
    skirt_flare: float = 0.1
    """How many metres it widens in a metre of its length, on each side."""
    skirt_of_top: bool = False
    """Whether that is the top's cloth, as of a dress, a coat or a shirt's tails."""
    shoe_m: float = 0.008
    """How thick the shoes are; 0 for bare feet."""
    hair_m: float = 0.015
    """How thick the hair is."""
    hair_piece: str = ""
    """`long`, `ponytail`, `bun`, or nothing."""

    def __post_init__(self) -> None:
        if self.hair_piece not in ("", "long", "ponytail", "bun"):
            raise SynthError(f"A hair piece is long, ponytail, bun or nothing, and not {self.hair_piece!r}.")
        thicknesses_m = self.top_ease_m, self.bottom_ease_m, self.shoe_m, self.hair_m
        if not (all(0 <= value <= _THICKEST_M for value in thicknesses_m) and 0 <= self.skirt <= 1):
            raise SynthError(f"A cut's thicknesses are from 0 to {_THICKEST_M} m, and its skirt from 0 to 1: {self}.")


@dataclass(frozen=True)
class Outfit:
    """A person's clothes, skin and hair."""

    seed: int = 0
    skin: float = 0.3
    """An albedo, as `hair` and `shoes` are."""
    hair: float = 0.05
    shoes: float = 0.1
    top: Pattern = Pattern(seed=1, albedo=0.6, tile_m=0.6)
    bottom: Pattern = Pattern(seed=2, albedo=0.08, tile_m=0.6)
    inner: Pattern | None = None
    """Shows where the top is open."""
    sleeve: float = 0.38
    """The share of the arm that is covered, as `trouser` is of the leg."""
    trouser: float = 0.96
    hair_length: float = 0.3
    folds: float = 0.25
    """The contrast of creases, in log units."""
    cut: Cut | None = None
    """With none, all is painted on the skin, and the outline is the bare body's."""
