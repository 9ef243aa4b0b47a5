"""EventHPE as its authors have it, their test protocol, and the runs from before it was so."""

import json
from pathlib import Path

import numpy as np
import pytest
import roma
import torch
from fitting import TINY, batch_of, new_model, scores_of

import synth
from synth_training.checkpoints import model_digest
from synth_training.layers.body import Pose
from synth_training.loop import learning_rate_factor
from synth_training.models import make_run_config, recipe_of
from synth_training.models.eventhpe.coherence import coherence_loss
from synth_training.models.eventhpe.config import FORMER_KEYS
from synth_training.models.eventhpe.examples import start_pose
from synth_training.models.eventhpe.steps import interval_poses, step_events, step_flow
from synth_training.models.flownet.cache import cache_of
from synth_training.models.flownet.network import FlowNet

STORED = Path(__file__).parents[1] / "data"
AUTHORS_PROTOCOL = {"steps": 8, "step_intervals": 2}


@pytest.fixture(scope="module")
def clip(dataset):
    return synth.open(dataset)[0]


def moving_model(**keys):
    """An untrained one holds the start pose, and hides what its layers do."""
    model = new_model("eventhpe", **TINY | {"hidden": 16} | keys)
    torch.nn.init.normal_(model.network.head.weight, std=0.1)
    return model.eval()


@pytest.mark.parametrize("name", ["eventhpe", "eventhpe-guided"])
def test_size_changes_size_alone(name):
    recipe = recipe_of(name)
    small, paper = (make_run_config(recipe, recipe.sizes[size]) for size in ("small", "paper"))
    changed = {key for key, _ in {*small.model, *small.train} - {*paper.model, *paper.train}}
    network_sizes = {"side_px", "flow_width", "flow_scales", "backbone", "hidden", "vertex_step"}
    assert changed == network_sizes | {"learning_rate", "validation_clips"}
    assert small.model.guided == (name == "eventhpe-guided")


def test_dhp19_is_the_published_method_at_both_sizes():
    recipe = recipe_of("dhp19")
    small, paper = (make_run_config(recipe, recipe.sizes[size]).model for size in ("small", "paper"))
    assert {key for key, _ in {*small} - {*paper}} == {"side_px", "flow_width", "flow_scales", "width", "halved"}
    assert not small.quick


@pytest.mark.parametrize("residual", [True, False])
def test_the_residual_carries_the_events_around_a_dead_gru(clip, residual):
    model = moving_model(residual=residual, flow="none")
    for weights in model.network.gru.parameters():
        torch.nn.init.zeros_(weights)
    batch = batch_of(model, [clip])
    seen, blind = (
        model.track(events, None, start_pose(batch), batch["K"]) for events in (batch["events"], 0 * batch["events"])
    )
    assert torch.equal(seen.pelvis, blind.pelvis) != residual


@pytest.mark.parametrize("initial_state", ["start_pose", "zero"])
def test_the_first_change_depends_on_the_start_pose_through_the_initial_state(clip, initial_state):
    model = moving_model(initial_state=initial_state, flow="none")
    batch = batch_of(model, [clip])
    start = start_pose(batch)
    other = start._replace(rotations=start.rotations.mT)
    first, second = (model.track(batch["events"], None, pose, batch["K"]).pelvis[:, 0] for pose in (start, other))
    assert torch.equal(first, second) == (initial_state == "zero")


@pytest.mark.parametrize("detached", [True, False])
def test_only_the_translation_loss_trains_the_translation(clip, detached):
    model = moving_model(flow="oracle", detach_translation=detached)
    batch = batch_of(model, [clip])
    terms = model.recipe.losses(model, batch | {"flow": batch["flow"] + 3})
    gradients = {
        name: torch.autograd.grad(term, model.network.head.bias, retain_graph=True)[0] for name, term in terms.items()
    }
    moving = {name for name, gradient in gradients.items() if gradient[:3].any()}
    assert moving == ({"translation"} if detached else {"translation", "joints3d", "joints2d", "coherence"})


def test_the_small_encoder_still_sees_once_training_has_pushed_its_last_layer_negative(clip):
    model = new_model("eventhpe", **TINY, flow="none")
    [dense] = [layer for layer in model.network.backbone if isinstance(layer, torch.nn.Linear)]
    torch.nn.init.constant_(dense.bias, -10)
    assert model.network.backbone(batch_of(model, [clip])["events"][0].float()).std(0).min() > 0.1


def test_one_step_of_one_clip_is_refused_as_a_batch(clip):
    model = new_model("eventhpe", **TINY, steps=1)
    with pytest.raises(synth.SynthError, match="Batch normalisation"):
        model.recipe.losses(model, batch_of(model, [clip]))


def test_the_pose_loss_is_the_authors_unsquared_angle(clip):
    model = new_model("eventhpe", **TINY, flow="none")
    batch = batch_of(model, [clip])
    angles_rad = roma.rotmat_geodesic_distance(batch["rotations"][:, 1:], batch["rotations"][:, :1])
    assert model.recipe.losses(model, batch)["pose"].item() == pytest.approx(10 * angles_rad.mean().item(), rel=1e-3)


