"""Blending one stretch of motion into the next, where their poses are most alike."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter1d

from synth_motions.easing import ease
from synth_motions.motion import Motion
from synth_motions.rotations import unit, yawed
from synth_motions.stick_figure import contact_point, stick_points
from synth_motions.travel import on_floor, with_floor_path

CHAIN_FPS = 120.0
SHORTEST_PIECE_S = 1.5  # a blend in, a blend out, and some of the trial as it is
_LONGEST_BLEND_FRAMES = 121  # One second. A shorter piece gives a third of its length.
_SEARCH_FRAMES = 180  # A blend may leave out this many frames at the end of one piece, and at the start of the next.
_SEARCH_STEP_FRAMES = 4
_MOMENTS_COMPARED = 7
_LIFT_SMOOTHING_FRAMES = 8  # Without it the hips would jolt whenever the other foot becomes the lower one.


def piece_of(motion: Motion, start_s: float, end_s: float) -> Motion:
    """Part of one clean stretch, at `CHAIN_FPS`. Pieces of one chain must share a floor, as levelled motions do."""
    frames = np.arange(int(start_s * motion.fps + 1e-6), int(np.ceil(end_s * motion.fps - 1e-6)) + 1)
    t_s = start_s + np.arange(int((end_s - start_s) * CHAIN_FPS + 1e-6) + 1) / CHAIN_FPS
    quats, hips = (
        make_interp_spline(frames / motion.fps, track[frames], k=min(3, len(frames) - 1))(t_s)
        for track in (motion.quats, motion.hips)
    )
    return _unbroken(unit(quats), hips, motion.from_smpl)


def _unbroken(quats: np.ndarray, hips: np.ndarray, from_smpl: bool) -> Motion:
    segments = np.array([[0, len(quats) - 1]])
    return Motion(CHAIN_FPS, quats.astype(np.float32), hips.astype(np.float32), segments, from_smpl)


@dataclass(frozen=True)
class _Seam:
    """Where a blend starts in the motion that ends, and in the one that follows."""

    exit_frame: int
    entry_frame: int
    frames: int
    yaw: float  # rotates the motion that follows onto the one that ends


def _point_clouds(motion: Motion, starts: np.ndarray, blend_frames: int) -> tuple[np.ndarray, np.ndarray]:
    """For a blend from each start, the figure's points through it: on the floor about their mean, and their heights."""
    moments = np.linspace(0, blend_frames - 1, _MOMENTS_COMPARED).astype(int)
    frames = (starts[:, None] + moments).ravel()
    points = motion.hips[frames, None] + stick_points(motion.quats[frames])
    points = points.reshape(len(starts), -1, 3)
    from_above = on_floor(points)
    return from_above - from_above.mean(1, keepdims=True), points[..., 1]


