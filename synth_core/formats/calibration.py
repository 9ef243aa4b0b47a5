"""Camera calibration files: Kalibr's camchain, ROS's camera_info, and OpenCV's YAML, XML or JSON."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from synth_core.errors import SynthError

CameraKeys = dict[str, Any]

_MOST_BYTES = 16 << 20  # OpenCV's sample also stores every corner that it found.
_MOST_NUMBERS = 16
_MODEL_OF_NAME = {
    **dict.fromkeys(("radtan", "radial-tangential", "plumb_bob", "rational_polynomial", "none"), "radtan"),
    **dict.fromkeys(("equidistant", "equi", "fisheye"), "equidistant"),
}
# What OpenCV's samples and tutorials call the same things, in lower case and without underscores.
_MATRIX_NAMES = ("cameramatrix", "k", "m", "mtx")
_COEFFICIENT_NAMES = ("distortioncoefficients", "distcoeffs", "distcoeff", "d", "dist")


def _opencv_value(node: cv2.FileNode) -> Any:
    if node.isMap():
        return {name: _opencv_value(node.getNode(name)) for name in node.keys()}  # noqa: SIM118  It is not a dict.
    if node.isSeq():
        return [_opencv_value(node.at(place)) for place in range(min(node.size(), _MOST_NUMBERS + 1))]
    return node.string() if node.isString() else node.real()


def _parse(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"it is over {_MOST_BYTES >> 20} MB")
    text = path.read_text("utf-8-sig")
    if "opencv-matrix" in text or text.startswith("%YAML:"):  # OpenCV's YAML is a dialect of its own.
        storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        contents = _opencv_value(storage.root())
    else:
        contents = yaml.safe_load(text)
    if not isinstance(contents, dict):
        raise ValueError("it has no named values")
    return contents


def _numbers(value: Any, name: str, counts: tuple[int, ...]) -> list[float]:
    """A list, a list of rows, or a matrix with its `data`, as a flat list."""
    value = value.get("data") if isinstance(value, dict) else value
    rows = value[: _MOST_NUMBERS + 1] if isinstance(value, list) else []
    numbers = [float(number) for row in rows for number in (row if isinstance(row, list) else [row])]
    if len(numbers) not in counts:
        raise ValueError(f"{name} needs {' or '.join(map(str, counts))} numbers, and has {len(numbers)}")
    return numbers


def _distortion(model_name: Any, coefficients: Any) -> CameraKeys:
    if str(model_name) not in _MODEL_OF_NAME:
        raise ValueError(f"its distortion model is {model_name}, and only radtan and equidistant are known")
    numbers = _numbers(coefficients, "the distortion", (0, 4, 5, 8, 12, 14)) or [0.0] * 4
    if any(numbers[5:]):
        raise ValueError("it has distortion beyond k1, k2, p1, p2 and k3. Calibrate without the rational model")
    return {"model": _MODEL_OF_NAME[model_name], "distortion_coeffs": numbers[:5]}


def _kalibr_cameras(contents: dict[str, Any]) -> list[CameraKeys]:
    cameras: list[CameraKeys] = []
    T_camera_first = np.eye(4)
    while (entry := contents.get(f"cam{len(cameras)}")) is not None:
        if entry.get("camera_model", "pinhole") != "pinhole":
            raise ValueError(f"its camera_model is {entry['camera_model']}, and only pinhole is known")
        width, height = _numbers(entry["resolution"], "resolution", (2,))
        camera = {"width": width, "height": height, "intrinsics": _numbers(entry["intrinsics"], "intrinsics", (4,))}
        if cameras:  # Each camera is given from the one before it.
            T_camera_first = np.reshape(_numbers(entry["T_cn_cnm1"], "T_cn_cnm1", (16,)), (4, 4)) @ T_camera_first
            camera["T_camera_first"] = T_camera_first.tolist()
        cameras.append(camera | _distortion(entry["distortion_model"], entry.get("distortion_coeffs")))
    return cameras


def _by_plain_name(values: dict[str, Any]) -> dict[str, Any]:
    return {str(name).lower().replace("_", ""): value for name, value in values.items()}


def _opencv_camera(values: dict[str, Any], number: str = "") -> CameraKeys | None:
    """The camera whose names end in `number`, if there is one."""
    matrix, coefficients = (
        next((values[name + number] for name in names if name + number in values), None)
        for names in (_MATRIX_NAMES, _COEFFICIENT_NAMES)
    )
    if matrix is None:
        return None
    if coefficients is None:
        raise ValueError("it has a camera matrix, and no distortion_coefficients")
    fx, skew, cx, zero, fy, cy, *last_row = _numbers(matrix, "the camera matrix", (9,))
    if abs(skew) > 1e-4 * abs(fx) or [zero, *last_row] != [0, 0, 0, 1]:
        raise ValueError("the camera matrix must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")
    is_fisheye = values.get("fisheyemodel") or values.get("usefisheyemodel")
    model_name = values.get("distortionmodel", "equidistant" if is_fisheye else None)
    camera = {"intrinsics": [fx, fy, cx, cy]} | _distortion(model_name or "radtan", coefficients)
    if model_name is None:
        del camera["model"]  # The file does not say, so the config may.
    return camera | {side: values[f"image{side}"] for side in ("width", "height") if f"image{side}" in values}


def _opencv_cameras(contents: dict[str, Any]) -> list[CameraKeys]:
    """One camera; or a pair, as M1, D1, M2 and D2 or in a section each, with the R and T of `stereoCalibrate`."""
    values = _by_plain_name(contents)
    sections = [values | _by_plain_name(section) for section in values.values() if isinstance(section, dict)]
    cameras = list(filter(None, (_opencv_camera(values, number) for number in ("", "1", "2"))))
    cameras = cameras or list(filter(None, map(_opencv_camera, sections)))
    if not cameras:
        raise ValueError("it has neither Kalibr's cam0 nor OpenCV's camera_matrix")
    if len(cameras) == 2 and "r" in values and "t" in values:
        T_camera_first = np.eye(4)
        T_camera_first[:3, :3] = np.reshape(_numbers(values["r"], "R", (9,)), (3, 3))
        T_camera_first[:3, 3] = _numbers(values["t"], "T", (3,))
        cameras[1]["T_camera_first"] = T_camera_first.tolist()
    return cameras


def read_calibration(path: Path) -> list[CameraKeys]:
    """Each camera in a file, as those keys of `camera.others` that the file gives."""
    try:
        contents = _parse(path)
        return _kalibr_cameras(contents) or _opencv_cameras(contents)
    except KeyError as error:
        raise SynthError(f"Cannot read the calibration in {path}: a camera has no {error}.") from None
    except (cv2.error, SystemError):
        raise SynthError(f"Cannot read the calibration in {path}: OpenCV finds it damaged.") from None
    except (OSError, ValueError, TypeError, AttributeError, RecursionError, yaml.YAMLError) as error:
        raise SynthError(f"Cannot read the calibration in {path}: {error}.") from None
