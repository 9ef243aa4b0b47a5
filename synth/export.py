"""`synth export`."""

from pathlib import Path

from motions.body_files import load_body_model, write_smpl_pickle
from synth.dataset.manifest import read_manifest
from synth_core.errors import SynthError
from synth_core.files import written_atomically


def export(folder: Path | None, format_name: str, out: Path, overwrite: bool) -> None:
    if format_name != "smpl":
        raise SynthError(f"Unknown --format {format_name!r}. Use smpl.")
    model = load_body_model()
    if folder is not None and (made_with := read_manifest(folder)["body_model"])["sha256"] != model.digest:
        raise SynthError(f"{folder} was made with {made_with['name']} and not the open body. Load that file in smplx.")
    if out.suffix != ".pkl":
        raise SynthError(f"smplx reads .pkl files, so --out must end in .pkl, and is {out}.")
    with written_atomically(out, overwrite) as partial:
        write_smpl_pickle(model, partial)
