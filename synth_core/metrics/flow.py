"""The end-point error of predicted flow."""

import numpy as np

from synth_core.backend import Buffer, to_numpy


def flow_errors(
    predicted: Buffer, true: Buffer, fired: Buffer | None = None, body: Buffer | None = None
) -> dict[str, np.ndarray]:
    """Each clip's mean end-point error in pixels, for flow (B, T, H, W, 2) as arrays or tensors.

    With the mask `fired` (B, T, H, W), only pixels that had events count. The mask `body` adds `body_epe_px`.
    A clip with no pixel to count gets NaN.
    """
    differences = to_numpy(predicted).astype(np.float32) - to_numpy(true)
    errors_px = np.hypot(differences[..., 0], differences[..., 1])
    masks = {"epe_px": np.ones(errors_px.shape, bool) if fired is None else to_numpy(fired) > 0}
    if body is not None:
        masks["body_epe_px"] = masks["epe_px"] & (to_numpy(body) > 0)
    with np.errstate(invalid="ignore"):
        return {name: (errors_px * mask).sum((1, 2, 3)) / mask.sum((1, 2, 3)) for name, mask in masks.items()}
