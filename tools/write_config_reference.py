"""Write docs/config.md from the config classes: `python tools/write_config_reference.py`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from synth.camera_config import OtherCamera
from synth.config import Config
from synth.presets import PRESETS
from synth_core.overrides import flattened
from synth_emulators.config import InputConfig, SensorConfig
from synth_training.config import TrainConfig
from synth_training.models import CUSTOM, model_names, recipe_of

_INTRODUCTION = """# Config

<!-- Written by tools/write_config_reference.py. -->

Flags are shorthands for the keys of one typed config. From weakest to strongest: a preset, `--config FILE.toml`,
flags, and `--set KEY=VALUE`, whose value is TOML. A key that is drawn for each clip takes one value or a
`[low, high]` range. An unknown key is an error that names the nearest known one.

```bash
synth generate --motions cmu --set camera.speed=2 --set 'camera.path=["orbit","pan"]' --set 'scene.props=[5,20]'
```

In Python, give a dict with dotted or nested keys, a TOML file or a `synth.Config`. `motions`, `sensor`, `renderer`
and `body_model` work there as their flags do.

| variable | meaning |
| --- | --- |
| `SYNTH_CMU` | a zip or folder for `--motions cmu`, in place of the download |
| `SYNTH_CACHE` | where downloads, parsed motions and compiled kernels go; the user's cache folder if unset |
| `SYNTH_BLENDER_PYTHON` | a Python that has `bpy`, for `--renderer blender` |
"""


def _shown(value: Any) -> str:
    return "unset" if value is None else f"`{json.dumps(value)}`"


def _changes(values: Mapping[str, Any]) -> str:
    return ", ".join(f"`{key}={json.dumps(value)}`" for key, value in flattened(values).items()) or "nothing"


def _table(title: str, prefix: str, section: BaseModel, note: str = "") -> str:
    fields = type(section).model_fields
    rows = [
        f"| `{prefix}{key}` | {_shown(value)} | {fields[key].description} |"
        for key, value in section
        if not isinstance(value, BaseModel)
    ]
    heading = ["| key | default | meaning |", "| --- | --- | --- |"]
    return "\n".join([title, "", *[note, ""] * bool(note), *heading, *rows, ""])


def reference() -> str:
    """The page's text."""
    presets = "\n".join(f"- `{name}` sets {_changes(values)}." for name, values in PRESETS.items())
    parts = [_INTRODUCTION, _table("## generate, stream and sweep", "", Config()), f"Presets:\n\n{presets}\n"]
    for name, section in Config():
        if isinstance(section, BaseModel):
            note = "The defaults are those of `random`." if isinstance(section, SensorConfig) else ""
            parts.append(_table(f"### {name}", f"{name}.", section, note))
        if name == "camera":
            parts.append(_table("### camera.others", "", OtherCamera(), "The keys of each camera in that list."))
    note = "It also takes `seed`, `device`, `emulator` and `sensor`, whose preset is `davis346` by default."
    parts += [_table("## emulate", "input.", InputConfig(), note), _table("## train", "train.", TrainConfig())]
    for kind in map(recipe_of, model_names()):
        sizes = "\n".join(f"- `--size {size}` sets {_changes(values)}." for size, values in kind.sizes.items())
        sizes += f"\n- `--init` sets {_changes(kind.fine_tuning)}." if kind.fine_tuning else ""
        parts.append(_table(f"### {kind.name}", "model.", kind.Config(), sizes))
    parts.append(_table("### your own network", "model.", recipe_of(CUSTOM).Config()))
    return "\n".join(parts)


if __name__ == "__main__":
    (Path(__file__).parent.parent / "docs" / "config.md").write_text(reference())
