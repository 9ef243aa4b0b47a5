"""`synth predict`: making sense of the user's input and options."""

import itertools
import logging
import math
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from synth_core.color import linear_to_srgb
from synth_core.drawing.signature import refuse_to_replace_foreign
from synth_core.errors import SynthError
from synth_core.files import refuse_to_replace
from synth_core.formats.clip_files import read_clip
from synth_core.formats.events import open_stream
from synth_core.formats.recorded_frames import is_clip, recorded_frames
from synth_motions.body import SHAPE_COMPONENTS, BodyModel
from synth_motions.body_files import OPEN_BODY_NAME, load_body_model
from synth_training.events import tracking
from synth_training.events.body_layer import POSE_FIELDS, pose_labels
from synth_training.events.inputs import View
from synth_training.events.shape_task import ShapeTask
from synth_training.events.start_task import StartTask
from synth_training.geometry import Lens
from synth_training.runs import load_run
from synth_training.silhouette import prediction
from synth_training.silhouette.masks import read_masks
from synth_training.silhouette.task import SilhouetteTask
from synth_training.task import Batch
from synth_training.trainer import torch_device

log = logging.getLogger("synth")

_ASSUMED_FOV_DEG = 40.0


@dataclass(frozen=True)
class Request:
    run: Path
    source: Path
    out: Path
    camera: str | None
    fov_deg: float | None
    distortion: str | None
    start: Path | None
    crop: str | None
    size: str | None
    body_model: Path | None
    device: str
    overwrite: bool


def _numbers(option: str, text: str, form: str, counts: tuple[int, ...]) -> np.ndarray:
    try:
        numbers = np.array(text.replace(",", " ").split(), float)
    except ValueError:
        numbers = np.empty(0)
    if len(numbers) not in counts or not np.isfinite(numbers).all():
        raise SynthError(f"{option} takes the numbers {form}, and got {text!r}.")
    return numbers


def _lens(request: Request, size: tuple[int, ...], fov_deg: float | None) -> Lens:
    distortion = _numbers("--distortion", request.distortion or "0,0,0,0", "K1,K2,P1,P2 and perhaps K3", (4, 5))
    if request.camera:
        fx, fy, cx, cy = _numbers("--camera", request.camera, "FX,FY,CX,CY", (4,))
        if min(fx, fy) < 1 or not (0 <= cx <= size[1] and 0 <= cy <= size[0]):
            raise SynthError(
                f"--camera is in pixels, with CX,CY inside the image of {size[1]}x{size[0]}, and got {request.camera}."
            )
    elif fov_deg:
        fx = fy = max(size) / 2 / math.tan(math.radians(fov_deg) / 2)
        cx, cy = (size[1] - 1) / 2, (size[0] - 1) / 2
    elif is_clip(request.source):
        clip = read_clip(request.source, ["K", "distortion"])
        return Lens(clip.K[0].astype(float), clip.distortion[0].astype(float))
    else:
        raise SynthError(
            "The camera's intrinsics are needed. Give --camera FX,FY,CX,CY in pixels, or --fov in degrees."
        )
    return Lens(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), distortion)


def _outputs(request: Request, values_name: str) -> tuple[Path, Path]:
    paths = request.out / values_name, request.out / "overlay.mp4"
    refuse_to_replace_foreign(paths[1:])
    for path in paths:
        refuse_to_replace(path, request.overwrite)
    return paths


def _predict_silhouettes(request: Request, task: SilhouetteTask) -> tuple[Path, Path]:
    if request.start or request.crop or request.size:
        raise SynthError("--start, --crop and --size go with a run of `eventhpe`.")
    paths, masks = _outputs(request, "poses.csv"), read_masks(request.source)
    first = next(masks)
    if not request.camera and not request.fov_deg:
        log.warning(
            "Assuming a field of view of %g degrees. The camera's distance depends on it: give --fov or --camera.",
            _ASSUMED_FOV_DEG,
        )
    prediction.predict(
        task,
        itertools.chain([first], masks),
        _lens(request, first[0].shape, request.fov_deg or _ASSUMED_FOV_DEG),
        *paths,
    )
    return paths


