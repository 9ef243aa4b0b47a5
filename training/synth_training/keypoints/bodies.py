"""From a look at each image to a body that moves smoothly."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from scipy.special import expit

from synth_core.backend import to_numpy
from synth_core.projection import Lens
from synth_motions.skinning import against_parents
from synth_training.keypoints.lift import Lift, SeenJoints
from synth_training.keypoints.points import JOINTS, POINTS
from synth_training.keypoints.search import Look
from synth_training.keypoints.smoothing import facing_evidence, smoothed, true_readings, walking_evidence
from synth_training.keypoints.views import view_towards
from synth_training.layers.body import BodyLayer, Pose
from synth_training.pose_track import PoseTrack

_BODY_SIZE_M = 0.5  # the root mean square distance of an upright adult's joints from their middle
_LONGEST_GAP_S, _SHORTEST_VISIT_S = 0.35, 0.15
_DEPTH_SPREAD_M, _DISTANCE_SPREAD_M = 0.06, 0.2
_CLOSE_M = 0.1  # A point's confidence is the chance that it is off by less.
_LEAST_ODDS = 0.01
_STILL_SHARE = 0.7  # of a visit's frames
_NEAREST_M, _FARTHEST_M = 0.1, 200.0


class _Points(NamedTuple):
    pixels: np.ndarray  # (N, POINTS, 2)
    spreads_px: np.ndarray  # (N, POINTS)
    depths_m: np.ndarray  # (N, JOINTS)
    confidences: np.ndarray  # (N, POINTS)


def _runs(mask: np.ndarray) -> list[slice]:
    return [run for (run,) in ndimage.find_objects(ndimage.label(mask)[0])]


def steady_presence(presence_logits: np.ndarray, t_s: np.ndarray) -> np.ndarray:
    """(N,): whether someone is there. Nobody comes or goes for only a moment."""
    found = presence_logits > 0
    for value, longest_s in ((False, _LONGEST_GAP_S), (True, _SHORTEST_VISIT_S)):
        for run in _runs(found == value):
            if run.start > 0 and run.stop < len(found) and t_s[run.stop] - t_s[run.start - 1] <= longest_s:
                found[run] = not value
    return found


def _steady_points(looks: list[Look], t_s: np.ndarray) -> _Points:
    """One visit's points, in the true reading and smoothed."""
    pixels, _, _, presence_logits, swap_logits, is_camera_still = map(np.array, zip(*looks))
    odds = expit(presence_logits.astype(float))
    odds = (odds / odds.max()).clip(_LEAST_ODDS)
    sizes_px = np.sqrt(pixels[:, :JOINTS].var(1).sum(1))
    m_per_px = _BODY_SIZE_M / max(np.average(sizes_px, weights=odds), 1)
    about_pelvis_m = (pixels - pixels[:, :1]) * m_per_px
    swap_logits = swap_logits + facing_evidence(about_pelvis_m)
    if is_camera_still.mean() > _STILL_SHARE:
        swap_logits = swap_logits + walking_evidence(about_pelvis_m, odds, t_s)
    is_swapped = true_readings(about_pelvis_m, swap_logits * odds, t_s)
    looks = [look.in_other_reading() if swapped else look for look, swapped in zip(looks, is_swapped)]
    pixels, spreads_px, depths_m, *_ = map(np.array, zip(*looks))
    spreads_m = spreads_px * m_per_px / odds[:, None]

    # The camera may shake the whole body, so its middle is smoothed apart from the points about that, and less.
    weights = spreads_m.mean(0) ** -2
    middles_m = m_per_px * np.average(pixels, 1, weights)[:, None]
    about_middle_m = smoothed(pixels * m_per_px - middles_m, spreads_m, t_s)
    middles_m = smoothed(middles_m, 0.3 * spreads_m.min(1, keepdims=True), t_s)
    depth_spreads_m = np.hypot(_DEPTH_SPREAD_M, spreads_m[:, :JOINTS])
    return _Points(
        pixels=(middles_m + about_middle_m) / m_per_px,
        spreads_px=ndimage.median_filter(spreads_px, (3, 1), mode="mirror"),  # as a path is steadier than its points
        depths_m=smoothed(depths_m[..., None], depth_spreads_m, t_s)[..., 0],
        confidences=1 - np.exp(-((_CLOSE_M / spreads_m) ** 2)),
    )


