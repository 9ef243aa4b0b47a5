"""A body model as the `.pkl` that smplx loads."""

from pathlib import Path

from synth.dataset.manifest import body_model_of, read_manifest
from synth_core.errors import SynthError
from synth_core.files import written_atomically
from synth_motions.body_files import body_file, load_body_model, write_smpl_pickle


def export_body(folder: Path | None, out: Path, body_model: Path | None, overwrite: bool) -> None:
    """Write the dataset's body model, or else the given one, or else the default open body."""
    if folder is None:
        model = load_body_model(body_model)
        sources = [body_model]
    else:
        manifest = read_manifest(folder)
        model = body_model_of(folder, manifest, body_model)
        sources = [body_model, manifest["config"]["body"]["model"]]
    files = [body_file(source) for source in sources if source]
    if out.exists() and any(file.exists() and out.samefile(file) for file in files):
        raise SynthError(f"{out} is also the body model, which would be lost. Choose another --out.")
    if out.suffix != ".pkl":
        raise SynthError(f"smplx reads .pkl files, so --out must end in .pkl, and is {out}.")
    with written_atomically(out, overwrite) as partial:
        write_smpl_pickle(model, partial)
