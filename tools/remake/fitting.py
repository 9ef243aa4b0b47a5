"""Training the finder on frames, and then the lift on what the finder makes of them."""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import roma
import torch
from torch import nn

from synth_motions.skinning import against_parents, chain_rotations, place_joints
from synth_training.checkpoints import save_tensors
from synth_training.keypoints.examples import Distortion, make_example
from synth_training.keypoints.finder import at_medians
from synth_training.keypoints.lift import SeenJoints, size_of
from synth_training.keypoints.losses import finder_losses, lift_losses, seen_joints
from synth_training.keypoints.model import KeypointModel
from synth_training.muon import Muon
from synth_training.recipe import Batch
from tools.remake.shards import Shards

FINDER_BATCH, LIFT_BATCH = 64, 256
_FINDER_RATE, _LIFT_RATE = 8e-3, 4e-3
_WARM_UP_STEPS, _FALLING_SHARE = 40, 0.7
_WEIGHT_DECAY = 0.05
_STEPS_PER_SAVE = 200
_LIFT_SIGHTINGS = 40_000
_JOINT_JITTER_RAD, _TILT_RAD = 0.2, 0.08


def _make_optimiser(network: nn.Module) -> Muon:
    """Muon for a network's inner weights, and AdamW for the rest."""
    _, *layers = (layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.Linear))
    inner = [layer.weight for layer in layers if layer.bias is None or len(layer.weight) == layer.weight.shape[1]]
    rest = [weights for weights in network.parameters() if not any(weights is other for other in inner)]
    groups = [{"params": inner, "muon": True, "weight_decay": _WEIGHT_DECAY}, {"params": rest, "weight_decay": 0}]
    return Muon(groups, betas=(0.9, 0.99), fused=True)


def _fit(network: nn.Module, next_losses: Callable[[], Batch], steps: int, peak_rate: float, path: Path) -> None:
    """Train a network, or go on from the weights and the step in `path`."""
    first_step = 0
    if path.exists():
        saved = torch.load(path, "cpu", weights_only=True)
        network.load_state_dict(saved["weights"])
        first_step = saved["step"]
    optimiser, sums, started_s = _make_optimiser(network.train()), defaultdict[str, float](float), time.process_time()
    for step in range(first_step + 1, steps + 1):
        share = min((step - first_step) / _WARM_UP_STEPS, 1, (1.005 - step / steps) / _FALLING_SHARE)
        losses = next_losses()
        for group in optimiser.param_groups:
            group["lr"] = peak_rate * share
        optimiser.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        optimiser.step()
        for name, loss in losses.items():
            sums[name] += loss.item()
        if step % _STEPS_PER_SAVE == 0 or step == steps:
            save_tensors(path, {"weights": network.state_dict(), "step": step})
            count = min(step - first_step, (step - 1) % _STEPS_PER_SAVE + 1)
            means = ", ".join(f"{name} {sums.pop(name) / count:.3f}" for name in losses)
            print(f"{path.stem} {step}/{steps}, {time.process_time() - started_s:.0f} CPU s: {means}", flush=True)
    network.eval()


def _batches(folder: Path, distort: Distortion, device: torch.device) -> Iterator[Batch]:
    """Without end. Each pass takes the shards that there are by then."""
    rng = np.random.default_rng()
    while True:
        examples = (make_example(frame, rng, distort) for frame in Shards(folder).shuffled(rng))
        while len(own := list(itertools.islice(examples, FINDER_BATCH))) == FINDER_BATCH:
            yield {name: torch.as_tensor(np.stack([one[name] for one in own]), device=device) for name in own[0]}


def fit_finder(model: KeypointModel, shards: Path, distort: Distortion, steps: int, path: Path) -> None:
    """Train the finder on a folder of shards."""
    batches = _batches(shards, distort, model.device)

    def next_losses() -> Batch:
        batch = next(batches)
        return finder_losses(model.finder(batch["image"]), batch)

    _fit(model.finder, next_losses, steps, _FINDER_RATE, path)


@torch.no_grad()
def _sightings(model: KeypointModel, batches: Iterator[Batch], count: int) -> Batch:
    """Bodies, with the fields of what the finder sees of each."""
    parts = []
    for batch in itertools.islice(batches, -(-count // FINDER_BATCH)):
        seen = seen_joints(at_medians(model.finder(batch.pop("image"))), batch)._asdict()
        parts.append({name: values[batch["has_pose"] > 0] for name, values in (batch | seen).items()})
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def _reposed(model: KeypointModel, batch: Batch) -> Batch:
    """New poses, with no rendering: each joint is turned a little at random, and the finder's errors carry over."""
    rotations, joints = batch["rotations"].clone(), batch["joints"]
    rotations[:, 1:] = against_parents(rotations)
    turns_rad = torch.randn_like(joints) * _JOINT_JITTER_RAD * torch.rand_like(joints[..., :1]) ** 2
    turns_rad[:, 0] = torch.randn_like(joints[:, 0]) * _TILT_RAD
    rotations = chain_rotations(rotations @ roma.rotvec_to_rotmat(turns_rad))
    new_joints = place_joints(model.body.shaped_joints(batch["betas"])[:, 0], rotations, joints[:, 0])
    old_plane, new_plane = (own[..., :2] / own[..., 2:].clamp(min=0.2) for own in (joints, new_joints))
    # Depth is mostly guessed from the pose, so the finder would see only a part of the change.
    depths_m = batch["depths_m"] + torch.rand_like(joints[:, :1, 0]) * (new_joints - joints)[..., 2]
    noise = torch.randn_like(new_plane) * 0.01 * size_of(old_plane)[..., None]
    on_plane = batch["on_plane"] + new_plane - old_plane + noise
    return batch | {"rotations": rotations, "joints": new_joints, "on_plane": on_plane, "depths_m": depths_m}


def fit_lift(model: KeypointModel, shards: Path, distort: Distortion, steps: int, path: Path) -> None:
    """Train the lift, once the finder is trained."""
    sightings = _sightings(model, _batches(shards, distort, model.device), min(_LIFT_SIGHTINGS, steps * LIFT_BATCH))

    def next_losses() -> Batch:
        rows = torch.randint(len(sightings["joints"]), (LIFT_BATCH,))
        batch = _reposed(model, {name: values[rows] for name, values in sightings.items()})
        return lift_losses(model.body, *model.lift(SeenJoints(*map(batch.get, SeenJoints._fields))), batch)

    _fit(model.lift, next_losses, steps, _LIFT_RATE, path)
