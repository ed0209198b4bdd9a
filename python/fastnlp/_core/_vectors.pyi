from collections.abc import Iterable, Mapping, Sequence
from typing import Self, TypedDict, final, type_check_only

from .._internal.arrays import FloatArray
from .._internal.job import Job
from .._internal.specs import SourceSpec
from .._internal.typing import StrPath
from .._preprocessor import Preprocessor
from ._common import ArrayView, IdArray, ModelArchive, SparseOutput

@type_check_only
class ContextOptions(TypedDict):
    window: int | None
    dynamic_window: bool
    sample: float
    min_count: int
    seed: int

@type_check_only
class Word2VecTrainingOptions(TypedDict):
    model: str
    loss: str
    dim: int
    negative: int
    noise_exponent: float
    epochs: int
    learning_rate: float
    min_learning_rate: float
    lanes: int

@type_check_only
class VectorReadOptions(TypedDict):
    format: str
    limit: int | None
    encoding: str | None
    replace_invalid_utf8: bool

@final
class Vectors:
    def __new__(cls, archive: ModelArchive) -> Self: ...
    @staticmethod
    def from_arrays(
        kind: str,
        words: Sequence[str],
        matrix: FloatArray,
        context_matrix: FloatArray,
        word_counts: Sequence[int],
        preprocessor: Preprocessor,
        metadata: Mapping[str, object],
    ) -> Vectors: ...
    @staticmethod
    def train_word2vec(
        sources: Iterable[SourceSpec],
        preprocessor: Preprocessor,
        context: ContextOptions,
        training: Word2VecTrainingOptions,
        base: Vectors | None,
        job: Job,
    ) -> Vectors: ...
    @staticmethod
    def detect_format(path: StrPath, encoding: str | None, job: Job) -> str | None: ...
    @staticmethod
    def read(
        path: StrPath, options: VectorReadOptions, preprocessor: Preprocessor, job: Job
    ) -> Vectors: ...
    def export(self, path: StrPath, format: str, job: Job) -> None: ...
    def to_archive(self) -> ModelArchive: ...
    @property
    def word_count(self) -> int: ...
    @property
    def token_count(self) -> int: ...
    @property
    def dim(self) -> int: ...
    @property
    def matrix(self) -> ArrayView: ...
    @property
    def context_matrix(self) -> ArrayView: ...
    @property
    def word_counts(self) -> ArrayView: ...
    def list_words(self) -> list[str]: ...
    def get_word(self, id: int) -> str: ...
    def find_word(self, word: object) -> int | None: ...
    def embed_short_text(self, text: object) -> FloatArray | None: ...
    def embed_sources(self, sources: Iterable[SourceSpec], job: Job) -> FloatArray: ...

@final
class QuantizedIndex:
    def __new__(cls, matrix: FloatArray, dim: int) -> Self: ...
    def find_candidates(self, query: FloatArray, k: int, word_count: int) -> IdArray: ...

@final
class Ranking:
    def __new__(
        cls,
        terms: Sequence[Sequence[int]],
        excluded: Sequence[Sequence[int]],
        k: int,
        is_multiplicative: bool,
    ) -> Self: ...
    def add_block(
        self, products: FloatArray, inverse_norms: FloatArray, first_word: int
    ) -> None: ...
    def finish(self) -> list[list[tuple[int, float]]]: ...

@final
class Cooccurrences:
    def __new__(cls, archive: ModelArchive) -> Self: ...
    @staticmethod
    def train(
        sources: Iterable[SourceSpec], preprocessor: Preprocessor, options: ContextOptions, job: Job
    ) -> Cooccurrences: ...
    @staticmethod
    def merge(parts: Sequence[Cooccurrences], job: Job) -> Cooccurrences: ...
    def to_archive(self) -> ModelArchive: ...
    def list_words(self) -> list[str]: ...
    def find_word(self, word: str) -> int | None: ...
    @property
    def word_counts(self) -> ArrayView: ...
    @property
    def offsets(self) -> ArrayView: ...
    @property
    def columns(self) -> ArrayView: ...
    @property
    def weights(self) -> ArrayView: ...
    def compute_ppmi(self, shift: float, exponent: float, job: Job) -> SparseOutput: ...