def _read_start(path: Path, body: BodyModel) -> Batch:
    """The first pose in a `.npz` of `betas`, `pose` and `transl`, in the camera's frame."""
    try:
        with np.load(path, allow_pickle=False) as saved:
            split_pose = ("global_orient", "body_pose") if "pose" not in saved and "body_pose" in saved else ("pose",)
            pose = np.hstack(
                [
                    np.atleast_2d(saved[key]).reshape(-1, {"pose": 72, "body_pose": 69}.get(key, 3))[0]
                    for key in split_pose
                ]
            )
            betas, transl = (
                saved["betas"].ravel()[:SHAPE_COMPONENTS].reshape(SHAPE_COMPONENTS),
                saved["transl"].reshape(-1, 3)[0],
            )
            digest = str(saved.get("body_model_sha256", ""))
    except (OSError, KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise SynthError(
            f"{path} must be a start-pose run, or a .npz with betas (10), pose (72) and transl (3): {error}"
        ) from None
    if digest not in ("", body.digest) or (not digest and betas.any() and body.name == OPEN_BODY_NAME):
        raise SynthError(
            f"The betas in {path} are not known to be those of {body.name}. Give their SMPL file as --body-model, "
            f"or set them to zero. If they are this model's, store body_model_sha256={body.digest!r} beside them."
        )
    pelvis = transl + body.shaped(betas).joints[0]
    if not np.isfinite([*pose, *pelvis]).all() or not 0.2 < pelvis[2] < 100:
        raise SynthError(
            f"{path} must be finite and in the camera's frame, in metres with z forwards. Its pelvis is at {pelvis}."
        )
    arrays = {"betas": betas, "rotations": Rotation.from_rotvec(pose.reshape(24, 3)).as_matrix(), "pelvis": pelvis}
    return {name: torch.tensor(array, dtype=torch.float32) for name, array in arrays.items()}


def _start_finder(
    request: Request, body: BodyModel, view_at: Callable[[int], View]
) -> Callable[[np.ndarray, tuple[int, int]], Batch]:
    if request.start is None:
        raise SynthError(
            "EventHPE needs the first pose. Give --start, with a run of `start-pose` or a .npz of SMPL parameters."
        )
    if request.start.suffix.lower() == ".npz":
        given = _read_start(request.start, body)
        return lambda events, span_us: given
    if is_clip(request.start):
        labels = pose_labels(clip := read_clip(request.start, POSE_FIELDS), slice(1))
        if clip.params.get("body_model", body.digest) != body.digest:
            raise SynthError(
                f"{request.start} was made with another body model than {body.name}. Give it as --body-model."
            )
        return lambda events, span_us: labels | {name: labels[name][0] for name in ("rotations", "pelvis")}
    run = load_run(request.start, "start-pose")
    run.use_body(body)
    task, view = run.task, view_at(run.task.config.side_px)
    assert isinstance(task, StartTask)

    def find(events: np.ndarray, span_us: tuple[int, int]) -> Batch:
        if task.config.input == "events":
            images = tracking.binned(events, span_us, task.config, view)
        elif frame := next(recorded_frames(request.source), None):
            images = view.gray(np.round(255 * linear_to_srgb(frame.radiance)).astype(np.uint8)[None])[:, None]
        else:
            raise SynthError(
                f"{request.start} reads gray frames, and {request.source} has none. Train it with model.input=events."
            )
        return task.first_pose(images, view.K(view.source_K)[None])

    return find


def _predict_events(request: Request, task: ShapeTask, body: BodyModel) -> tuple[Path, Path]:
    paths, stream = _outputs(request, "poses.npz"), open_stream(request.source)
    width, height = (
        _numbers("--size", request.size, "W,H", (2,)).astype(int).tolist()
        if request.size
        else (stream.width, stream.height)
    )
    if min(width, height) < 1:
        raise SynthError(f"{request.source} does not say how large its sensor is. Give --size W,H.")
    left, top, across, down = (
        _numbers("--crop", request.crop or f"0,0,{width},{height}", "X,Y,W,H", (4,)).astype(int).tolist()
    )
    if min(left, top, across - 1, down - 1) < 0 or left + across > width or top + down > height:
        raise SynthError(f"--crop must lie within the sensor of {width}x{height}, and got {request.crop}.")
    lens = _lens(request, (height, width), request.fov_deg)

    def view_at(side_px: int) -> View:
        return View((height, width), side_px, *lens, (left, top, across, down))

    find_start, blocks = _start_finder(request, body, view_at), filter(len, stream.blocks)
    if (first := next(blocks, None)) is None:
        raise SynthError(f"{request.source} holds no events.")
    start_us = 0 if is_clip(request.source) else int(first["t"].min())
    tracking.track(
        task, body, itertools.chain([first], blocks), start_us, view_at(task.config.side_px), find_start, paths
    )
    return paths


def predict(request: Request) -> tuple[Path, Path]:
    run = load_run(request.run)
    task = run.task.to(torch_device(request.device))
    if isinstance(task, SilhouetteTask):
        return _predict_silhouettes(request, task)
    if not isinstance(task, ShapeTask):
        raise SynthError(
            f"`predict` takes a run of `silhouette` or `eventhpe`, and {request.run} is one of `{task.name}`."
        )
    run.use_body(body := load_body_model(request.body_model))
    return _predict_events(request, task, body)
