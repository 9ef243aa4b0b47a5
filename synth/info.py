"""`synth info`: a dataset in a few lines."""

from collections import Counter
from pathlib import Path

import h5py
import numpy as np

from synth.dataset.manifest import SPLITS, missing_clips, read_manifest, view_count
from synth_core.formats.clip_files import clip_path, read_clip

_CLIPS_LOOKED_AT = 200


def summarise(folder: Path) -> str:
    """A few lines on what a dataset holds."""
    manifest = read_manifest(folder)
    config, paths = manifest["config"], []
    clip, source = config["clip"], config["motion"]["source"]
    lines = {
        "dataset": f"{folder} (format {manifest['format_version']}, preset {config['preset']}, seed {config['seed']})",
        "frames": f"{clip['frames']} of {clip['width']}x{clip['height']} at {clip['fps']:g} fps",
        "motions": "builtin (procedural, not motion capture)" if source == "builtin" else source,
        "body": f"{manifest['body_model']['name']} ({manifest['body_model']['sha256'][:12]})",
        "made by": f"{config['render']['renderer']} renderer, {config['emulator']} emulator, on {manifest['backend']}",
    }
    if view_count(manifest) > 1:
        lines["views"] = f"{view_count(manifest)} cameras; sizes and figures are the first one's"
    for split in SPLITS:
        count = manifest["clips"][split]
        missing = set(missing_clips(folder, split, count))
        paths += [clip_path(folder, split, index) for index in range(count) if index not in missing]
        unfinished = f", UNFINISHED: {len(missing)} are missing" if missing else ""
        lines[split] = f"{count} clips, drawn from {len(manifest['motions'][split])} motions{unfinished}"
    if paths:
        lines |= _statistics(paths, config["sensor"]["name"])
    return "\n".join(f"{name:<9}{text}" for name, text in lines.items())


def _statistics(paths: list[Path], sensor: str) -> dict[str, str]:
    sample = paths[:: -(-len(paths) // _CLIPS_LOOKED_AT)]
    clips = [read_clip(path, ["joints_visible"]) for path in sample]
    events = []
    for path in sample:
        with h5py.File(path) as file:
            fields = sorted(file)
            events += [len(file["events/t"])] if "events" in file else []
    cameras = Counter(clip.params["camera"]["path"] for clip in clips)
    size_mb = np.mean([path.stat().st_size for path in sample]) / 1e6
    lines = {
        "fields": ", ".join(fields),
        "cameras": ", ".join(f"{name} {count / len(sample):.0%}" for name, count in cameras.most_common()),
        "joints": f"{np.mean([clip.joints_visible.mean() for clip in clips]):.0%} visible",
        "size": f"{size_mb * len(paths):,.1f} MB, {size_mb:.2f} MB a clip",
    }
    if events:
        lines["events"] = f"{np.mean(events):,.0f} a clip ({min(events):,} to {max(events):,}), sensor {sensor}"
    return lines | ({"note": f"figures are from {len(sample)} of the clips"} if len(sample) < len(paths) else {})
