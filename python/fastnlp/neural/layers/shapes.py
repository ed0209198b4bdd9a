"""The options of a network, and the names, shapes and initial values of its weights."""

import dataclasses
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..._internal.arrays import FloatArray
from ..._internal.validation import validate_int
from ...messages import Message, Parameter
from ..autograd.recurrent import GATE_COUNTS

DIRECTIONS = ("forward", "backward")
MAX_SEQUENCE_LENGTH = 1 << 13


@dataclass(frozen=True)
class NetworkOptions:
    """The base class of networks, whose fields determine the shapes of their weights.

    The field names are keys in model files, and their order is part of a checkpoint's fingerprint.
    """

    #: Stands for the class name in the fingerprint of a training checkpoint.
    fingerprint_name: ClassVar[str] = "Network"

    def __post_init__(self) -> None:
        """Converts NumPy scalars to the Python values that a model file can store."""
        for field in dataclasses.fields(self):
            if isinstance(value := getattr(self, field.name), np.generic):
                object.__setattr__(self, field.name, value.item())


def validate_dimensions(layers: int, dim: int, heads: int, sequence_length: int) -> None:
    """Raises `ValueError` unless the options are in range and `heads` divides `dim`."""
    validate_int("layers", layers, 1, 256)
    validate_int("sequence_length", sequence_length, 2, MAX_SEQUENCE_LENGTH)
    if validate_int("dim", dim, 1, 1 << 14) % validate_int("heads", heads, 1):
        raise ValueError(
            Message(t"{Parameter('dim', dim)} must be a multiple of {Parameter('heads', heads)}")
        )


class WeightShapes(dict[str, tuple[int, ...]]):
    """The shape of each weight, by name. The order determines the random initial values."""

    def add_linear(self, name: str, input_size: int, output_size: int) -> None:
        """Declares the weights of `Layers.linear`."""
        self[f"{name}.weight"] = (input_size, output_size)
        self[f"{name}.bias"] = (output_size,)

    def add_layer_norm(self, name: str, dim: int) -> None:
        """Declares the weights of `Layers.layer_norm`."""
        self[f"{name}.gain"] = (dim,)
        self[f"{name}.bias"] = (dim,)

    def add_recurrent(self, name: str, cell: str, input_size: int, dim: int) -> None:
        """Declares the weights of one layer of `Layers.recurrent`."""
        self[f"{name}.recurrent"] = (dim, GATE_COUNTS[cell] * dim)
        self.add_linear(f"{name}.input", input_size, GATE_COUNTS[cell] * dim)

    def add_bidirectional(self, name: str, cell: str, dim: int) -> None:
        """Declares the weights of `Layers.bidirectional`."""
        for direction in DIRECTIONS:
            self.add_recurrent(f"{name}.{direction}", cell, dim, dim // 2)

    def add_output(self, name: str, class_count: int, dim: int) -> None:
        """Declares the weights of `Layers.score_targets`."""
        self[name] = (class_count, dim)
        self[f"{name}.bias"] = (class_count,)

    def add_transformer_block(self, name: str, dim: int, inner_size: int) -> None:
        """Declares the weights of `Layers.self_attention` and `Layers.feed_forward`."""
        self.add_linear(f"{name}.qkv", dim, 3 * dim)
        self.add_linear(f"{name}.mix", dim, dim)
        self.add_linear(f"{name}.up", dim, inner_size)
        self.add_linear(f"{name}.down", inner_size, dim)
        self.add_layer_norm(f"{name}.norm1", dim)
        self.add_layer_norm(f"{name}.norm2", dim)

    def initialize_weights(self, seed: int, layer_count: int = 1) -> dict[str, FloatArray]:
        """Returns gains of 1, biases of 0 and normally distributed matrices.

        The projections into the residual stream are scaled down by the root of `layer_count`.
        """
        rng = np.random.default_rng(seed)
        weights = {}
        for name, shape in self.items():
            if len(shape) == 1:
                weights[name] = np.full(shape, name.endswith("gain"), np.float32)
                continue
            is_embedding = "." not in name or name == "output.weight"
            std = 0.05 if is_embedding else 0.6 / math.sqrt(shape[0])
            if name.endswith(("mix.weight", "down.weight")):
                std /= 4 * math.sqrt(layer_count)
            weights[name] = rng.standard_normal(shape, np.float32) * np.float32(std)
        return weights
