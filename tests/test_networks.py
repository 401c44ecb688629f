"""The fast layers give the outputs and gradients of stock PyTorch."""

from typing import NamedTuple

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from smartai.cohort.text_store import bounds_of
from smartai.config import load_settings
from smartai.models.epochs.early_stopping import masked_loss
from smartai.models.methods import method_named
from smartai.models.networks.architectures import ARCHITECTURES, Network
from smartai.models.networks.convolution import Convolution, FixedConvolution
from smartai.models.networks.plan import Shape, choose_shape, make_plan
from smartai.models.networks.products import Linear
from smartai.models.networks.transformer import STRETCH, Transformer
from smartai.models.tokens.sequences import Sequences
from tests.conftest import ROOT

VOCABULARY = 500
ARCHITECTURE_NAMES = list(ARCHITECTURES)


def network_of(plan=None, arch=None):
    """The network of a plan, or a small one of an architecture."""
    if plan is not None:
        return Network(plan.shape)
    return Network(Shape(arch, VOCABULARY, 3, embedding=16, filters=70, hidden=8, heads=2, dropout=0.5))


def batch_of(lengths, vocabulary=VOCABULARY):
    ids = np.random.default_rng(0).integers(vocabulary, size=sum(lengths), dtype=np.int32)
    return Sequences(ids, bounds_of(lengths))


def each_sequence(batch):
    return torch.from_numpy(batch.ids).long().split(batch.lengths.tolist())


def gradients_of(layer, output):
    """The gradients of a fixed random weighting of the output, for each of the layer's parameters."""
    weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    return torch.autograd.grad((output * weights).sum(), list(layer.parameters()))


def assert_same_output_and_gradients(layer, output, expected, atol):
    torch.testing.assert_close(output, expected, atol=atol, rtol=1e-4)
    torch.testing.assert_close(gradients_of(layer, output), gradients_of(layer, expected), atol=atol, rtol=1e-4)


@pytest.fixture(scope="module")
def papers_plan():
    settings = load_settings(ROOT / "models/cnn-paper.toml")
    defaults = method_named("cnn").network
    shape = choose_shape(Shape("cnn", vocabulary_size=37_317, labels=3), defaults, settings.train, tokens=1000)
    return make_plan(shape, defaults, settings.train, rows=1000, tokens=1000)


def test_the_papers_cnn_has_its_parameter_count(papers_plan):
    network = network_of(plan=papers_plan)
    assert sum(parameter.numel() for parameter in network.parameters()) == 12_150_623


def test_the_papers_cnn_has_its_batch_size(papers_plan):
    assert papers_plan.batch_size == 64


def random_convolution(vocabulary, embedding, filters):
    torch.manual_seed(0)
    return Convolution(vocabulary, embedding, filters)


def stock_convolution(layer, batch):
    """The same layer from `conv1d`, one sequence at a time."""
    rows = []
    for ids in each_sequence(batch):
        if len(ids):
            vectors = layer.embedding[ids].T
            windows = torch.nn.functional.conv1d(vectors, layer.kernels.transpose(1, 2), layer.bias, padding=1)
            rows.append(windows.relu().max(dim=1).values)
        else:
            rows.append(torch.zeros_like(layer.bias))
    return torch.stack(rows)


@pytest.mark.parametrize("method", [Convolution.forward, Convolution.plain], ids=["cpu", "gpu"])
@given(lengths=st.lists(st.integers(0, 60), min_size=1, max_size=6).filter(any), filters=st.sampled_from([7, 64, 130]))
def test_the_convolution_matches_conv1d(method, lengths, filters):
    layer = random_convolution(VOCABULARY, embedding=12, filters=filters)
    torch.nn.init.normal_(layer.bias, std=0.05)
    batch = batch_of(lengths)
    assert_same_output_and_gradients(layer, method(layer, batch), stock_convolution(layer, batch), atol=1e-5)


def test_a_batch_of_the_papers_width_matches_conv1d():
    layer = random_convolution(20_000, embedding=300, filters=192)
    batch = batch_of([12_000, 3, 900], vocabulary=20_000)
    assert_same_output_and_gradients(layer, layer(batch), stock_convolution(layer, batch), atol=1e-5)


def test_sequences_that_extend_each_other_match_conv1d():
    layer = random_convolution(VOCABULARY, embedding=12, filters=70)
    chart = batch_of([40]).ids
    lengths = [0, 1, 2, 30, 30, 31, 40, 3]
    batch = Sequences(np.concatenate([chart[:length] for length in lengths]), bounds_of(lengths))
    torch.testing.assert_close(FixedConvolution(layer)(batch), stock_convolution(layer, batch))


