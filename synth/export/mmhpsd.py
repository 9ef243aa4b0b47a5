"""Clips in MMHPSD's layout, each as a recording of its own.

The loader of EventHPE's authors has one camera built in, so every image is resampled to that camera. It drops a clip
that has no HMR file at its start or no flow file at its end, so both are written: true poses and true flow.
"""

import logging
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from synth.clip_geometry import scene_of_clip
from synth.clip_makers import Job
from synth.dataset.manifest import may_be_empty
from synth.export.writer import Writer
from synth_core.clip import Clip
from synth_core.errors import SynthError
from synth_core.files import written_atomically
from synth_core.formats import mmhpsd_layout as layout
from synth_core.formats.clip_files import read_motion_ids
from synth_core.portable_pickle import portable_pickle
from synth_core.projection import Lens
from synth_emulators.representations import binary_bins
from synth_motions.body import BodyModel
from synth_motions.body_files import open_body_name
from synth_renderers.labels import Labels
from synth_renderers.stage import Stage

log = logging.getLogger("synth")

_SUBJECTS = {
    "train": [f"subject{n:02d}" for n in range(1, 16) if f"subject{n:02d}" not in layout.TEST_SUBJECTS],
    "test": layout.TEST_SUBJECTS,
}
_FLOW_SKIP = 2  # A flow file spans this many frames.
_FLOW_STEPS_PER_PX = 100  # Flow is stored as int16.
_LARGEST_FLOW_STEPS = np.iinfo(np.int16).max
_HMR_FEATURES = 2048


def recording_name(split: str, index: int) -> str:
    """The name of a clip's recording, whose subject puts it on the same side of MMHPSD's split."""
    subjects = _SUBJECTS[split]
    return f"{subjects[index % len(subjects)]}_group1_time{index:06d}"


def _save(path: Path, value: Any) -> None:
    """Write a pickle or an image, as the suffix says."""
    with written_atomically(path) as partial:
        if path.suffix == ".pkl":
            partial.write_bytes(zlib.compress(portable_pickle(value), 1))  # `joblib.load` reads this.
        else:
            partial.write_bytes(cv2.imencode(path.suffix, value)[1].tobytes())


def _write_images(out: Path, name: str, clip: Clip) -> None:
    """The gray frames and the events' bins, as MMHPSD's camera sees them, and how many cells of each are active."""
    bins = binary_bins(clip.events, clip.t_us, (clip.height, clip.width), layout.BINS)
    active_cells = []
    for frame, gray in enumerate(clip.gray):
        source_pixels = clip.lens(frame).source_pixels(layout.K, layout.SIDE_PX)
        _save(layout.gray_path(out, name, frame), cv2.remap(gray, source_pixels, None, cv2.INTER_LINEAR))
        if frame < len(bins):
            image = cv2.remap(np.dstack(bins[frame]), source_pixels, None, cv2.INTER_NEAREST)
            _save(layout.events_path(out, name, frame), image)
            active_cells.append(int(np.count_nonzero(image)))
    _save(out / "events_256" / name / f"{name}_info.pkl", [list(range(len(bins))), active_cells])


def _write_flows(out: Path, name: str, labels: Labels, frame_count: int) -> None:
    """True flow, where the authors keep their FlowNet's."""
    starts = np.arange(frame_count)
    ends = np.minimum(starts + _FLOW_SKIP, frame_count - 1)
    flows, _ = labels.flow(np.stack([starts, ends], axis=1))
    for frame, flow in enumerate(flows):
        steps = np.round(_FLOW_STEPS_PER_PX * flow.transpose(2, 0, 1)).clip(-_LARGEST_FLOW_STEPS, _LARGEST_FLOW_STEPS)
        _save(out / "pred_flow_events_256" / name / f"flow{frame:04d}.pkl", steps.astype(np.int16))


def _write_poses(out: Path, name: str, clip: Clip, labels: Labels, rest_pelvis: np.ndarray) -> None:
    """SMPL's parameters in the camera's frame: as the labels, and again where the authors keep HMR's estimates."""
    R_camera_world = Rotation.from_matrix(labels.views.T_camera_world[:, :3, :3])
    poses = clip.pose.copy()
    poses[:, 0] = (R_camera_world * Rotation.from_rotvec(poses[:, 0])).as_rotvec()
    translations = (clip.joints3d[:, 0] - rest_pelvis).astype(np.float32)
    pixels_and_depths = np.dstack([labels.views.to_pixels(clip.joints3d), clip.joints3d[..., 2]]).astype(np.float32)
    no_camera, no_features = np.zeros(3, np.float32), np.zeros(_HMR_FEATURES, np.float32)
    for frame in range(len(poses)):
        theta, transl = poses[frame].reshape(1, -1), translations[frame][None]
        pose_label = [clip.betas[None], theta, transl, clip.joints3d[frame], pixels_and_depths[frame]]
        _save(layout.pose_path(out, name, frame), pose_label)
        hmr_result = [None, None, np.concatenate([no_camera, theta[0], clip.betas]), transl, no_features]
        _save(out / "hmr_results" / name / f"fullpic{frame:04d}_hmr.pkl", hmr_result)


class MmhpsdWriter(Writer):
    """Refuses a dataset that the authors' code would drop or misread."""

    needed_outputs = ("events", "gray")

    def __init__(self, config: dict[str, Any], model: BodyModel) -> None:
        if may_be_empty(config):
            raise SynthError("Every recording of MMHPSD has a person, and this dataset has clips with nobody.")
        if open_body_name(model.digest):
            raise SynthError(
                "This dataset has the open body, and EventHPE's code would take its betas for SMPL's, which gives "
                "other bodies and joints. Make it with the SMPL file that their code loads: "
                "synth generate --preset mmhpsd --body-model basicModel_m_lbs_10_207_0_v1.0.0.pkl. "
                "`synth train eventhpe` takes this dataset as it is."
            )
        frames = config["clip"]["frames"]
        if frames <= layout.INTERVALS:
            raise SynthError(f"EventHPE's loader needs {layout.INTERVALS + 1} frames a clip, and these have {frames}.")
        self._model = model

    def record(self, clip_files: dict[Job, Path]) -> dict[str, Any]:
        """Each recording's motions, so that a model trained on the export is known to have seen them."""
        return {"motions": {recording_name(*job): list(read_motion_ids(path)) for job, path in clip_files.items()}}

    def write_clip(self, out: Path, job: Job, clip: Clip) -> bool:
        """Write one recording, and say whether the person reaches out of its images."""
        name, frame_count = recording_name(*job), len(clip.t_us)
        scene = scene_of_clip(clip, self._model)
        camera = replace(scene.cameras[0], width=layout.SIDE_PX, height=layout.SIDE_PX, lens=Lens(layout.K), zoom=None)
        labels = Labels(Stage(scene, camera), clip.t_us / 1e6)
        _write_images(out, name, clip)
        _write_flows(out, name, labels, frame_count)
        _write_poses(out, name, clip, labels, rest_pelvis=scene.people[0].body.joints[0])
        _save(out / "pose_events" / name / "pose_info.pkl", list(range(frame_count)))  # Last: loaders look for it.
        return not labels.views.in_image(clip.joints3d).all()

    def finish(self, out: Path, results: dict[Job, bool]) -> None:
        """Warn of people who are cut off."""
        if cut_off := sum(results.values()):
            log.warning(
                "In %d of %d clips, MMHPSD's fixed camera sees only part of the person. --preset mmhpsd fits it.",
                cut_off,
                len(results),
            )
