"""Ultralytics' YOLO pose format: a text file in `labels/<split>` for each image, and `data.yaml`."""

from pathlib import Path

import numpy as np

from synth.clip_makers import Job
from synth.export.pose_images import SPLIT_NAMES, Person, PoseImage, PoseImageWriter
from synth_core.clip import Clip
from synth_core.files import written_atomically

_PERSON_CLASS = 0

# With no `path`, Ultralytics looks beside this file, so the folder can be moved.
_DATA_YAML = """\
train: images/train
val: images/val
kpt_shape: [{count}, 3]
flip_idx: {mirrored}
names:
  {person_class}: person
kpt_names:
  {person_class}: [{names}]
"""


def _label_line(person: Person, image: PoseImage) -> str:
    """The class, the box's centre and size, then x, y and visibility of each keypoint, as shares of the image."""
    image_extent = np.array([image.width, image.height])
    top_left, bottom_right = person.box.reshape(2, 2) / image_extent
    words = [str(_PERSON_CLASS)]
    words += [f"{share:.6f}" for share in (*(top_left + bottom_right) / 2, *(bottom_right - top_left))]
    from_corner = (person.joints2d + 0.5) / image_extent
    for (x, y), visibility in zip(from_corner, person.visibility):
        words.append(f"{x:.6f} {y:.6f} {visibility}" if visibility else "0 0 0")
    return " ".join(words) + "\n"


class YoloWriter(PoseImageWriter):
    """An image with nobody in it gets an empty label file, which YOLO takes as background."""

    def write_clip(self, out: Path, job: Job, clip: Clip) -> None:
        """Write one clip's images, and a label file for each."""
        folder = out / "labels" / SPLIT_NAMES[job[0]]
        for image in self.write_images(out, job, clip):
            with written_atomically((folder / image.file_name).with_suffix(".txt")) as partial:
                partial.write_text("".join(_label_line(person, image) for person in image.people))

    def finish(self, out: Path, results: dict[Job, None]) -> None:
        """Write `data.yaml`, which describes the dataset and its skeleton."""
        text = _DATA_YAML.format(
            count=len(self.skeleton.names),
            mirrored=np.asarray(self.skeleton.mirrored).tolist(),
            person_class=_PERSON_CLASS,
            names=", ".join(self.skeleton.names),
        )
        with written_atomically(out / "data.yaml") as partial:
            partial.write_text(text)
