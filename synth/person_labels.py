"""Each person's labels in one view: joints, landmarks, whether they are seen, and a box."""

import numpy as np

from synth_core.joints import JOINT, PARENTS
from synth_motions.body import Body, Poses, poses_to_smpl
from synth_motions.landmarks import landmarks_or_nan, posed_landmarks
from synth_renderers.cameras import Views
from synth_renderers.kernels.labels import Sought
from synth_renderers.labels import Labels
from synth_renderers.scene import Person

Fields = dict[str, np.ndarray]

_JOINTS = len(PARENTS)
VISIBILITY_COLUMNS = {"joints_visible": slice(_JOINTS), "landmarks_visible": slice(_JOINTS, None)}  # of a `Sought`
_TORSO = [JOINT[n] for n in JOINT if n.endswith(("pelvis", "hip", "collar", "neck")) or n.startswith("spine")]
_SKIN_DEPTH_M = 0.03  # What is this little in front of a landmark is the skin around it.


def _own_parts() -> np.ndarray:
    """(24,): a bit for each value of `parts` that counts as a joint's own skin."""
    own = np.eye(_JOINTS, dtype=bool)
    own[np.arange(1, _JOINTS), PARENTS[1:]] = own[PARENTS[1:], np.arange(1, _JOINTS)] = True
    own[np.ix_(_TORSO, _TORSO)] = True
    return own @ (2 << np.arange(_JOINTS))


_OWN_PARTS = _own_parts()


def _points(body: Body, poses: Poses, views: Views) -> tuple[np.ndarray, np.ndarray]:
    """The joints and then the landmarks, in the camera's frame and in pixels."""
    points = views.to_camera(np.concatenate([poses.joints, posed_landmarks(body, poses)], axis=1))
    return points, views.to_pixels(points)


def _point_fields(points: np.ndarray, pixels: np.ndarray) -> Fields:
    points, pixels = points.astype(np.float32), pixels.astype(np.float32)
    joints = {"joints3d": points[:, :_JOINTS], "joints2d": pixels[:, :_JOINTS]}
    return joints | {"landmarks3d": points[:, _JOINTS:], "landmarks2d": pixels[:, _JOINTS:]}


def _sought(number: int, body: Body, views: Views, points: np.ndarray, pixels: np.ndarray) -> Sought:
    """A joint is seen if its pixel shows its own skin. A landmark is also seen if nothing is in front of it there."""
    inside, landmarks = views.in_image(points, pixels), landmarks_or_nan(body.model)
    # The back of the head is the face's own skin too, and hides it.
    own_parts = np.concatenate([_OWN_PARTS, _OWN_PARTS[landmarks.joints] * ~landmarks.on_face])
    depths_m = points[..., 2]
    pixel_m = depths_m / views.K[:, :1, 0]
    is_landmark = np.arange(len(own_parts)) >= _JOINTS
    return Sought(
        pixels=np.where(inside[..., None], np.round(pixels), 0).astype(np.int32),
        instance=number + 1,
        own_parts=(own_parts * inside).astype(np.int32),
        least_depths_m=np.where(inside & is_landmark, depths_m - _SKIN_DEPTH_M - pixel_m, np.inf),
    )


def pose_labels(number: int, person: Person, poses: Poses, views: Views) -> tuple[Fields, Sought]:
    """A person's fields that need no drawing, and what a drawing must show for each of their points to be seen."""
    points, pixels = _points(person.body, poses, views)
    pose, transl = poses_to_smpl(person.body, poses)
    fields = {"pose": pose, "transl": transl} | _point_fields(points, pixels)
    return fields, _sought(number, person.body, views, points, pixels)


def frame_labels(labels: Labels, people: list[Person]) -> list[Fields]:
    """Each person's fields that have a value in every frame of `labels`."""
    labelled = []
    for number, (person, poses, box) in enumerate(zip(people, labels.poses.people, labels.person_boxes())):
        fields, sought = pose_labels(number, person, poses, labels.views)
        seen = labels.sees(sought)
        visibility = {name: seen[:, columns] for name, columns in VISIBILITY_COLUMNS.items()}
        labelled.append(fields | visibility | {"person_box": box})
    return labelled


def dense_labels(person: Person, views: Views, t_s: np.ndarray) -> Fields:
    """A person's joints and landmarks at moments that have no images."""
    fields = _point_fields(*_points(person.body, person.poses(t_s), views))
    return {f"dense_{name}": values for name, values in fields.items()}
