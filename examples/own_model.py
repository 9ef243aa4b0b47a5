"""A model for `synth sweep --model examples/own_model.py:drift`. Put your network in its place."""

import torch

import synth


def drift(batch: synth.Clip) -> dict[str, torch.Tensor]:
    """Holds the start pose, in the world and not in the image: it knows how the camera moves."""
    T_camera_start = batch.T_camera_world @ batch.T_camera_world[:, :1].inverse()
    return {"joints3d": batch.joints3d[:, :1] @ T_camera_start[..., :3, :3].mT + T_camera_start[..., None, :3, 3]}
