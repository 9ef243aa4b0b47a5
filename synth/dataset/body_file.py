"""Which body file `synth.keypoints` needs for a dataset's clips."""

from pathlib import Path

from synth.dataset.manifest import Manifest, body_model_of, body_source_of


def body_file_for_keypoints(folder: Path, manifest: Manifest, moved_to: str | Path | None) -> str | Path | None:
    """The dataset's body model, by path or name, if it is in format 1, which stores no landmarks."""
    if manifest["format_version"] > 1:
        return None
    body_model_of(folder, manifest, moved_to)  # Refuses any other model than the dataset's.
    return body_source_of(manifest, moved_to)
