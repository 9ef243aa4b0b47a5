"""Training the network for a fixed number of steps, and running it."""

import numpy as np
import torch
from torch import Tensor
from tqdm import trange

from benchmarks.real_people import poses
from benchmarks.real_people.crops import network_input
from benchmarks.real_people.examples import Examples, Part
from benchmarks.real_people.network import PoseNetwork, Prediction, cell_centres

_BATCH = 32
_LEARNING_RATE, _WEIGHT_DECAY = 4e-3, 0.1
_MOST_SHIFT, _MOST_LOG_SCALE = 0.08, 0.12
_TARGET_SIGMA = 0.08  # of a joint's true heatmap, in crop coordinates
_DISTANCE_WEIGHT, _DIRECTION_WEIGHT = 5.0, 5.0
_PREDICTION_BATCH = 64


def new_network(part: Part) -> PoseNetwork:
    """A part's network, untrained."""
    return PoseNetwork(len(poses.JOINTS_OF_PART[part]), with_directions=part == "silhouettes")


def mirrored(part: Part, batch: Examples) -> Examples:
    """Whichever of the network's inputs and outputs `batch` holds, as seen in a mirror."""
    swapped = poses.other_side(poses.JOINTS_OF_PART[part])
    mirror = {
        "image": lambda images: images[:, :, ::-1].copy(),
        "joints": lambda joints: joints[:, swapped] * np.float32([-1, 1]),
        "in_view": lambda in_view: in_view[:, swapped],
        "directions": lambda directions: directions[:, poses.OTHER_SIDE_LIMBS] * np.float32([-1, 1, 1]),
    }
    return {name: mirror[name](values) for name, values in batch.items()}


def draw_batch(part: Part, examples: Examples, random: np.random.Generator) -> Examples:
    """Random examples, each shifted and scaled a little, and half of them mirrored."""
    picked = random.integers(len(examples["crop"]), size=_BATCH)
    shifts = random.uniform(-_MOST_SHIFT, _MOST_SHIFT, (_BATCH, 2))
    scales = np.exp(random.uniform(-_MOST_LOG_SCALE, _MOST_LOG_SCALE, _BATCH))
    labels = [name for name in ("joints", "in_view", "directions") if name in examples]
    batch: Examples = {name: examples[name][picked] for name in labels}
    batch["image"] = np.stack(list(map(network_input, examples["crop"][picked], shifts, scales)))
    batch["joints"] = ((batch["joints"] - shifts[:, None]) / scales[:, None, None]).astype(np.float32)
    batch["in_view"] &= (np.abs(batch["joints"]) < 1).all(axis=2)
    for name, values in mirrored(part, batch).items():
        batch[name][::2] = values[::2]
    return batch


def _loss(prediction: Prediction, truth: dict[str, Tensor]) -> Tensor:
    in_view = truth["in_view"]
    joints = truth["joints"][in_view]
    true_heatmaps = (-0.5 * (torch.cdist(joints, cell_centres()) / _TARGET_SIGMA) ** 2).clamp(min=-30).softmax(dim=1)
    cross_entropy = -(true_heatmaps * prediction.log_heatmaps[in_view]).sum(dim=1).mean()
    distance = (prediction.joints[in_view] - joints).norm(dim=1).mean()
    loss = cross_entropy + _DISTANCE_WEIGHT * distance
    if prediction.directions is not None:
        limb_in_view = in_view[:, poses.LIMB_STARTS] & in_view[:, poses.LIMB_ENDS]
        chords = (prediction.directions - truth["directions"]).norm(dim=2)
        loss = loss + _DIRECTION_WEIGHT * (chords * limb_in_view).mean()
    return loss


def train(part: Part, examples: Examples, steps: int, seed: int) -> PoseNetwork:
    """Train a new network. The seed fixes its first weights, the batches and the augmentation."""
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    network = new_network(part)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _LEARNING_RATE, total_steps=steps, pct_start=0.15)
    for _ in trange(steps, desc=f"{part}, training", disable=None):
        batch = {name: torch.from_numpy(values) for name, values in draw_batch(part, examples, random).items()}
        optimizer.zero_grad()
        _loss(network(batch["image"]), batch).backward()
        optimizer.step()
        schedule.step()
    return network


@torch.no_grad()
def _outputs(network: PoseNetwork, images: np.ndarray) -> Examples:
    predictions = [network(batch) for batch in torch.from_numpy(images).split(_PREDICTION_BATCH)]
    names = ["joints"] if network.to_directions is None else ["joints", "directions"]
    return {name: np.concatenate([getattr(prediction, name) for prediction in predictions]) for name in names}


def predict(part: Part, network: PoseNetwork, examples: Examples) -> Examples:
    """`joints`, and for silhouettes `directions`. Each is the mean over the image and its mirror, which is steadier."""
    network.eval()
    inputs = {"image": np.stack([network_input(crop) for crop in examples["crop"]])}
    plain = _outputs(network, inputs["image"])
    from_mirror = mirrored(part, _outputs(network, mirrored(part, inputs)["image"]))
    return {name: (plain[name] + from_mirror[name]) / 2 for name in plain}
