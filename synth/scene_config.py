"""The `scene` section of the config."""

from typing import Annotated, Literal

from pydantic import Field

from synth_core.settings import Settings, Share, Span, within

Count = Annotated[Span, within(0, 64)]


class SceneConfig(Settings):
    """Who is there, the place, and the light."""

    people: Annotated[Span, within(0, 16)] = Field(
        1.0, description="the camera frames the first; with 0, nobody is there"
    )
    props: Count = Field((0.0, 12.0), description="pieces of furniture, kept off the line of sight; fewer if none fit")
    furniture: bool = Field(True, description="props have real shapes; if false, those that stay still are plain boxes")
    moving_share: float = Field(0.1, ge=0, le=1, description="share of props that move: doors, fans, balls and foliage")
    screen_share: float = Field(0.07, ge=0, le=1, description="share of the other props that are screens")
    flickering_share: float = Field(0.05, ge=0, le=1, description="share of the rest that are lamps that flicker")
    models: str | None = Field(None, description="a folder of your own OBJ or glTF models, to stand among the props")
    model_share: float = Field(0.5, ge=0, le=1, description="share of the still props that are one of those models")
    seats: bool = Field(True, description="put a stool under whoever sits")
    outdoor_share: float = Field(0.2, ge=0, le=1, description="share of clips under a sky, with buildings and trees")
    panoramas: str | None = Field(None, description="a folder of your own equirectangular images, in place of that sky")
    panorama_share: float = Field(0.7, ge=0, le=1, description="takes the place of `outdoor_share`, with panoramas")
    occluders: Count = Field(0.0, description="posts and low boxes between the camera and the person")
    patches: Count = Field((0.0, 4.0), description="pictures, doors, windows and rugs on each wall and the floor")
    plain_share: float = Field(
        0.5, ge=0, le=1, description="share of rooms with plain walls, of plain floors, and of plain furniture"
    )
    contrast: Annotated[Span, within(0, 1.5)] = Field((0.03, 0.55), description="of the room's patterns, in log units")
    tile_m: Annotated[Span, within(0.1, 50)] = Field((1.0, 4.0), description="size at which the room's patterns repeat")
    patterns: tuple[Literal["noise", "stripes", "plaid", "tiles", "bricks", "planks", "blotches", "clutter"], ...] = (
        Field((), description="kinds of pattern for the room; all if empty")
    )
    textures: str | None = Field(None, description="a folder of your own images, for the room and the clothes")
    texture_share: float = Field(0.7, ge=0, le=1, description="share of surfaces that take one of those images")
    lights: Annotated[Span, within(1, 8)] = Field((1.0, 3.0), description="point lights, beside the ambient light")
    brightness: Annotated[Span, within(1e-4, 100)] = Field((0.3, 1.8), description="scales all light")
    lux: Annotated[Span, within(0.01, 200_000)] = Field(
        (30.0, 3000.0), description="illuminance at the person, for the sensor; it does not scale the image"
    )
    shadow: Share = Field((0.2, 0.6), description="darkness of the body's shadow on the floor")
    shadow_softness: Share = Field((0.05, 0.4), description="how much it widens and fades, for each metre of height")
    glossy_share: float = Field(0.5, ge=0, le=1, description="share of indoor floors that reflect people")
    gloss: Share = Field((0.1, 0.5), description="how strongly those floors reflect")
    flicker: Share = Field(0.0, description="depth of mains flicker")
    flicker_hz: Annotated[Span, within(1, 2000)] = Field(100.0, description="twice the mains frequency")
