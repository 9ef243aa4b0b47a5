import copy

import pytest
import torch

from synth_training.muon import Muon, orthogonalised


@pytest.mark.parametrize(("dtype", "rounding"), [(torch.float32, 0.02), (torch.bfloat16, 0.1)])
@pytest.mark.parametrize("shape", [(16, 64), (64, 16), (32, 200)])
def test_a_matrix_keeps_its_singular_vectors_and_gets_singular_values_near_one(shape, dtype, rounding):
    torch.manual_seed(0)
    left, values, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    matrix = left * torch.logspace(0, -2, len(values)) @ right
    in_that_basis = left.T @ orthogonalised(matrix.to(dtype)).float() @ right.T
    torch.testing.assert_close(in_that_basis, in_that_basis.diagonal().diag(), atol=rounding, rtol=0)
    assert in_that_basis.diagonal().min() > 0.65 and in_that_basis.diagonal().max() < 1.25


def test_only_the_marked_weights_leave_adamw_and_a_saved_state_goes_on_alike():
    def optimiser_of(layer):
        return Muon([{"params": [layer.weight], "muon": True}, {"params": [layer.bias]}], 0.01, weight_decay=0)

    def step(layer, optimiser):
        optimiser.zero_grad()
        optimiser.step(lambda: layer(inputs).square().sum().backward())

    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(32, 16), torch.randn(64, 32)
    before, optimiser = copy.deepcopy(layer), optimiser_of(layer)
    step(layer, optimiser)
    torch.testing.assert_close((layer.bias - before.bias).abs(), torch.full((16,), 0.01))
    values = torch.linalg.svdvals(layer.weight - before.weight) / (0.01 * 0.2 * 32**0.5)
    assert values.min() > 0.65 and values.max() < 1.25

    resumed = optimiser_of(twin := copy.deepcopy(layer))
    resumed.load_state_dict(copy.deepcopy(optimiser.state_dict()))
    step(layer, optimiser)
    step(twin, resumed)
    assert torch.equal(layer.weight, twin.weight)
