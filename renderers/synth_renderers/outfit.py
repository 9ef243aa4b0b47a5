"""What a person wears, as plain data."""

from dataclasses import dataclass

from synth_renderers.looks import Pattern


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
