import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from smartai.cohort.text_store import bounds_of
from smartai.config import load_settings
from smartai.models.epochs.early_stopping import masked_loss
from smartai.models.networks.architectures import ARCHITECTURES, Network, Shape
from smartai.models.networks.convolution import Convolution
from smartai.models.networks.plan import make_plan
from smartai.models.networks.products import Linear
from smartai.models.networks.transformer import Transformer
from smartai.models.tokens.sequences import Sequences
from tests.conftest import ROOT


def batch_of(lengths, vocabulary=500):
    return Sequences(
        np.random.default_rng(0).integers(vocabulary, size=sum(lengths), dtype=np.int32), bounds_of(lengths)
    )


def stock(layer, batch):
    """The same layer from `conv1d`, one sequence at a time."""
    rows = [
        torch.nn.functional.conv1d(layer.embedding[ids].T, layer.kernels.transpose(1, 2), layer.bias, padding=1)
        .relu()
        .max(1)
        .values
        if len(ids)
        else torch.zeros_like(layer.bias)
        for ids in torch.from_numpy(batch.ids).long().split(batch.lengths.tolist())
    ]
    return torch.stack(rows)


def with_gradients(layer, output):
    scales = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    return output, torch.autograd.grad((output * scales).sum(), list(layer.parameters()))


def test_the_papers_cnn_has_its_parameter_count():
    plan = make_plan(load_settings(ROOT / "models/cnn-paper.toml").train, 37_317, 3, 1000, 1000, None)
    assert sum(parameter.numel() for parameter in Network(plan.shape).parameters()) == 12_150_623
    assert plan.batch_size == 64


@given(st.lists(st.integers(0, 60), min_size=1, max_size=6).filter(any), st.sampled_from([7, 64, 130]))
def test_the_fast_and_gpu_convolutions_match_conv1d(lengths, filters):
    torch.manual_seed(0)
    layer, batch = Convolution(500, 12, filters), batch_of(lengths)
    torch.nn.init.normal_(layer.bias, std=0.05)
    expected = with_gradients(layer, stock(layer, batch))
    for ours in (layer(batch), layer.plain(batch)):
        torch.testing.assert_close(with_gradients(layer, ours), expected, atol=1e-5, rtol=1e-4)


def test_a_batch_of_the_papers_width_matches_conv1d():
    torch.manual_seed(0)
    layer, batch = Convolution(20_000, 300, 192), batch_of([12_000, 3, 900], 20_000)
    expected = with_gradients(layer, stock(layer, batch))
    torch.testing.assert_close(with_gradients(layer, layer(batch)), expected, atol=1e-5, rtol=1e-4)


def test_bfloat16_tables_are_close():
    torch.manual_seed(0)
    layer, batch = Convolution(500, 300, 128), batch_of([200, 3, 900])
    layer.table_dtype = torch.bfloat16
    (output, gradients), (expected, expected_gradients) = (
        with_gradients(layer, o) for o in (layer(batch), stock(layer, batch))
    )
    torch.testing.assert_close(output, expected, atol=2e-3, rtol=1e-2)
    for ours, theirs in zip(gradients, expected_gradients, strict=True):
        assert torch.cosine_similarity(ours.flatten(), theirs.flatten(), 0) > 0.97


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_a_score_does_not_depend_on_its_batch(arch):
    torch.manual_seed(0)
    network = Network(Shape(arch, 500, 3, embedding=16, filters=70, hidden=8, heads=2, dropout=0.5))
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.05)
    batch = batch_of([5, 0, 12_000, 1, 64, 65, 0])
    scorer = network.for_scoring()
    alone = np.vstack([scorer.scores(batch.take(np.array([row]))) for row in range(7)])
    np.testing.assert_allclose(network.for_scoring().scores(batch), alone, atol=1e-6)
    np.testing.assert_allclose(network.eval()(batch).sigmoid().detach(), alone, atol=1e-6)
    assert len(np.unique(alone[:, 0].round(7))) == 6


@pytest.mark.parametrize("layers", [1, 2])
def test_the_transformer_matches_stock_layers_when_it_trains_on_winners_only(layers):
    torch.manual_seed(0)
    ours, batch = Transformer(500, 16, layers, 2), batch_of([5, 0, 3000, 1, 64, 65, 700])
    torch.nn.init.normal_(ours.positions, std=0.05)
    template = torch.nn.TransformerEncoderLayer(16, 2, 32, 0.0, batch_first=True, norm_first=True)
    names = {
        "project.": "self_attn.in_proj_",
        "mix.": "self_attn.out_proj.",
        "feed.0.": "linear1.",
        "feed.2.": "linear2.",
        "before_attention.": "norm1.",
        "before_feed.": "norm2.",
    }

    def stretch(ids):
        states = ours.embedding[ids] + ours.positions[: len(ids)]
        for layer in ours.layers:
            weights = {b + end: layer.get_parameter(a + end) for a, b in names.items() for end in ("weight", "bias")}
            states = torch.func.functional_call(template, weights, states)
        return states

    rows = [
        torch.cat([torch.zeros(1, 16), *map(stretch, ids.split(64) if len(ids) else ())]).max(0).values
        for ids in torch.from_numpy(batch.ids).long().split(batch.lengths.tolist())
    ]
    expected = with_gradients(ours, torch.stack(rows))
    torch.testing.assert_close(with_gradients(ours, ours(batch)), expected, atol=1e-4, rtol=1e-4)


def test_a_product_of_many_rows_matches_linear():
    layer, rows = Linear(24, 10), torch.randn(80, 30, 24)
    expected = torch.nn.functional.linear(rows, layer.weight, layer.bias)
    torch.testing.assert_close(
        with_gradients(layer, layer(rows)), with_gradients(layer, expected), atol=1e-4, rtol=1e-4
    )


def test_unknown_labels_have_no_gradient():
    logits = torch.zeros(2, 2, requires_grad=True)
    masked_loss(logits, torch.tensor([[1.0, torch.nan], [0.0, torch.nan]])).backward()
    assert logits.grad.tolist() == [[-0.25, 0], [0.25, 0]]
