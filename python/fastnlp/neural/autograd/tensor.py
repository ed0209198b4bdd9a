"""Arrays with gradients."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from ..._core import PackedMatrix, get_simd_level
from ..._internal.arrays import FloatArray
from .workers import Worker

#: The number format of the operands of matrix products.
type Precision = Literal["int16", "float32"]


def should_quantize(precision: str | None) -> bool:
    """Returns whether to multiply in int16, which is faster only with AVX2 or AVX-512."""
    return precision == "int16" and get_simd_level() in ("avx2", "avx512")


class Tensor:
    """An array and, once the backward pass has reached it, the gradient of the loss.

    Args:
        data: The values.
        grad_buffer: For a trainable weight, the array that holds its gradient at every step.
        is_quantized: Whether products with this tensor quantize both operands to int16.
    """

    __slots__ = ("_grad_buffer", "_gradient", "data", "is_quantized")

    def __init__(
        self, data: FloatArray, grad_buffer: FloatArray | None = None, is_quantized: bool = False
    ) -> None:
        self.data = data
        self.is_quantized = is_quantized
        self._grad_buffer = grad_buffer
        self._gradient: FloatArray | None = None

    @property
    def gradient(self) -> FloatArray:
        """The accumulated gradient, which is zero until something is added."""
        if self._gradient is None:
            buffer = self._grad_buffer
            self._gradient = np.empty(self.data.shape, np.float32) if buffer is None else buffer
            self._gradient.fill(0)
        return self._gradient

    def add_gradient(self, gradient: FloatArray) -> None:
        """Accumulates `gradient`, and takes ownership of it: the caller must not use it again."""
        if self._gradient is None and self._grad_buffer is None:
            self._gradient = gradient
        else:
            np.add(self.gradient, gradient, out=self.gradient)

    def add_product_gradient(self, worker: Worker, left: FloatArray, right: FloatArray) -> None:
        """Accumulates `left.T @ right`. The first product is written directly to `grad_buffer`."""
        worker.raise_if_cancelled()
        buffer = self._grad_buffer if self._gradient is None else None
        product = worker.allocate_array(self.data.shape) if buffer is None else buffer
        if self.is_quantized and len(left):
            packed = PackedMatrix(np.ascontiguousarray(right), True)
            worker.matmul_pool.multiply(np.ascontiguousarray(left).T, packed, None, product)
        else:
            np.matmul(left.T, right, out=product)
        if buffer is None:
            self.add_gradient(product)
        else:
            self._gradient = buffer

    def commit_gradient(self) -> None:
        """Leaves the gradient in `grad_buffer`, and starts the next step's gradient from zero."""
        self._grad_buffer = self.gradient
        self._gradient = None

    def pack_matrix(self, transpose: bool = False) -> PackedMatrix:
        """Packs the matrix, or its transpose, as the right operand of products."""
        return PackedMatrix(self.data.T if transpose else self.data, self.is_quantized)

    def with_cached_packing(self) -> Tensor:
        """Returns a tensor for repeated products, which is valid while `data` is unchanged."""
        return FrozenParameter(self.data, True) if self.is_quantized else self


class FrozenParameter(Tensor):
    """A weight that does not change, and so caches its packed forms."""

    __slots__ = ("_packed",)

    def __init__(self, data: FloatArray, is_quantized: bool = False) -> None:
        super().__init__(data, None, is_quantized)
        self._packed: dict[bool, PackedMatrix] = {}

    def pack_matrix(self, transpose: bool = False) -> PackedMatrix:
        """Packs the matrix, or its transpose, on the first call."""
        if transpose not in self._packed:
            self._packed[transpose] = super().pack_matrix(transpose)
        return self._packed[transpose]

    def with_cached_packing(self) -> Tensor:
        """Returns this tensor."""
        return self


type Weights = Mapping[str, Tensor]
