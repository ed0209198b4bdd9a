from typing import Protocol, Self, TypedDict, final, type_check_only

from .._internal.arrays import FloatArray
from ._common import IdArray

@type_check_only
class _AttentionInputs(Protocol):
    @property
    def queries(self) -> FloatArray: ...
    @property
    def memory(self) -> FloatArray: ...
    @property
    def sequences(self) -> IdArray: ...
    @property
    def dim(self) -> int: ...
    @property
    def head_count(self) -> int: ...
    @property
    def is_causal(self) -> bool: ...

@type_check_only
class _LossGradient(Protocol):
    @property
    def loss_weight(self) -> float: ...
    @property
    def label_smoothing(self) -> float: ...
    @property
    def bias_gradient(self) -> FloatArray: ...

@type_check_only
class _AdamStep(Protocol):
    @property
    def learning_rate(self) -> float: ...
    @property
    def weight_decay(self) -> float: ...
    @property
    def gradient_scale(self) -> float: ...
    @property
    def step(self) -> int: ...

@type_check_only
class _TopPredictions(TypedDict):
    ids: IdArray
    log_probs: FloatArray

@final
class PackedMatrix:
    def __new__(cls, matrix: FloatArray, is_quantized: bool) -> Self: ...

@final
class MatmulThreadPool:
    def __new__(cls, thread_count: int) -> Self: ...
    def multiply(
        self, left: FloatArray, right: PackedMatrix, bias: FloatArray | None, output: FloatArray
    ) -> None: ...

@final
class NeuralKernels:
    @staticmethod
    def lstm(
        hidden_size: int,
        gates: FloatArray,
        recurrent: FloatArray,
        previous_cells: FloatArray,
        cells: FloatArray,
        hidden: FloatArray,
    ) -> None: ...
    @staticmethod
    def lstm_backward(
        hidden_size: int,
        gates: FloatArray,
        previous_cells: FloatArray,
        cells: FloatArray,
        hidden_gradient: FloatArray,
        cell_gradient: FloatArray,
    ) -> None: ...
    @staticmethod
    def gru(
        hidden_size: int,
        gates: FloatArray,
        recurrent: FloatArray,
        previous_hidden: FloatArray,
        hidden: FloatArray,
    ) -> None: ...
    @staticmethod
    def gru_backward(
        hidden_size: int,
        gates: FloatArray,
        recurrent: FloatArray,
        previous_hidden: FloatArray,
        hidden_gradient: FloatArray,
    ) -> None: ...
    @staticmethod
    def attention(
        inputs: _AttentionInputs, output: FloatArray, save_weights: bool
    ) -> FloatArray: ...
    @staticmethod
    def attention_step(
        inputs: _AttentionInputs, memory_rows: IdArray, output: FloatArray
    ) -> None: ...
    @staticmethod
    def attention_backward(
        inputs: _AttentionInputs,
        output_gradient: FloatArray,
        query_gradient: FloatArray,
        memory_gradient: FloatArray | None,
    ) -> None: ...
    @staticmethod
    def cross_entropy(
        scores: FloatArray, bias: FloatArray, targets: IdArray, backward: _LossGradient | None
    ) -> FloatArray: ...
    @staticmethod
    def predict_top_k(scores: FloatArray, bias: FloatArray, k: int) -> _TopPredictions: ...
    @staticmethod
    def layer_norm(
        input: FloatArray, gains: FloatArray, biases: FloatArray, epsilon: float, output: FloatArray
    ) -> None: ...
    @staticmethod
    def layer_norm_backward(
        input: FloatArray,
        gains: FloatArray,
        epsilon: float,
        gradient: FloatArray,
        gain_gradient: FloatArray,
        bias_gradient: FloatArray,
    ) -> None: ...
    @staticmethod
    def gelu(input: FloatArray, is_exact: bool, output: FloatArray) -> None: ...
    @staticmethod
    def gelu_backward(input: FloatArray, is_exact: bool, gradient: FloatArray) -> None: ...
    @staticmethod
    def dropout(input: FloatArray, rate: float, seed: int, output: FloatArray) -> None: ...
    @staticmethod
    def scatter_add(
        table: FloatArray, row_indices: IdArray, values: FloatArray, row_size: int
    ) -> None: ...
    @staticmethod
    def adam(
        step: _AdamStep,
        gradient: FloatArray,
        weights: FloatArray,
        first_moments: FloatArray,
        second_moments: FloatArray,
    ) -> None: ...
