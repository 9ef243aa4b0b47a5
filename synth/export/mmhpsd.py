"""Clips in MMHPSD's layout, each as a recording of its own.

The loader of EventHPE's authors has one camera built in, so every image is resampled to that camera. It drops a clip
that has no HMR file at its start or no flow file at its end, so both are written: true poses and true flow.
"""

import functools
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from synth.clip_geometry import scene_of_clip
from synth.generation import Job
from synth_core.backend import CPU
from synth_core.clip import Clip
from synth_core.errors import SynthError
from synth_core.files import written_atomically
from synth_core.formats import mmhpsd_layout as layout
from synth_core.portable_pickle import portable_pickle
from synth_core.projection import Lens
from synth_emulators.representations import binary_bins
from synth_motions.body import BodyModel
from synth_motions.body_files import load_body_model
from synth_renderers.labels import Labels
from synth_renderers.stage import Stage

_SUBJECTS = {
    "train": [f"subject{n:02d}" for n in range(1, 16) if f"subject{n:02d}" not in layout.TEST_SUBJECTS],
    "test": layout.TEST_SUBJECTS,
}
_FLOW_SKIP, _HMR_FEATURES = 2, 2048


def _save(path: Path, value: Any) -> None:
    with written_atomically(path) as partial:
        if path.suffix == ".pkl":
            partial.write_bytes(zlib.compress(portable_pickle(value), 1))  # `joblib.load` reads this.
        else:
            partial.write_bytes(cv2.imencode(path.suffix, value)[1].tobytes())


def recording_name(split: str, index: int) -> str:
    """The name of a clip's recording, whose subject puts it on the same side of MMHPSD's split."""
    subjects = _SUBJECTS[split]
    return f"{subjects[index % len(subjects)]}_group1_time{index:06d}"


def _write(model: BodyModel, out: Path, job: Job, clip: Clip) -> bool:
    """Whether the person reaches out of the image."""
    name, frames = recording_name(*job), np.arange(len(clip.t_us))
    scene = scene_of_clip(clip, model)
    camera = replace(scene.cameras[0], width=layout.SIDE_PX, height=layout.SIDE_PX, lens=Lens(layout.K), zoom=None)
    labels = Labels(Stage(scene, camera, CPU), clip.t_us / 1e6)
    body, views, T_camera_world = scene.people[0].body, labels.views, labels.views.T_camera_world
    flows = labels.flow(np.stack([frames, np.minimum(frames + _FLOW_SKIP, frames[-1])], 1))[0]
    bins = binary_bins(clip.events, clip.t_us, (clip.height, clip.width), layout.BINS)
    pose = clip.pose.copy()
    pose[:, 0] = (Rotation.from_matrix(T_camera_world[:, :3, :3]) * Rotation.from_rotvec(pose[:, 0])).as_rotvec()
    transl = (clip.joints3d[:, 0] - body.joints[0]).astype(np.float32)
    joints2d = np.dstack([views.to_pixels(clip.joints3d), clip.joints3d[..., 2]]).astype(np.float32)
    active_cells = []
    for frame in range(len(frames)):
        maps = clip.lens(frame).source_pixels(layout.K, layout.SIDE_PX), None
        _save(layout.gray_path(out, name, frame), cv2.remap(clip.gray[frame], *maps, cv2.INTER_LINEAR))
        if frame < len(bins):
            image = cv2.remap(np.dstack(bins[frame]), *maps, cv2.INTER_NEAREST)
            _save(layout.events_path(out, name, frame), image)
            active_cells.append(int(np.count_nonzero(image)))
        theta, own_transl = pose[frame].reshape(1, -1), transl[frame][None]
        _save(
            layout.pose_path(out, name, frame),
            [clip.betas[None], theta, own_transl, clip.joints3d[frame], joints2d[frame]],
        )
        flow = np.round(100 * flows[frame].transpose(2, 0, 1)).clip(-32767, 32767).astype(np.int16)
        _save(out / "pred_flow_events_256" / name / f"flow{frame:04d}.pkl", flow)
        hmr = [
            None,
            None,
            np.r_[np.zeros(3, np.float32), theta[0], clip.betas],
            own_transl,
            np.zeros(_HMR_FEATURES, np.float32),
        ]
        _save(out / "hmr_results" / name / f"fullpic{frame:04d}_hmr.pkl", hmr)
    _save(out / "events_256" / name / f"{name}_info.pkl", [frames[:-1].tolist(), active_cells])
    _save(out / "pose_events" / name / "pose_info.pkl", frames.tolist())  # Last, as it is what loaders look for.
    return not views.in_image(clip.joints3d).all()


def make_writer(clip_config: dict[str, Any], model: BodyModel) -> Callable[[Path, Job, Clip], bool]:
    """The function that writes one clip. Raises for a dataset that the authors' code would drop or misread."""
    if model.digest == load_body_model().digest:
        raise SynthError(
            "This dataset has the open body, and EventHPE's code would take its betas for SMPL's, which gives other "
            "bodies and joints. Make it with the SMPL file that their code loads: "
            "synth generate --preset mmhpsd --body-model basicModel_m_lbs_10_207_0_v1.0.0.pkl. "
            "`synth train eventhpe` takes this dataset as it is."
        )
    if clip_config["frames"] <= layout.INTERVALS:
        raise SynthError(
            f"EventHPE's loader needs {layout.INTERVALS + 1} frames a clip, and these have {clip_config['frames']}."
        )
    return functools.partial(_write, model)
