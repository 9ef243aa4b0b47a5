"""Each person's labels in one view: joints, landmarks, whether they are seen, and a box."""

import numpy as np

from synth_core.joints import JOINT, PARENTS
from synth_motions.body import Body, Poses, poses_to_smpl
from synth_motions.landmarks import landmarks_or_nan, posed_landmarks
from synth_renderers.cameras import Views
from synth_renderers.labels import Labels
from synth_renderers.scene import Person

Fields = dict[str, np.ndarray]

_JOINTS = len(PARENTS)
_TORSO = [JOINT[n] for n in JOINT if n.endswith(("pelvis", "hip", "collar", "neck")) or n.startswith("spine")]
_SKIN_DEPTH_M = 0.03  # What is this little in front of a landmark is the skin around it.


def _own_parts() -> np.ndarray:
    """(24, 25): the values of `parts` that count as a joint's own skin."""
    own = np.eye(_JOINTS, dtype=bool)
    own[np.arange(1, _JOINTS), PARENTS[1:]] = own[PARENTS[1:], np.arange(1, _JOINTS)] = True
    own[np.ix_(_TORSO, _TORSO)] = True
    return np.pad(own, ((0, 0), (1, 0)))


_OWN_PARTS = _own_parts()


def _points(body: Body, poses: Poses, views: Views) -> tuple[np.ndarray, np.ndarray]:
    """The joints and then the landmarks, in the camera's frame and in pixels."""
    points = views.to_camera(np.concatenate([poses.joints, posed_landmarks(body, poses)], axis=1))
    return points, views.to_pixels(points)


def _point_fields(points: np.ndarray, pixels: np.ndarray) -> Fields:
    points, pixels = points.astype(np.float32), pixels.astype(np.float32)
    joints = {"joints3d": points[:, :_JOINTS], "joints2d": pixels[:, :_JOINTS]}
    return joints | {"landmarks3d": points[:, _JOINTS:], "landmarks2d": pixels[:, _JOINTS:]}


def _visible(labels: Labels, number: int, body: Body, points: np.ndarray, pixels: np.ndarray) -> Fields:
    """A joint is seen if its pixel shows its own skin. A landmark is also seen if nothing is in front of it there."""
    inside, landmarks = labels.views.in_image(points, pixels), landmarks_or_nan(body.model)
    shown = labels.probe(np.where(inside[..., None], np.round(pixels), 0).astype(int))
    joint_of_point = np.concatenate([np.arange(_JOINTS), landmarks.joints])
    own_skin = (shown.instances == number + 1) & _OWN_PARTS[joint_of_point, shown.parts]
    depths_m = points[..., 2]
    pixel_m = depths_m / labels.views.K[:, :1, 0]
    unhidden = shown.depth_m > depths_m - _SKIN_DEPTH_M - pixel_m
    # The back of the head is the face's own skin too, and hides it.
    landmarks_seen = unhidden[:, _JOINTS:] | (own_skin[:, _JOINTS:] & ~landmarks.on_face)
    return {
        "joints_visible": (inside & own_skin)[:, :_JOINTS].astype(np.uint8),
        "landmarks_visible": (inside[:, _JOINTS:] & landmarks_seen).astype(np.uint8),
    }


def frame_labels(labels: Labels, people: list[Person]) -> list[Fields]:
    """Each person's fields that have a value in every frame of `labels`."""
    labelled = []
    for number, (person, poses, box) in enumerate(zip(people, labels.poses.people, labels.person_boxes())):
        points, pixels = _points(person.body, poses, labels.views)
        pose, transl = poses_to_smpl(person.body, poses)
        fields = {"pose": pose, "transl": transl, "person_box": box} | _point_fields(points, pixels)
        labelled.append(fields | _visible(labels, number, person.body, points, pixels))
    return labelled


def dense_labels(person: Person, views: Views, t_s: np.ndarray) -> Fields:
    """A person's joints and landmarks at moments that have no images."""
    fields = _point_fields(*_points(person.body, person.poses(t_s), views))
    return {f"dense_{name}": values for name, values in fields.items()}
