"""The CPU's loops for labels. Images are at least 16 pixels wide, and a row's last run overlaps the one before it."""

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.kernels import cpu_kernel, rule
from synth_core.lanes import (
    LANES,
    any_lane,
    broadcast,
    consecutive,
    lane_bits,
    lane_value,
    load,
    select,
    store,
    to_float,
    to_int,
)
from synth_renderers.kernels import labels, mesh, person_boxes
from synth_renderers.kernels.cpu import one_triangle


@rule
def _draw_centres(hits: labels.Hits, frame: int, first_face: int) -> None:
    """Each lane walks the pixels around its own face. Most cover one or none, and a loop for each mispredicts."""
    triangles = labels.set_up(hits.geometry, frame, consecutive(first_face), f32(0))
    width, height = to_float(triangles.right - triangles.left), to_float(triangles.bottom - triangles.top)
    dx = dy = broadcast(f32(0), width)
    while any_lane(dy < height):
        inside, w, _ = mesh.hit_triangle(triangles, dx, dy)
        covering = lane_bits(inside & (dy < height))
        xs, ys = triangles.left + to_int(dx), triangles.top + to_int(dy)
        while covering:
            lane = trailing_zeros(covering)
            covering &= covering - 1
            pixel = frame, lane_value(ys, lane), lane_value(xs, lane)
            store(hits.keys, pixel, max(load(hits.keys, pixel), mesh.face_key(lane_value(w, lane), first_face + lane)))
        wraps = dx + f32(1) >= width
        dx, dy = select(wraps, f32(0), dx + f32(1)), select(wraps, dy + f32(1), dy)


@rule
def _drawn_columns(hits: labels.Hits, frame: int, y: int) -> range:
    """The shortest run of whole lanes of a row that holds all of its faces. Most of an image has none."""
    columns = hits.keys.shape[2]
    left, right = columns, 0
    for start in range(0, columns, LANES):
        first, any_key = min(start, columns - LANES), 0
        for lane in range(LANES):
            any_key |= load(hits.keys, (frame, y, first + lane))
        if any_key:
            left, right = min(left, first), first + LANES
    return range(left, right)


@cpu_kernel
def label(hits: labels.Hits) -> None:
    """Label every pixel."""
    frames, rows, columns = hits.w.shape
    for frame in range(frames):
        for first_face in range(0, hits.geometry.corners.shape[1], LANES):
            _draw_centres(hits, frame, first_face)
        for y in range(rows):
            for x in range(0, columns, LANES):
                xs = consecutive(min(x, columns - LANES))
                store(hits.w, (frame, y, xs), labels.boxes_w(hits.geometry, frame, y, xs))
            for x in _drawn_columns(hits, frame, y):
                labels.label_face(hits, (frame, y, x), y, x)


@cpu_kernel
def probe(job: labels.Probes) -> None:
    """Label a few pixels of each frame."""
    geometry, keys = job.hits.geometry, job.hits.keys
    frames, count, _ = job.pixels.shape
    for frame in range(frames):
        for first in range(0, geometry.corners.shape[1], LANES):
            triangles = labels.set_up(geometry, frame, consecutive(first), f32(0))
            for place in range(count if any_lane(triangles.top < triangles.bottom) else 0):
                x, y = load(job.pixels, (frame, place, 0)), load(job.pixels, (frame, place, 1))
                near = lane_bits(labels.spans(triangles, y, x))
                while near:
                    lane = trailing_zeros(near)
                    near &= near - 1
                    key = labels.pixel_key(one_triangle(triangles, lane), first + lane, y, x)
                    keys[frame, 0, place] = max(keys[frame, 0, place], key)
        for place in range(count):
            labels.label_probe(job, frame, place)


