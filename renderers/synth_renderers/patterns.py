"""Painting patterns: procedural tiles and users' images, as linear albedo."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import scipy.fft

from synth_core.color import srgb_to_linear
from synth_core.draws import stable_hash
from synth_core.formats.images import read_gray_image
from synth_core.lanes import LANES
from synth_renderers.kernels import painting
from synth_renderers.looks import Pattern

_TILE = 256
_BANK_TILES = 8  # for each spectrum
_STAIN_SPOTS = 6  # along each side of a rectangle
_STEPS = (np.arange(_TILE, dtype=np.float32) + 0.5) / _TILE
_FREQUENCY = np.hypot(scipy.fft.fftfreq(_TILE)[:, None], scipy.fft.rfftfreq(_TILE)).astype(np.float32) * _TILE
# Laying a tile interpolates it, which blurs with a variance of 1/6 texel squared on average. This undoes that.
_SHARPENING = np.array([-1, 14, -1]) / 12

Rng = np.random.Generator


def _standardised(tile: np.ndarray) -> np.ndarray:
    mean, deviation = cv2.meanStdDev(tile)
    return (tile - mean.item()) / max(deviation.item(), 1e-6)


def _fresh_fractal(rng: Rng, lowest: float, highest: float, slope: float) -> np.ndarray:
    cut_off = np.exp(-np.minimum((_FREQUENCY / highest) ** 2, 40))  # The limit keeps clear of slow subnormal numbers.
    strengths = np.maximum(_FREQUENCY, lowest) ** np.float32(-slope) * cut_off
    spectrum = (rng.random((*_FREQUENCY.shape, 2), np.float32) - 0.5).view(np.complex64)[..., 0]
    return _standardised(scipy.fft.irfft2(spectrum * strengths))


@functools.lru_cache(maxsize=16 * _BANK_TILES)
def _banked_fractal(number: int, lowest: float, highest: float, slope: float) -> np.ndarray:
    """The same in every process, so that a clip does not depend on those before it."""
    return _fresh_fractal(np.random.default_rng(stable_hash(number, lowest, highest, slope)), lowest, highest, slope)


def fractal(rng: Rng, lowest: float = 3.0, highest: float = 60.0, slope: float = 1.1) -> np.ndarray:
    """A tile of noise whose power falls with frequency, as in natural images. Frequencies are cycles a tile.

    It is a blend of two tiles from a bank, each shifted at random. That is new noise of the same spectrum, since the
    shifts change how the two interfere at every frequency.
    """
    numbers = rng.permutation(_BANK_TILES)[:2].tolist()
    tiles = [_banked_fractal(number, float(lowest), float(highest), float(slope)) for number in numbers]
    first, second = (np.roll(tile, rng.integers(_TILE, size=2), (0, 1)) for tile in tiles)
    first_weight, second_weight = rng.choice([-1.0, 1.0], 2) * rng.uniform(0.7, 1, 2)
    return _standardised(cv2.addWeighted(first, first_weight, second, second_weight, 0))


def _bands(rng: Rng) -> np.ndarray:
    if rng.random() < 0.6:
        return (_STEPS * rng.integers(3, 12) % 1 < rng.uniform(0.2, 0.6)).astype(np.float32)
    edges = np.sort(rng.random(rng.integers(6, 20)))
    return rng.random(len(edges), np.float32)[np.searchsorted(edges, _STEPS) % len(edges)]


def _stripes(rng: Rng) -> np.ndarray:
    return np.tile(_bands(rng), (_TILE, 1))


def _plaid(rng: Rng) -> np.ndarray:
    across = _bands(rng)
    return np.abs(across - across[:, None]) if rng.random() < 0.4 else across + across[:, None]


def _laid(rng: Rng, rows: int, columns: int, stagger: np.ndarray) -> np.ndarray:
    """Slabs of differing shade, with joints between them."""
    row, down = np.divmod(_STEPS * rows, 1)
    column, across = np.divmod((_STEPS + stagger[:, None].astype(np.float32) / columns) % 1 * columns, 1)
    column, across = column.astype(int)[row.astype(int)], across[row.astype(int)]
    shades = rng.standard_normal((rows, columns + 1), np.float32)[row.astype(int)[:, None], column]
    joint = (down[:, None] < 2 * rows / _TILE) | (across < 2 * columns / _TILE)
    return np.where(joint, np.float32(rng.choice([-2.5, 2.0])), shades * np.float32(rng.uniform(0.2, 1)))


def _tiles(rng: Rng) -> np.ndarray:
    count = int(rng.integers(3, 8))
    return _laid(rng, count, count, np.zeros(count))


def _bricks(rng: Rng) -> np.ndarray:
    rows = 2 * int(rng.integers(4, 9))
    return _laid(rng, rows, rows // 3, np.arange(rows) % 2 / 2)


def _planks(rng: Rng) -> np.ndarray:
    rows = int(rng.integers(8, 16))
    return _laid(rng, rows, 2, rng.random(rows))


def _blotches(rng: Rng) -> np.ndarray:
    return np.tanh(4 * (_fresh_fractal(rng, 6, rng.uniform(8, 25), 1.1) - np.float32(rng.uniform(0, 0.8))))


def _clutter(rng: Rng) -> np.ndarray:
    """Overlapping shapes of all sizes, which have the edge statistics of photographs."""
    tile = np.zeros((_TILE, _TILE), np.float32)
    round_share = rng.random()
    for size in np.sort(3 / rng.uniform(0.003, 1, rng.integers(40, 140)) ** 0.5)[::-1]:
        x, y, tall, round_draw, shade = rng.random(5).tolist()
        x, y = int(x * _TILE), int(y * _TILE)
        if round_draw < round_share:
            cv2.circle(tile, (x, y), int(size), 2 * shade - 1, -1)
        else:
            cv2.rectangle(tile, (x, y), (x + int(2 * size), y + int(size * (0.5 + 3 * tall))), 2 * shade - 1, -1)
    return tile


def _foliage(rng: Rng) -> np.ndarray:
    """Small leaves, in clumps of light and shade."""
    return np.tanh(2 * fractal(rng, 20, 50, 0.3)) + 0.5 * fractal(rng, 3, 12)


def _windows(rng: Rng) -> np.ndarray:
    """Four storeys of four windows, most of them dark."""
    count = 4
    cells, within = np.divmod(_STEPS * count, 1)
    is_glass = (np.abs(within - 0.5) < rng.uniform(0.2, 0.4)) & (np.abs(within - 0.5) < rng.uniform(0.2, 0.3))[:, None]
    shades = rng.normal(-1, 0.4, (count, count)).astype(np.float32)
    return is_glass * shades[np.ix_(cells.astype(int), cells.astype(int))]


PATTERN_KINDS: dict[str, Callable[[Rng], np.ndarray]] = {
    "noise": fractal,
    "stripes": _stripes,
    "plaid": _plaid,
    "tiles": _tiles,
    "bricks": _bricks,
    "planks": _planks,
    "blotches": _blotches,
    "clutter": _clutter,
}
_ALL_KINDS = PATTERN_KINDS | {"foliage": _foliage, "windows": _windows}  # These two suit only plants and buildings.
_UPRIGHT_KINDS = ("image", "windows")


@functools.lru_cache(maxsize=32)
def _image_tile(path: str) -> np.ndarray:
    image = read_gray_image(path)
    if image.dtype.kind == "u":
        image = srgb_to_linear(image.astype(np.float32) / np.iinfo(image.dtype).max)
    shrink = min(1.0, 1024 / max(image.shape))
    size = [max(1, round(side * shrink)) for side in image.shape[::-1]]
    return cv2.resize(np.nan_to_num(image.astype(np.float32)).clip(0, 1), size, interpolation=cv2.INTER_AREA)


@functools.lru_cache(maxsize=32)
def _tile(kind: str, seed: int, albedo: float, contrast: float) -> np.ndarray:
    rng = np.random.default_rng(seed)
    log_albedo = _standardised(_ALL_KINDS[kind](rng)) + (0.0 if kind == "noise" else 0.3 * fractal(rng))
    return albedo * cv2.exp(np.float32(contrast) * log_albedo.clip(-3, 3))


@functools.lru_cache(maxsize=32)  # The faces of a prop mostly ask for the same.
def _tile_to_lay(pattern: Pattern, size: tuple[int, int], sharp: bool) -> np.ndarray:
    """A pattern's tile at this width and height, as `lay_tile` takes it."""
    tile = _tile_of(pattern)
    is_finer = size[0] < tile.shape[1]
    tile = cv2.resize(tile, size, interpolation=cv2.INTER_AREA)
    if sharp and is_finer:
        wrapped = cv2.copyMakeBorder(tile, 1, 1, 1, 1, cv2.BORDER_WRAP)
        tile = cv2.sepFilter2D(wrapped, -1, _SHARPENING, _SHARPENING)[1:-1, 1:-1]
    wrapped = cv2.copyMakeBorder(tile, 0, 1, 0, 1, cv2.BORDER_WRAP)
    return cv2.merge([wrapped[:-1], wrapped[1:]]).reshape(len(tile), -1)


