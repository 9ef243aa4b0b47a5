"""Drawing what a person wears."""

from synth.config import BodyConfig
from synth.sampling.looks import LookSampler
from synth_renderers.looks import Pattern
from synth_renderers.outfit import Outfit

_FABRICS = ("noise", "noise", "stripes", "plaid", "blotches", "clutter")


def draw_outfit(config: BodyConfig, looks: LookSampler) -> Outfit:
    """One person's clothes, skin and hair."""
    draws = looks.draws

    def fabric(name: str) -> Pattern:
        return looks.pattern(name, _FABRICS, (0.04, 0.8), (0.05, 0.6), (0.35, 1.1))

    return Outfit(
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