@rule
def _hiders_rectangle(job: labels.Flow, pair: int) -> tuple[int, int, int, int]:
    """The left, right, top and bottom of the pixels that any face touches in the pair's second frame."""
    _, rows, columns = job.first_landed.shape
    left = top = broadcast(to_float(rows + columns), consecutive(0))
    right = bottom = broadcast(f32(0), consecutive(0))
    for first in range(0, job.hits.geometry.corners.shape[1], LANES):
        faces = labels.set_up_hider(job, pair, consecutive(first))
        shows = faces.top < faces.bottom
        left = select(shows, min(left, to_float(faces.left)), left)
        right = select(shows, max(right, to_float(faces.right)), right)
        top = select(shows, min(top, to_float(faces.top)), top)
        bottom = select(shows, max(bottom, to_float(faces.bottom)), bottom)
    bounds = columns, 0, rows, 0
    for lane in range(LANES):
        bounds = (
            min(bounds[0], int(lane_value(left, lane))),
            max(bounds[1], int(lane_value(right, lane))),
            min(bounds[2], int(lane_value(top, lane))),
            max(bounds[3], int(lane_value(bottom, lane))),
        )
    return bounds


@rule
def _list_landings(job: labels.Flow, pair: int) -> None:
    """List the seen points by the pixel that they land on. Only those near the faces can be hidden by one."""
    left, right, top, bottom = _hiders_rectangle(job, pair)
    for y in range(top, bottom):
        for x in range(left, right):
            store(job.first_landed, (0, y, x), 0)
    points = job.seen.shape[1]
    for start in range(0, points, LANES):
        first = min(start, points - LANES)
        group = consecutive(first)
        xs, ys = load(job.targets, (0, 0, group)), load(job.targets, (0, 1, group))
        is_near = (
            (xs > to_float(left - 1)) & (xs < to_float(right)) & (ys > to_float(top - 1)) & (ys < to_float(bottom))
        )
        waiting = lane_bits(is_near & (load(job.seen, (pair, group)) > f32(0)))
        waiting &= -1 << (start - first)  # The last group overlaps the one before, and no point may be listed twice.
        while waiting:
            point = first + trailing_zeros(waiting)
            waiting &= waiting - 1
            y, x = labels.landing_pixel(job, pair, point)
            store(job.next_landed, (0, point), load(job.first_landed, (0, y, x)))
            store(job.first_landed, (0, y, x), point + 1)


@cpu_kernel
def flow(job: labels.Flow) -> None:
    """Follow every pixel, and find whether it stays visible. The job's scratch has one slot."""
    _, rows, columns = job.first_landed.shape
    for pair in range(len(job.pairs)):
        for y in range(rows):
            for start in range(0, columns, LANES):
                x = min(start, columns - LANES)
                labels.follow_still(job, pair, y, consecutive(x), consecutive(y * columns + x))
            for x in _drawn_columns(job.hits, job.pairs[pair, 0], y):
                labels.follow_face(job, pair, y, x, y * columns + x)
            for start in range(0, columns, LANES):
                labels.check_view(job, pair, consecutive(y * columns + min(start, columns - LANES)))
        _list_landings(job, pair)
        for first in range(0, job.hits.geometry.corners.shape[1], LANES):
            triangles = labels.set_up_hider(job, pair, consecutive(first))
            showing = lane_bits(triangles.top < triangles.bottom)
            while showing:
                labels.hide_behind(job, pair, one_triangle(triangles, trailing_zeros(showing)))
                showing &= showing - 1


@cpu_kernel
def round_flow(flow_bits: Buffer, half_bits: Buffer) -> None:
    """Round flow from float32 to float16, several times as fast as NumPy."""
    for index in range(len(flow_bits)):
        store(half_bits, index, labels.as_half(load(flow_bits, index)))


@cpu_kernel
def box_person(geometry: labels.Geometry, vertices: tuple[int, int], faces: tuple[int, int], boxes: Buffer) -> None:
    """Fill `boxes` (F, 4) for the person who has these runs of vertices and faces."""
    for frame in range(len(boxes)):
        box, in_view = person_boxes.box_of_vertices(geometry, frame, vertices[0], vertices[1])
        if 0 < in_view < vertices[1] - vertices[0]:
            box = person_boxes.with_exits(box, geometry, frame, faces[0], faces[1])
        person_boxes.store_box(boxes, frame, box)