def _tile_of(pattern: Pattern) -> np.ndarray:
    if pattern.kind == "image":
        return _image_tile(pattern.image)
    return _tile(pattern.kind, pattern.seed, pattern.albedo, pattern.contrast)


class Layer(NamedTuple):
    """A rectangle of a texture, filled with one repeating tile."""

    left: int
    top: int
    columns: int
    rows: int
    tile: np.ndarray  # These two are as `lay_tile` takes them.
    to_tile: np.ndarray
    stains: np.ndarray  # a coarse image that scales it, and spans `padded_columns`

    @property
    def padded_columns(self) -> int:
        """Its width in whole lanes."""
        return self.columns + -self.columns % LANES


def layers_of(
    pattern: Pattern, size_m: tuple[float, float], size_texels: tuple[int, int], sharp: bool = False
) -> Iterator[Layer]:
    """What `paint` lays down in turn: the pattern over the whole rectangle, and then its patches."""
    rng = np.random.default_rng([pattern.seed, round(1000 * size_m[0])])
    (columns, rows), (tile_rows, tile_columns) = size_texels, _tile_of(pattern).shape
    tile_m = pattern.tile_m * np.array([1, tile_rows / tile_columns])
    texel_m = np.divide(size_m, size_texels)
    # Average first where the tile is finer than the texels, or it would alias.
    size = np.minimum(np.ceil(tile_m / texel_m.max()), (tile_columns, tile_rows)).astype(int)
    tile = _tile_to_lay(replace(pattern, patches=()), tuple(size.tolist()), sharp)

    angle = 0.0 if pattern.kind in _UPRIGHT_KINDS else (0, 0, np.pi / 2, rng.uniform(0, np.pi))[rng.integers(4)]
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    to_tile = np.column_stack([rotation * texel_m / tile_m[:, None], rng.random(2)])
    # Slow stains, so that the repeats differ.
    stain_contrast = 0.0 if pattern.kind == "image" else 0.4 * pattern.contrast
    stains = np.exp(np.float32(stain_contrast) * rng.standard_normal((_STAIN_SPOTS, _STAIN_SPOTS), np.float32))
    yield (whole := Layer(0, 0, columns, rows, tile, to_tile, stains))

    for (u, v, width, height), patch in pattern.patches:
        xs = range(whole.padded_columns)[round(u * columns) : min(round((u + width) * columns), columns)]
        ys = range(rows)[round(v * rows) : round((v + height) * rows)]
        if xs and ys:
            for layer in layers_of(patch, (width * size_m[0], height * size_m[1]), (len(xs), len(ys)), sharp):
                yield layer._replace(left=xs.start + layer.left, top=ys.start + layer.top)


def _laid_out(layer: Layer) -> np.ndarray:
    albedo = np.empty((layer.rows, layer.padded_columns), np.float32)
    painting.lay_tile(layer.tile, layer.to_tile, cv2.resize(layer.stains, (albedo.shape[1], _STAIN_SPOTS)), albedo)
    return albedo[:, : layer.columns]


def paint(
    pattern: Pattern, size_m: tuple[float, float], size_texels: tuple[int, int], sharp: bool = False
) -> np.ndarray:
    """The albedo of a rectangle. Sizes are (width, height). `sharp` makes up for the blur of interpolation."""
    whole, *patches = layers_of(pattern, size_m, size_texels, sharp)
    albedo = _laid_out(whole)
    for patch in patches:
        area = albedo[patch.top : patch.top + patch.rows, patch.left : patch.left + patch.columns]
        area[:] = _laid_out(patch)[:, : area.shape[1]]
    return albedo
