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
_TEMPLATE = Path(__file__).with_name("report.html")
_BASELINE = "baseline_"
_NOT_PLOTTED = ("pa_", "pckh", "angle_", "pel_mpjpe_paper")


def cell_folder(folder: Path, cell: Cell) -> Path:
    return folder / "cells" / f"{cell.number:03d}"


def _as_cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, float) and np.isnan(value):
        return None
    return (
        f"'{value}"
        if isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n"))
        else value
    )


def _write_csv(path: Path, rows: Iterable[Row]) -> None:
    rows = [{key: _as_cell(value) for key, value in row.items()} for row in rows]
    with written_atomically(path) as partial, partial.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)


def _inline(path: Path) -> str:
    return "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()


def _estimates(rows_of_cells: list[list[Row]], model: str) -> dict[str, list[Estimate]]:
    """For each column, each cell's."""
    own = [[row for row in rows if row["model"] == model] for rows in rows_of_cells]
    columns = dict.fromkeys(column for rows in own for column in rows[0] if column not in ("model", "clip", "motion"))
    return {
        column: [estimate([row.get(column) for row in rows], [row["motion"] for row in rows]) for rows in own]
        for column in columns
    }


def _series(
    metric: str, estimates: dict[str, dict[str, list[Estimate]]], true_labels: dict[str, str]
) -> tuple[dict[str, list[Estimate]], dict[str, list[Estimate]]]:
    """The models that have this metric, and their baselines, of which equal ones are shown once."""
    models = {name: own[metric] for name, own in estimates.items() if metric in own}
    distinct: dict[str, list[Estimate]] = {}
    for name in models:
        own = estimates[name].get(_BASELINE + metric)
        if own and not any(np.allclose(own, other, 1e-2, equal_nan=True) for other in distinct.values()):
            distinct[name] = own
    marked = {name + f"\n(given {true_labels[name]})" * bool(true_labels[name]): own for name, own in models.items()}
    return marked, {"trivial baseline" + f" of {name}" * (len(distinct) > 1): own for name, own in distinct.items()}


def _draw(folder: Path, metric: str, axes: Axes, *series: dict[str, list[Estimate]]) -> list[str]:
    shaped = [{name: np.reshape(own, (*map(len, axes.values()), 3)) for name, own in side.items()} for side in series]
    pictures = []
    with matplotlib.rc_context({"text.parse_math": False, "pdf.fonttype": 42}):  # A name with dollar signs is not TeX.
        for kind, draw in list({"curves": plots.curves, "heat": plots.heat_maps}.items())[: len(axes)]:
            figure = draw(metric, axes, *shaped)
            for suffix in ("pdf", "png"):
                write_figure(path := folder / "figures" / f"{metric}-{kind}.{suffix}", figure)
            pictures.append(_inline(path))
    return pictures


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
    rows = [(cell, row) for cell, own in zip(cells, rows_of_cells) for row in own]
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
    sections = []
    for metric in dict.fromkeys(
        column for own in estimates.values() for column in own if not column.startswith(_BASELINE)
    ):
        series = _series(metric, estimates, true_labels)
        pictures = [] if metric.startswith(_NOT_PLOTTED) else _draw(folder, metric, axes, *series)
        sections.append({"title": plots.with_unit(metric), "columns": series[0] | series[1], "pictures": pictures})
    page = jinja2.Environment(autoescape=True).from_string(_TEMPLATE.read_text("utf-8"))
    facts = {"command": command, "clips": cells[0].config.n_test, "motions": len({row["motion"] for _, row in rows})}
    samples = [_inline(cell_folder(folder, cell) / "sample.png") for cell in cells]
    with written_atomically(folder / "report.html") as partial:
        sections.sort(key=lambda section: not section["pictures"])
        partial.write_text(
            page.render(axes=axes, cells=cells, sections=sections, samples=samples, note=motions_note, **facts),
            "utf-8",
            "replace",
        )
    return folder / "report.html"
