"""`Labels` on a GPU: the steps that label some moments."""

from collections.abc import Mapping

import numpy as np

from synth_core.gpu.arrays import DeviceArray
from synth_core.gpu.memory import clear
from synth_core.gpu.plan import Steps
from synth_renderers.gpu.stage import PlannedStage
from synth_renderers.kernels.gpu import labelling
from synth_renderers.kernels.labels import Flow, Geometry, Hits, Probes, Sought
from synth_renderers.labels import IMAGE_TYPES, still_motions


class PlannedLabels:
    """Each method adds the steps that fill the arrays it is given. Use it within one scope of the plan."""

    def __init__(self, steps: Steps, stage: PlannedStage, t_us: np.ndarray) -> None:
        self._plan, self._cast, self._frames = stage.plan, stage.stage.cast, len(t_us)
        self._views = views = stage.stage.camera.views(t_us / 1e6)
        self._lit = np.zeros((0, 0), np.uint8) if stage.stage.lit is None else stage.stage.lit
        posed = stage.posed(t_us, views)
        self._geometry = Geometry(
            boxes=posed.boxes,
            lens=stage.stage.lens,
            rows=views.height,
            columns=views.width,
            vertices=stage.project_vertices(steps, posed.frames, np.arange(len(t_us))),
            corners=stage.corners,
            vertex_parts=self._cast.parts,
            vertex_instances=self._cast.instances,
        )
        self._clearing, self._steps = steps.group(), steps
        self._faces = stage.corners.shape[1]

    def _zeros(self, shape: tuple[int, ...], dtype: type) -> DeviceArray:
        array = self._plan.temporary(shape, dtype)
        clear(self._clearing.beside(), array)
        return array

    def _blank_hits(self, shape: tuple[int, ...]) -> Hits:
        w, parts, instances = (self._plan.temporary(shape, dtype) for dtype in (np.float32, np.uint8, np.uint8))
        return Hits(self._geometry, self._zeros(shape, np.int64), w, parts, instances)

    def images(self, images: Mapping[str, DeviceArray]) -> Hits:
        """Any of `silhouette`, `parts`, `instances` and `depth`, as a clip holds them. Gives what `flow` needs."""
        hits = self._blank_hits((self._frames, self._views.height, self._views.width))
        unwanted = {name: self._plan.temporary((0, 0, 0), dtype) for name, dtype in IMAGE_TYPES.items()}
        self._steps.add(labelling.draw_centres, self._frames * self._faces, hits)
        self._steps.add(labelling.label_pixel, hits.w.size, labelling.Images(hits, self._lit, **{**unwanted, **images}))
        return hits

    def flow(self, hits: Hits, flow: DeviceArray, valid: DeviceArray) -> None:
        """From each frame to the next, as a clip holds it."""
        count, rows, columns = valid.shape
        pairs, temporary = (np.arange(count)[:, None] + [0, 1]).astype(np.int32), self._plan.temporary
        job = Flow(
            hits=hits,
            pairs=pairs,
            motions=still_motions(self._views, pairs),
            seen=temporary((count, rows * columns)),
            flow=temporary((count, rows * columns, 2)),
            targets=temporary((count, 3, rows * columns)),
            first_landed=self._zeros(valid.shape, np.int32),
            next_landed=temporary((count, rows * columns), np.int32),
        )
        self._steps.add(labelling.follow_pixel, valid.size, job)
        self._steps.add(labelling.hide_behind_face, count * self._faces, job)
        stored = labelling.StoredFlow(job, self._lit, flow.view(flow.shape, np.uint16), valid)
        self._steps.add(labelling.store_flow, valid.size, stored)

    def sees(self, wanted: list[tuple[Sought, DeviceArray]]) -> None:
        """For each `Sought`, whether its points are seen (F, Q)."""
        jobs = []
        for sought, seen in wanted:
            probes = Probes(self._blank_hits((self._frames, 1, seen.shape[1])), sought.pixels)
            in_32_bits = sought._replace(least_depths_m=sought.least_depths_m.astype(np.float32))
            jobs.append(labelling.Seeking(probes, in_32_bits, seen))
        self._steps.add_all(labelling.draw_probes, [(self._frames * self._faces, job.probes) for job in jobs])
        self._steps.add_all(labelling.seek_point, [(job.seen.size, job) for job in jobs])

    def person_boxes(self, boxes: list[DeviceArray]) -> None:
        """Each person's boxes (F, 4)."""
        jobs = []
        for person, own in enumerate(boxes):
            vertices, faces = self._cast.runs_of(person)
            shares = self._plan.temporary((self._frames, labelling.BOX_SHARES, 4))
            jobs.append(labelling.Boxing(self._geometry, *vertices, *faces, shares, own))
        self._steps.add_all(labelling.box_share, [(self._frames * labelling.BOX_SHARES, job) for job in jobs])
        self._steps.add_all(labelling.join_shares, [(self._frames, job) for job in jobs])
