"""The trained models that come with the package."""

from pathlib import Path

BUNDLED_NAMES = ("event-pose", "silhouette-pose")
BUNDLED_FOLDER = Path(__file__).with_name("bundled")


def is_bundled(run: object) -> bool:
    """Whether this is a bundled model's name. A `Path` never is one, and nor is `./event-pose`."""
    return isinstance(run, str) and run in BUNDLED_NAMES


def bundled_file(name: str) -> Path:
    """Where a bundled model's weights are."""
    return BUNDLED_FOLDER / f"{name}.pt"
