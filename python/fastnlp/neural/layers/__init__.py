"""The layers that networks are built from, over weights that are looked up by name.

`WeightShapes.add_*` declares a layer's weights, and the `Layers` method of the same layer applies
them. The names and shapes are part of the model file format.
"""

from .forward import Layers, make_sinusoidal_positions
from .shapes import DIRECTIONS, NetworkOptions, WeightShapes, validate_dimensions
from .state import DecoderState, TimeMajorOrder

__all__ = [
    "DIRECTIONS",
    "DecoderState",
    "Layers",
    "NetworkOptions",
    "TimeMajorOrder",
    "WeightShapes",
    "make_sinusoidal_positions",
    "validate_dimensions",
]
