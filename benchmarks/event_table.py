"""EventHPE's table 2 on our data: `python -m benchmarks.event_table OUT`. It trains what is missing, and resumes."""

import json
import statistics
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

import synth
from benchmarks.measure import Keys
from synth_core.files import written_atomically
from synth_training.curves import read_curves
from synth_training.models.flownet.cache import cache_of

# The preset at the small networks' 96x96, so that no pixel is drawn that they would not see.
_DATA = {"preset": "mmhpsd", "n": 3000, "n_test": 300, "clip.width": 96, "clip.height": 96, "clip.blank_columns": 18}
_ALL_RUNS = {"train.validation_clips": 150, "train.cache_gb": 3}
_FLOWNET = {"train.steps": 2500, "train.validation_clips": 48}
_SHAPENET = {"model.steps": 8, "model.step_intervals": 2}  # the authors' test protocol
_METRICS = {"mpjpe_mm": "MPJPE", "pa_mpjpe_mm": "PA-MPJPE", "pel_mpjpe_mm": "PEL-MPJPE", "pckh_percent": "PCKh"}
_METRICS |= {"pve_mm": "PVE"}


class Run(NamedTuple):
    """One model to train for each seed."""

    model: str
    keys: Keys
    takes_flow: bool = True


_RUNS = {
    "gray": Run("start-pose", {"model.input": "gray", "train.epochs": 16}, takes_flow=False),
    "eventhpe": Run("eventhpe", _SHAPENET),
    "guided": Run("eventhpe-guided", _SHAPENET | {"train.epochs": 10}),
    "no-flow": Run("eventhpe", _SHAPENET | {"model.flow": "none"}, takes_flow=False),
    "no-flow-loss": Run("eventhpe", _SHAPENET | {"model.coherence_weight": 0}),
    "no-geodesic": Run("eventhpe", _SHAPENET | {"model.pose_loss": "euclidean"}),
    "no-joints": Run("eventhpe", _SHAPENET | {"model.joints3d_weight": 0, "model.joints2d_weight": 0}),
    "true-flow": Run("eventhpe", _SHAPENET | {"model.flow": "oracle"}),
    "dhp19": Run("dhp19", {"train.epochs": 8}, takes_flow=False),
    "dhp19-flow": Run("dhp19", {"train.epochs": 8}),
}
_UNTRAINED = ("eventcap", "event-pose")
# Each row's title, its input, the evaluation that it comes from, and which of that one's scores it is.
_ROWS = [
    ("holding the start pose", "", "eventhpe", "baseline"),
    ("`start-pose`, in HMR's place", "G", "gray", "model"),
    ("the same at every fourth frame, interpolated", "G", "eventcap", "baseline"),
    ("EventCap, before its refinement", "E+G", "eventcap", "unrefined"),
    ("EventCap", "E+G", "eventcap", "model"),
    ("DHP19, given true depths", "E", "dhp19", "model"),
    ("DHP19 with flow, likewise", "E+F", "dhp19-flow", "model"),
    ("EventHPE, from `start-pose`'s estimate", "E+F", "eventhpe", "estimated_start"),
    ("EventHPE, from the true start", "E+F", "eventhpe", "model"),
    ("without flow", "E", "no-flow", "model"),
    ("without the flow loss", "E+F", "no-flow-loss", "model"),
    ("without the geodesic loss", "E+F", "no-geodesic", "model"),
    ("without the joint losses", "E+F", "no-joints", "model"),
    ("given true flow", "E+T", "eventhpe", "oracle"),
    ("trained on true flow too", "E+T", "true-flow", "oracle"),
    ("trained on it, but given FlowNet's", "E+F", "true-flow", "model"),
    ("`eventhpe-guided`, from the estimate", "E+F", "guided", "estimated_start"),
    ("`eventhpe-guided`, from the true start", "E+F", "guided", "model"),
    ("given true flow", "E+T", "guided", "oracle"),
    ("`event-pose` as bundled, with no start", "E", "event-pose", "model"),
]


