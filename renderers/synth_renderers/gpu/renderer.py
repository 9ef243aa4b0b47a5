"""The native renderer on a GPU: the steps that draw blocks of frames, each tile as often as it needs."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy import float32 as f32

from synth_core.gpu.arrays import DeviceArray
from synth_core.gpu.memory import clear
from synth_core.gpu.plan import Steps
from synth_core.tiles import tile_grid
from synth_renderers.bisection import line_weights, rounds_of_spans
from synth_renderers.frame_rates import Moments
from synth_renderers.gpu.shots import plan_floor, plan_scales
from synth_renderers.gpu.stage import PlannedStage
from synth_renderers.gpu.textures import plan_textures
from synth_renderers.kernels.gpu import drawing, lenses
from synth_renderers.kernels.shading import SAMPLES, Shot
from synth_renderers.kernels.steps import MIDDLE, NO_FRAME, SECOND_HALF, Bisection
from synth_renderers.native_setup import NativeSetup
from synth_renderers.textures import faces_in_view

_SAMPLED_PIXELS = 1 << 22  # that the cast is drawn into at once. Each takes 33 bytes.
_NO_SPANS = np.zeros((0, SECOND_HALF + 1), np.int32)


class PlannedRenderer:
    """Use it within one scope of the plan. `blocks` are all that it will draw: it paints what they show."""

    def __init__(self, steps: Steps, stage: PlannedStage, tolerance: float, blocks: Iterable[Moments]) -> None:
        plan, camera = stage.plan, stage.stage.camera
        self._plan, self._stage, self._setup = plan, stage, NativeSetup(stage.stage, tolerance)
        self._camera, self._size = camera, (camera.height, camera.width)
        self._faces = stage.of_the_cast(self._setup.faces)
        shown, longest = set(), 1
        for block in blocks:
            shown |= faces_in_view(stage.stage.view_boxes(camera.views(block.t_us / 1e6)))
            longest = max(longest, len(block.t_us))
        self._texels, self._textures = plan_textures(plan, steps.group(), self._setup, sorted(shown))

        sampled = min(longest, max(1, _SAMPLED_PIXELS // (camera.height * camera.width)))
        self._keys = plan.temporary((sampled, *self._size, SAMPLES), np.int32)
        self._touched = plan.temporary((sampled, *self._size), np.uint8)
        clear(steps, self._keys, self._touched)

    def draw(self, steps: Steps, block: Moments) -> tuple[DeviceArray, DeviceArray]:
        """Add the steps that give a block's sharp radiance (N, H, W), which is temporary, and its tile mask."""
        rounds = list(rounds_of_spans(block.anchors))
        whole = np.concatenate([block.anchors, *(spans[:, MIDDLE] for spans in rounds[:1])])
        t_s, gains = block.t_us / 1e6, self._stage.stage.scene.lighting.gain(block.t_us / 1e6)
        shot, has_cast = self._shot(steps, block, rounds, whole, gains)

        def bisection(spans: np.ndarray) -> Bisection:
            weights = line_weights(spans, t_s, gains)
            tolerances = self._setup.cast_tolerance, self._setup.boxes_tolerance
            return Bisection(shot.frames, shot.tiles, spans, weights, shot.gains, shot.vertex_rows, *tolerances)

        all_rounds = steps.group()
        for depth, spans in enumerate(rounds or [_NO_SPANS]):
            spans = spans[np.argsort(~has_cast[spans[:, MIDDLE]], kind="stable")]  # Those with the cast come first.
            drawn = spans[:, MIDDLE] if depth else whole
            self._draw_round(all_rounds.group(), shot, drawn, int(has_cast[drawn].sum()), spans, bisection)
            is_last = depth + 1 >= len(rounds)
            all_rounds.add(drawing.refine_tile, 0 if is_last else len(spans) * shot.tiles[0].size, bisection(spans))
        lit = self._stage.stage.lit
        steps.add(lenses.mask_pixel, 0 if lit is None else shot.frames.size, lenses.Masking(shot.frames, lit))
        return shot.frames, shot.tiles

    def _draw_round(
        self,
        steps: Steps,
        shot: Shot,
        drawn: np.ndarray,
        with_cast: int,
        spans: np.ndarray,
        bisection: Callable[[np.ndarray], Bisection],
    ) -> None:
        """Draw some frames, in parts that the sample buffers hold. The last part takes all those with no cast too."""
        at_once = len(self._keys)
        for first in range(0, max(with_cast, 1), at_once):
            sampled = min(with_cast - first, at_once)
            part = slice(first, first + at_once if first + at_once < with_cast else None)
            own_shot = shot._replace(drawn=drawn[part].astype(np.int32))
            job = drawing.Drawing(own_shot, bisection(spans[part]), self._keys[:sampled], self._touched[:sampled])
            steps.add(drawing.draw_face, sampled * shot.corners.shape[1], job)
            steps.add(drawing.finish_pixel, len(own_shot.drawn) * shot.frames[0].size, job)

    def _shot(
        self, steps: Steps, block: Moments, rounds: list[np.ndarray], whole: np.ndarray, gains: np.ndarray
    ) -> tuple[Shot, np.ndarray]:
        """A block's shot, with all but `drawn`, and whether each of its frames has the cast."""
        plan, setup, stage, count = self._plan, self._setup, self._stage, len(block.t_us)
        views = self._camera.views(block.t_us / 1e6)
        posed = stage.posed(block.t_us, views)
        lamp_tiles, has_cast = setup.always_drawn(block, rounds, stage.stage.view_boxes(views) if setup.lamps else None)
        tiles, is_whole = plan.kept((count, *tile_grid(*self._size)), np.uint8), np.zeros(count, np.uint8)
        is_whole[whole] = 1
        first_tiles = drawing.FirstTiles(is_whole, lamp_tiles if lamp_tiles.any() else lamp_tiles[:0], tiles)
        posed.next_steps.add(drawing.set_first_tile, tiles.size, first_tiles)
        shot = Shot(
            lens=stage.stage.lens,
            boxes=posed.boxes,
            floor=plan_floor(plan, posed, setup),
            box_states=setup.box_states(block.t_us / 1e6),
            glowing_slots=None,
            texels=self._texels,
            textures=self._textures,
            vertices=stage.project_vertices(steps, posed.frames, np.flatnonzero(has_cast)),
            vertex_rows=np.where(has_cast, np.arange(count), NO_FRAME).astype(np.int32),
            corners=stage.corners,
            faces=self._faces,
            face_bits=np.int32(setup.face_bits),
            sample_offsets=setup.sample_offsets,
            gains=gains.astype(f32),
            frames=plan.temporary((count, *self._size)),
            drawn=None,
            tiles=tiles,
            **plan_scales(plan, posed, setup),
        )
        return shot, has_cast
