"""The `synth` command. Each command imports what it needs, so that `--help` is instant."""

import logging
import sys

import typer

from synth.cli import datasets, events, models
from synth_core.errors import SynthError

app = typer.Typer(
    help="Training data for 3D human pose estimation with event cameras.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    *(datasets.generate, datasets.preview, datasets.info, datasets.verify, datasets.export),
    *(events.emulate, events.calibrate),
    *(models.train, models.evaluate, models.predict, models.sweep),
):
    app.command()(command)


def main() -> None:
    logger = logging.getLogger("synth")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    try:
        app(prog_name="synth")
    except (SynthError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
