"""Writing videos."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from synth_core.drawing.signature import SIGNATURE
from synth_core.files import written_atomically


def write_video(path: Path, frames: Iterable[np.ndarray], fps: float) -> None:
    """Write RGB uint8 frames of one size, as H.264."""
    with written_atomically(path) as partial, av.open(str(partial), "w") as container:
        container.metadata["comment"] = SIGNATURE
        rate = Fraction(fps).limit_denominator(1001)  # as in NTSC's 30000/1001
        stream = container.add_stream("h264", rate, {"crf": "20", "preset": "veryfast"})
        for number, frame in enumerate(frames):
            frame = np.pad(frame, [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)])  # H.264 wants even sides.
            if number == 0:
                stream.codec_context.height, stream.codec_context.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
