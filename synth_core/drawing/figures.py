"""Writing plots."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.text import Text

from synth_core.drawing.signature import SIGNATURE
from synth_core.files import written_atomically


def _drawable(text: str) -> str:
    """Fonts cannot draw the bytes of a file's name that are not UTF-8, so those become question marks."""
    return text.encode(errors="replace").decode()


def _make_text_drawable(figure: Figure) -> None:
    for axes in figure.axes:
        # Tick labels are made anew at each drawing, so they are changed at their source.
        labels = [label.get_text() for label in axes.get_xticklabels()]
        if labels != (drawable := [_drawable(label) for label in labels]):
            axes.set_xticks(axes.get_xticks(), drawable)
    for text in figure.findobj(Text):
        text.set_text(_drawable(text.get_text()))


def write_figure(path: Path, figure: Figure) -> None:
    """Write a plot as a PNG or PDF."""
    _make_text_drawable(figure)
    with written_atomically(path) as partial:
        figure.savefig(partial, dpi=110, metadata={"Creator": SIGNATURE})
