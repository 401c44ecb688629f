"""A trained network as the predictor of a `TokenModel`."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Self

import torch
from pydantic import TypeAdapter

from smartai.models.networks.architectures import Network
from smartai.models.networks.plan import Shape
from smartai.models.tokens.sequences import Sequences
from smartai.schema import Array, Floats
from smartai.support.data_files import JsonObject


@dataclass(frozen=True)
class NetworkPredictor:
    network: Network

    @cached_property
    def _fixed(self) -> Network:
        return self.network.for_scoring()

    def scores(self, sequences: Sequences) -> Floats:
        return self._fixed.scores(sequences)

    def arrays(self) -> dict[str, Array]:
        return {name: value.cpu().numpy() for name, value in self.network.state_dict().items()}

    def description(self) -> JsonObject:
        return {"network": asdict(self.network.shape)}

    @classmethod
    def restore(cls, description: JsonObject, arrays: dict[str, Array]) -> Self:
        network = Network(TypeAdapter(Shape).validate_python(description["network"]))
        network.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
        return cls(network)