def _scores_path(out: Path, name: str, seed: int) -> Path:
    return out / "scores" / ("event-pose.json" if name == "event-pose" else f"{name}-{seed}.json")


def _last_gain_percent(run: Path) -> float:
    """How much the last quarter of training lowered the best validation error. Near zero, the curve is flat."""
    curves = read_curves(run)
    key = next(name for name in curves[0] if name.startswith("validation_") and name.endswith("_mm"))
    earlier = [row for row in curves if row["step"] < 0.8 * curves[-1]["step"]]
    return 100 * (1 - min(row[key] for row in curves) / min(row[key] for row in earlier))


def _train_and_score(out: Path, name: str, seed: int) -> dict[str, Any]:
    data, gray = out / "data", out / f"gray-{seed}"
    if name in _UNTRAINED:
        return synth.evaluate(name, data, start_pose=gray if name == "eventcap" else None)
    model, keys, takes_flow = _RUNS[name]
    flownet = out / "flownet" if takes_flow else None
    settings = _ALL_RUNS | keys | {"train.seed": seed}
    run = synth.train(model, data, out / f"{name}-{seed}", settings, size="small", flownet=flownet)
    scores = synth.evaluate(run, data, start_pose=gray if name in ("eventhpe", "guided") else None)
    return scores | {"last_gain_percent": _last_gain_percent(run)}


def _with_spread(values: list[float]) -> str:
    spread = f" ± {(max(values) - min(values)) / 2:.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{spread}" if values else ""


def _print_table(out: Path, seeds: list[int]) -> None:
    lines = [["", "input", *_METRICS.values(), "seeds", "last gain, %"], ["---"] * (len(_METRICS) + 4)]
    for title, inputs, name, who in _ROWS:
        paths = {_scores_path(out, name, seed) for seed in seeds}
        runs = [json.loads(path.read_bytes()) for path in paths if path.exists()]
        columns = [_with_spread([run[who][key] for run in runs if key in run[who]]) for key in _METRICS]
        gains = [run["last_gain_percent"] for run in runs if who == "model" and name in _RUNS]
        lines.append([title, inputs, *columns, str(len(runs)), f"{max(gains):.1f}" if gains else ""])
    print("\n".join(f"| {' | '.join(line)} |" for line in lines))


def main(
    out: Path,
    motions: Annotated[str, typer.Option(metavar="cmu|PATH")] = "cmu",
    seed: Annotated[list[int] | None, typer.Option(help="Repeat it for several.  [default: 0 and 1]")] = None,
    only: Annotated[list[str] | None, typer.Option(help="Make only these runs, as to share them out.")] = None,
) -> None:
    """Print the table: each figure is the mean over the seeds, with half of their range."""
    seeds, names = seed or [0, 1], only or [*_RUNS, *_UNTRAINED]
    if unknown := set(names) - {*_RUNS, *_UNTRAINED}:
        raise typer.BadParameter(f"There is no run {min(unknown)}. Choose from {', '.join([*_RUNS, *_UNTRAINED])}.")
    if not (out / "flownet" / "done").exists():
        data = synth.generate(_DATA | {"motions": motions}, out / "data")
        (synth.train("flownet", data, out / "flownet", _ALL_RUNS | _FLOWNET, size="small") / "done").touch()
    shared_flow = cache_of(synth.load(out / "flownet").get_submodule("flownet"))  # While it is held, runs share it.
    for own_seed in seeds:
        for name in names:
            if not (path := _scores_path(out, name, own_seed)).exists():
                scores = _train_and_score(out, name, own_seed)
                with written_atomically(path) as partial:
                    partial.write_text(json.dumps(scores, indent=1))
    del shared_flow
    _print_table(out, seeds)


if __name__ == "__main__":
    typer.run(main)
