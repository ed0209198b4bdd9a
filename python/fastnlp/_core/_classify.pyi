from collections.abc import Callable, Iterable, Sequence
from typing import Literal, Self, TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray

from .._internal.arrays import FloatArray
from .._internal.job import Job
from .._internal.labels import ClassWeightSpec, Targets
from .._internal.specs import CsrArrays, SourceSpec
from .._internal.typing import StrPath
from .._preprocessor import Preprocessor
from ..classify.fasttext import PretrainedVectors
from ..classify.linear import TrainingInput
from ._common import ArrayView, LbfgsOptions, ModelArchive, Record
from ._features import Vectorizer

@type_check_only
class Rule(TypedDict):
    label: int
    text: str
    is_pattern: bool

@type_check_only
class NaiveBayesOptions(TypedDict):
    model: Literal["multinomial", "bernoulli", "complement"]
    smoothing: float
    class_weight: ClassWeightSpec

@type_check_only
class LogisticOptions(LbfgsOptions):
    algorithm: Literal["auto", "lbfgs", "sgd"]
    epochs: int
    seed: int

@type_check_only
class FastTextOptions(TypedDict):
    dim: int | None
    epochs: int | None
    learning_rate: float | None
    ngrams: int
    char_ngrams: tuple[int, int]
    buckets: int
    loss: Literal["softmax", "ova", "hs"]
    min_count: int
    seed: int

@type_check_only
class EncodedLabels(TypedDict):
    labels: list[str]
    ids: list[int]

def encode_labels(labels: Sequence[str | None]) -> EncodedLabels: ...

@final
class Classifier:
    @staticmethod
    def from_rules(
        labels: list[str], default_label: int, lowercase: bool, rules: list[Rule]
    ) -> Classifier: ...
    @property
    def labels(self) -> list[str]: ...
    def predict_short_text(self, text: object) -> str | None: ...
    def predict_batches(
        self,
        sources: Iterable[SourceSpec],
        with_labels: bool,
        callback: Callable[[FloatArray, list[str] | None], object],
        job: Job,
    ) -> None: ...
    def explain(self, text: Record, labels: tuple[int, int]) -> list[tuple[str, float]]: ...

@final
class LabelCounts:
    def __new__(cls, archive: ModelArchive) -> Self: ...
    @staticmethod
    def train(input: TrainingInput, targets: Targets, binary: bool, job: Job) -> LabelCounts: ...
    @staticmethod
    def merge(parts: list[LabelCounts], job: Job) -> LabelCounts: ...
    def estimate(self, options: NaiveBayesOptions, job: Job) -> LinearClassifier: ...
    def to_archive(self) -> ModelArchive: ...
    @property
    def feature_count(self) -> int: ...

@final
class LinearClassifier:
    def __new__(cls, archive: ModelArchive) -> Self: ...
    @staticmethod
    def train_logistic(
        input: TrainingInput, targets: Targets, options: LogisticOptions, job: Job
    ) -> LinearClassifier: ...
    def to_archive(self) -> ModelArchive: ...
    def to_classifier(self) -> Classifier: ...
    @property
    def vectorizer(self) -> Vectorizer | None: ...
    @property
    def bias(self) -> ArrayView: ...
    @property
    def weights(self) -> ArrayView: ...
    def predict_matrix(self, matrix: CsrArrays, job: Job) -> FloatArray: ...

@final
class FastText:
    def __new__(cls, archive: ModelArchive) -> Self: ...
    @staticmethod
    def open(path: StrPath) -> FastText: ...
    @staticmethod
    def train(
        sources: Iterable[SourceSpec],
        preprocessor: Preprocessor,
        targets: Targets,
        vectors: PretrainedVectors | None,
        options: FastTextOptions,
        job: Job,
    ) -> FastText: ...
    def to_archive(self) -> ModelArchive: ...
    def to_classifier(self) -> Classifier: ...
    @property
    def prefixed_labels(self) -> list[str]: ...
    @property
    def word_count(self) -> int: ...
    @property
    def dim(self) -> int: ...
    @property
    def is_quantized(self) -> bool: ...
    def list_words(self) -> list[str]: ...
    def embed_word(self, word: str) -> FloatArray: ...
    def embed_text(self, text: str, emulate_original: bool) -> FloatArray: ...
    def embed_source(self, sources: Iterable[SourceSpec], job: Job) -> FloatArray: ...
    def export(self, path: StrPath, job: Job) -> None: ...
    def predict_top_k(
        self, text: str, k: int, threshold: float
    ) -> tuple[tuple[str, ...], NDArray[np.float64]]: ...
    def predict_top_k_batch(
        self, sources: Iterable[SourceSpec], k: int, threshold: float, job: Job
    ) -> tuple[list[list[str]], list[FloatArray]]: ...
