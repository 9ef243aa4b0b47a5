"""The small geometry that garments share."""

import numpy as np

SECTORS = 24
SECTOR_RAD = np.arange(SECTORS) * 2 * np.pi / SECTORS  # about the vertical, from the front towards the left
SECTOR_DIRECTIONS = np.column_stack([np.sin(SECTOR_RAD), np.cos(SECTOR_RAD)])  # x and z
_COSINES = np.cos(SECTOR_RAD[:, None] - SECTOR_RAD).clip(1e-6)
_WAVES = 5


def ramp(values: np.ndarray, zero_at: float, one_at: float) -> np.ndarray:
    """A smooth step from 0 to 1."""
    share = ((values - zero_at) / (one_at - zero_at)).clip(0, 1)
    return share * share * (3 - 2 * share)


def hull_radii(across_m: np.ndarray, heights: np.ndarray, levels: np.ndarray, band: float) -> np.ndarray:
    """(L, SECTORS): the outline of a tape pulled round the points (P, 2) that lie within `band` of each level."""
    rings = (across_m.compress(np.abs(heights - level) < band, axis=0) for level in levels)
    supports_m = np.array([(SECTOR_DIRECTIONS @ ring.T).max(1, initial=0) for ring in rings])
    return (supports_m[:, None] / _COSINES).min(2)


def draped(radii_m: np.ndarray, taper_m: float) -> np.ndarray:
    """Outlines (L, SECTORS), from the top down, of cloth that narrows by at most `taper_m` from one to the next."""
    narrowing_m = taper_m * np.arange(len(radii_m))[:, None]
    return np.maximum.accumulate(radii_m + narrowing_m) - narrowing_m


def ripples(points: np.ndarray, rng: np.random.Generator, wavelength_m: float) -> np.ndarray:
    """A smooth random field at points (P, 3), between about -1 and 1."""
    wave_vectors = rng.normal(0, 2 * np.pi / wavelength_m / np.sqrt(3), (3, _WAVES)).astype(np.float32)
    phases = rng.uniform(0, 2 * np.pi, _WAVES).astype(np.float32)
    return 2 * np.sin(wave_vectors.T @ points.astype(np.float32).T + phases[:, None]).mean(0)


def tube_faces(rings: int, sectors: int) -> np.ndarray:
    """The faces (T, 3) between rings that go downwards, each with its vertices from the front towards the left."""
    ring, sector = np.mgrid[: rings - 1, :sectors].reshape(2, -1)
    here, beside = ring * sectors + sector, ring * sectors + (sector + 1) % sectors
    return np.concatenate(
        [
            np.column_stack(corners)
            for corners in ((here, here + sectors, beside), (beside, here + sectors, beside + sectors))
        ]
    )