@pytest.fixture
def bfloat16_convolution():
    layer = random_convolution(VOCABULARY, embedding=300, filters=128)
    layer.table_dtype = torch.bfloat16
    return layer


def test_bfloat16_tables_give_nearly_the_same_output(bfloat16_convolution):
    batch = batch_of([200, 3, 900])
    expected = stock_convolution(bfloat16_convolution, batch)
    torch.testing.assert_close(bfloat16_convolution(batch), expected, atol=2e-3, rtol=1e-2)


def test_bfloat16_tables_give_gradients_in_nearly_the_same_direction(bfloat16_convolution):
    layer = bfloat16_convolution
    batch = batch_of([200, 3, 900])
    gradients = gradients_of(layer, layer(batch))
    expected = gradients_of(layer, stock_convolution(layer, batch))
    for ours, stock in zip(gradients, expected, strict=True):
        assert torch.cosine_similarity(ours.flatten(), stock.flatten(), dim=0) > 0.97


class ScoredAlone(NamedTuple):
    """A network, a batch, and the scores that each sequence gets in a batch of its own."""

    network: torch.nn.Module
    batch: Sequences
    scores: np.ndarray


@pytest.fixture(scope="module", params=ARCHITECTURE_NAMES)
def alone(request):
    torch.manual_seed(0)
    network = network_of(arch=request.param)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.05)
    batch = batch_of([5, 0, 12_000, 1, 64, 65, 0])
    scorer = network.for_scoring()
    scores = [scorer.scores(batch.take(np.array([row]))) for row in range(len(batch.lengths))]
    return ScoredAlone(network=network, batch=batch, scores=np.vstack(scores))


def test_a_score_does_not_depend_on_its_batch(alone):
    np.testing.assert_allclose(alone.network.for_scoring().scores(alone.batch), alone.scores, atol=1e-6)


def test_the_pass_with_gradients_gives_the_same_scores(alone):
    logits = alone.network.eval()(alone.batch)
    np.testing.assert_allclose(logits.sigmoid().detach(), alone.scores, atol=1e-6)


def test_only_the_two_empty_sequences_share_a_score(alone):
    assert len(np.unique(alone.scores[:, 0].round(7))) == 6


STOCK_PREFIXES = {
    "project.": "self_attn.in_proj_",
    "mix.": "self_attn.out_proj.",
    "feed.0.": "linear1.",
    "feed.2.": "linear2.",
    "before_attention.": "norm1.",
    "before_feed.": "norm2.",
}


def under_stock_names(layer):
    """A layer's parameters, named as those of `TransformerEncoderLayer`."""
    parameters = {}
    for our_prefix, stock_prefix in STOCK_PREFIXES.items():
        for kind in ("weight", "bias"):
            parameters[stock_prefix + kind] = layer.get_parameter(our_prefix + kind)
    return parameters


def stock_transformer(transformer, batch, width, heads):
    """The same network from `TransformerEncoderLayer`, one stretch at a time."""
    stock_layer = torch.nn.TransformerEncoderLayer(width, heads, 2 * width, 0.0, batch_first=True, norm_first=True)
    rows = []
    for ids in each_sequence(batch):
        outputs = [torch.zeros(1, width)]
        for start in range(0, len(ids), STRETCH):
            stretch = ids[start : start + STRETCH]
            states = transformer.embedding[stretch] + transformer.positions[: len(stretch)]
            for layer in transformer.layers:
                states = torch.func.functional_call(stock_layer, under_stock_names(layer), states)
            outputs.append(states)
        rows.append(torch.cat(outputs).max(dim=0).values)
    return torch.stack(rows)


@pytest.mark.parametrize("layers", [1, 2])
def test_the_transformer_matches_stock_layers_when_it_trains_on_winners_only(layers):
    torch.manual_seed(0)
    transformer = Transformer(VOCABULARY, width=16, layers=layers, heads=2)
    torch.nn.init.normal_(transformer.positions, std=0.05)
    batch = batch_of([5, 0, 3000, 1, 64, 65, 700])
    expected = stock_transformer(transformer, batch, width=16, heads=2)
    assert_same_output_and_gradients(transformer, transformer(batch), expected, atol=1e-4)


def test_a_product_of_many_rows_matches_linear():
    layer = Linear(24, 10)
    rows = torch.randn(80, 30, 24)
    expected = torch.nn.functional.linear(rows, layer.weight, layer.bias)
    assert_same_output_and_gradients(layer, layer(rows), expected, atol=1e-4)


def test_unknown_labels_have_no_gradient():
    logits = torch.zeros(2, 2, requires_grad=True)
    masked_loss(logits, torch.tensor([[1.0, torch.nan], [0.0, torch.nan]])).backward()
    assert logits.grad.tolist() == [[-0.25, 0], [0.25, 0]]
