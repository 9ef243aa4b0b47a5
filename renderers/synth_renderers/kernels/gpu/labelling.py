"""Labels: images, flow, which points are seen, and people's boxes."""

from typing import NamedTuple

from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.gpu.atomics import atomic_exchange, atomic_max
from synth_core.gpu.kernel import GpuKernel, divide, unravel
from synth_core.kernels import rule
from synth_core.lanes import float_to_bits, load_quad, store_quad, to_float
from synth_core.rounding import DEPTH_STEP_M, FLOW_STEP_PX, rounding_offset
from synth_renderers.kernels import labels, person_boxes

BOX_SHARES = 128  # Each takes a part of a person's vertices and faces.
_DEPTH_OFFSET, _FLOW_OFFSET = f32(rounding_offset(DEPTH_STEP_M)), f32(rounding_offset(FLOW_STEP_PX))


class Images(NamedTuple):
    """The job that labels whole frames. An image (F, H, W) that is not wanted has no frames."""

    hits: labels.Hits
    lit: Buffer  # (H, W) uint8, or no rows if all pixels see a ray
    silhouette: Buffer
    parts: Buffer
    instances: Buffer
    depth: Buffer


class StoredFlow(NamedTuple):
    """The job that rounds a `Flow`'s results as a clip holds them."""

    flow: labels.Flow
    lit: Buffer
    half_bits: Buffer  # (P, H, W, 2) uint16
    valid: Buffer  # (P, H, W) uint8


class Seeking(NamedTuple):
    """The job that finds whether some points are seen."""

    probes: labels.Probes
    sought: labels.Sought
    seen: Buffer  # (F, Q) uint8


class Boxing(NamedTuple):
    """The job that boxes the person who has these runs of vertices and faces."""

    geometry: labels.Geometry
    first_vertex: int
    end_vertex: int
    first_face: int
    end_face: int
    shares: Buffer  # (F, BOX_SHARES, 4)
    boxes: Buffer  # (F, 4)


@rule
def _lit(lit: Buffer, y: int, x: int) -> int:
    return 1 if len(lit) == 0 or lit[y, x] else 0


@rule
def _rounded(value: f32, offset: f32) -> f32:
    return (value + offset) - offset


@GpuKernel
def draw_centres(hits: labels.Hits, item: int) -> None:
    """One face in one frame claims the pixels whose centres it covers."""
    frame, face = divide(item, hits.geometry.corners.shape[1])
    triangle = labels.set_up(hits.geometry, frame, face, f32(0))
    for y in range(triangle.top, triangle.bottom):
        for x in range(triangle.left, triangle.right):
            key = labels.pixel_key(triangle, face, y, x)
            if key:
                atomic_max(hits.keys, (frame, y, x), key)


@GpuKernel
def label_pixel(job: Images, item: int) -> None:
    """Label a pixel in each image."""
    hits = job.hits
    frame, y, x = place = unravel(item, hits.w.shape[1], hits.w.shape[2])
    hits.w[place] = labels.boxes_w(hits.geometry, frame, y, x)
    hits.parts[place] = hits.instances[place] = 0
    labels.label_face(hits, place, y, x)
    lit = _lit(job.lit, y, x)
    if len(job.silhouette):
        job.silhouette[place] = lit * hits.instances[place] == 1
    if len(job.parts):
        job.parts[place] = lit * hits.parts[place]
    if len(job.instances):
        job.instances[place] = lit * hits.instances[place]
    if len(job.depth):
        job.depth[place] = _rounded(to_float(lit) / hits.w[place], _DEPTH_OFFSET)


@GpuKernel
def follow_pixel(job: labels.Flow, item: int) -> None:
    """Follow a pixel, and list it where it lands."""
    _, rows, columns = job.first_landed.shape
    pair, y, x = unravel(item, rows, columns)
    point = y * columns + x
    labels.follow_still(job, pair, y, x, point)
    labels.follow_face(job, pair, y, x, point)
    labels.check_view(job, pair, point)
    if job.seen[pair, point]:
        y, x = labels.landing_pixel(job, pair, point)
        job.next_landed[pair, point] = atomic_exchange(job.first_landed, (pair, y, x), point + 1)


@GpuKernel
def hide_behind_face(job: labels.Flow, item: int) -> None:
    """One face hides the points that land behind it."""
    pair, face = divide(item, job.hits.geometry.corners.shape[1])
    labels.hide_behind(job, pair, labels.set_up_hider(job, pair, face))


@GpuKernel
def store_flow(job: StoredFlow, item: int) -> None:
    """Round one pixel's flow."""
    _, rows, columns = job.valid.shape
    pair, y, x = unravel(item, rows, columns)
    point, lit = y * columns + x, _lit(job.lit, y, x)
    for axis in range(2):
        flow_px = _rounded(to_float(lit) * job.flow.flow[pair, point, axis], _FLOW_OFFSET)
        job.half_bits[pair, y, x, axis] = labels.as_half(float_to_bits(flow_px))
    job.valid[pair, y, x] = lit if job.flow.seen[pair, point] else 0


@GpuKernel
def draw_probes(job: labels.Probes, item: int) -> None:
    """One face in one frame claims the probed pixels that it covers."""
    frame, face = divide(item, job.hits.geometry.corners.shape[1])
    triangle = labels.set_up(job.hits.geometry, frame, face, f32(0))
    for probe in range(job.pixels.shape[1] if triangle.top < triangle.bottom else 0):
        x, y = job.pixels[frame, probe, 0], job.pixels[frame, probe, 1]
        if labels.spans(triangle, y, x):
            atomic_max(job.hits.keys, (frame, 0, probe), labels.pixel_key(triangle, face, y, x))


@GpuKernel
def seek_point(job: Seeking, item: int) -> None:
    """Label a probed pixel, and see whether that shows its point."""
    frame, probe = point = divide(item, job.seen.shape[1])
    hits, sought, place = job.probes.hits, job.sought, (frame, 0, probe)
    hits.parts[place] = hits.instances[place] = 0
    labels.label_probe(job.probes, frame, probe)
    found = hits.instances[place], hits.parts[place], f32(1) / hits.w[place]
    job.seen[point] = labels.shows_point(found, sought.instance, sought.own_parts[point], sought.least_depths_m[point])


@rule
def _share_of(first: int, end: int, share: int) -> tuple[int, int]:
    size, _ = divide(end - first + BOX_SHARES - 1, BOX_SHARES)
    return first + share * size, min(first + (share + 1) * size, end)


@GpuKernel
def box_share(job: Boxing, item: int) -> None:
    """The box around one share of a person, in one frame."""
    frame, share = divide(item, BOX_SHARES)
    first, end = _share_of(job.first_vertex, job.end_vertex, share)
    box, _ = person_boxes.box_of_vertices(job.geometry, frame, first, end)
    first, end = _share_of(job.first_face, job.end_face, share)
    store_quad(job.shares, (frame, share, 0), person_boxes.with_exits(box, job.geometry, frame, first, end))


@GpuKernel
def join_shares(job: Boxing, frame: int) -> None:
    """The box around a whole person."""
    box = person_boxes.NO_BOX
    for share in range(BOX_SHARES):
        box = person_boxes.joined(box, load_quad(job.shares, (frame, share, 0)))
    person_boxes.store_box(job.boxes, frame, box)
