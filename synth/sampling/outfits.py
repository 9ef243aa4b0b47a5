"""Drawing what a person wears."""

from dataclasses import replace

from synth.config import BodyConfig
from synth.sampling.looks import LookSampler
from synth_core.draws import Draws
from synth_renderers.looks import Pattern
from synth_renderers.outfit import Cut, Outfit

_FABRICS = ("noise", "noise", "stripes", "plaid", "blotches", "clutter")
_TOPS = ("t-shirt",) * 4 + ("shirt",) * 3 + ("jacket",) * 2 + ("vest",)
_BOTTOMS = ("trousers",) * 5 + ("shorts",) * 3 + ("skirt", "dress")
_HAIR_PIECES = ("",) * 6 + ("long", "long", "ponytail", "bun")
_SLEEVES = {"t-shirt": (0.25, 0.45), "shirt": (0.7, 1.1), "jacket": (0.97, 0.97), "vest": (0.05, 0.05)}
_TOP_EASES_M = {"t-shirt": (0.004, 0.02), "shirt": (0.006, 0.024), "jacket": (0.016, 0.035), "vest": (0.002, 0.008)}
_LONGEST_SLEEVE = 0.97


def _dressed(outfit: Outfit, draws: Draws) -> Outfit:
    """The same cloth, cut into garments."""
    top, bottom = draws.choice("top_garment", _TOPS), draws.choice("bottom_garment", _BOTTOMS)
    hair_piece = draws.choice("hair_piece", _HAIR_PIECES)
    cut = Cut(
        top_ease_m=draws.uniform("top_ease_m", _TOP_EASES_M[top]),
        bottom_ease_m=draws.uniform("bottom_ease_m", (0.003, 0.02)),
        drape=min(1.0, draws.uniform("drape", (0.0, 0.6) if top == "vest" else (0.4, 1.2))),
        hem=draws.uniform("hem", (-0.12, 0.15)),
        sleeve_cuff=draws.uniform("sleeve_cuff", (0.55, 1.0)),
        trouser_cuff=draws.uniform("trouser_cuff", (0.4, 0.85) if bottom == "trousers" else (0.6, 1.1)),
        shoe_m=draws.uniform("shoe_m", (0.003, 0.016)),
        hair_m=draws.log_uniform("hair_m", (0.005, 0.04)),
        hair_piece=hair_piece,
    )
    trouser = draws.uniform("trouser", (0.2, 0.55) if bottom == "shorts" else (0.9, 0.97))
    if bottom in ("skirt", "dress"):
        trouser = 0.96 if draws.chance("tights", 0.25) else 0.0
        skirt, flare = draws.uniform("skirt", (0.25, 0.85)), draws.uniform("skirt_flare", (-0.02, 0.2))
        cut = replace(cut, skirt=skirt, skirt_flare=flare, skirt_of_top=bottom == "dress")
        cut = replace(cut, hem=0.15, bottom_ease_m=0.001, trouser_cuff=0.0)
    elif top != "vest" and draws.chance("tails", 0.7 if top == "jacket" else 0.35):
        is_coat = top == "jacket" and draws.chance("coat", 0.25)
        skirt = draws.uniform("skirt", (0.3, 0.5) if is_coat else (0.04, 0.16))
        cut = replace(cut, skirt=skirt, skirt_flare=0.02, skirt_of_top=True, hem=0.0)
    return replace(
        outfit,
        cut=cut,
        inner=outfit.inner if top in ("jacket", "shirt") else None,
        sleeve=min(_LONGEST_SLEEVE, draws.uniform("sleeve", _SLEEVES[top])),
        trouser=trouser,
        hair_length=draws.uniform("hair_length", (0.6, 1.0) if hair_piece == "long" else (0.0, 0.5)),
        folds=draws.uniform("folds", (0.03, 0.22)),  # Its shape casts folds too.
    )


def draw_outfit(config: BodyConfig, looks: LookSampler) -> Outfit:
    """One person's clothes, skin and hair."""
    draws = looks.draws

    def fabric(name: str, plain_albedo: tuple[float, float] = (0.025, 0.85)) -> Pattern:
        if draws.chance(f"{name}.is_plain", config.plain_share):
            return looks.pattern(name, ["noise"], plain_albedo, (0.005, 0.05), (0.35, 1.1))
        return looks.pattern(name, _FABRICS, (0.04, 0.8), (0.05, 0.6), (0.35, 1.1))

    outfit = Outfit(
        seed=draws.seed("outfit"),
        skin=draws.log_uniform("skin", (0.06, 0.55)),
        hair=draws.log_uniform("hair", (0.012, 0.35)),
        shoes=draws.log_uniform("shoes", (0.02, 0.8)),
        top=fabric("top"),
        bottom=fabric("bottom", plain_albedo=(0.02, 0.4)),
        inner=fabric("inner") if draws.chance("open_top", 0.3) else None,
        sleeve=draws.choice("sleeve", (0.05, 0.28, 0.38, 0.7, 0.96, 0.96)),
        trouser=draws.choice("trouser", (0.25, 0.45, 0.75, 0.96, 0.96, 0.96)),
        hair_length=draws.uniform("hair_length", (0, 1)),
        folds=draws.uniform("folds", (0.12, 0.4)),
    )
    return _dressed(outfit, draws) if config.clothes == "shaped" else outfit
