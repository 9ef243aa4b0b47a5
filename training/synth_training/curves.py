"""A run's curves, as a CSV file and for TensorBoard."""

import csv
import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from synth_core.files import written_atomically

CURVES_FILE = "curves.csv"

Row = dict[str, float]  # "step", and any values at that step


def read_curves(folder: Path) -> list[Row]:
    """The rows of a run's `curves.csv`, or none if it has no such file."""
    path = folder / CURVES_FILE
    rows = csv.DictReader(path.read_text().splitlines() if path.exists() else [])
    return [{name: float(value) for name, value in row.items() if value} for row in rows]


def write_curves(folder: Path, rows: list[Row]) -> None:
    """Write `curves.csv` anew, with a row for each validation."""
    with written_atomically(folder / CURVES_FILE) as partial, partial.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)


def add_to_tensorboard(folder: Path, rows: list[Row]) -> None:
    """Add one file of events. TensorBoard's own writer works in a thread, where a full disk cannot be caught."""
    path = folder / "tensorboard" / f"events.out.tfevents.{int(time.time())}.step{rows[-1]['step']:09d}"
    with written_atomically(path) as partial, partial.open("wb") as file:
        writer = RecordWriter(file)
        for row in rows:
            values = [Summary.Value(tag=name, simple_value=value) for name, value in row.items() if name != "step"]
            event = Event(wall_time=time.time(), step=int(row["step"]), summary=Summary(value=values))
            writer.write(event.SerializeToString())