def _best_seam(before: Motion, after: Motion) -> _Seam:
    """The seam with the least squared distance between the two figures, as in Kovar et al.'s motion graphs."""
    blend_frames = min(_LONGEST_BLEND_FRAMES, len(before.hips), len(after.hips) // 3)
    last_exit = len(before.hips) - blend_frames
    first_exit = max(last_exit // 2, last_exit - _SEARCH_FRAMES)
    exits = np.arange(last_exit, first_exit - 1, -_SEARCH_STEP_FRAMES)
    spare_frames = len(after.hips) - 3 * blend_frames
    entries = np.arange(0, min(spare_frames // 2, _SEARCH_FRAMES) + 1, _SEARCH_STEP_FRAMES)
    floor_before, heights_before = _point_clouds(before, exits, blend_frames)
    floor_after, heights_after = _point_clouds(after, entries, blend_frames)
    # The angle of this sum is the best yaw, and its size is what that yaw saves.
    agreement = floor_before @ floor_after.conj().T
    spreads = (np.abs(floor_before) ** 2).sum(1)[:, None] + (np.abs(floor_after) ** 2).sum(1)
    costs = spreads - 2 * np.abs(agreement) + ((heights_before[:, None] - heights_after) ** 2).sum(-1)
    row, column = np.unravel_index(costs.argmin(), costs.shape)
    return _Seam(int(exits[row]), int(entries[column]), blend_frames, float(np.angle(agreement[row, column])))


def _smoothed_within(track: np.ndarray, envelope: np.ndarray) -> np.ndarray:
    """The slowly changing multiple of `envelope` that fits `track` best, and so is zero where the envelope is."""
    fit, energy = gaussian_filter1d(np.stack([track * envelope, envelope**2]), _LIFT_SMOOTHING_FRAMES)
    return envelope * fit / energy


def _blend(quats: np.ndarray, hips: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fade from the first to the second of two aligned motions, given as quats (2, N, 24, 4) and hips (2, N, 3)."""
    fade_in = ease(np.linspace(0, 1, hips.shape[1]))  # It starts and ends with no velocity and no acceleration.
    shares = np.stack([1 - fade_in, fade_in])
    blended_quats = unit((shares[..., None, None] * quats).sum(0))
    # Velocities are blended, and not places, so that a runner who stops does not slide back.
    steps = ((shares[:, :-1] + shares[:, 1:]) / 2 * np.diff(on_floor(hips))).sum(0)
    path = on_floor(hips[0, 0]) + np.r_[0, np.cumsum(steps)]
    # A blend of two poses is taller or shorter than their mean, which would take the feet off the floor.
    contact_heights = np.stack([contact_point(track)[:, 1] for track in quats])
    lift = (shares * contact_heights).sum(0) - contact_point(blended_quats)[:, 1]
    heights = (shares * hips[..., 1]).sum(0) + _smoothed_within(lift, envelope=shares.prod(0))
    return blended_quats, np.stack([path.imag, heights, path.real], axis=1)


class Chain:
    """A motion that grows by one piece at a time. Pieces come from `piece_of`, and last `SHORTEST_PIECE_S` or more."""

    def __init__(self, first_piece: Motion) -> None:
        self._finished: list[Motion] = []
        self._tail = first_piece  # what comes after the last blend
        self.blend_starts_s: list[float] = []

    @property
    def _finished_frames(self) -> int:
        return sum(len(part.hips) for part in self._finished)

    @property
    def length_s(self) -> float:
        """How long it lasts so far."""
        return (self._finished_frames + len(self._tail.hips) - 1) / CHAIN_FPS

    def extend(self, piece: Motion) -> None:
        """Blend into `piece`, from near the end of the motion so far."""
        tail = self._tail
        seam = _best_seam(tail, piece)
        quats = yawed(piece.quats[seam.entry_frame :], seam.yaw)
        hips = piece.hips[seam.entry_frame :]
        hips = with_floor_path(hips, on_floor(hips) * np.exp(1j * seam.yaw))
        leaving = slice(seam.exit_frame, seam.exit_frame + seam.frames)
        # One sign for each part's whole track, so that it is blended the short way round and never flips.
        is_opposite = (tail.quats[leaving] * quats[: seam.frames]).sum(axis=(0, 2)) < 0
        quats[:, is_opposite] *= -1
        blend_quats, blend_hips = _blend(
            np.stack([tail.quats[leaving], quats[: seam.frames]]), np.stack([tail.hips[leaving], hips[: seam.frames]])
        )
        hips += blend_hips[-1] - hips[seam.frames - 1]

        self._finished.append(_unbroken(tail.quats[: seam.exit_frame], tail.hips[: seam.exit_frame], tail.from_smpl))
        self.blend_starts_s.append(self._finished_frames / CHAIN_FPS)
        self._finished.append(_unbroken(blend_quats, blend_hips, tail.from_smpl))
        self._tail = _unbroken(quats[seam.frames :], hips[seam.frames :], tail.from_smpl)

    def motion(self) -> Motion:
        """All of it, as one unbroken motion."""
        parts = [*self._finished, self._tail]
        quats = np.concatenate([part.quats for part in parts])
        return _unbroken(quats, np.concatenate([part.hips for part in parts]), self._tail.from_smpl)
