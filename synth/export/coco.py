"""COCO's keypoint format: `annotations/person_keypoints_<split>.json` beside `images/<split>`."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from synth.clip_makers import Job
from synth.export.pose_images import SPLIT_NAMES, Person, PoseImage, PoseImageWriter
from synth.release import __version__
from synth_core.clip import Clip
from synth_core.files import written_atomically

_PERSON_CATEGORY = 1
_DECIMALS = 2
_MASK_SHARE_OF_BOX = 0.53  # the usual stand-in for a person's area, where there is no mask


def _annotation(person: Person) -> dict[str, Any]:
    """As in COCO itself, a box counts from the image's corner, and a keypoint from the first pixel's centre."""
    corner, extent = person.box[:2], person.box[2:] - person.box[:2]
    keypoints: list[float] = []
    for (x, y), visibility in zip(person.joints2d.round(_DECIMALS).tolist(), person.visibility.tolist()):
        keypoints += [x, y, visibility] if visibility else [0, 0, 0]
    return {
        "category_id": _PERSON_CATEGORY,
        "iscrowd": 0,
        "bbox": np.concatenate([corner, extent]).round(_DECIMALS).tolist(),
        "area": person.seen_px or _MASK_SHARE_OF_BOX * float(extent.prod()),
        "keypoints": keypoints,
        "num_keypoints": int(np.count_nonzero(person.visibility)),
        "person": person.index,
    }


class CocoWriter(PoseImageWriter):
    """One annotation file for each split, written once all images are."""

    def write_clip(self, out: Path, job: Job, clip: Clip) -> list[PoseImage]:
        """Write one clip's images, and return who is in each."""
        return self.write_images(out, job, clip)

    def finish(self, out: Path, results: dict[Job, list[PoseImage]]) -> None:
        """Write each split's annotation file."""
        for split, split_name in SPLIT_NAMES.items():
            images_by_clip = {index: images for (its_split, index), images in results.items() if its_split == split}
            with written_atomically(out / "annotations" / f"person_keypoints_{split_name}.json") as partial:
                partial.write_text(json.dumps(self._contents(images_by_clip), allow_nan=False))

    def _contents(self, images_by_clip: dict[int, list[PoseImage]]) -> dict[str, Any]:
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for clip_index, clip_images in images_by_clip.items():
            for image in clip_images:
                image_id = len(images) + 1  # Ids start at 1, as COCOeval takes 0 for no match.
                described = {name: getattr(image, name) for name in ("file_name", "width", "height", "t_us")}
                images.append({"id": image_id, "clip": clip_index, **described})
                for person in image.people:
                    annotations.append({"id": len(annotations) + 1, "image_id": image_id, **_annotation(person)})
        category = {
            "id": _PERSON_CATEGORY,
            "name": "person",
            "supercategory": "person",
            "keypoints": list(self.skeleton.names),
            "skeleton": (np.asarray(self.skeleton.bones) + 1).tolist(),  # COCO counts keypoints from 1 here.
        }
        info = {"description": f"Made by synth {__version__}"}
        return {"info": info, "licenses": [], "categories": [category], "images": images, "annotations": annotations}
