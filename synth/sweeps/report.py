"""A sweep's CSV files, figures and page."""

import base64
import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np

from synth.sweeps import plots
from synth.sweeps.grid import Axes, Cell
from synth.sweeps.statistics import Estimate, estimate
from synth_core.drawing.figures import write_figure
from synth_core.files import written_atomically

Row = dict[str, Any]
Estimates = dict[str, list[Estimate]]  # by the name of a column or series, one for each cell
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_TEMPLATE = Path(__file__).with_name("report.html")
_BASELINE = "baseline_"
_NOT_PLOTTED = ("pa_", "pckh", "angle_", "pel_mpjpe_paper")


def cell_folder(folder: Path, cell: Cell) -> Path:
    """Where a cell's scores, picture and clips go in a sweep's folder."""
    return folder / "cells" / f"{cell.number:03d}"


def _csv_value(value: Any) -> Any:
    """NaN is left empty. Text that starts like a formula is quoted, as a spreadsheet would run it."""
    if isinstance(value, float) and np.isnan(value):
        return None
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value


def _write_csv(path: Path, rows: Iterable[Row]) -> None:
    rows = [{key: _csv_value(value) for key, value in row.items()} for row in rows]
    with written_atomically(path) as partial, partial.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)


def _inline(path: Path) -> str:
    return "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()


def _estimates(rows_of_cells: list[list[Row]], model: str) -> Estimates:
    """One model's estimate of each metric in each cell."""
    model_rows = [[row for row in rows if row["model"] == model] for rows in rows_of_cells]
    columns = dict.fromkeys(column for rows in model_rows for column in rows[0])
    return {
        column: [estimate([row.get(column) for row in rows], [row["motion"] for row in rows]) for rows in model_rows]
        for column in columns
        if column not in ("model", "clip", "motion")
    }


def _model_series(metric: str, estimates: dict[str, Estimates], true_labels: dict[str, str]) -> Estimates:
    """The models that have this metric, each named with the true labels that it was given."""
    series = {}
    for model, columns in estimates.items():
        if metric in columns:
            name = f"{model}\n(given {true_labels[model]})" if true_labels[model] else model
            series[name] = columns[metric]
    return series


def _baseline_series(metric: str, estimates: dict[str, Estimates]) -> Estimates:
    """The baselines of the models that have this metric. Equal ones are shown once."""
    distinct: Estimates = {}
    for model, columns in estimates.items():
        baseline = columns.get(_BASELINE + metric) if metric in columns else None
        if baseline and not any(np.allclose(baseline, other, rtol=1e-2, equal_nan=True) for other in distinct.values()):
            distinct[model] = baseline
    if len(distinct) == 1:
        return {"trivial baseline": next(iter(distinct.values()))}
    return {f"trivial baseline of {model}": baseline for model, baseline in distinct.items()}


def _draw(folder: Path, metric: str, axes: Axes, models: Estimates, baselines: Estimates) -> list[str]:
    """Write a metric's figures, and return them as data URLs."""
    grid_shape = [len(values) for values in axes.values()]

    def on_grid(series: Estimates) -> plots.Series:
        return {name: np.reshape(cells, (*grid_shape, len(Estimate._fields))) for name, cells in series.items()}

    kinds = {"curves": plots.curves, "heat": plots.heat_maps} if len(axes) > 1 else {"curves": plots.curves}
    pictures = []
    with matplotlib.rc_context({"text.parse_math": False, "pdf.fonttype": 42}):  # A name with dollar signs is not TeX.
        for kind, draw in kinds.items():
            figure = draw(metric, axes, on_grid(models), on_grid(baselines))
            png = folder / "figures" / f"{metric}-{kind}.png"
            write_figure(png.with_suffix(".pdf"), figure)
            write_figure(png, figure)
            pictures.append(_inline(png))
    return pictures


def _sections(
    folder: Path, axes: Axes, estimates: dict[str, Estimates], true_labels: dict[str, str]
) -> list[dict[str, Any]]:
    """The page's section for each metric. Those with figures come first."""
    all_columns = dict.fromkeys(column for columns in estimates.values() for column in columns)
    sections = []
    for metric in (column for column in all_columns if not column.startswith(_BASELINE)):
        models, baselines = _model_series(metric, estimates, true_labels), _baseline_series(metric, estimates)
        pictures = [] if metric.startswith(_NOT_PLOTTED) else _draw(folder, metric, axes, models, baselines)
        sections.append({"title": plots.with_unit(metric), "columns": models | baselines, "pictures": pictures})
    return sorted(sections, key=lambda section: not section["pictures"])


def write_report(
    folder: Path,
    axes: Axes,
    cells: list[Cell],
    rows_of_cells: list[list[Row]],
    true_labels: dict[str, str],
    command: str,
    motions_note: str,
) -> Path:
    """Write the tables, figures and page. `true_labels` has each model's name, and what it was given, if anything."""
    models = list(true_labels)
    rows = [(cell, row) for cell, cell_rows in zip(cells, rows_of_cells) for row in cell_rows]
    rows.sort(key=lambda pair: (models.index(pair[1]["model"]), pair[0].number, pair[1]["clip"]))

    def table_row(model: str, cell: Cell, values: Row) -> Row:
        return {"model": model, "cell": cell.number} | cell.values | values | {"given": true_labels[model]}

    _write_csv(folder / "results.csv", (table_row(row["model"], cell, row) for cell, row in rows))
    estimates = {model: _estimates(rows_of_cells, model) for model in models}
    summary = [
        table_row(model, cell, {"metric": column} | value._asdict())
        for model, columns in estimates.items()
        for column, values in columns.items()
        for cell, value in zip(cells, values)
    ]
    _write_csv(folder / "summary.csv", summary)
    template = jinja2.Environment(autoescape=True).from_string(_TEMPLATE.read_text("utf-8"))
    page = template.render(
        axes=axes,
        cells=cells,
        sections=_sections(folder, axes, estimates, true_labels),
        samples=[_inline(cell_folder(folder, cell) / "sample.png") for cell in cells],
        note=motions_note,
        command=command,
        clips=cells[0].config.n_test,
        motions=len({row["motion"] for _, row in rows}),
    )
    with written_atomically(folder / "report.html") as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")
    return folder / "report.html"
