"""The command that runs a benchmark."""

import importlib
import platform
import tempfile
from pathlib import Path
from typing import Annotated, Literal

import loky
import typer

Suite = Literal[
    "peers", "generation", "fidelity", "stages", "events", "samples", "storage", "training", "long_runs", "predict",
    "video", "event_files", "gpu", "gpu_host",
]  # fmt: skip


def main(
    suite: Annotated[Suite, typer.Argument()] = "peers",
    device: Annotated[str, typer.Option(metavar="cpu|cuda")] = "cpu",
    motions: Annotated[str, typer.Option(metavar="builtin|cmu|PATH")] = "builtin",
) -> None:
    """Print one suite's timings. Nothing else should run meanwhile."""
    print(f"{loky.cpu_count()} {platform.machine()} cores, device {device}, motions {motions}")
    with tempfile.TemporaryDirectory() as folder:
        importlib.import_module(f"benchmarks.{suite}").run({"device": device, "motions": motions}, Path(folder))


if __name__ == "__main__":
    typer.run(main)
