"""Writing plots."""

from pathlib import Path

from matplotlib.figure import Figure

from synth_core.files import written_atomically
from synth_core.signature import SIGNATURE


def write_figure(path: Path, figure: Figure) -> None:
    """Write a plot as a PNG or PDF."""
    with written_atomically(path) as partial:
        figure.savefig(partial, dpi=110, metadata={"Creator": SIGNATURE})
