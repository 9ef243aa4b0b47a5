"""From (config, split, index) to a scene."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from synth.config import Config
from synth.plugins import Plugins
from synth.sampling.action import Action
from synth.sampling.cameras import CameraSampler
from synth.sampling.looks import LookSampler
from synth.sampling.outfits import draw_outfit
from synth.sampling.place_files import PlaceFiles
from synth.sampling.placing import clear_of_cameras, place_other
from synth.sampling.rigs import with_plain_cameras
from synth.sampling.room import draw_layout, seats_for
from synth_core.draws import Draws
from synth_core.formats.images import list_images
from synth_motions.body import SHAPE_COMPONENTS
from synth_motions.body_files import load_body_model
from synth_motions.library import MotionLibrary, Screening, open_library
from synth_motions.retarget import retarget
from synth_renderers.scene import Person, Scene, label_times_us

_PERSON_ASPECTS = ("motion", "shape", "looks")
_ASPECTS = (*_PERSON_ASPECTS, "people", "room", "camera", "sensor", "mask")
_TRAVEL_ACROSS_AN_EDGE_M = 1.0  # It takes a whole body out of view.


def _records(draws: dict[str, Draws]) -> dict[str, Any]:
    return {aspect: stream.record for aspect, stream in draws.items()}


class SceneSampler:
    """Opens everything that a config names, so that a bad file is an error before any clip is made."""

    def __init__(self, config: Config, library: MotionLibrary | None = None, plugins: Plugins = Plugins()) -> None:
        self.config = config = with_plain_cameras(config)
        self.plugins = plugins
        self.model = load_body_model(config.body.model)
        textures = config.scene.textures
        self.images = [str(path) for path in list_images(Path(textures).expanduser(), True)] if textures else []
        self.place_files = PlaceFiles.open(config.scene)
        self._cameras = CameraSampler(config, plugins)
        self.library = library or open_library(config.motion, config.split, config.clip.duration_s)

    def check_motions_travel(self, side: str) -> None:
        """Raise if people are to enter or leave, and this side of the split has no motion that goes far enough."""
        if set(self.config.camera.framing) != {"inside"}:
            self.library.draw(side, Draws(), _TRAVEL_ACROSS_AN_EDGE_M)

    def _draw_person(self, split: str, draws: dict[str, Draws], least_travel_m: float = 0.0) -> Person:
        config = self.config
        side = "test" if split == "test" else "train"
        excerpt = self.library.draw(side, draws["motion"], least_travel_m)
        betas = draws["shape"].generator("betas").standard_normal(SHAPE_COMPONENTS).clip(-2, 2)
        body = self.model.shaped(np.array(draws["shape"].note("betas", (betas * config.body.shape_sigma).tolist())))
        heading_deg = draws["motion"].uniform("heading_deg", (0.0, 360.0))
        animation = retarget(excerpt, body, config.clip.duration_s, heading_deg)
        return Person(body, animation, draw_outfit(config.body, LookSampler(config.scene, draws["looks"], self.images)))

    def sample_with_screenings(self, split: str, index: int) -> tuple[Scene, dict[str, Screening]]:
        """A scene, and the screenings of the motions that were first read for it, for another process to report."""
        known = len(self.library.screenings)
        scene = self.sample(split, index)
        return scene, dict(itertools.islice(self.library.screenings.items(), known, None))

    def sample(self, split: str, index: int) -> Scene:
        """One clip's scene. `split` is `train`, `test`, or any other name for further clips of the training motions."""
        config = self.config
        draws = {aspect: Draws(config.seed, split, index, aspect) for aspect in _ASPECTS}
        count = draws["people"].count("count", config.scene.people)
        framing = draws["camera"].choice("framing", config.camera.framing)
        # An empty scene is laid out around a person too, so that it is framed like any other.
        main = self._draw_person(split, draws, 0.0 if framing == "inside" else _TRAVEL_ACROSS_AN_EDGE_M)
        action = Action.trace(main, config.clip.duration_s)
        drawn = self._cameras.draw(draws, main, action, framing)
        if not self.plugins.camera_path:  # A user's own path may be meant to ride on the person.
            main, action = clear_of_cameras(main, action, drawn.cameras)

        people, actions, others = [main], [action], []
        for number in range(1, count):
            own_draws = {aspect: draws[aspect].branch(number) for aspect in _PERSON_ASPECTS}
            person = self._draw_person(split, own_draws)
            person, action = place_other(person, actions, drawn.cameras[0], drawn.reach, own_draws["motion"])
            people.append(person)
            actions.append(action)
            others.append(_records(own_draws))

        layout = draw_layout(config.scene, draws["room"], actions, drawn.reach, self.place_files.models)
        seats = seats_for(actions[:count]) if config.scene.seats else []
        looks = LookSampler(config.scene, draws["looks"], self.images)
        props = looks.painted_props(layout.props + seats)
        params = {"clip": {"split": split, "index": index}, "body_model": self.model.digest} | _records(draws)
        if count == 0:
            del params["motion"], params["shape"]
        return Scene(
            people=people[:count],
            cameras=drawn.cameras,
            room=looks.painted_room(layout.room, layout.outdoors),
            props=[box for prop in props for box in prop.boxes],
            meshes=[mesh for prop in props for mesh in prop.meshes],
            lighting=looks.lighting(layout.room, layout.outdoors),
            backdrop=looks.backdrop(self.place_files.panoramas) if layout.outdoors else None,
            floor_gloss=looks.floor_gloss(layout.outdoors),
            t_us=label_times_us(config.clip.frames, config.clip.fps),
            params=params | ({"others": others} if others else {}),
        )
