"""The command that checks an installation."""

from typing import Annotated

from typer import Exit, Option


def doctor(
    device: Annotated[
        str, Option(metavar="auto|cpu|cuda", help="Which GPUs to check. With cuda, it is an error if none is usable.")
    ] = "auto",
) -> None:
    """Report on this machine, and check and time its GPUs against its CPU. Exits with 1 if a check fails."""
    from synth.doctor.report import examine

    raise Exit(0 if examine(device) else 1)
