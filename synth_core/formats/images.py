"""Reading users' images."""

from pathlib import Path

import cv2
import numpy as np
from natsort import natsorted, ns

from synth_core.errors import SynthError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pfm", ".hdr")


def list_images(folder: Path, recursive: bool = False) -> list[Path]:
    """A folder's images, in natural order: frame2 comes before frame10."""
    paths = folder.rglob("*") if recursive else folder.glob("*")
    images = [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")]
    if not images:
        raise SynthError(f"{folder} is not a folder with images ({', '.join(IMAGE_SUFFIXES)}).")
    return natsorted(images, key=str, alg=ns.IGNORECASE)


def _why_undecoded(path: str | Path, data: np.ndarray) -> str:
    if not len(data):
        return "is empty"
    if cv2.haveImageReader(str(path)):
        return f"begins as an image, but is damaged or cut off within its {len(data):,} bytes"
    return f"is not an image that OpenCV reads: it begins with {data[:16].tobytes()!r}"


def read_image(path: str | Path, flags: int) -> np.ndarray:
    """Decode an image with OpenCV's `IMREAD_` flags. Raises if it is missing or damaged."""
    if not Path(path).is_file():
        raise SynthError(f"{path} is missing.")
    data = np.fromfile(path, np.uint8)
    image = cv2.imdecode(data, flags) if len(data) else None
    if image is None:
        raise SynthError(f"{path} {_why_undecoded(path, data)}. Replace or remove it.")
    return image


def read_gray_image(path: str | Path) -> np.ndarray:
    """(H, W), in the file's own type: 8-bit, 16-bit or float."""
    image = read_image(path, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
