"""Painting an outfit: the albedo of a body's charts, stacked in one texture."""

import cv2
import numpy as np

from synth_motions.body import BodyModel
from synth_renderers.garments.charts import (
    ARMS,
    CHARTS,
    GIRTH_COLUMNS,
    LEGS,
    ROWS,
    TEXTURE_COLUMNS,
    TORSO,
    charts_of,
    hairline,
)
from synth_renderers.garments.fitting import SHOE_TOP
from synth_renderers.garments.pieces import SKIRT_SHARE_OF_CHART
from synth_renderers.kernels.painting import BRIGHTEST_ALBEDO, DARKEST_ALBEDO
from synth_renderers.looks import Pattern
from synth_renderers.outfit import Outfit
from synth_renderers.patterns import fractal, paint

BODY_TEXEL_M = 0.005
_GIRTHS_M = (0.95, 0.3, 0.3, 0.48, 0.48)
_SIZE = GIRTH_COLUMNS, ROWS
_OFF_FRONT = np.abs((np.arange(GIRTH_COLUMNS, dtype=np.float32) + 0.5) / GIRTH_COLUMNS - 0.5)  # 0.5 at the back


def chart_count(outfit: Outfit) -> int:
    """A skirt or a hair piece takes one more."""
    return CHARTS + bool(outfit.cut and (outfit.cut.skirt or outfit.cut.hair_piece))


def _bump(places: np.ndarray, centre: float, width: float) -> np.ndarray:
    """A bell curve of height 1. Its tails stop short of the subnormal numbers, which are slow."""
    return np.exp(-np.minimum(((places - centre) / width) ** 2, 30))


class _Painter:
    def __init__(self, model: BodyModel, outfit: Outfit) -> None:
        self._charts, self._outfit = charts_of(model), outfit
        self._rng = np.random.default_rng(outfit.seed)
        self._creases = np.abs(fractal(self._rng, 5, 14)) - 0.8
        self._grain = fractal(self._rng)[:ROWS, :GIRTH_COLUMNS]
        self._skin = outfit.skin * (1 + 0.04 * self._grain)
        self._hair = outfit.hair * np.exp(0.3 * cv2.resize(self._grain[:24], _SIZE))
        self._skirt = outfit.cut.skirt if outfit.cut else 0.0
        self._skirt_cloth = outfit.top if outfit.cut and outfit.cut.skirt_of_top else outfit.bottom

    def _cloth(self, pattern: Pattern, chart: int) -> np.ndarray:
        rows, columns = (90, 250) if chart == TORSO else (220, 50)  # Folds hang down the torso, and ring the limbs.
        folds = np.roll(self._creases, self._rng.integers(256, size=2), (0, 1))[:rows, :columns]
        albedo = paint(pattern, (_GIRTHS_M[chart], self._charts.lengths_m[chart]), _SIZE)
        return albedo * np.exp(self._outfit.folds * cv2.resize(folds, _SIZE))

    def torso(self) -> np.ndarray:
        """With the head."""
        outfit, rng, grain, up = self._outfit, self._rng, self._grain, self._charts.along_rows[TORSO][:, None]
        hem = outfit.cut.hem if outfit.cut else rng.uniform(0.0, 0.2)
        top = self._cloth(outfit.top, TORSO)
        bottom = self._cloth(self._skirt_cloth if self._skirt else outfit.bottom, TORSO)
        torso = np.where(up + 0.006 * grain > hem, top, bottom)
        if outfit.inner is not None:
            opening = (up > hem) & (rng.uniform(0.01, 0.05) + 0.04 * up > _OFF_FRONT)
            torso = np.where(opening, self._cloth(outfit.inner, TORSO), torso)
        neckline = 1.0 - rng.uniform(0.04, 0.2) * (1 - _OFF_FRONT / 0.13).clip(0)
        torso = np.where(up > neckline, self._skin, torso)
        brows = _bump(up, 1.235, 0.022) * _bump(_OFF_FRONT, 0.055, 0.035)
        mouth = _bump(up, 1.075, 0.014) * _bump(_OFF_FRONT, 0, 0.04)
        is_hair = up + 0.01 * grain > hairline(_OFF_FRONT, outfit.hair_length)
        return np.where(is_hair, self._hair, torso * (1 - 0.55 * brows - 0.35 * mouth))

    def arm(self, chart: int) -> np.ndarray:
        """With the hand."""
        along = self._charts.along_rows[chart][:, None] + 0.004 * self._grain
        return np.where(along < self._outfit.sleeve, self._cloth(self._outfit.top, chart), self._skin)

    def leg(self, chart: int) -> np.ndarray:
        """With the shoe."""
        outfit, along = self._outfit, self._charts.along_rows[chart][:, None] + 0.003 * self._grain
        leg = np.where(along < outfit.trouser, self._cloth(outfit.bottom, chart), self._skin)
        if self._skirt:  # Where a leg presses through the skirt, it looks like more of the skirt.
            leg = np.where(along < self._skirt, self._cloth(self._skirt_cloth, chart), leg)
        return np.where(along > SHOE_TOP, outfit.shoes * np.exp(0.15 * self._grain), leg)

    def pieces(self) -> np.ndarray:
        """A skirt, above hair."""
        is_skirt = np.arange(ROWS)[:, None] < SKIRT_SHARE_OF_CHART * ROWS
        return np.where(is_skirt, self._cloth(self._skirt_cloth, TORSO), self._hair)


def paint_outfit(model: BodyModel, outfit: Outfit) -> np.ndarray:
    """The albedo of a whole person."""
    painter = _Painter(model, outfit)
    charts = [painter.torso(), *map(painter.arm, ARMS), *map(painter.leg, LEGS)]
    if chart_count(outfit) > CHARTS:
        charts.append(painter.pieces())
    texture = np.vstack(charts, dtype=np.float32).clip(DARKEST_ALBEDO, BRIGHTEST_ALBEDO)
    return cv2.copyMakeBorder(texture, 0, 0, 0, TEXTURE_COLUMNS - GIRTH_COLUMNS, cv2.BORDER_WRAP)
