"""The base class of neural models: named weights, and their storage in a model file."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ... import _core
from ..._internal.arrays import FloatArray
from ...model import Model
from ..autograd import FrozenParameter, should_quantize
from ..layers import NetworkOptions, WeightShapes
from ..training import Epoch


class NeuralModel(Model):
    """A model with named float32 weights.

    Args:
        weights: The arrays, by name.
        metadata: What the model file records under "training". The model runs at its "precision",
            or in float32 if it has none.
    """

    _export_advice = "use save, which writes its weights as a safetensors file"

    def __init__(self, weights: Mapping[str, FloatArray], metadata: dict[str, Any]) -> None:
        is_quantized = should_quantize(metadata.get("precision"))
        self._weights = {
            name: FrozenParameter(array, is_quantized) for name, array in weights.items()
        }
        self._metadata = metadata

    @property
    def weights(self) -> dict[str, FloatArray]:
        """Read-only views of the weights, by name. A linear layer computes `x @ weight`."""
        return {
            name: np.broadcast_to(tensor.data, tensor.data.shape)
            for name, tensor in self._weights.items()
        }

    @property
    def history(self) -> list[Epoch]:
        """The losses of each training epoch. It is empty for a Hugging Face checkpoint."""
        return [Epoch(*losses) for losses in self._metadata.get("history", [])]

    def _get_sizes(self) -> dict[str, Any]:
        return {"weights": sum(tensor.data.size for tensor in self._weights.values())}

    def _make_archive(
        self, network: NetworkOptions, parts: Mapping[str, Model]
    ) -> _core.ModelArchive:
        """Stores the weights, the fields of `network`, the metadata and the nested models."""
        options = dataclasses.asdict(network) | {"training": self._metadata}
        part_archives = [(name, part._to_archive()) for name, part in parts.items()]
        arrays = {name: tensor.data.ravel() for name, tensor in self._weights.items()}
        return _core.ModelArchive(self._kind, options, part_archives).with_floats(arrays)


@contextlib.contextmanager
def read_network[Network: NetworkOptions](
    archive: _core.ModelArchive, network_class: type[Network]
) -> Iterator[tuple[Network, dict[str, Any]]]:
    """Yields the stored network and metadata. An invalid value in the block is a `FormatError`."""
    options = archive.get_options()
    try:
        fields = {field.name: options[field.name] for field in dataclasses.fields(network_class)}
        yield network_class(**fields), options["training"]
    except (KeyError, TypeError, ValueError) as error:
        raise _core.FormatError(f"the network is damaged: {error}") from None


def read_weights(archive: _core.ModelArchive, shapes: WeightShapes) -> dict[str, FloatArray]:
    """Returns views of the stored weights."""
    return {
        name: np.asarray(archive.get_floats(name)).reshape(shape) for name, shape in shapes.items()
    }
