"""A sweep's curves and heat maps. Each series is an array (*axes, 3) of the mean and its interval."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from synth.sweeps.grid import Axes

Series = dict[str, np.ndarray]
_UNITS = {
    "mm": "mm",
    "m": "m",
    "deg": "degrees",
    "px": "pixels",
    "percent": "%",
    "hz": "Hz",
    "us": "µs",
    "ms": "ms",
    "s": "s",
}
_SPECIAL_UNITS = {
    "camera.speed": "times the usual",
    "event_rate_hz": "Hz a pixel",
    "sensor.shot_hz": "Hz a pixel",
    "sensor.leak_hz": "Hz a pixel",
}
_MOST_PANELS = 12
_MOST_COLUMNS = 4
_DARK_BELOW = 0.6  # of the colour map's range: text on it is white


def with_unit(name: str) -> str:
    """A metric's or key's name as an axis label: `mpjpe_mm` gives `mpjpe (mm)`."""
    stem, _, suffix = name.rpartition("_")
    unit = _SPECIAL_UNITS.get(name) or _UNITS.get(suffix)
    return f"{stem if suffix in _UNITS else name} ({unit})" if unit else name


def _panels(count: int, **options: Any) -> tuple[Figure, Iterator[Any]]:
    columns = min(count, _MOST_COLUMNS)
    rows = math.ceil(count / columns)
    size_inches = 0.6 + 3.7 * columns, 0.3 + 3.2 * rows
    figure = Figure(size_inches, layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, **options).ravel()
    for spare in panels[count:]:
        spare.remove()
    return figure, iter(panels)


def curves(metric: str, axes: Axes, models: Series, baselines: Series) -> Figure:
    """Plot a metric along the first axis, with a panel for each setting of the others."""
    (key, values), *others = axes.items()
    other_lengths = [len(choices) for _, choices in others]
    settings = list(itertools.islice(np.ndindex(*other_lengths), _MOST_PANELS))
    is_numeric = all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)
    x = np.array(values if is_numeric else range(len(values)), float)
    order = np.argsort(x)
    figure, panels = _panels(len(settings), sharey=True)
    for setting, panel in zip(settings, panels):
        for series, style in ((models, {"marker": "o"}), (baselines, {"color": "gray", "linestyle": "--"})):
            for estimates in series.values():
                mean, low, high = estimates[(order, *setting)].T
                (line,) = panel.plot(x[order], mean, **style)
                panel.fill_between(x[order], low, high, color=line.get_color(), alpha=0.15, linewidth=0)
        panel.set_xticks(x, [str(value) for value in values])
        panel.set(xlabel=with_unit(key), ylabel=with_unit(metric))
        chosen = [f"{name} = {choices[index]}" for (name, choices), index in zip(others, setting)]
        panel.set_title(", ".join(chosen), fontsize=10)
    figure.axes[0].set_ylim(bottom=0)
    figure.legend(
        figure.axes[0].lines,
        [*models, *baselines],
        loc="outside upper center",
        ncols=min(_MOST_COLUMNS, len(settings)),
        frameon=False,
    )
    return figure


def heat_maps(metric: str, axes: Axes, models: Series, baselines: Series) -> Figure:
    """Draw a heat map for each series over the first two axes, averaged over any others."""
    (across, x_values), (up, y_values) = list(axes.items())[:2]
    series = list(itertools.islice((models | baselines).items(), _MOST_PANELS))
    means = np.ma.masked_invalid(
        [estimates[..., 0].reshape(len(x_values), len(y_values), -1).mean(2).T for _, estimates in series]
    )
    figure, panels = _panels(len(series))
    for (name, _), values, panel in zip(series, means, panels):
        image = panel.imshow(values, vmin=means.min(), vmax=means.max(), origin="lower", aspect="auto")
        for (y, x), value in np.ma.ndenumerate(values):
            colour = "white" if image.norm(value) < _DARK_BELOW else "black"
            panel.text(x, y, f"{value:.3g}", ha="center", va="center", color=colour)
        panel.set_xticks(range(len(x_values)), map(str, x_values))
        panel.set_yticks(range(len(y_values)), map(str, y_values))
        panel.set(xlabel=with_unit(across), ylabel=with_unit(up))
        panel.set_title(name, fontsize=10)
    figure.colorbar(image, ax=figure.axes, label=with_unit(metric))
    return figure