def _pelvis_in_view(about_pelvis: np.ndarray, on_plane: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """(N, 3): where joints (N, 24, 3) best meet their rays, by weighted least squares."""
    equations = np.concatenate([np.broadcast_to(np.eye(2), (*on_plane.shape, 2)), -on_plane[..., None]], -1)
    sides = on_plane * about_pelvis[..., 2:] - about_pelvis[..., :2]
    weighted = equations / (spreads + np.median(spreads, 1, keepdims=True))[..., None, None] ** 2
    normal = np.einsum("njab,njac->nbc", weighted, equations)
    return np.linalg.solve(normal + 1e-9 * np.eye(3), np.einsum("njab,nja->nb", weighted, sides)[..., None])[..., 0]


def _rays(pixels: np.ndarray, lenses: Sequence[Lens]) -> np.ndarray:
    if all(lens is lenses[0] for lens in lenses):
        return lenses[0].to_rays(pixels)
    return np.stack([lens.to_rays(own) for lens, own in zip(lenses, pixels)])


@torch.no_grad()
def _smpl(
    lift: Lift, body: BodyLayer, points: _Points, lenses: Sequence[Lens], t_s: np.ndarray, visits: list[slice]
) -> dict[str, np.ndarray]:
    def tensor(array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=body.template.device)

    rays = _rays(points.pixels[:, :JOINTS], lenses)
    R_camera_view = view_towards(rays[:, 0])
    in_view = rays @ R_camera_view
    on_plane = in_view[..., :2] / in_view[..., 2:]
    spreads = points.spreads_px[:, :JOINTS] / np.array([[lens.K[0, 0]] for lens in lenses])
    R_view_part, each_betas = lift(SeenJoints(tensor(on_plane), tensor(spreads), tensor(points.depths_m)))
    betas, rotations = each_betas.mean(0, keepdim=True), R_view_part.clone()
    rotations[:, 1:] = against_parents(R_view_part)

    about_pelvis = body.skeleton(Pose(betas, rotations[None], tensor(np.zeros((1, len(rays), 3))))).joints[0]
    pelvis = _pelvis_in_view(to_numpy(about_pelvis), on_plane, spreads)
    # Points that nearly coincide, as a poor guess gives them, say nothing of the distance.
    pelvis[:, 2] = np.copysign(np.abs(pelvis[:, 2]).clip(_NEAREST_M), pelvis[:, 2])
    distances_m = np.abs(pelvis[:, 2:, None]).clip(max=_FARTHEST_M)  # The least sure of the three.
    for visit in visits:
        distance_spreads_m = _DISTANCE_SPREAD_M / points.confidences[visit].mean(1, keepdims=True).clip(_LEAST_ODDS)
        distances_m[visit] = smoothed(distances_m[visit], distance_spreads_m, t_s[visit])
    pelvis = (R_camera_view @ (pelvis[..., None] * distances_m / pelvis[:, 2:, None]))[..., 0]
    rotations[:, 0] = tensor(R_camera_view) @ rotations[:, 0]
    outputs = body.smpl_outputs(Pose(betas, rotations[None], tensor(pelvis)[None]))
    return {name: to_numpy(values) for name, values in outputs.items()}


def pose_track(
    lift: Lift, body: BodyLayer, looks: list[Look], t_us: np.ndarray, lenses: Sequence[Lens], guesses: bool
) -> PoseTrack:
    """The track for these looks, with a lens for each. With `guesses`, the rows with no person have a pose too."""
    t_s = (t_us - t_us[0]) / 1e6
    found = steady_presence(np.array([look.presence_logit for look in looks]), t_s)
    is_posed = found | guesses
    shapes = {"points2d": (POINTS, 2), "confidences": (POINTS,), "joints3d": (JOINTS, 3), "pose": (JOINTS, 3)}
    fields = {
        name: np.full((len(t_us), *shape), np.nan, np.float32) for name, shape in (shapes | {"transl": (3,)}).items()
    }
    betas = np.full(body.joint_directions.shape[-1], np.nan, np.float32)
    if visits := _runs(is_posed):
        points = _Points(*map(np.concatenate, zip(*(_steady_points(looks[visit], t_s[visit]) for visit in visits))))
        ends = np.cumsum([0, *(visit.stop - visit.start for visit in visits)])
        own_lenses = [lens for lens, posed in zip(lenses, is_posed) if posed]
        made = _smpl(lift, body, points, own_lenses, t_s[is_posed], list(map(slice, ends, ends[1:])))
        betas = made.pop("betas")
        for name, values in (made | {"points2d": points.pixels, "confidences": points.confidences}).items():
            fields[name][is_posed] = values
    return PoseTrack(t_us=t_us, found=found, betas=betas, **fields)
