"""The five SMART-AI networks. Their layers are in `architectures.py`."""

from dataclasses import dataclass

from smartai.config import NetworkSettings, Range
from smartai.models.base import SavedModel
from smartai.models.networks.plan import LARGE_COHORT_TOKENS, NetworkDefaults
from smartai.models.spec import EPOCH_OPTIONS, TOKEN_OPTIONS, Fit, FitOptions, MethodSpec
from smartai.models.tokens.model import StoredTokenModel, TokenModel
from smartai.models.training_data import TrainingData


@dataclass(frozen=True, kw_only=True)
class NetworkSpec(MethodSpec):
    network: NetworkDefaults

    def fit(self, data: TrainingData, options: FitOptions) -> Fit:
        from smartai.models.networks.fitting import fit_network

        return fit_network(self.name, self.network, data, options)

    def load(self, saved: SavedModel) -> TokenModel:
        from smartai.models.networks.predictor import NetworkPredictor

        stored = StoredTokenModel.read(saved)
        return stored.with_predictor(NetworkPredictor.restore(saved.description, stored.arrays))

    def defaults(self) -> dict[str, str]:
        network = self.network
        large = f"from {LARGE_COHORT_TOKENS // 10**6} million tokens"
        described = {name: f"{size:g}" for name, size in network.sizes if size is not None}
        for name, size in network.large_sizes.model_dump(exclude_none=True).items():
            described[name] += f", or {size:g} {large}"
        return described | {
            "epochs": f"30, or 10 {large}",
            "batch_size": "a 50th of the training split, from 8 to 64",
            "learning_rate": f"{network.learning_rate:g}, halved {large} and quartered with `init`",
            "weight_decay": f"{network.penalty:g} over the size of the training split" if network.penalty else "0",
        }


_OPTIONS = (
    TOKEN_OPTIONS
    | EPOCH_OPTIONS
    | {"aux", "primary_weight", "init", "devices", "token_dropout", "partial_charts", "average_weights", "dropout"}
)
_LEARNING_RATES = Range(low=2e-4, high=5e-3, log=True)
_DROPOUTS = Range(low=0.0, high=0.6)

SPECS = [
    NetworkSpec(
        name="cnn",
        summary="The SMART-AI convolution over three tokens at a time",
        options=_OPTIONS | {"embedding", "filters", "hidden", "vectors"},
        network=NetworkDefaults(
            sizes=NetworkSettings(embedding=128, filters=256, hidden=32, dropout=0.4),
            large_sizes=NetworkSettings(embedding=300, filters=1024),
        ),
        search_space={
            "learning_rate": _LEARNING_RATES,
            "dropout": _DROPOUTS,
            "embedding": [64, 128, 300],
            "filters": [128, 256, 512, 1024],
        },
    ),
    NetworkSpec(
        name="logreg",
        summary="Logistic regression over counts of tokens, as a network of one layer",
        options=_OPTIONS,
        network=NetworkDefaults(sizes=NetworkSettings(dropout=0), learning_rate=0.02, penalty=0.3, is_linear=True),
        search_space={
            "learning_rate": Range(low=1e-3, high=0.1, log=True),
            "token_dropout": Range(low=0.0, high=0.3),
        },
    ),
    NetworkSpec(
        name="bow",
        summary="A feed-forward network over a bag of tokens",
        options=_OPTIONS | {"hidden", "layers"},
        network=NetworkDefaults(
            sizes=NetworkSettings(hidden=128, layers=1, dropout=0.4),
            large_sizes=NetworkSettings(hidden=256),
        ),
        search_space={
            "learning_rate": _LEARNING_RATES,
            "dropout": _DROPOUTS,
            "hidden": [64, 128, 256, 512],
            "layers": [1, 2],
        },
    ),
    NetworkSpec(
        name="dan",
        summary="A deep averaging network, over the mean of the tokens' embeddings",
        options=_OPTIONS | {"embedding", "hidden", "layers", "vectors"},
        network=NetworkDefaults(
            sizes=NetworkSettings(embedding=128, hidden=128, layers=1, dropout=0.2),
            large_sizes=NetworkSettings(embedding=300, hidden=256),
        ),
        search_space={
            "learning_rate": _LEARNING_RATES,
            "dropout": _DROPOUTS,
            "embedding": [64, 128, 300],
            "hidden": [64, 128, 256],
        },
    ),
    NetworkSpec(
        name="transformer",
        summary="Self-attention within stretches of 64 tokens",
        options=_OPTIONS | {"embedding", "layers", "heads"},
        network=NetworkDefaults(sizes=NetworkSettings(embedding=64, layers=1, heads=2, dropout=0.2)),
        search_space={
            "learning_rate": _LEARNING_RATES,
            "dropout": _DROPOUTS,
            "embedding": [32, 64, 128],
            "layers": [1, 2],
        },
    ),
]
