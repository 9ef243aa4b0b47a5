"""The `synth` command. Each command imports what it needs, so that `--help` is instant."""

import io
import logging
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from synth.cli import datasets, doctor, event_files, events, models
from synth.release import __version__
from synth_core.errors import SynthError


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Typer takes any EOFError for Ctrl-D at a prompt, and prints only "Aborted!". We have no prompts."""
        try:
            return super().invoke(ctx)
        except EOFError as error:
            raise RuntimeError("A file or pipe ended too soon. The traceback above shows what was reading.") from error


app = typer.Typer(
    cls=_Commands,
    help="Training data for 3D human pose estimation with event cameras.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    *(datasets.generate, event_files.preview, event_files.info, datasets.verify, datasets.export),
    *(events.emulate, events.calibrate, event_files.convert),
    *(models.train, models.evaluate, models.predict, models.sweep),
    doctor.doctor,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"synth {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    """Run the command line. A user's mistake is one line on stderr, and exit status 2."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and stream.errors == "strict":
            stream.reconfigure(errors="backslashreplace")  # File names need not be valid in the terminal's encoding.
    logger = logging.getLogger("synth")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    try:
        app(prog_name="synth")
    except (SynthError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