def test_coherence_is_a_mean_over_all_vertices_still_ones_too():
    K = torch.tensor([[32.0, 0, 16], [0, 32, 16], [0, 0, 1]]).expand(1, 2, 3, 3)
    before = torch.tensor([[-0.25, 0, 1], [0.25, 0, 1]])
    vertices = torch.stack([before, before + torch.tensor([0, 0.1, 0])])[None]
    flow = torch.zeros(1, 1, 2, 32, 32)
    flow[:, :, 1, :, :16] = -0.4  # against the first vertex, and over 2/256 of the side
    assert coherence_loss(vertices, None, K, flow) == pytest.approx(1, abs=0.01)
    assert coherence_loss(vertices, None, K, flow, step_intervals=2) == 0


def test_the_drop_schedule_warms_up():
    factors = [learning_rate_factor("drop", progress) for progress in (0, 0.015, 0.1, 0.6, 0.7)]
    assert factors == pytest.approx([0.02, 0.52, 1, 1, 0.1])


def test_a_step_holds_its_intervals_bins_in_order_and_follows_their_flow():
    events = torch.arange(1, 13).reshape(3, 4, 1, 1)
    assert step_events(events, 2).flatten(1).tolist() == [[1, 2, 3, 4, 5, 6, 7, 8], [9, 10, 11, 12, 0, 0, 0, 0]]
    flow = torch.zeros(3, 2, 8, 8)
    flow[0, :, 1, 1], flow[1, :, 1, 4], flow[2] = torch.tensor([3, 0]), torch.tensor([0, 2]), 1
    chained = step_flow(flow, 2)
    torch.testing.assert_close(chained[0, :, 1, 1], torch.tensor([3.0, 2]))
    torch.testing.assert_close(chained[1], flow[2])


def test_poses_within_a_step_are_interpolated():
    def turning(frames):
        amounts = 0.1 * torch.tensor(frames)[None, :, None] * torch.tensor([1.0, 2, 0])
        return Pose(torch.zeros(1, 10), roma.rotvec_to_rotmat(amounts[:, :, None].expand(-1, -1, 24, -1)), amounts)

    bounds = [0, 3, 6, 7]
    torch.testing.assert_close(interval_poses(turning(bounds), bounds), turning(range(1, 8)))


def test_the_authors_protocol_scores_every_second_frame_of_what_it_predicts(clip):
    model = moving_model(**AUTHORS_PROTOCOL)
    scores = scores_of(model, [clip])
    for who, joints in {"model": model(clip)["joints3d"].detach().numpy()[2::2], "baseline": clip.joints3d[0]}.items():
        errors_mm = 1000 * np.linalg.norm(joints - clip.joints3d[2::2], axis=-1)
        assert scores[who]["mpjpe_mm"] == pytest.approx(errors_mm.mean(), rel=1e-3)


def test_cached_flow_is_flownet_s_and_is_predicted_once_while_there_is_room():
    torch.manual_seed(0)
    flownet, other = FlowNet(4, 2, 3).eval(), FlowNet(4, 2, 3).eval()
    torch.nn.init.normal_(flownet.heads[-1].weight)
    events = torch.randint(2, (1, 4, 4, 32, 32), dtype=torch.uint8)
    expected, predicted = flownet.predict(events), []
    flownet.register_forward_hook(lambda module, inputs, output: predicted.append(len(inputs[0])))
    cache, three_frames_bytes = cache_of(flownet), 3 * 2 * 16 * 16 * 4
    for frames in ([0, 1], [1, 0], [2, 1, 2], [3, 0], [3, 2]):
        torch.testing.assert_close(cache.predict(flownet, events[:, frames], three_frames_bytes), expected[:, frames])
    assert predicted == [2, 1, 1, 1]
    assert expected.any() and not cache_of(other).predict(other, events, 0).any()
    other.load_state_dict(flownet.state_dict())
    assert cache_of(other) is cache


def test_an_older_run_has_the_digest_and_the_poses_that_its_release_gave():
    model = synth.load(STORED / "run-v1-eventhpe.pt")
    assert model_digest(model) == "e57c72200741ec0cec3d4468c7347b075d41d04b45a63eebc0129a6942802e06"
    wrist = model(synth.open(STORED / "dataset-v1")[0])["joints3d"][-1, 20]
    assert wrist.tolist() == pytest.approx([0.251908, -0.107784, 1.759405], abs=1e-5)


def test_an_older_run_resumes_by_its_own_command(dataset, tmp_path):
    command = {"model.side_px": 32, "model.hidden": 8, "model.flow": "none", "model.steps": 2}
    command |= {"train.batch": 2, "train.validation_clips": 2}
    old_defaults = {f"model.{key}": value for key, value in FORMER_KEYS.items()}
    old_defaults |= {"model.guided": True, "train.learning_rate": 2e-3, "train.optimiser": "adamw"}
    synth.train("eventhpe", dataset, tmp_path, command | old_defaults | {"train.steps": 1}, size="small")
    record = json.loads((tmp_path / "run.json").read_text())
    record["model"] = {key: value for key, value in record["model"].items() if key not in FORMER_KEYS}
    del record["defaults"], record["train"]["optimiser"]
    (tmp_path / "run.json").write_text(json.dumps(record))
    for steps in (2, 3):
        synth.train("eventhpe", dataset, tmp_path, command | {"train.steps": steps}, size="small")
    saved = torch.load(tmp_path / "last.ckpt", weights_only=True)
    assert saved["global_step"] == 3 and saved["config"]["model"]["guided"]
    with pytest.raises(synth.SynthError, match="residual = False"):
        synth.train("eventhpe", dataset, tmp_path, command | {"model.residual": True}, size="small")
