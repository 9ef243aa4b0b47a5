"""Simulator-to-simulator transfer: `python -m benchmarks.transfer GUIDED_RUN OUT`. It needs v2e, and resumes."""

import json
import statistics
from collections import defaultdict
from pathlib import Path

import typer

import synth
from benchmarks.measure import report
from synth.cli import app

_VIEW = {"clip.width": 96, "clip.height": 96, "camera.path": ["follow", "waist"], "camera.fill": 1}
_SOURCE = _VIEW | {"motions": "cmu", "n": 300, "n_test": 0}
# Other motions, another emulator with a noisy sensor, and rooms that are dimmer, harsher and fuller than any above.
_TARGET = _VIEW | {"motions": "builtin", "n": 48, "n_test": 48, "emulator": "v2e", "sensor": "v2e-noisy"}
_TARGET |= {"scene.brightness": 0.25, "scene.contrast": 0.7, "scene.props": 16}
_SEEDS = (0, 1, 2)


def _synth(*words: object) -> None:
    app([str(word) for word in words], standalone_mode=False)


def main(eventhpe: Path, out: Path) -> None:
    target, errors = synth.generate(_TARGET, out / "target"), defaultdict(list)
    sources = {sensor: synth.generate(_SOURCE | {"sensor": sensor}, out / sensor) for sensor in ("ideal", "random")}

    def score(name: str, run: Path) -> None:
        if not (path := out / "scores" / f"{name} {len(errors[name])}.json").exists():
            _synth("evaluate", run, "--data", target, "--out", path)
        scores = json.loads(path.read_bytes())
        metric = "epe_px" if "epe_px" in scores["model"] else "pel_mpjpe_mm"
        errors[name].append(scores["model"][metric])
        errors[f"trivial baseline, {metric}"] = [scores["baseline"][metric]]

    def train(name: str, seed: int, data: Path, steps: int, *more: object) -> Path:
        model, run = name.partition(",")[0], out / f"{name} {seed}"
        keys = f"--set=train.steps={steps}", "--set=train.validation_clips=8"
        _synth("train", model, "--data", data, "--out", run, "--size", "small", "--seed", seed, *keys, *more)
        score(name, run)
        return run

    gently = "--set", "train.learning_rate=1e-3"
    score("eventhpe-guided, pretrained", eventhpe)
    for seed in _SEEDS:
        flownet = train("flownet, from scratch", seed, target, 200)
        for sensor, source in sources.items():
            pretrained = train(f"flownet, pretrained on {sensor}", seed, source, 300)
            train(f"flownet, pretrained on {sensor} and tuned", seed, target, 100, "--init", pretrained, *gently)
        train("eventhpe-guided, from scratch", seed, target, 80, "--flownet", flownet)
        train("eventhpe-guided, pretrained and tuned", seed, target, 80, "--init", eventhpe, *gently)
    for name, values in sorted(errors.items()):
        report(name, f"mean {statistics.mean(values):.4g}", " ".join(f"{value:.4g}" for value in values))


if __name__ == "__main__":
    typer.run(main)
