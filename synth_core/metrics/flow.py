"""The end-point error of predicted flow."""

import numpy as np


def flow_errors(
    predicted: np.ndarray, true: np.ndarray, fired: np.ndarray, body: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Flow is (B, T, H, W, 2) and the masks (B, T, H, W). Each clip gets its mean over pixels with events, or NaN."""
    error_px = np.hypot(*np.moveaxis(predicted - true, -1, 0))
    masks = {"epe_px": fired > 0} | ({} if body is None else {"body_epe_px": (fired > 0) & (body > 0)})
    with np.errstate(invalid="ignore"):
        return {name: (error_px * mask).sum((1, 2, 3)) / mask.sum((1, 2, 3)) for name, mask in masks.items()}
