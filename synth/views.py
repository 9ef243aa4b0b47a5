"""Choosing one camera of several."""

from pathlib import Path

from synth_core.errors import SynthError


def check_view(view: int, cameras: int, owner: str | Path) -> None:
    """Refuse a view that is none of the cameras. `owner` names the scene, config or dataset that has them."""
    if not 0 <= view < cameras:
        raise SynthError(f"{owner} has {cameras} cameras, counted from 0, so it has no view {view}.")
